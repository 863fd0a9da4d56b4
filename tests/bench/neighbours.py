"""One container's slowest connection, while another of the same daemon makes trouble."""

import contextlib
import re
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from testbed import world

from . import meters, readers
from .growth import port_range
from .places import SHARED, Failure, Shell, read
from .results import Sample
from .slowfile import SlowFile
from .stages import PORT, Stage

RANGE = 5000
Step = Callable[[], object]  # is repeated for as long as the neighbour is timed
Trouble = Callable[[Stage], contextlib.AbstractContextManager[Step]]


def _wait() -> None:
    time.sleep(0.05)


@contextlib.contextmanager
def _troublemaker(stage: Stage, kind: str, file: object = "") -> Iterator[Shell]:
    shell = stage.contain(stage.supervisors[0])
    shell.serve(f"exec trouble {kind} {stage.address} {PORT} {file}")
    world.wait_until(lambda: read(shell.log), "the other container's program", 60)
    yield shell
    if read(shell.log) != "ready\n" or not shell.pid_file.exists():
        raise Failure("failed", f"{read(shell.log)} (the other container's program)")


def _control(stage: Stage, command: str, *words: str) -> None:
    assert stage.network.supervisor
    program = stage.network.supervisor.with_name("b4nsctl")
    argv = [program, command, f"--listener={stage.daemon.listener}", *words]
    control = world.spawn(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    errors = control.communicate(timeout=60)[1]
    if control.returncode:
        raise Failure("failed", errors)


@contextlib.contextmanager
def nothing(_stage: Stage) -> Iterator[Step]:
    yield _wait


@contextlib.contextmanager
def forks(stage: Stage) -> Iterator[Step]:
    with _troublemaker(stage, "forks"):
        yield _wait


@contextlib.contextmanager
def slow_memory(stage: Stage) -> Iterator[Step]:
    address = struct.pack("H", socket.AF_INET) + struct.pack("!H", PORT)
    address += socket.inet_aton(stage.address) + bytes(8)
    file = SlowFile(stage.stack, SHARED / "slow", address)
    with _troublemaker(stage, "maps", SHARED / "slow"):
        yield _wait
        world.wait_until(lambda: file.reads > 1, "the slow file to be read again")


def _limited_cgroup(stack: contextlib.ExitStack) -> Path:
    """A new one, which may run for 1 ms of every 100."""
    root, limit = Path("/sys/fs/cgroup"), "cpu.max"
    if match := re.search(r"(?m)^\d+:((?:\w+,)*cpu(?:,\w+)*):", read(Path("/proc/self/cgroup"))):
        root, limit = SHARED / "cpu", "cpu.cfs_quota_us"  # the controller is in version 1
        world.sh(f"mkdir -p {root}; mount -t cgroup -o {match[1]} none {root}")
        stack.callback(world.sh, f"umount -l {root}")
    group = Path(tempfile.mkdtemp(prefix="b4ns-benchmark-", dir=root))
    stack.callback(group.rmdir)
    (group / limit).write_text("1000")
    return group


@contextlib.contextmanager
def quota(stage: Stage) -> Iterator[Step]:
    group = _limited_cgroup(stage.stack)
    with _troublemaker(stage, "computes") as shell:
        pids = [shell.container.pid]
        for pid in pids:
            pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
            (group / "cgroup.procs").write_text(str(pid))
        yield _wait
        world.wait_until(lambda: "nr_throttled 0" not in read(group / "cpu.stat"), "throttling")


@contextlib.contextmanager
def status(stage: Stage) -> Iterator[Step]:
    with _troublemaker(stage, "holds") as shell:
        yield lambda: _control(stage, "status", shell.container.name)


@contextlib.contextmanager
def publish(stage: Stage) -> Iterator[Step]:
    words = stage.contain(stage.supervisors[0]).container.name, port_range(RANGE)

    def step() -> None:
        _control(stage, "publish", *words)
        _control(stage, "unpublish", *words)

    yield step


def beside(trouble: Trouble) -> Callable[[Stage, float], Sample]:
    def experiment(stage: Stage, seconds: float) -> Sample:
        neighbour = stage.clients[0]
        with trouble(stage) as step:
            # The daemon may leave the troublemaker's sockets alone, if they are slow to switch.
            packets = meters.Packets(stage, only=neighbour)
            neighbour.begin(f"b4ns-load worst {stage.address} {PORT} {seconds}")
            deadline = time.monotonic() + seconds + 60
            while time.monotonic() < deadline:
                step()
                if neighbour.has_finished():
                    break
            worst = readers.own(neighbour.finish(0)).latency_ms
            packets.were_switched(must=True)
        assert worst
        return {"worst_ms": worst}

    return experiment
