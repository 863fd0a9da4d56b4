"""Seeded sequences of socket calls, for inside/sequences.py."""

import random
import select

import kit
from sequences import OPTIONS
from udp_sequences import NEAR

SLOTS = 4
EVENTS = [select.EPOLLIN, select.EPOLLOUT, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET]
WEIGHTS = {
    **{"socket": 5, "set": 7, "get": 6, "flags": 2, "toggle": 1, "bind": 6, "listen": 5},
    **{"connect": 14, "fast_open": 2, "disconnect": 3, "shutdown": 2, "close": 2},
    **{"local_name": 6, "peer_name": 4, "error": 2, "state": 3, "echo": 4, "accept": 4, "knock": 2},
    **{"dup": 2, "pass_on": 1, "fork": 0.3, "exec": 0.3},
    **{"watch": 4, "rewatch": 1, "unwatch": 1, "wait": 4},
}


def destination(rng):
    if rng.random() < 0.6:
        port = rng.choices([kit.ECHO[1], kit.REFUSED[1], kit.SILENT[1]], [6, 3, 1])[0]
        return [rng.choice(["remote", "remote", "mapped-remote"]), port]
    place = rng.choice(["loopback", "self", "any", "mapped-loopback", "mapped-self"])
    return [place, rng.choice(["published", "published", "unpublished"])]


def source(rng):
    place = rng.choice(["any", "any", "any", "self", "loopback", "mapped-self", "remote"])
    return [place, rng.choice(["published", "published", "unpublished", "zero"])]


def call(rng, name, slot, options):
    arguments = []
    if name == "socket":
        arguments = [rng.choice([4, 4, 6]), rng.random() < 0.6, rng.random() < 0.5]
    elif name in ("set", "get"):
        arguments = [rng.choice(options)]
    elif name in ("connect", "fast_open"):
        arguments = destination(rng)
    elif name == "bind":
        arguments = source(rng)
    elif name in ("accept", "dup", "pass_on"):
        arguments = [rng.choice([other for other in range(SLOTS) if other != slot])]
    elif name in ("watch", "rewatch"):
        arguments = [rng.choice(EVENTS)]
    manner = "plain"
    if name in ("connect", "bind", "listen", "local_name", "watch", "disconnect"):
        manner = rng.choices(["plain", "thread", "signals", "child"], [30, 5, 5, 1])[0]
    return [manner, name, slot, *arguments]


def generate(seed):
    rng = random.Random(seed)
    options = ["reuseaddr", *rng.sample(sorted(OPTIONS), 3)]
    calls = [call(rng, "socket", slot, options) for slot in range(3)]
    if rng.random() < 0.4:  # chance alone would seldom make a server
        calls += [["plain", "set", 0, "reuseaddr"]] * rng.randrange(2)
        calls += [["plain", "bind", 0, rng.choice(["any", "any", "self"]), "published"]]
        calls += [call(rng, "listen", 0, options)]
    slot = 0
    for name in rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=rng.randint(4, 18)):
        slot = slot if rng.random() < 0.6 else rng.randrange(SLOTS)
        calls.append(call(rng, name, slot, options))
    return calls


UDP_WEIGHTS = {
    **{"socket": 3, "set": 4, "get": 4, "flags": 1, "toggle": 1, "bind": 5, "close": 1},
    **{"connect": 8, "disconnect": 2, "ask": 12, "say": 6, "knock": 2},
    **{"local_name": 6, "peer_name": 3, "error": 1, "dup": 2, "pass_on": 1, "watch": 3, "wait": 3},
}
UDP_OPTIONS = "sndbuf rcvbuf priority rcvtimeo tos ttl v6only tclass reuseaddr".split()


def generate_udp(seed):
    rng = random.Random(seed)
    options = rng.sample(UDP_OPTIONS, 3)
    calls, slot = [call(rng, "socket", slot, options) for slot in range(2)], 0
    for name in rng.choices(list(UDP_WEIGHTS), list(UDP_WEIGHTS.values()), k=rng.randint(3, 14)):
        slot = slot if rng.random() < 0.7 else rng.randrange(SLOTS)
        calls.append(call(rng, name, slot, options))
        if name in ("connect", "ask") and rng.random() < 0.6:
            port = rng.choices([kit.ECHO[1], kit.REFUSED[1]], [5, 1])[0]
            calls[-1][3:] = [rng.choice(["remote", "remote", "mapped-remote"]), port]
        elif name in ("connect", "ask"):
            calls[-1][3:] = [rng.choice(["loopback", "self", "mapped-loopback"]), NEAR]
    return calls
