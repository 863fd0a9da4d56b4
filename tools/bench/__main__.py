"""Measures the same workloads on each network, interleaved in one run."""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from testbed import world

from .workloads import CROWDED, OURS, WORKLOADS, Bench, start_servers

NETWORKS = ["host", "veth", "slirp4netns", "pasta", OURS]
Samples = list[float | None]  # None for a round in which the workload failed or stalled


@dataclass
class Cell:
    median: float | None
    spread: float | None  # half the interquartile range, as a share of the median
    ratio: float | None  # the median of each round's ratio to the host
    failed: int
    samples: Samples


def summarise(samples: Samples, host: Samples) -> Cell:
    good = [sample for sample in samples if sample]
    ratios = [ours / theirs for ours, theirs in zip(samples, host, strict=False) if ours and theirs]
    median = statistics.median(good) if good else None
    spread = None
    if median and len(good) > 1:
        low, _, high = statistics.quantiles(good, method="inclusive")
        spread = (high - low) / 2 / median
    ratio = statistics.median(ratios) if ratios else None
    return Cell(median, spread, ratio, len(samples) - len(good), samples)


def run(bench: Bench, workload: str, networks: list[str], rounds: int) -> dict[str, Cell]:
    if workload in CROWDED:
        networks = [name for name in networks if name not in ("slirp4netns", "pasta")]
    samples: dict[str, Samples] = {name: [] for name in networks}
    for number in range(rounds):
        print(f"{workload}: round {number + 1} of {rounds}", file=sys.stderr)
        for name in networks if number % 2 else reversed(networks):
            try:
                samples[name].append(bench.measure(workload, name))
            except (ValueError, KeyError, EOFError, TimeoutError, subprocess.SubprocessError):
                samples[name].append(None)
    return {name: summarise(samples[name], samples.get("host", [])) for name in networks}


def describe(cell: Cell | None) -> str:
    if not cell or cell.median is None:
        return "failed" if cell else "not run"
    text = f"{cell.median:.{1 if cell.median < 1000 else 0}f}"
    text += "" if cell.spread is None else f" ±{cell.spread:.0%}"
    text += "" if cell.ratio is None else f" {cell.ratio:.2f}"
    return text + (f" ({cell.failed} failed)" if cell.failed else "")


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--networks", default=",".join(NETWORKS), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1, help="for each measurement")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    arguments.networks = arguments.networks.split(",")
    for given, known in (arguments.workloads, WORKLOADS), (arguments.networks, NETWORKS):
        for name in set(given) - set(known):
            parser.error(f"'{name}' is not one of {', '.join(known)}")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    return arguments


def main() -> None:
    arguments = read_arguments()
    world.enter()
    world.install(arguments.build)
    start_servers()
    bench = Bench(arguments.seconds)
    table = {
        workload: run(bench, workload, arguments.networks, arguments.rounds)
        for workload in arguments.workloads or WORKLOADS
    }
    if arguments.json:
        cells = {w: {name: asdict(cell) for name, cell in row.items()} for w, row in table.items()}
        print(json.dumps({"workloads": cells, "peak_resident_kib": bench.resident_kib or None}))
        return
    print("Each cell: median, spread, ratio to the host.")
    print(" " * 13 + "".join(f"{name:>24}" for name in arguments.networks))
    for workload, row in table.items():
        print(f"{workload:13}" + "".join(f"{describe(row.get(n)):>24}" for n in arguments.networks))
    if bench.resident_kib:
        print(f"Peak resident memory of ours: {bench.resident_kib} KiB")


if __name__ == "__main__":
    main()
