"""A hostile container races the supervisor: see probes/race.c. conftest watches the loopback."""

import pytest
import support
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon


def race(tasks, ports, attempts, *flags, **daemon_options):
    publish = ["--publish=8080:80"] if ports == "published" else []
    with Daemon(*publish, *flags, **daemon_options) as daemon:
        spec = Spec("veth", profile=daemon.profile())
        with Container(spec, ["probe-race", tasks, ports, attempts]) as container:
            armed, listens = map(int, container.readline(7200).split())
        assert daemon.process.poll() is None
    assert armed >= attempts, "too few attempts had a host socket to play with"
    return listens


@pytest.mark.parametrize("tasks", ["threads", "processes"])
def test_the_pin_holds(tasks, scale):
    race(tasks, "outbound", scale(5000, 500_000))
    assert not support.intruders


@pytest.mark.parametrize("tasks", ["threads", "processes"])
def test_strictness_holds(tasks, scale):
    assert race(tasks, "published", scale(3000, 500_000)) == 0
    assert not support.intruders


def test_always_strict_stops_listening_on_a_pinned_socket():
    assert race("threads", "outbound", 3000, "--strict=always") == 0


@pytest.mark.parametrize(
    ("guard", "tasks", "ports"),
    [
        ("pin", "threads", "outbound"),
        ("pin-port", "threads", "outbound"),
        ("strictness", "threads", "published"),
        ("strictness", "processes", "published"),
    ],
)
def test_a_build_without_a_guard_is_caught(guard, tasks, ports):
    for _ in range(20):
        race(tasks, ports, 3000, program=world.BIN / "probe-unguarded", env={"UNGUARD": guard})
        if support.intruders:
            break
    print(f"without {guard}: {len(support.intruders)} connections")
    assert support.intruders
    support.intruders.clear()
