"""A result as tables: plain ones for the terminal, and tbl for the manual page."""

import re
import textwrap
from collections.abc import Sequence

from .networks import NETWORKS
from .results import Json
from .workloads import GROUPS, WORKLOADS, Target

CAPTIONS = {  # of the tables that have a column for each network
    "rate": "one column's rate, and the others' ratios to it",
    "p99_ms": "99th percentile of latency, ms",
    "supervisor_us": "the supervisor's CPU time for each operation, µs",
    "worst_ms": "a neighbour's slowest connection, ms",
}
HEADINGS = {  # of the columns of the table that has one for each metric
    "ms": "ms",
    "time_factor": "Time x",
    "memory_factor": "Memory x",
    "kept_kib": "KiB kept",
    "idle_us": "CPU us/s",
    "core_percent": "% of a core",
    "each_kib": "KiB each",
    "resident_kib": "KiB resident",
}
KEY = "G is Gbit/s; ± is the spread in percent; ! marks a failed round, and * the ordinary path."
PAGE_WIDTH = 71  # of a manual page on 80 columns
Table = list[list[str]]


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    for size, suffix in (1e6, "M"), (1e4, "k"):
        if rounded >= size:
            return number(rounded / (1e6 if suffix == "M" else 1e3)) + suffix
    return f"{value:.{0 if rounded >= 100 else 1 if rounded >= 10 else 2}f}"


def _spread(figure: Json) -> str:
    return "" if figure["spread"] is None else f"±{figure['spread'] * 100:.0f}"


def _ratio(figure: Json) -> str:
    return f"{figure['median']:.2f}{_spread(figure)}"


def _value(cell: Json, metric: str) -> float:
    return float(cell[metric]["most" if metric == "worst_ms" else "median"])


def marks(cell: Json) -> str:
    return "*" * bool(cell["unswitched"]) + "!" * bool(cell["failed"])


def _entry(row: Json, network: str, metric: str) -> str:
    cell = row["cells"].get(network)
    if not cell or metric not in cell:
        return (cell and cell["verdict"]) or "-"
    if metric == "rate" and network != row["reference"] and row["reference"] in cell["against"]:
        return _ratio(cell["against"][row["reference"]]) + marks(cell)
    text = number(_value(cell, metric)) + "G" * (metric == "rate" and row["unit"] == "Gbit/s")
    return text + (_spread(cell[metric]) if metric in ("rate", "p99_ms") else "") + marks(cell)


def _rows(result: Json, group: str) -> list[Json]:
    return [row for each in GROUPS[group] if (row := result["workloads"].get(each.name))]


def _ours(row: Json) -> Json | None:
    cell: Json | None = row["cells"].get("ours") or row["cells"].get("udp-all")
    return cell


def _headed(headings: list[str], rows: Table) -> Table:
    return [headings, *rows] if rows else []


def by_network(result: Json, group: str, metric: str, leave_out: Sequence[str] = ()) -> Table:
    """Without the rows and columns that do not have the metric; empty if none has."""
    rows = [
        row
        for row in _rows(result, group)
        if any(metric in c or (metric == "rate" and c["verdict"]) for c in row["cells"].values())
    ]
    cells = [item for row in rows for item in row["cells"].items() if item[0] not in leave_out]
    shown = {name for name, cell in cells if metric in cell or cell["verdict"]}
    names = [name for name in NETWORKS if name in shown]
    lines = [[row["title"], *(_entry(row, name, metric) for name in names)] for row in rows]
    return _headed(["", *(NETWORKS[name].heading for name in names)], lines)


def with_cpu(result: Json, group: str, leave_out: Sequence[str] = ()) -> Table:
    """The rates, and under each, the CPU time for one operation."""
    rates = by_network(result, group, "rate", leave_out)
    names = {network.heading: name for name, network in NETWORKS.items()}
    rows = {row["title"]: row for row in _rows(result, group)}
    table = rates[:1]
    for line in rates[1:]:
        cells = [rows[line[0]]["cells"].get(names[heading], {}) for heading in rates[0][1:]]
        costs = [number(_value(cell, "cpu_us")) if "cpu_us" in cell else "" for cell in cells]
        table += [line, ["  CPU us", *costs]] if any(costs) else [line]
    return table


def by_metric(result: Json, group: str, network: str = "ours") -> Table:
    rows = [row for row in _rows(result, group) if network in row["cells"]]
    metrics = [name for name in HEADINGS if any(name in row["cells"][network] for row in rows)]
    lines = [[row["title"], *(_entry(row, network, name) for name in metrics)] for row in rows]
    return _headed(["", *(HEADINGS[name] for name in metrics)], lines) if metrics else []


def profile(result: Json, name: str, network: str = "ours") -> Table:
    """The costliest calls first. The time is that of the rounds, in which perf did not run."""
    cell = result["workloads"].get(name, {}).get("cells", {}).get(network, {})
    if not cell.get("profile") or "supervisor_us" not in cell:
        return []
    whole = cell["supervisor_us"]["median"]
    costs: dict[str, tuple[float, float]] = {
        call: (count, share * whole) for call, (count, share) in cell["profile"].items()
    }
    ranked = sorted(costs.items(), key=lambda item: -item[1][1])
    parts = [(call, [cost]) for call, cost in ranked if cost[1] >= whole / 100]
    parts += [("others", [cost for _, cost in ranked[len(parts) :]]), ("all", [*costs.values()])]
    lines = [[call, *(f"{sum(c[i] for c in own):.1f}" for i in (0, 1))] for call, own in parts]
    return _headed(["", "Calls", "Microseconds"], lines)


