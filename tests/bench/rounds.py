"""Keeps a server up on each network, and takes the rounds of its workloads in turn over them."""

import contextlib
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from . import meters, profile
from .networks import Network
from .places import Failure
from .readers import Reading
from .results import Cell, Sample
from .servers import Server
from .stages import Stage
from .workloads import Workload

START_SECONDS = 120  # for a server, while those of the other networks start too
REST_SECONDS = 0.01  # for the last round's connections to close
LAUNCH_SECONDS = 0.0015  # for each of several clients to be started


@dataclass(frozen=True)
class Settings:
    rounds: int = 15
    peer_rounds: int = 3
    seconds: float = 0.1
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
            if workload.server.start and self._started != workload.server:
                if workload.server.upstream:
                    stage.clients[0].serve(workload.server.upstream)
                stage.server.serve(workload.server.start)
                self._started, self._ready = workload.server, False
        return stage

    def await_server(self, workload: Workload) -> Stage:
        stage = self.start(workload)
        if workload.server.start and not self._ready:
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
        seconds = self.settings.seconds * workload.length
        whole, start = math.ceil(seconds), time.monotonic()
        values = f"ADDRESS={stage.address} TIME={seconds:.3f} WHOLE={whole}"
        if len(stage.clients) > 1 or workload.lead:
            start += LAUNCH_SECONDS * len(stage.clients) + workload.lead
            values += f"; export START={start}"
        deadline = start + whole + self.settings.stall * workload.patience
        for client in stage.clients:
            client.begin(f"{values}; {workload.client}")
        cores = None
        if workload.shows_cpu:
            time.sleep(max(start - time.monotonic(), 0))
            cores = meters.busy_cores(seconds)
        outputs = [client.finish(deadline - time.monotonic()) for client in stage.clients]
        readings = [workload.read(output) for output in outputs]
        if not all(reading.work and reading.rate for reading in readings):
            raise Failure("stalled", "nothing arrived")
        if len(readings) == 1:
            return replace(readings[0], busy_cores=cores)
        work = sum(reading.work for reading in readings)
        longest = max(reading.work / reading.rate for reading in readings)
        return Reading(work / longest, work, busy_cores=cores)

    def measure(self, workload: Workload) -> Sample:
        stage = self.await_server(workload)
        if workload.experiment:
            with contextlib.closing(self):  # it leaves its mark on the daemon
                return workload.experiment(stage, self.settings.seconds * workload.length)
        stage.await_peer(self.settings.stall)
        daemons = stage.daemon.processes() if workload.profiled and self.network.has_daemon else []
        time.sleep(REST_SECONDS)
        packets, spent = meters.Packets(stage), meters.cpu_seconds(daemons)
        reading = self._run(stage, workload)
        sample = {"rate": reading.rate}
        if reading.busy_cores is not None:
            sample["cpu_us"] = reading.busy_cores * 1e6 / reading.rate
        if daemons:
            sample["supervisor_us"] = (meters.cpu_seconds(daemons) - spent) * 1e6 / reading.work
        if self.network.must_switch:
            sample["switched"] = packets.were_switched(must=workload.must_switch)
        if reading.latency_ms is not None:
            sample["p99_ms"] = reading.latency_ms
        time.sleep(workload.rest)
        return sample

    def take_profile(self, workload: Workload) -> dict[str, list[float]]:
        stage = self.await_server(workload)
        return profile.take(stage.daemon.processes(), lambda: self._run(stage, workload).work)


def count_rounds(workload: Workload, network: Network, settings: Settings) -> int:
    if workload.experiment and not network.is_ours and workload.reference not in workload.networks:
        return 1
    if network.is_peer and network.name not in workload.beside:
        return min(settings.rounds, settings.peer_rounds)
    return math.ceil(settings.rounds * workload.share_of_rounds)


def take_rounds(
    workload: Workload, columns: list[Column], progress: Callable[[str], None]
) -> dict[str, Cell]:
    # Those that are compared most closely with ours are its neighbours in time.
    order = {"veth": 1, "host": 2, "ours": 3, "udp-all": 3, "baseline": 4, "pasta": 5, "floor": 6}
    columns = sorted(columns, key=lambda column: order.get(column.network.name, 7))
    cells = {column.network.name: Cell() for column in columns}
    counts = {c: count_rounds(workload, c.network, c.settings) for c in columns}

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
    for number in range(max(counts.values())):
        for column in reversed(columns) if number % 2 else columns:
            if number < counts[column] and not cells[column.network.name].given_up:
                with attempt(column, f"round {number + 1}") as cell:
                    cell.samples.append(None)
                    cell.samples[-1] = column.measure(workload)
    for column in columns:
        name = column.network.name
        if workload.profiled and column.network.has_daemon and not cells[name].verdict:
            with attempt(column, "profile") as cell:
                cell.profile = column.take_profile(workload)
    return cells
