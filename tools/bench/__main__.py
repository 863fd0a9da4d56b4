"""Measures the same workloads on each network, interleaved. See bypass4netns-speed(7)."""

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from testbed import world

from . import chart, prepare, results, tables
from .networks import NETWORKS
from .places import Failure
from .rounds import Column, Settings, take_rounds
from .workloads import GROUPS, WORKLOADS, Workload

PROGRAM = "tools/benchmark"
MANUAL = Path(__file__).resolve().parents[2] / "man"


def make_parser() -> argparse.ArgumentParser:
    listing = [f"  {name}: {' '.join(w.name for w in group)}" for name, group in GROUPS.items()]
    parser = argparse.ArgumentParser(
        PROGRAM,
        description=__doc__,
        epilog="\n".join(["groups and their workloads:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="groups or workloads; by default all")
    add("--networks", default=",".join(NETWORKS), metavar="LIST", help="default: %(default)s")
    for flag, kind, text in [
        ("rounds", int, "of each workload"),
        ("peer-rounds", int, "in how many of them veth, slirp4netns and pasta take part"),
        ("seconds", float, "for each measurement; some tools round it up to whole seconds"),
        ("stall", float, "seconds beyond that, after which a measurement has stalled"),
    ]:
        default = getattr(Settings, flag.replace("-", "_"))
        add(f"--{flag}", type=kind, default=default, metavar="N", help=f"{text} ({default})")
    add("--go", type=Path, metavar="PROGRAM", help="the Go bypass4netns, if not Debian's")
    add("--other", type=Path, metavar="BUILD", help="another build folder of ours, to compare")
    add("--output", type=Path, metavar="FILE", help="add each workload's JSON to this file")
    add("--json", action="store_true", help="print JSON in place of tables")
    add("--report", type=Path, metavar="FILE", help="only draw the chart and fill the manual")
    add("--build", type=Path, help=argparse.SUPPRESS)
    add("--packages", action="store_true", help=argparse.SUPPRESS)
    return parser


def read_arguments() -> argparse.Namespace:
    """Raises ValueError, before anything is installed or started."""
    given = make_parser().parse_args()
    given.networks = given.networks.split(",")
    for name in set(given.names) - {*GROUPS, *WORKLOADS}:
        raise ValueError(f"'{name}' is neither a group nor a workload; --help lists them")
    for name in set(given.networks) - set(NETWORKS):
        raise ValueError(f"bad --networks '{name}': it is not one of {', '.join(NETWORKS)}")
    for name in vars(Settings()):
        if not 0 < (value := getattr(given, name)) < 1e6:
            raise ValueError(f"bad --{name.replace('_', '-')} '{value}': it must be positive")
    if given.other and not (given.other / "build.ninja").exists():
        raise ValueError(f"bad --other '{given.other}': it is not a build folder")
    if given.go and not prepare.is_go_implementation(given.go):
        raise ValueError(f"bad --go '{given.go}': it is not the Go bypass4netns")
    if given.output and not given.output.parent.is_dir():
        raise ValueError(f"bad --output '{given.output}': there is no such folder")
    if given.output and given.output.exists():
        results.load(given.output)
    if not given.go and prepare.is_go_implementation(prepare.DEBIAN_GO_PROGRAM):
        given.go = prepare.DEBIAN_GO_PROGRAM
    absent = {name for name in ("go", "other") if not getattr(given, name)}
    given.networks = [name for name in NETWORKS if name in set(given.networks) - absent]
    given.workloads = [
        workload
        for group, members in GROUPS.items()
        for workload in members
        if not given.names or {group, workload.name} & set(given.names)
        if set(workload.networks) & set(given.networks)
    ]
    if not given.workloads:
        raise ValueError("none of these workloads runs on those of these networks that are here")
    return given


class Progress:
    """One line on a terminal, rewritten; elsewhere, a line for each workload."""

    def __init__(self, total: int) -> None:
        self.done, self._total, self._start = 0, total, time.monotonic()

    def __call__(self, text: str, keep: bool = False) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        line = f"[{self.done}/{self._total} {minutes}:{seconds:02}] {text}"
        if sys.stderr.isatty():
            print(f"\r{line}\033[K", end="\n" * keep, file=sys.stderr, flush=True)
        elif keep:
            print(line, file=sys.stderr, flush=True)


def measure(
    workloads: list[Workload], names: list[str], settings: Settings, progress: Progress
) -> Iterator[tuple[Workload, dict[str, results.Cell]]]:
    for _, alike in itertools.groupby(workloads, lambda w: (w.layout, w.server.protocol)):
        with contextlib.ExitStack() as stack:
            columns = [Column(NETWORKS[name], settings) for name in names]
            for column in columns:
                stack.callback(column.close)
            for workload in alike:
                own = [column for column in columns if column.network.name in workload.networks]
                yield workload, take_rounds(workload, own, progress)


def run(given: argparse.Namespace) -> results.Json:
    settings = Settings(**{name: getattr(given, name) for name in vars(Settings())})
    progress = Progress(len(given.workloads))
    world.enter()
    prepare.install(given.build, given.other, given.go)
    prepare.make_inputs(given.workloads, progress)
    machine = prepare.describe_machine(given.workloads)
    result: results.Json = {"machine": machine, "workloads": {}}
    for workload, cells in measure(given.workloads, given.networks, settings, progress):
        host = cells.get("host", results.Cell())
        row = result["workloads"][workload.name] = {
            "title": workload.title,
            "unit": workload.unit,
            "settings": vars(settings),
            "cells": {name: results.describe(cell, host) for name, cell in cells.items()},
        }
        if given.output:
            results.add_to_file(result, given.output)
        progress.done += 1
        progress(f"{workload.name}: {tables.as_line(row)}", keep=True)
        for name, cell in cells.items():
            for failure in dict.fromkeys(cell.failures):
                progress(f"  {name} {failure}", keep=True)
    return result


def report(source: Path) -> None:
    result, page = results.load(source), MANUAL / "bypass4netns-speed.7"
    try:
        drafts = {page: tables.fill_manual(page.read_text(), result)}
        drafts[MANUAL / "speed.svg"] = chart.draw(result)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"'{source}' is not a whole result of the benchmark: {error}") from None
    for path, text in drafts.items():
        path.write_text(text)
        print(f"Wrote {os.path.relpath(path)}")


def main() -> None:
    try:
        given = read_arguments()
        if given.packages:
            return print(*prepare.packages(given.workloads))
        if given.report:
            return report(given.report)
    except ValueError as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        sys.exit(2)
    try:
        result = run(given)
    except (Failure, subprocess.CalledProcessError) as error:
        sys.exit(f"{PROGRAM}: cannot prepare the workloads: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(json.dumps(result) if given.json else tables.as_text(result))
    cells = [item for row in result["workloads"].values() for item in row["cells"].items()]
    sys.exit(any(cell["failed"] for name, cell in cells if NETWORKS[name].is_ours))


if __name__ == "__main__":
    main()
