"""What the kernel counts while a workload runs."""

import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .places import Failure, Shell
from .results import Sample
from .stages import Stage

PROBE_PACKETS = 20  # a supervisor may ask the ordinary network whether it would let a peer through
PLACEHOLDER_PACKETS = 8  # a handshake and a reset, each counted by both of its ends


def _read_snmp(process: object) -> Counter[str]:
    """What the sockets of a process's network namespace have done."""
    lines = [line.split() for line in Path(f"/proc/{process}/net/snmp").read_text().splitlines()]
    counts: Counter[str] = Counter()
    for names, values in zip(lines[::2], lines[1::2], strict=True):
        for name, value in zip(names[1:], values[1:], strict=True):
            is_packet = name in ("InSegs", "OutSegs", "InDatagrams", "OutDatagrams")
            counts["packets" if is_packet else name] += int(value)
    return counts


class Packets:
    """A socket counts its packets in its own namespace, so no supervisor's word is taken."""

    def __init__(self, stage: Stage, only: Shell | None = None) -> None:
        self._stage, self._shells = stage, [only] if only else stage.contained
        self._host, self._inside = self._count()

    def _count(self) -> tuple[Counter[str], Counter[str]]:
        with self._stage.host.inside():
            on_host = _read_snmp("thread-self")
        each = (_read_snmp(shell.container.pid) for shell in self._shells)
        return on_host, sum(each, Counter())

    def were_switched(self, must: bool) -> bool:
        """All that have passed since this was made. A host's client may bring one placeholder."""
        outer, inner = self._count()
        outer, inner = outer - self._host, inner - self._inside
        clients = max(outer["PassiveOpens"], outer["ActiveOpens"])  # it may be the caller's host
        placeholders = min(inner["ActiveOpens"], inner["PassiveOpens"], clients)
        host, inside = outer["packets"], inner["packets"] - PLACEHOLDER_PACKETS * placeholders
        switched = inside <= PROBE_PACKETS + host / 1000
        if must and not switched:
            logs = " ".join(each.daemon.log for each in self._stage.supervisors if each.daemon)
            counts = f"the containers' own sockets had {inside} packets, and the host's {host}"
            raise Failure("unswitched", f"{logs} ({counts})")
        return switched


def _read_each(pids: list[int], pattern: str) -> Iterator[str]:
    for pid in pids:
        with contextlib.suppress(OSError):  # a helper may end at any time
            yield from [path.read_text() for path in Path(f"/proc/{pid}").glob(pattern)]


def _kib(pids: list[int], file: str, keys: str) -> int:
    texts = _read_each(pids, file)
    return sum(int(size) for text in texts for size in re.findall(rf"(?:{keys}):\s*(\d+)", text))


def cpu_seconds(pids: list[int]) -> float:
    return sum(int(text.split()[0]) for text in _read_each(pids, "task/*/schedstat")) / 1e9


def idle_cost(pids: list[int], seconds: float) -> Sample:
    spent = cpu_seconds(pids)
    time.sleep(seconds)
    share = max(cpu_seconds(pids) - spent, 0) / seconds
    return {"idle_us": share * 1e6, "core_percent": share * 100}


def _unused_seconds() -> float:
    """Of all cores. The kernel times idleness exactly, and only samples the rest."""
    ticks = Path("/proc/stat").read_text().split()
    idle, waiting, stolen = int(ticks[4]), int(ticks[5]), int(ticks[8])
    return (idle + waiting + stolen) / os.sysconf("SC_CLK_TCK")


def busy_cores(seconds: float) -> float:
    """On the whole machine, so the kernel's own threads count too."""
    start, unused = time.monotonic(), _unused_seconds()
    time.sleep(seconds)
    return max((os.cpu_count() or 1) - (_unused_seconds() - unused) / (time.monotonic() - start), 0)


def own_kib(pids: list[int]) -> int:
    """PSS and page tables. Files are left out: their share depends on what else maps them."""
    return _kib(pids, "smaps_rollup", "Pss_Anon|Pss_Shmem") + _kib(pids, "status", "VmPTE")


def resident_kib(pids: list[int]) -> int:
    return _kib(pids, "status", "VmRSS")


def peak_kib(pids: list[int]) -> int:
    return _kib(pids, "status", "VmHWM")


def forget_peak(pids: list[int]) -> None:
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")
