"""Measures the same workloads on each network, interleaved. See bypass4netns-speed(7).

It needs a quiet machine, and uses sudo to install what the workloads need and to make namespaces.
It unpacks Debian unstable's pasta and Debian 13's Go implementation in build/peers. Without a
mirror of Debian, it measures the installed pasta.

After the tables it prints the project's targets, and whether each median meets its own. It also
compares this version with the last release, and takes six rounds to call a workload faster or
slower. The exit status is 1 if a round of ours failed, and 2 for a bad flag.
"""

import argparse
import contextlib
import itertools
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from testbed import world

from . import baseline, chart, peers, prepare, results, tables
from .networks import NETWORKS
from .places import Failure
from .rounds import Column, Settings, take_rounds
from .workloads import GROUPS, WORKLOADS, Workload

PROGRAM = "tools/benchmark"
MANUAL = baseline.SOURCE / "man"
QUICK = ("host", "veth", "pasta", "floor", "baseline", "ours")


def make_parser() -> argparse.ArgumentParser:
    listing = [
        f"  {name}: {' '.join(w.name if w.by_default else f'[{w.name}]' for w in group)}"
        for name, group in GROUPS.items()
    ]
    parser = argparse.ArgumentParser(
        PROGRAM,
        description=__doc__,
        epilog="\n".join(
            [
                "groups and their workloads; [these] run only if they or their group are named:",
                *listing,
            ]
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="groups or workloads; by default the manual's")
    add("--quick", action="store_true", help=f"the group 'connections', on {','.join(QUICK)}")
    text = "measure, keep the rounds in build/benchmark.json, fill the manual and draw the chart"
    add("--manual", action="store_true", help=text)
    add("--profile", action="store_true", help="divide the supervisor's time among its calls")
    add("--networks", metavar="LIST", help=f"some of {','.join(NETWORKS)}")
    for flag, kind, text in [
        ("rounds", int, "of each workload; slow ones take a fixed share of them"),
        ("peer-rounds", int, "in how many of them slirp4netns, pasta and go take part"),
        ("seconds", float, "for each measurement; some workloads take a multiple"),
        ("stall", float, "seconds beyond that, after which a measurement has stalled"),
    ]:
        default = getattr(Settings, flag.replace("-", "_"))
        add(f"--{flag}", type=kind, default=default, metavar="N", help=f"{text} ({default})")
    add("--go", type=Path, metavar="PROGRAM", help="the Go bypass4netns, in place of Debian 13's")
    text = "a commit, prefix or build folder to compare with (%(default)s)"
    add("--baseline", "--other", default=baseline.RELEASED, metavar="VERSION", help=text)
    add("--output", type=Path, metavar="FILE", help="add each workload's JSON to this file")
    add("--json", action="store_true", help="print JSON in place of tables")
    add("--report", type=Path, metavar="FILE", help="only draw the chart and fill the manual")
    add("--build", type=Path, help=argparse.SUPPRESS)
    add("--prepare", action="store_true", help=argparse.SUPPRESS)
    add("--packages", action="store_true", help=argparse.SUPPRESS)
    return parser


def choose_workloads(given: argparse.Namespace) -> list[Workload]:
    """Each has only the networks that it is to run on."""
    names = set(given.names or (["connections"] if given.quick else []))
    absent = {"baseline"} if given.manual else set()
    chosen = []
    for group, members in GROUPS.items():
        for workload in members:
            usual = (*QUICK, *workload.beside) if given.quick else NETWORKS
            wanted = set(given.networks or usual) - absent
            networks = tuple(name for name in workload.networks if name in wanted)
            if networks and ({group, workload.name} & names if names else workload.by_default):
                profiled = workload.profiled or (given.profile and not workload.experiment)
                chosen.append(replace(workload, networks=networks, profiled=profiled))
    if not chosen:
        raise ValueError("none of these workloads runs on these networks")
    return chosen


def read_arguments() -> argparse.Namespace:
    """Raises ValueError, before anything is installed or started."""
    given = make_parser().parse_args()
    given.networks = given.networks.split(",") if given.networks is not None else []
    for name in set(given.names) - {*GROUPS, *WORKLOADS}:
        raise ValueError(f"'{name}' is neither a group nor a workload; --help lists them")
    for name in set(given.networks) - set(NETWORKS):
        raise ValueError(f"bad --networks '{name}': it is not one of {', '.join(NETWORKS)}")
    for name in vars(Settings()):
        if not 0 < (value := getattr(given, name)) < 1e6:
            raise ValueError(f"bad --{name.replace('_', '-')} '{value}': it must be positive")
    if given.manual and (given.names or given.quick):
        raise ValueError("--manual measures all that the page has, so it takes no name or --quick")
    if given.go and not prepare.is_go_implementation(given.go):
        raise ValueError(f"bad --go '{given.go}': it is not the Go bypass4netns")
    if given.output and not given.output.parent.is_dir():
        raise ValueError(f"bad --output '{given.output}': there is no such folder")
    if given.output and given.output.exists():
        results.load(given.output)
    given.workloads = choose_workloads(given)
    compared = not given.report and any("baseline" in w.networks for w in given.workloads)
    given.prefix = baseline.find(given.baseline) if compared else None
    return given


def networks_of(workloads: list[Workload]) -> set[str]:
    return {name for workload in workloads for name in workload.networks}


def find_peers(given: argparse.Namespace) -> None:
    """Only --prepare fetches them: the rest runs as root, and reaches no other machine."""
    wanted = networks_of(given.workloads) & ({"pasta"} if given.go else {"pasta", "go"})
    folder = given.build / "peers"
    if wanted and given.prepare and not peers.is_fresh(folder):
        print(f"Fetching pasta and the Go implementation into {folder}", file=sys.stderr)
        try:
            peers.fetch(folder)
        except OSError as error:
            if given.manual:
                raise ValueError(f"cannot fetch Debian's newest pasta: {error}") from None
            print(f"{PROGRAM}: {error}; going on with what is here", file=sys.stderr)
    if "go" in wanted and not folder.exists():
        given.workloads = [
            replace(each, networks=rest)
            for each in given.workloads
            if (rest := tuple(name for name in each.networks if name != "go"))
        ]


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
    workloads: list[Workload], settings: Settings, progress: Progress
) -> Iterator[tuple[Workload, dict[str, results.Cell]]]:
    for _, alike in itertools.groupby(workloads, lambda w: (w.layout, w.server.protocol)):
        with contextlib.ExitStack() as stack:
            columns = [Column(network, settings) for network in NETWORKS.values()]
            for column in columns:
                stack.callback(column.close)
            for workload in alike:
                own = [column for column in columns if column.network.name in workload.networks]
                yield workload, take_rounds(workload, own, progress)


