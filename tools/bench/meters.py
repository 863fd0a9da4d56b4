"""What the kernel counts while a workload runs."""

import contextlib
import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from testbed import world

from .places import SHARED, Failure
from .stages import Stage

TRACEFS = "/sys/kernel/tracing"
PROBE_PACKETS = 20  # a supervisor may ask the ordinary network whether it would let a peer through


def _busy_seconds() -> float:
    """Of the whole machine. Idle time is measured, where the other fields may be only sampled."""
    total, *cpus = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    cores = sum(fields[0].startswith("cpu") for fields in cpus)
    return cores * time.monotonic() - (int(total[4]) + int(total[5])) / os.sysconf("SC_CLK_TCK")


def _packets(process: object) -> int:
    """The TCP segments and UDP datagrams of the sockets in a process's network namespace."""
    lines = [line.split() for line in Path(f"/proc/{process}/net/snmp").read_text().splitlines()]
    return sum(
        int(value)
        for names, values in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
        if name in ("InSegs", "OutSegs", "InDatagrams", "OutDatagrams")
    )


def _read_each(pids: list[int], pattern: str) -> Iterator[str]:
    for pid in pids:
        with contextlib.suppress(OSError):  # a helper may end at any time
            yield from [path.read_text() for path in Path(f"/proc/{pid}").glob(pattern)]


def daemon_processes(stage: Stage) -> list[int]:
    return [pid for each in stage.supervisors if each.daemon for pid in each.daemon.processes()]


@dataclass(frozen=True)
class Counters:
    busy_seconds: float
    supervisor_seconds: float
    host_packets: int
    container_packets: int

    @staticmethod
    def read(stage: Stage, daemons: list[int]) -> "Counters":
        busy = _busy_seconds()
        spent = sum(int(text.split()[0]) for text in _read_each(daemons, "task/*/schedstat"))
        with stage.host.inside():
            on_host = _packets("thread-self")
        inside = sum(_packets(shell.container.pid) for shell in stage.contained)
        return Counters(busy, spent / 1e9, on_host, inside)

    def __sub__(self, before: "Counters") -> "Counters":
        return Counters(*(value - vars(before)[key] for key, value in vars(self).items()))

    def prove_switched(self, stage: Stage) -> None:
        """A socket counts its packets in its own namespace, so no supervisor's word is taken."""
        if self.container_packets > PROBE_PACKETS + self.host_packets / 1000:
            counts = f"{self.container_packets} packets, and the host's {self.host_packets}"
            logs = " ".join(each.daemon.log for each in stage.supervisors if each.daemon)
            raise Failure("unswitched", f"{logs} (the containers' own sockets had {counts})")


def resident_kib(stage: Stage) -> int:
    """The peak of the first daemon's worker, and what its other processes have of their own."""
    daemon = stage.supervisors[0].daemon
    assert daemon
    return sum(
        int(size)
        for pid in daemon.processes()
        for status in _read_each([pid], "status")
        for size in re.findall(
            rf"{'VmHWM' if pid == daemon.worker else 'RssAnon'}:\s*(\d+)", status
        )
    )


@contextlib.contextmanager
def system_calls(pids: list[int]) -> Iterator[Counter[str]]:
    """Afterwards, the result has how often the processes made each call.

    strace would slow them so much that their periodic chores fell on nearly every connect.
    """
    trace, calls = SHARED / "perf.data", Counter[str]()
    world.sh(f"mountpoint -q {TRACEFS} || mount -t tracefs none {TRACEFS}")
    argv = ["perf", "record", "-qBN", "--no-bpf-event", "-m", "64M", "-o", str(trace)]
    argv += ["-e", "raw_syscalls:sys_enter,raw_syscalls:sys_exit", "-p", ",".join(map(str, pids))]
    argv += ["--", "sh", "-c", "echo; read -r _ || :"]  # it records for as long as this runs
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env={"PATH": world.PATH}, stdin=pipe, stdout=pipe) as perf:
        if not (perf.stdout and perf.stdout.readline()):
            raise Failure("failed", "perf cannot record system calls here")
        yield calls
        perf.communicate()
    summary = world.sh(f"perf trace -s -i {trace} 2>&1; rm {trace}")
    if re.search(r"(?i)\blost\b", summary):
        raise Failure("failed", "perf lost some of the system calls")
    for name, count in re.findall(r"(?m)^ +(\w+) +(\d+) +\d+ +[\d.]+ ", summary):
        calls[name] += int(count)
