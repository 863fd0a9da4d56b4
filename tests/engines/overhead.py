"""What we add to "podman run". Not one of the tests: tests/run engines/overhead.py -s"""

import contextlib
import random
import statistics
import time

from engines import dials, started

ON, PORT = "--annotation=bypass4netns=true", "--publish=8080:80"
# The flags with Podman as it comes, and after the set-up.
CASES = {
    "not opted in": ([], []),
    "not opted in, -p": ([PORT], [PORT]),
    "opted in": ([], [ON]),
    "opted in, bypass4netns.publish for -p": (
        [PORT],
        ["--annotation=bypass4netns.publish=8080:80"],
    ),
    "opted in, -p": ([PORT], [ON, PORT]),
    "opted in, -p, bridge": ([PORT, "--network=podman"], [ON, PORT, "--network=podman"]),
}


def time_run(podman, flags, set_up):
    with contextlib.nullcontext() if set_up else podman.without_us():
        start = time.perf_counter()
        podman.run(flags, ["true"])
        seconds = time.perf_counter() - start
        podman("rm", "-a")
    return seconds * 1000


def test_overhead(scale):
    rounds = scale(21, 61)
    times = {(name, set_up): [] for name in CASES for set_up in (False, True)}
    with started("podman-crun") as podman:
        assert dials(podman, ON) == "True"
        for number in range(rounds):
            for name, flags in CASES.items():
                for set_up in random.Random(f"{number}{name}").sample([False, True], 2):
                    times[name, set_up].append(time_run(podman, flags[set_up], set_up))
        print(f"\n{podman('--version').stdout.strip()}: medians of {rounds} pairs, in ms")
    print(f"{'':40}{'without':>8}{'with':>8}{'added':>8}  its quartiles")
    for name in CASES:
        without, with_us = times[name, False], times[name, True]
        low, added, high = statistics.quantiles(
            b - a for a, b in zip(without, with_us, strict=True)
        )
        medians = "".join(f"{statistics.median(side):8.1f}" for side in (without, with_us))
        print(f"{name:40}{medians}{added:+8.1f}  {low:+.1f} to {high:+.1f}")
