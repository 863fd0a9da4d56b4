"""Keeps a server up on each network, and takes the rounds of its workloads in turn over them."""

import contextlib
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import meters
from .networks import Network
from .places import Failure
from .readers import Reading
from .results import Cell, Sample
from .servers import Server
from .stages import Stage
from .workloads import Workload

START_SECONDS = 120  # for a server, while those of the other networks start too
REST_SECONDS = 0.03  # for the last round's connections to close


@dataclass(frozen=True)
class Settings:
    rounds: int = 5
    peer_rounds: int = 3
    seconds: float = 0.3
    stall: float = 3


@contextlib.contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, RuntimeError, OSError, EOFError, subprocess.SubprocessError) as e:
        raise Failure("failed", str(e)) from e


class Column:
    """One network's stage for the workloads of one layout, made anew after a failure."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self.settings = network, settings
        self._stack = contextlib.ExitStack()
        self._stage: Stage | None = None
        self._started: Server | None = None
        self._ready = False

    def start(self, workload: Workload) -> Stage:
        with _as_failure():
            stage = self._stage or Stage(self._stack, self.network, workload.server.protocol)
            if not self._stage:
                workload.layout(stage)
                self._stage = stage
            if self._started != workload.server:
                stage.server.serve(workload.server.start)
                self._started, self._ready = workload.server, False
        return stage

    def await_server(self, workload: Workload) -> Stage:
        stage = self.start(workload)
        if not self._ready:
            stage.await_server(workload.server.ready, START_SECONDS)
            self._ready = True
        return stage

    def close(self) -> None:
        self._stage = self._started = None
        try:
            with _as_failure():
                self._stack.close()
        except Failure as failure:  # not worth the rest of a long run
            print(f"ending the containers of {self.network.name} {failure}", file=sys.stderr)

    def _run(self, stage: Stage, workload: Workload) -> Reading:
        seconds = max(self.settings.seconds, workload.least_seconds)
        whole = math.ceil(seconds)
        limit = self.settings.stall * workload.patience
        start = time.monotonic()
        for client in stage.clients:
            client.begin(f"ADDRESS={stage.address} TIME={seconds} WHOLE={whole}; {workload.client}")
        outputs = [each.finish(start + whole + limit - time.monotonic()) for each in stage.clients]
        elapsed = time.monotonic() - start
        readings = [workload.read(output) for output in outputs]
        work = sum(reading.work for reading in readings)
        if not all(reading.work and reading.rate for reading in readings):
            raise Failure("stalled", "nothing arrived")
        return readings[0] if len(readings) == 1 else Reading(work / elapsed, work)

    def measure(self, workload: Workload) -> Sample:
        stage = self.await_server(workload)
        stage.await_peer()
        daemons = meters.daemon_processes(stage)
        time.sleep(REST_SECONDS)
        before = meters.Counters.read(stage, daemons)
        reading = self._run(stage, workload)
        spent = meters.Counters.read(stage, daemons) - before
        if self.network.must_switch and workload.leaves_container:
            spent.prove_switched(stage)
        sample = {"rate": reading.rate}
        if reading.p99_ms is not None:
            sample["p99_ms"] = reading.p99_ms
        if workload.slow_start:
            time.sleep(10 * REST_SECONDS)
        else:
            sample["cpu_us"] = max(spent.busy_seconds, 0) * 1e6 / reading.work
        if workload.traced and daemons:
            sample["supervisor_us"] = spent.supervisor_seconds * 1e6 / reading.work
        if self.network.is_ours:
            sample["resident_kib"] = meters.resident_kib(stage)
        return sample

    def count_system_calls(self, workload: Workload) -> dict[str, float]:
        """For each unit of work, in a run of its own: tracing slows the supervisor."""
        stage = self.await_server(workload)
        with meters.system_calls(meters.daemon_processes(stage)) as calls:
            work = self._run(stage, workload).work
        return {name: count / work for name, count in calls.items()}


def take_rounds(
    workload: Workload, columns: list[Column], progress: Callable[[str], None]
) -> dict[str, Cell]:
    # The host and those that are compared most closely with it are neighbours in time.
    columns = sorted(columns, key=lambda column: column.network.is_peer)
    cells = {column.network.name: Cell() for column in columns}
    settings = columns[0].settings

    @contextlib.contextmanager
    def attempt(column: Column, what: str) -> Iterator[Cell]:
        name = column.network.name
        progress(f"{workload.name}: {what}, {name}")
        try:
            with _as_failure():
                yield cells[name]
        except Failure as failure:
            cells[name].failures.append(str(failure))
            column.close()

    # All servers are up before the first round, and they start side by side.
    for step in Column.start, Column.await_server:
        for column in columns:
            with attempt(column, "starting"):
                step(column, workload)
    for number in range(settings.rounds):
        for column in reversed(columns) if number % 2 else columns:
            few = column.network.is_peer or workload.few_rounds
            if cells[column.network.name].given_up or (few and number >= settings.peer_rounds):
                continue
            with attempt(column, f"round {number + 1}") as cell:
                cell.samples.append(None)
                cell.samples[-1] = column.measure(workload)
    for column in columns:
        if workload.traced and column.network.supervisor and not cells[column.network.name].verdict:
            with attempt(column, "system calls") as cell:
                cell.system_calls = column.count_system_calls(workload)
    return cells