def run(given: argparse.Namespace) -> results.Json:
    settings = Settings(**{name: getattr(given, name) for name in vars(Settings())})
    progress = Progress(len(given.workloads))
    world.enter()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # each container takes two descriptors
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    prepare.install(given.build, given.prefix, given.go)
    folder = given.build / "peers"
    fetched = peers.install(folder, networks_of(given.workloads)) if folder.exists() else {}
    prepare.make_inputs(given.workloads, progress)
    machine = prepare.describe_machine(given.workloads, fetched)
    if given.prefix and given.prefix.parent == baseline.CACHE:
        machine["baseline"] = given.prefix.name[:7]
    if given.manual and not given.output:  # so that the page can be made again
        given.output = given.build / "benchmark.json"
        given.output.unlink(missing_ok=True)
    result: results.Json = {"machine": machine, "workloads": {}}
    for workload, cells in measure(given.workloads, settings, progress):
        row = result["workloads"][workload.name] = {
            "title": workload.title,
            "unit": workload.unit,
            "reference": workload.reference,
            "settings": vars(settings),
            "cells": {name: results.describe(cell, cells) for name, cell in cells.items()},
        }
        if given.output:
            results.add_to_file(result, given.output)
        progress.done += 1
        progress(f"{workload.name}: {tables.as_line(row)}", keep=True)
        for name, cell in cells.items():
            for failure in dict.fromkeys(cell.failures):
                progress(f"  {name} {failure}", keep=True)
    return result


def report(result: results.Json, source: Path) -> None:
    page = MANUAL / "bypass4netns-speed.7"
    try:
        drafts = {page: tables.fill_manual(page.read_text(), result)}
        drafts[MANUAL / "speed.svg"] = chart.draw(result)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"'{source}' is not a whole result of the benchmark: {error}") from None
    for path, text in drafts.items():
        path.write_text(text)
        print(f"Wrote {os.path.relpath(path)}", file=sys.stderr)


def main() -> None:
    try:
        given = read_arguments()
        if given.packages:
            return print(*prepare.packages(given.workloads))
        if given.report:
            return report(results.load(given.report), given.report)
        if given.prefix:
            baseline.build(given.prefix)
        find_peers(given)
        if given.prepare:
            return None
    except ValueError as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        sys.exit(2)
    try:
        result = run(given)
    except (Failure, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{PROGRAM}: cannot prepare the workloads: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(json.dumps(result) if given.json else tables.as_text(result))
    if given.manual:
        report(result, given.output)
    cells = [item for row in result["workloads"].values() for item in row["cells"].items()]
    sys.exit(any(cell["failed"] for name, cell in cells if NETWORKS[name].is_ours))


if __name__ == "__main__":
    main()
