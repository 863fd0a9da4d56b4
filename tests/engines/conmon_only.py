"""The plugin inside conmon, as bypass4netns-crun(7) describes it. tests/run-engines builds that."""

import os
import time
from pathlib import Path

import pytest
from support import need, python
from testbed import world
from testbed.engines import Podman, write

from engines import CHOSEN, DIAL, FAST, SERVER, is_free, visit

PLUGIN = next(world.PREFIX.rglob("crun.so"))
CORRECTED = "/opt/conmon/conmon"
pytestmark = pytest.mark.skipif("podman" not in CHOSEN, reason="B4NS_ENGINES has no podman")


@pytest.fixture
def podman():
    need(CORRECTED)
    with Podman() as engine:
        engine.load()
        yield engine
        assert not engine.daemons()
        engine.clear()


def plug_in(podman, conmon):
    """Returns the flags of "podman run" that the manual shows."""
    socket, script = podman.runtime_dir / "web.sock", podman.home / "conmon"
    flags = f"--seccomp-notify-socket={socket} --seccomp-notify-plugins={PLUGIN}"
    write(script, f'#!/bin/sh\nrm -f {socket}\nexec {conmon} {flags} "$@"\n')
    script.chmod(0o755)
    profile = podman.call("b4ns-seccomp-gen", f"--listener={socket}").stdout
    write(podman.home / "web.json", profile)
    return [f"--conmon={script}", f"--security-opt=seccomp={podman.home}/web.json"]


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_the_released_conmon_loads_no_plugin(podman):
    flags = plug_in(podman, "/usr/bin/conmon")
    result = podman.run(flags, ["echo", "started"], check=False)
    assert result.returncode and not result.stdout
    assert "no logs from conmon" in result.stderr


def test_a_corrected_conmon_switches_a_container_and_its_execs(podman):
    flags = [*plug_in(podman, CORRECTED), "--annotation=bypass4netns.publish=8080:80"]
    podman.run(["-d", "--name=web", *flags], SERVER)
    assert visit() == FAST
    for _ in range(3):
        assert podman("exec", "web", *DIAL).stdout == "True\n"
    assert visit() == FAST
    conmon = int(podman("inspect", "-f", "{{.State.ConmonPid}}", "web").stdout)
    before = cpu_seconds(conmon)
    time.sleep(1)
    assert cpu_seconds(conmon) - before < 0.05
    podman("rm", "-f", "web")
    world.wait_until(lambda: is_free(8080), "the port to be given back")


def test_rules_helpers_and_the_exit_status(podman):
    """conmon waits for every child of its own, and a helper of ours is one."""
    code = """
switched(echoes(dial())), fails("EACCES", dial, FAR_ECHO), with_company()
local = socket.socket(socket.AF_UNIX); local.bind("/tmp/s"); local.listen(); serve(local)
for _ in range(50):
    client = socket.socket(socket.AF_UNIX); client.connect("/tmp/s"); echoes(client)
os._exit(7)"""
    flags = [*plug_in(podman, CORRECTED), f"--annotation=bypass4netns.deny={world.FAR}"]
    result = podman.run(flags, python(code), check=False)
    assert (result.returncode, result.stderr) == (7, "")


def test_a_wrong_setting_lets_nothing_connect(podman):
    flags = [*plug_in(podman, CORRECTED), "--annotation=bypass4netns.deny=everything"]
    result = podman.run(flags, DIAL, check=False)
    assert result.returncode and result.stdout in ("", "ENOSYS\n")
    podman("rm", "-aft0", check=False)  # the first to notice that conmon has gone fails
