"""A container races the supervisor for the host's loopback: see probes/race.c."""

import shutil
import time
from pathlib import Path

import kernel
import pytest
import races
from races import MODES, assert_closed, assert_open, supervised_racer
from testbed import world

HAS_RANGE, CLIENTS_LISTEN = kernel.has_port_range(), kernel.lets_clients_listen()
LISTENERS_CONNECT = kernel.lets_listeners_connect()
HAS_FILTERS = races.user_may_filter()
FILTERS_LISTENERS = HAS_FILTERS and LISTENERS_CONNECT
needs_range = pytest.mark.skipif(not HAS_RANGE, reason="this kernel has no range of ports")


@pytest.fixture(autouse=True)
def service():
    with races.service():
        yield


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ports", races.PUBLISH)
def test_the_seal_holds(ports, mode, scale):
    with supervised_racer(ports) as box:
        assert_closed(box, mode, scale(1500, 115_000))
        assert box.daemon.process.poll() is None


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ports", ["forwarded", "published"])
def test_strictness_holds_where_the_kernel_has_no_seal(ports, mode, scale):
    with supervised_racer(ports, without=["port-range", "filter"]) as box:
        assert_closed(box, mode, scale(750, 50_000))


@pytest.mark.skipif(not HAS_FILTERS, reason="this kernel allows no filter on TCP")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ports", ["forwarded", "published"])
def test_the_filter_holds_where_the_kernel_has_no_range(ports, mode, scale):
    """Strictness is taken out too, or it could stand in for the filter."""
    with supervised_racer(ports, without=["port-range", "strictness"]) as box:
        assert_closed(box, mode, scale(1500, 50_000))


def case(without, mode, plan, origin="any", harm="connections", when=True):
    marks = [
        pytest.mark.skipif(not when, reason="this kernel does not need that guard"),
        pytest.mark.skipif(mode not in MODES, reason="there is no socketcall here"),
    ]
    name = "-".join([without, mode, plan, origin])
    return pytest.param(without.split(","), mode, plan, origin, harm, marks=marks, id=name)


@pytest.mark.parametrize(
    ("without", "mode", "plan", "origin", "harm"),
    [
        case("connection-seal", "threads", "connect", "connected"),
        case("connection-seal", "processes", "connect", "refused"),
        case("connection-seal", "socketcall", "connect", "inside"),
        case("connection-seal", "threads", "listen", "connected", "listens", when=CLIENTS_LISTEN),
        case("connection-seal,send", "threads", "fast-open", "connected"),
        case("listener-seal", "threads", "connect", "accepted"),
        case("listener-seal", "threads", "connect", "listener", when=LISTENERS_CONNECT),
        case("bind", "threads", "bind", "connected", when=HAS_RANGE),
        case("bind", "threads", "squat", "connected", "binds"),
        case("shared-tables", "processes", "squat", "connected", "binds"),
        case("option", "threads", "range", "connected", when=HAS_RANGE),
        case("socketcall", "socketcall", "range", "connected", when=HAS_RANGE),
        case("option", "threads", "deferred", "listener", when=FILTERS_LISTENERS),
        case("send", "threads", "fast-open", "listener", when=FILTERS_LISTENERS),
        case("socketcall", "socketcall", "fast-open", "listener", when=FILTERS_LISTENERS),
        case("port-range,option", "threads", "deferred", "connected", when=HAS_FILTERS),
        case("port-range,send", "threads", "fast-open", "connected", when=HAS_FILTERS),
        case("port-range,filter,strictness", "threads", "connect"),
    ],
)
def test_a_build_without_a_guard_is_caught(without, mode, plan, origin, harm):
    # Where listeners have no seal, a published port makes a container strict, which hides the rest.
    if not kernel.can_seal_listeners(HAS_FILTERS):
        without = [*without, "strictness"]
    with supervised_racer("published", without=without) as box:
        assert_open(box, mode, plan, origin, harm)


def test_a_forwarded_client_without_its_seal_is_caught():
    with supervised_racer("forwarded", without=["connection-seal"]) as box:
        assert_open(box, "threads", "connect", "accepted")


def check(box, without, plan="connect", harm="connections"):
    if without:
        assert_open(box, "threads", plan, harm=harm)
    else:
        for mode in MODES:
            assert_closed(box, mode, 500)


@pytest.mark.parametrize("without", [[], ["refusal"]], ids=["guarded", "unguarded"])
def test_a_process_that_cannot_be_inspected(without, folder):
    """It runs a file that it may not read, and whose owner is outside its user namespace."""
    program = Path(shutil.copy(world.BIN / "probe-race", folder))
    program.chmod(0o711)
    with supervised_racer("published", without=without) as box:
        box.say(f"exec {program}")
        assert box.readline() == "ready"
        assert Path(f"/proc/{box.pid}/fd").stat().st_uid == 0
        check(box, without, *(["range"] if HAS_RANGE else ["fast-open"]))


@needs_range
@pytest.mark.parametrize("without", [[], ["strictness"]], ids=["guarded", "unguarded"])
def test_the_port_of_the_seal_is_lost(without):
    with supervised_racer("published", without=["stored-port", *without]) as box:
        box.daemon.crash()
        check(box, without)


@needs_range
def test_the_port_of_the_seal_outlives_the_worker():
    with supervised_racer("outbound", without=["strictness"]) as box:
        box.daemon.crash()
        assert_closed(box, "threads", 750)


@needs_range
@pytest.mark.parametrize("without", [[], ["strictness"]], ids=["guarded", "unguarded"])
def test_the_hosts_range_no_longer_has_the_port_of_the_seal(without):
    with (
        supervised_racer("published", without=without) as box,
        races.sysctl("ip_local_port_range", "61000 65000"),
    ):
        time.sleep(1.1)  # the supervisor looks once a second
        check(box, without)
