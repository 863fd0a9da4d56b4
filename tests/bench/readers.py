"""Reads each load generator's output. One that reports errors, or no result, raises ValueError."""

import csv
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from .places import Failure


@dataclass(frozen=True)
class Reading:
    rate: float
    work: float  # requests, connections or datagrams; for a stream, Mbit
    latency_ms: float | None = None  # the 99th percentile, or what else the client gives
    busy_cores: float | None = None  # meanwhile; no generator gives this


def _find(pattern: str, output: str) -> str:
    if not (match := re.search(pattern, output, re.MULTILINE)):
        raise ValueError(f"no result in: {output[-300:]}")
    return match[1]


def _refuse(pattern: str, output: str) -> None:
    if match := re.search(f".*({pattern}).*", output):
        raise ValueError(match[0])


def percentile_99(values: Iterable[float]) -> float:
    """The least value that 99% are not above."""
    if not (ordered := sorted(values)):
        raise ValueError("no latency was logged")
    return ordered[math.ceil(len(ordered) * 99 / 100) - 1]


def own(output: str) -> Reading:
    """The programs in this folder print the rate, the work and perhaps the latency."""
    return Reading(*map(float, _find(r"^([\d.e+-]+( [\d.e+-]+){1,2})$", output).split()))


def iperf3(output: str) -> Reading:
    report = json.loads(output)
    if "error" in report:
        raise ValueError(report["error"])
    silent = [not interval["sum"]["bytes"] for interval in report["intervals"]]
    if sum(silent) > len(silent) / 2:
        raise Failure("stalled", f"nothing moved in {sum(silent)} of {len(silent)} intervals")
    received = report["end"]["sum_received"]
    return Reading(received["bits_per_second"] / 1e9, received["bytes"] * 8 / 1e6)


def redis(output: str) -> Reading:
    """Its tests have the same number of requests, which the first line gives."""
    requests, *lines = output.splitlines()
    tests = list(csv.DictReader(line for line in lines if line.startswith('"')))
    p99 = max(float(test["p99_latency_ms"]) for test in tests)
    rate = len(tests) / sum(1 / float(test["rps"]) for test in tests)
    return Reading(rate, int(requests) * len(tests), p99)


def memcaslap(output: str) -> Reading:
    """Its histogram has a bucket for each power of two, in which the percentile is interpolated."""
    _refuse("ERROR", output)
    rows = _find(r"(?s)^Total Statistics \(\d+ events\).*?Log2 Dist:(.*?)\n\n", output)
    buckets = {
        int(first) + offset: int(count)
        for first, counts in re.findall(r"(\d+):(.*)", rows)
        for offset, count in enumerate(counts.split())
    }
    left = sum(buckets.values()) * 0.99
    for bits, count in buckets.items():
        if count >= left:
            rate, work = _find(r"TPS: (\d+)", output), _find(r"Ops: (\d+)", output)
            return Reading(float(rate), float(work), 2 ** (bits - 1 + left / count) / 1000)
        left -= count
    raise ValueError("no latency was logged")


def wrk(output: str) -> Reading:
    _refuse("Socket errors|Non-2xx", output)
    scale = {"us": 0.001, "ms": 1, "s": 1000}[_find(r"^ +99% +[\d.]+(us|ms|s)", output)]
    return Reading(
        float(_find(r"^Requests/sec: +([\d.]+)", output)),
        float(_find(r"(\d+) requests in", output)),
        float(_find(r"^ +99% +([\d.]+)", output)) * scale,
    )


def pgbench(output: str) -> Reading:
    """Its report is followed by each transaction's microseconds, one to a line."""
    work = float(_find(r"actually processed: (\d+)", output))
    p99_us = percentile_99(map(int, re.findall(r"^\d+$", output, re.MULTILINE)))
    return Reading(float(_find(r"^tps = ([\d.]+)", output)), work, p99_us / 1000)


def sysbench(output: str) -> Reading:
    return Reading(
        float(_find(r"transactions: +\d+ +\(([\d.]+)", output)),
        float(_find(r"transactions: +(\d+)", output)),
        float(_find(r"99th percentile: +([\d.]+)", output)),
    )
