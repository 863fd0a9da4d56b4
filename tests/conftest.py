import hashlib
import itertools
import os
from collections import Counter
from pathlib import Path

import kit
import pytest
import support
from streams import summarize
from testbed import world

REPORTS = world.ROOT / "sanitizer-reports"
outcomes = {}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="the long forms of the stress tests")
    parser.addoption("--shared", type=Path, help="the folder that streams.py gives each stream")


def pytest_configure(config):
    config.addinivalue_line("markers", "rebuilds: compiles the whole project again")
    config.addinivalue_line("markers", "quick: for tests/run-in-vm --quick")


@pytest.fixture
def scale(request):
    """Picks between a quick size and the one for --full."""
    return lambda quick, full: full if request.config.getoption("--full") else quick


@pytest.fixture(scope="session", autouse=True)
def servers():
    REPORTS.mkdir()
    REPORTS.chmod(0o777)
    for name in "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS":
        world.ENV[name] = os.environ[name] = f"log_path={REPORTS}/report:print_stacktrace=1"
    # glib counts references where ThreadSanitizer cannot see it, so each last free looks like a race.
    (world.ROOT / "unseen-races").write_text("race_top:^__interceptor_free$\n")
    world.ENV["TSAN_OPTIONS"] += f":suppressions={world.ROOT}/unseen-races"
    world.ENV["G_SLICE"] = "always-malloc"  # or glib would hide its objects from the leak check
    with world.remote():
        kit.serve(kit.listen(("::", kit.ECHO[1]), backlog=4096))
        for address in kit.ECHO, kit.ECHO6, kit.FAR_ECHO:
            kit.serve_datagrams(kit.datagram(address))
        world.spawn(["b4ns-load", "serve", "0.0.0.0", kit.LOAD[1], 0], **support.QUIET)
    for address in "127.0.0.1", "::1":
        kit.serve(kit.listen((address, kit.PRIVATE_PORT), backlog=4096), support.intruders.append)
        kit.serve_datagrams(kit.datagram((address, kit.PRIVATE_PORT)), support.intruders.append)


@pytest.fixture(autouse=True)
def invariants():
    """Whatever a test is about: the host stays closed, and no sanitizer has a complaint."""
    support.intruders.clear()
    yield
    reports = [path.read_text() for path in REPORTS.iterdir()]
    for path in REPORTS.iterdir():
        path.unlink()
    assert not reports, reports[0]
    assert not support.intruders, "something reached the service on the host's loopback"


@pytest.fixture
def folder():
    """An empty folder of the user's, which containers see too."""
    path = world.ROOT / f"t{len(outcomes)}"
    path.mkdir()
    os.chown(path, world.UID, world.UID)
    yield path
    world.sh(f"rm -rf {path}")


def claim(shared, unit):
    try:
        (shared / hashlib.sha256(unit.encode()).hexdigest()).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def claim_items(session, shared):
    """A file's tests stay together, for its fixtures. The cases are too many for one stream."""

    def unit_of(item):
        return item.nodeid if item.path.name == "test_cases.py" else item.path.name

    for unit, items in itertools.groupby(session.items, unit_of):
        if claim(shared, unit):
            yield from items


def pytest_runtestloop(session):
    shared = session.config.getoption("--shared")
    if not shared or session.testsfailed or session.config.getoption("collectonly"):
        return None
    ours = itertools.chain(claim_items(session, shared), [None])
    for item, following in itertools.pairwise(ours):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        with (shared / "outcomes").open("a") as file:
            file.write(outcomes[item.nodeid] + "\n")
        if session.shouldfail:
            break
    return True


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        if outcomes.get(report.nodeid) != "failed":
            outcomes[report.nodeid] = report.outcome


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """With -v, a long run tells of each failure at once."""
    report = (yield).get_result()
    if report.failed and item.config.getoption("verbose") > 0:
        item.config.get_terminal_writer().line(f"\n{report.longreprtext}")


def pytest_collectreport(report):
    if report.failed:
        outcomes[report.nodeid] = "failed"


def pytest_unconfigure(config):
    if not config.getoption("--shared"):
        print(summarize(Counter(outcomes.values())))
