"""The statistics, and the JSON that keeps them."""

import json
import math
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Sample = dict[str, float]  # by metric
Json = dict[str, Any]


@dataclass
class Cell:
    """One workload on one network."""

    samples: list[Sample | None] = field(default_factory=list)  # None for a round that failed
    failures: list[str] = field(default_factory=list)
    profile: dict[str, list[float]] = field(default_factory=dict)  # see profile.take

    @property
    def given_up(self) -> bool:
        unswitched = any(failure.startswith("unswitched") for failure in self.failures)
        return unswitched or len(self.failures) >= 2

    @property
    def verdict(self) -> str | None:
        """The word that stands in place of the figures. A lucky round must not become a win."""
        if self.failures and (self.given_up or not any(self.samples)):
            return self.failures[-1].partition(":")[0]
        return None

    def values(self, metric: str) -> list[float | None]:
        return [
            sample.get(metric) if sample and not self.verdict else None for sample in self.samples
        ]


def summarise(values: Sequence[float | None]) -> Json | None:
    """The spread is half the interquartile range, as a share of the median."""
    good = [value for value in values if value is not None]
    if not good:
        return None
    median, spread = statistics.median(good), None
    if median and len(good) > 1:
        low, _, high = statistics.quantiles(good, method="inclusive")
        spread = (high - low) / 2 / median
    return {"median": median, "spread": spread, "most": max(good)}


def compare(own: Sequence[float | None], theirs: Sequence[float | None]) -> Json | None:
    """Round by round, since the machine's own speed drifts.

    A difference is "clear" by the sign test: two equals would share the rounds so unevenly in
    under one run of twenty.
    """
    ratios = [a / b for a, b in zip(own, theirs, strict=False) if a and b]
    if not (figure := summarise(ratios)):
        return None
    fewer = min(sum(ratio >= 1 for ratio in ratios), sum(ratio <= 1 for ratio in ratios))
    chance = 2 * sum(math.comb(len(ratios), k) for k in range(fewer + 1)) / 2 ** len(ratios)
    return figure | {"clear": chance < 0.05}


def describe(cell: Cell, cells: dict[str, Cell]) -> Json:
    """A figure for each metric, and under "against", the ratio of its rate to each cell's."""
    metrics = dict.fromkeys(metric for sample in cell.samples if sample for metric in sample)
    figures = {metric: summarise(cell.values(metric)) for metric in metrics}
    ratios = {name: compare(cell.values("rate"), c.values("rate")) for name, c in cells.items()}
    return {
        "verdict": cell.verdict,
        "failed": len(cell.failures),
        "unswitched": cell.values("switched").count(False),
        "against": {name: figure for name, figure in ratios.items() if figure},
        **{metric: figure for metric, figure in figures.items() if figure},
        **vars(cell),
    }


def load(path: Path) -> Json:
    try:
        result = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read '{path}': {getattr(error, 'strerror', error)}") from None
    match result:
        case {"machine": {"packages": dict()}, "workloads": dict()}:
            return dict(result)
    raise ValueError(f"'{path}' is not a result of the benchmark")


def add_to_file(result: Json, path: Path) -> None:
    """Rows of an earlier run stay, unless they have been measured again."""
    old = load(path) if path.exists() else result
    packages = old["machine"]["packages"] | result["machine"]["packages"]
    whole = {
        "machine": result["machine"] | {"packages": packages},
        "workloads": old["workloads"] | result["workloads"],
    }
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(json.dumps(whole, indent=1) + "\n")
    os.chown(draft, int(os.environ.get("SUDO_UID", -1)), int(os.environ.get("SUDO_GID", -1)))
    draft.replace(path)