def _judge(cell: Json, target: Target) -> list[str] | None:
    """What is measured, the figure, the bound, and whether the figure is within it."""
    if target.metric == "rate":
        what, bound = f"of {NETWORKS[target.against].heading}", f">= {target.bound:.2f}"
        figure = cell["against"].get(target.against)
        text, met = figure and _ratio(figure), figure and figure["median"] >= target.bound
    else:
        what, bound = HEADINGS.get(target.metric, "worst ms"), f"<= {target.bound:g}"
        value = _value(cell, target.metric) if target.metric in cell else None
        text, met = value is not None and number(value), value is not None and value <= target.bound
    if not (text := text or cell["verdict"]):
        return None  # the other network was left out
    return [what, text + marks(cell), bound, "yes" if met and not cell["failed"] else "NO"]


def targets(result: Json) -> Table:
    lines = [
        [name, *verdict]
        for name, row in result["workloads"].items()
        if (cell := _ours(row)) and name in WORKLOADS
        for target in WORKLOADS[name].targets
        if (verdict := _judge(cell, target))
    ]
    return _headed(["", "", "Ours", "Target", "Met"], lines)


def changes(result: Json) -> Table:
    lines = []
    for name, row in result["workloads"].items():
        if (cell := _ours(row)) and (figure := cell["against"].get("baseline")):
            word = "faster" if figure["median"] > 1 else "slower"
            lines.append([name, _ratio(figure), word if figure["clear"] else "within noise"])
    return _headed(["", "Ours/Before", ""], lines)


def losses(result: Json) -> Table:
    """Our ratio to each other network that is ahead by more than the spread, and by over 5%."""
    rivals, lines = ("veth", "slirp4netns", "pasta", "go"), []
    for name, row in result["workloads"].items():
        ahead = {
            rival: _ratio(figure)
            for rival, figure in (_ours(row) or {}).get("against", {}).items()
            if rival in rivals and figure["median"] < min(1 / (1 + (figure["spread"] or 0)), 0.95)
        }
        lines += [[name, *(ahead.get(rival, "-") for rival in rivals)]] if ahead else []
    return _headed(["", *(NETWORKS[rival].heading for rival in rivals)], lines)


def as_line(row: Json) -> str:
    def figures(name: str) -> str:
        metrics = [each for each in ("rate", "worst_ms", *HEADINGS) if each in row["cells"][name]]
        return " ".join(_entry(row, name, metric) for metric in metrics or ["rate"])

    return ", ".join(f"{name} {figures(name)}" for name in row["cells"])


def as_text(result: Json) -> str:
    tables = {}
    for group in GROUPS:
        for metric, caption in CAPTIONS.items():
            table = (
                with_cpu(result, group) if metric == "rate" else by_network(result, group, metric)
            )
            tables[f"{group}: {caption}"] = table
        for network in "baseline", "ours":
            tables[f"{group}: {network}"] = by_metric(result, group, network)
    for name, row in result["workloads"].items():
        for network in row["cells"]:
            tables[f"{name}: profile of {network}"] = profile(result, name, network)
    tables["where ours is behind: its ratio to each network that is ahead"] = losses(result)
    tables["against the baseline"] = changes(result)
    tables["targets"] = targets(result)
    lines = []
    for caption, table in tables.items():
        widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
        lines += ["", caption] if table else []
        for first, *rest in table:
            lines.append(first.ljust(widths[0]) + "".join(map(str.rjust, rest, widths[1:])))
    return "\n".join([*lines, "", KEY])


def _roff(text: str) -> str:
    return text.replace("-", r"\-").replace("±", r"\(+-")


def _as_tbl(table: Table) -> str:
    if not table:
        return ".PP\nThe run had no such figures.\n"
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    others = len(widths) - 1
    gap = 2 if sum(widths) + 2 * others <= PAGE_WIDTH else 1
    layout = ["lb" + f"{gap} rb" * others, "l" + " r" * others + "."]
    return "\n".join([".PP", ".TS", *layout, *(_roff("\t".join(row)) for row in table), ".TE\n"])


def _as_sentences(result: Json) -> str:
    machine = result["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["packages"].items())

    def setting(name: str) -> str:
        values = {row["settings"][name] for row in result["workloads"].values()}
        return " or ".join(f"{value:g}" for value in sorted(values))

    text = (
        f"Measured on {machine['date']}, on {machine['cores']} cores of {machine['cpu']} with "
        f"Linux {machine['kernel']} and {machine['congestion']}, with --rounds={setting('rounds')} and "
        f"--seconds={setting('seconds')}."
    )
    text += f" The packages were {versions}." if versions else ""
    lines = textwrap.wrap(text, 76, break_on_hyphens=False)
    return _roff("\n".join(lines)) + "\n"


def fill_manual(page: str, result: Json) -> str:
    """Replaces what stands between each comment "begin WHAT" and its "end"."""

    def fill(match: re.Match[str]) -> str:
        match match[2].split():
            case ["machine"]:
                text = _as_sentences(result)
            case ["losses"]:
                text = _as_tbl(losses(result))
            case [group]:
                text = _as_tbl(by_metric(result, group))
            case [group, metric, *columns]:
                leave_out = ["baseline", *(name.removeprefix("-") for name in columns)]
                if metric == "rate+cpu":
                    text = _as_tbl(with_cpu(result, group, leave_out))
                else:
                    text = _as_tbl(by_network(result, group, metric, leave_out))
        return match[1] + text + match[3]

    return re.sub(r'(?ms)^(\.\\" begin ([^\n]*)\n).*?^(\.\\" end\n)', fill, page)
