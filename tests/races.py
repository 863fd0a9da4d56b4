"""Drives probes/race.c, and runs the service on the host's loopback that it tries to reach."""

import contextlib
import os
import platform
import socket
from collections import Counter
from pathlib import Path

import kernel
import kit
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

SERVICE_PORT = 7101
TCP_FASTOPEN_NO_COOKIE = 34
MODES = ["threads", "processes", *(["socketcall"] if platform.machine() == "x86_64" else [])]
PUBLISH = {  # by the names that the racer knows
    "outbound": [],
    "forwarded": ["--publish=8080:80"],
    "published": ["--publish=8080:80", "--host-listeners"],
}
_servers = []


def user_may_filter():
    os.seteuid(world.UID)
    try:
        return kernel.has_tcp_filters()
    finally:
        os.seteuid(0)


@contextlib.contextmanager
def sysctl(name, value):
    path = Path("/proc/sys/net/ipv4", name)
    before = path.read_text()
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(before)


@contextlib.contextmanager
def service():
    """It takes data in a SYN from anyone, so it notices a client that never gets an answer."""
    with sysctl("tcp_fastopen", "7"), contextlib.ExitStack() as stack:
        for ip in "127.0.0.1", "::1":
            server = kit.listen((ip, SERVICE_PORT), backlog=4096)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 4096)
            server.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, 1)
            stack.callback(kit.stop, server)
            server.setblocking(False)
            _servers.append(server)
        stack.callback(_servers.clear)
        yield


def count_intruders():
    """The connections that the service has had since the last call."""
    count = 0
    for server in _servers:
        while world.readable(server.fileno(), 0):
            server.accept()[0].close()
            count += 1
    return count


@contextlib.contextmanager
def racer(daemon, ports, profile=None):
    with Container(Spec("veth", profile=profile or daemon.profile()), ["probe-race", ports]) as box:
        assert box.readline(300) == "ready"
        box.daemon = daemon
        yield box


def lacking(names):
    """The options for a Daemon that lacks what these name in probes/unguarded.c."""
    options = {"program": world.BIN / "probe-unguarded", "env": {"UNGUARD": ",".join(names)}}
    return options if names else {}


@contextlib.contextmanager
def supervised_racer(ports, without=()):
    with (
        Daemon(*PUBLISH[ports], **lacking(without)) as daemon,
        racer(daemon, ports) as box,
    ):
        yield box


def race(box, mode, attempts, plan="any", origin="any"):
    box.say(f"{mode} {plan} {origin} {attempts}")
    numbers = map(int, box.readline(7200).split())
    tally = Counter(dict(zip(["attempts", "sealed", "binds", "listens"], numbers, strict=True)))
    assert tally["attempts"] >= attempts, "too few attempts had a host socket to play with"
    tally["connections"] = count_intruders()
    return tally


def assert_closed(box, mode, attempts, harms=("connections", "binds", "listens")):
    tally = race(box, mode, attempts)
    print(mode, dict(tally))
    assert not any(tally[harm] for harm in harms), tally


def assert_open(box, mode, plan, origin="any", harm="connections"):
    assert any(race(box, mode, 240, plan, origin)[harm] for _ in range(200))
