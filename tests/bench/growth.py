"""What ten times the job costs a daemon, and what idle containers do."""

import time
from collections.abc import Callable

from testbed import world

from . import meters
from .places import Failure
from .results import Sample
from .stages import PORT, Stage

FIRST_PORT = 10000
LEAST_KIB = 128  # the allocator takes this much at a time, so less cannot be told from nothing
Job = Callable[[Stage, int], Callable[[], None]]  # does so many things, and gives their undoing


def _ask(stage: Stage, method: str, path: str, body: object = None) -> None:
    status, answer = stage.daemon.ask(method, path, body)
    if status != 200:
        raise Failure("failed", f"{method} {path} was answered with {status}: {answer}")


def _pod(stage: Stage, **body: object) -> Callable[[], None]:
    body["pid"] = stage.clients[0].container.pid
    _ask(stage, "PUT", "pods/job", body)
    return lambda: _ask(stage, "DELETE", "pods/job")


def port_range(count: int) -> str:
    return "{0}-{1}:{0}-{1}".format(FIRST_PORT, FIRST_PORT + count - 1)


def _ports(count: int) -> list[str]:
    return [f"{port}:{port}" for port in range(FIRST_PORT, FIRST_PORT + count)]


def _rules(count: int) -> list[str]:
    return [f"198.18.{number // 100}.{number % 100 * 2}:25" for number in range(count)]


def ports_as_range(stage: Stage, count: int) -> Callable[[], None]:
    return _pod(stage, metadata=f"publish={port_range(count)}")


def ports_as_settings(stage: Stage, count: int) -> Callable[[], None]:
    return _pod(stage, metadata=" ".join(f"publish={port}" for port in _ports(count)))


def ports_as_requests(stage: Stage, count: int) -> Callable[[], None]:
    path = f"containers/{stage.clients[0].container.name}"
    for port in _ports(count):
        _ask(stage, "POST", f"{path}/publish", {"ports": port})
    return lambda: _ask(stage, "POST", f"{path}/unpublish", {"ports": ",".join(_ports(count))})


def rules_as_list(stage: Stage, count: int) -> Callable[[], None]:
    return _pod(stage, metadata=f"deny={','.join(_rules(count))}")


def rules_as_settings(stage: Stage, count: int) -> Callable[[], None]:
    return _pod(stage, metadata=" ".join(f"deny={rule}" for rule in _rules(count)))


def large_request(stage: Stage, size: int) -> Callable[[], None]:
    """Of about so many bytes, in other programs' annotations."""
    return _pod(stage, annotations={f"k{number:07}": "" for number in range(size // 16)})


def tenfold(job: Job, count: int) -> Callable[[Stage, float], Sample]:
    """Compares count with a tenth of it."""

    def experiment(stage: Stage, seconds: float) -> Sample:
        job(stage, 1)()  # what is set up at first use is no part of the job
        pids = stage.daemon.processes()
        resident, own = meters.resident_kib(pids), meters.own_kib(pids)

        def cost(size: int) -> tuple[float, int]:
            meters.forget_peak(pids)
            start = time.monotonic()
            undo = job(stage, size)
            taken, peak = time.monotonic() - start, meters.peak_kib(pids)
            undo()
            return taken, max(peak - resident, LEAST_KIB)

        (short, little), (long, much) = cost(count // 10), cost(count)
        time.sleep(seconds)
        return {
            "ms": long * 1000,
            "time_factor": long / short,
            "memory_factor": much / little,
            "kept_kib": max(meters.own_kib(stage.daemon.processes()) - own, 0),
        }

    return experiment


def idle(count: int) -> Callable[[Stage, float], Sample]:
    def experiment(stage: Stage, seconds: float) -> Sample:
        before = meters.own_kib(stage.daemon.processes())
        for shell in stage.crowd(count):  # knock fails unless its connection is switched
            shell.run(f"b4ns-load knock {world.REMOTE} {PORT} 0", 60)
        time.sleep(seconds)
        pids = stage.daemon.processes()
        return meters.idle_cost(pids, seconds) | {
            "each_kib": (meters.own_kib(pids) - before) / count,
            "resident_kib": meters.resident_kib(pids),
        }

    return experiment
