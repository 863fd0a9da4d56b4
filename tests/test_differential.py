"""Random sequences of calls give the kernel's results, but for the manual's table."""

import os
from collections import Counter

import pytest
from differential.compare import Mismatch, pair
from differential.generate import generate, generate_udp
from differential.known import KNOWN, KNOWN_UDP, explain
from support import SOURCE

UNREPEATABLE = 0.02  # the share of sequences that may differ by timing alone


@pytest.mark.parametrize("part", ["default", "strict", "host-listeners", "udp"])
def test_only_known_differences(part, scale):
    udp = part == "udp"
    count = scale(400, 10_000) if udp else scale(500, 35_000)
    flags = {"strict": ["--strict=always"], "host-listeners": ["--host-listeners"]}.get(part, [])
    first = int(os.environ.get("B4NS_SEED", "0")) + len(part) * count
    tally, unexplained = Counter(), {}
    make, known = (generate_udp, KNOWN_UDP) if udp else (generate, KNOWN)
    with pair(*flags, udp=udp, crowd=130 * (part == "default")) as containers:
        for seed in range(first, first + count):
            if not (mismatch := containers.compare(make(seed))):
                tally["alike"] += 1
            elif not (mismatch := containers.confirm(mismatch.calls)):
                tally["not repeatable"] += 1
            elif name := explain(shrunk := containers.shrink(mismatch), known):
                tally[name] += 1
            else:
                unexplained.setdefault(
                    str((shrunk.calls[-1][1], shrunk.kernel, shrunk.ours)),
                    f"seed {seed}:\n{shrunk}",
                )
    print(dict(tally), *unexplained.values(), sep="\n", flush=True)
    assert not unexplained, "\n\n".join(unexplained.values())
    assert tally["not repeatable"] <= UNREPEATABLE * count
    assert tally["alike"] > 0.9 * count


def test_a_difference_would_be_found_and_shrunk():
    calls = [["plain", "socket", slot, 4, True, True] for slot in range(3)]
    calls += [["plain", "bind", 0, "any", "published"], ["plain", "set", 1, "nodelay"]]
    calls += [["plain", "listen", 0], ["plain", "flags", 2], ["plain", "get", 0, "reuseport"]]
    with pair("--host-listeners") as containers:
        shrunk = containers.shrink(containers.confirm(calls))
    assert [call[1] for call in shrunk.calls] == ["socket", "bind", "listen", "get"]
    assert explain(shrunk, KNOWN) == "reuse-flags"


def test_a_known_kind_excuses_only_its_own_socket_and_results():
    def after_early_shutdown(slot, kernel, ours):
        calls = [["plain", "socket", number, 4, True, True] for number in range(2)]
        calls += [["plain", "shutdown", 0], ["plain", "echo", slot]]
        closed = {str(number): ["closed", False, "zero"] for number in range(2)}
        return explain(Mismatch(calls, kernel, ours, [(None, closed)] * len(calls)), KNOWN)

    assert after_early_shutdown(0, "EPIPE", "65") == "early-shutdown"
    assert after_early_shutdown(1, "EPIPE", "65") is None
    assert after_early_shutdown(0, "65", "ECONNRESET") is None


def test_the_manual_has_each_known_difference():
    manual = (SOURCE / "man/bypass4netns.7").read_text().replace(r"\-", "-")
    assert [name for name in KNOWN | KNOWN_UDP if f"\n.B {name}\n" not in manual] == []
