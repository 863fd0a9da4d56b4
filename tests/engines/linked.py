"""Podman with a crun or a conmon that links the library, and with no daemon, set-up or wrapper."""

import os

import kit
import pytest
from support import BUILD, need, python
from testbed import world
from testbed.engines import Podman

from engines import CHOSEN, DIAL, FAST, SERVER, is_free, visit

LINKED = BUILD / "linked/usr/bin"  # tests/run-engines builds them
ASK = "--annotation=bypass4netns=true"
PORT = "--annotation=bypass4netns.publish=8080:80"
pytestmark = pytest.mark.skipif(
    "podman" not in CHOSEN or os.environ.get("B4NS_SUITE") != "trixie",
    reason="it is for Podman on Debian 13",
)


@pytest.fixture(scope="module", params=["crun", "conmon-crun", "conmon-runc"])
def engine(request):
    need(str(LINKED / "crun"), str(LINKED / "conmon"))
    program, _, runtime = request.param.partition("-")
    with Podman(runtime or "crun") as podman:
        with podman.settings.open("a") as settings:
            settings.write("conmon_path = " if runtime else "[engine.runtimes]\ncrun = ")
            settings.write(f'["{LINKED / program}"]\n')
        podman.load()
        yield podman


@pytest.fixture
def podman(engine):
    yield engine
    assert not engine.daemons()
    engine.clear()
    world.wait_until(
        lambda: not list(engine.runtime_dir.glob("bypass4netns*")), "the supervisor's end"
    )
    assert is_free(8080)


def test_run_exec_stop_start_and_rm(podman):
    podman.run(["-d", "--name=web", ASK, PORT], SERVER)
    for _ in range(2):
        assert visit() == FAST
        assert [podman("exec", "web", *DIAL).stdout for _ in range(2)] == ["True\n"] * 2
        assert visit() == FAST
        podman("stop", "-t0", "web")
        world.wait_until(lambda: is_free(8080), "the port to be given back")
        podman("start", "web")
    podman("restart", "-t0", "web")
    assert visit() == FAST


def test_only_a_container_that_asks_is_switched(podman):
    for flags, switched in ([ASK], "True"), ([], "False"), ([ASK[:-4] + "false"], "False"):
        assert podman.run(["--rm", *flags], DIAL).stdout.strip() == switched


def test_rules_helpers_and_the_exit_status(podman):
    """conmon waits for every child of its own, and a helper of ours is one."""
    code = """
switched(echoes(dial())), fails("EACCES", dial, FAR_ECHO), with_company()
fails("ECONNREFUSED", dial, ("127.0.0.1", PRIVATE_PORT))
local = socket.socket(socket.AF_UNIX); local.bind("/tmp/s"); local.listen(); serve(local)
for _ in range(50):
    client = socket.socket(socket.AF_UNIX); client.connect("/tmp/s"); echoes(client)
os._exit(7)"""
    result = podman.run([f"--annotation=bypass4netns.deny={world.FAR}"], python(code), check=False)
    assert (result.returncode, result.stderr) == (7, "")


def test_a_start_that_cannot_be_served_fails_with_the_cause(podman):
    with kit.listen(("::", 8080)):
        for flag, cause in (PORT, "in use"), ("--annotation=bypass4netns.deny=all", "'all'"):
            result = podman.run([flag], DIAL, check=False)
            assert result.returncode and not result.stdout and cause in result.stderr
    assert podman.run([PORT], ["no-such-program"], check=False).returncode
