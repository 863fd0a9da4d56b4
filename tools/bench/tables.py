"""A result as tables: plain ones for the terminal, and tbl for the manual page."""

import re
import textwrap
from collections import Counter

from .networks import NETWORKS
from .results import Json
from .workloads import GROUPS

CAPTIONS = {
    "rate": "the host's rate, and the others' ratios to it",
    "p99_ms": "99th percentile of latency, ms",
    "cpu_us": "CPU time of the whole machine for each unit of work, µs",
    "supervisor_us": "the supervisor's CPU time for each connect, µs",
    "calls": "the supervisor's system calls for each connect",
    "resident_kib": "peak resident memory, KiB",
}
PAGE_WIDTH = 71  # of a manual page on 80 columns
Table = list[list[str]]


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    for size, suffix in (1e6, "M"), (1e4, "k"):
        if rounded >= size:
            return number(rounded / (1e6 if suffix == "M" else 1e3)) + suffix
    return f"{value:.{0 if rounded >= 100 else 1 if rounded >= 10 else 2}f}"


def _entry(row: Json, network: str, metric: str) -> str:
    cell = row["cells"].get(network)
    if not cell or metric not in cell:
        return (cell and cell["verdict"]) or "-"
    figure = cell[metric]
    if metric == "rate" and network != "host" and figure["ratio"]:
        text = f"{figure['ratio']:.2f}"
    else:
        text = number(figure["median"]) + "G" * (metric == "rate" and row["unit"] == "Gbit/s")
    text += "" if figure["spread"] is None else f"±{figure['spread'] * 100:.0f}"
    return text + ("!" if cell["failed"] else "")


def make(result: Json, group: str, metric: str, leave_out: str = "") -> Table:
    """Without the rows and columns that do not have the metric; empty if none has."""
    rows = [result["workloads"].get(workload.name) for workload in GROUPS[group]]
    rows = [row for row in rows if row and any(_shows(c, metric) for c in row["cells"].values())]
    names = [
        name
        for name in NETWORKS
        if name != leave_out
        and any(_shows(row["cells"].get(name), metric, or_fails=True) for row in rows)
    ]
    table = [["", *(NETWORKS[name].heading for name in names)]]
    for row in rows:
        table.append([row["title"], *(_entry(row, name, metric) for name in names)])
    return table if rows else []


def _shows(cell: Json | None, metric: str, or_fails: bool = False) -> bool:
    return bool(cell and (metric in cell or (cell["verdict"] and (or_fails or metric == "rate"))))


def as_line(row: Json) -> str:
    return ", ".join(f"{name} {_entry(row, name, 'rate')}" for name in row["cells"])


def as_text(result: Json) -> str:
    lines = []
    for group in GROUPS:
        for metric, caption in CAPTIONS.items():
            wanted = metric != "resident_kib" or group == "supervisor"
            if wanted and (table := make(result, group, metric)):
                lines += ["", f"{group}: {caption}"]
                lines += [f"{row[0]:20}" + "".join(f"{e:>11}" for e in row[1:]) for row in table]
    for name, row in result["workloads"].items():
        for network, cell in row["cells"].items():
            calls = Counter(cell["system_calls"]).most_common()
            if often := [f"{call} {count:.1f}" for call, count in calls if count >= 0.05]:
                lines += ["", f"{name}, {network}: {', '.join(often)}"]
    return "\n".join(
        [*lines, "", "G is Gbit/s; ± is the spread in percent; ! marks a round that failed."]
    )


def _roff(text: str) -> str:
    return text.replace("-", r"\-").replace("±", r"\(+-")


def _as_tbl(table: Table) -> str:
    if not table:
        return "Not measured.\n"
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    others = len(widths) - 1
    gap = 2 if sum(widths) + 2 * others <= PAGE_WIDTH else 1
    layout = ["lb" + f"{gap} rb" * others, "l" + " r" * others + "."]
    return "\n".join([".TS", *layout, *(_roff("\t".join(row)) for row in table), ".TE\n"])


def _as_sentences(result: Json) -> str:
    machine = result["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["packages"].items())

    def setting(name: str) -> str:
        values = {row["settings"][name] for row in result["workloads"].values()}
        return " or ".join(f"{value:g}" for value in sorted(values))

    text = (
        f"Measured on {machine['date']}, on {machine['cores']} cores of {machine['cpu']} with "
        f"Linux {machine['kernel']}, in {setting('rounds')} rounds ({setting('peer_rounds')} for "
        f"Rootful, slirp and pasta) with --seconds={setting('seconds')}."
    )
    text += f" The packages were {versions}." if versions else ""
    lines = textwrap.wrap(text, 76, break_on_hyphens=False)
    return _roff("\n".join(lines)) + "\n"


def fill_manual(page: str, result: Json) -> str:
    """Replaces what stands between each comment "begin GROUP METRIC" and its "end"."""

    def fill(match: re.Match[str]) -> str:
        group, _, metric = match[2].partition(" ")
        if group == "machine":
            return match[1] + _as_sentences(result) + match[3]
        return match[1] + _as_tbl(make(result, group, metric, leave_out="other")) + match[3]

    return re.sub(r'(?ms)^(\.\\" begin ([^\n]*)\n).*?^(\.\\" end\n)', fill, page)
