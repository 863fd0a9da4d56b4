"""What the kernel counts while a workload runs."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from .places import Failure
from .stages import Stage

PROBE_PACKETS = 20  # a supervisor may ask the ordinary network whether it would let a peer through


def _packets(process: object) -> int:
    """The TCP segments and UDP datagrams of the sockets in a process's network namespace."""
    lines = [line.split() for line in Path(f"/proc/{process}/net/snmp").read_text().splitlines()]
    return sum(
        int(value)
        for names, values in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
        if name in ("InSegs", "OutSegs", "InDatagrams", "OutDatagrams")
    )


class Packets:
    """A socket counts its packets in its own namespace, so no supervisor's word is taken."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._host, self._inside = self._count()

    def _count(self) -> tuple[int, int]:
        with self._stage.host.inside():
            on_host = _packets("thread-self")
        return on_host, sum(_packets(shell.container.pid) for shell in self._stage.contained)

    def were_switched(self, must: bool) -> bool:
        """All that have passed since this was made."""
        host, inside = self._count()
        host, inside = host - self._host, inside - self._inside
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
