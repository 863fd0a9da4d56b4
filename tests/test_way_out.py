"""Once it is undone or uninstalled, nothing of ours outlives the last container."""

import contextlib
import shutil
import time

import pytest
from engines import DIAL, IDLE, dials, kinds, started
from support import need, python
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon


@pytest.mark.parametrize("systemd", [False, True])
@pytest.mark.parametrize(
    "kind", [kind for kind in kinds() if kind not in ("podman-runc", "nerdctl-annotation")]
)
def test_after_undo_the_daemon_ends_with_the_last_container(kind, systemd):
    need(*["systemctl"] * systemd)
    with started(kind) as engine, engine.under_systemd() if systemd else contextlib.nullcontext():
        engine.run(["-d", "--name=last", *engine.opt_in], IDLE)
        assert "daemon exits" in engine.call("b4nsctl", "setup", engine.program, "--undo").stdout
        assert engine("exec", "last", *DIAL).stdout == "True\n"
        assert dials(engine, *engine.opt_in) == "False"
        engine("stop", "last")
        world.wait_until(lambda: not engine.daemons(), "the daemon to end")
        engine("start", "last")
        assert engine("exec", "last", *DIAL).stdout == "False\n"
        assert not engine.daemons()


def test_a_new_set_up_keeps_the_daemon_and_undo_spares_the_users_own():
    with started("podman-crun") as engine:
        engine.call("b4nsctl", "setup", "podman")  # which starts it outside Podman's namespace
        engine.run(["-d", "--name=last", *engine.opt_in], IDLE)
        daemons = set(engine.daemons())
        engine.call("b4nsctl", "setup", "podman", "--undo")
        engine.call("b4nsctl", "setup", "podman")
        engine("rm", "-ft0", "last")
        assert dials(engine, *engine.opt_in) == "True" and set(engine.daemons()) == daemons
        engine.stop_daemon()
        with Daemon(listener=engine.runtime_dir / "bypass4netns.sock") as own:
            assert "daemon" not in engine.call("b4nsctl", "setup", "podman", "--undo").stdout
            assert own.ask("GET", "status")[0] == own.ask("GET", "status")[0] == 200


def test_an_uninstalled_daemon_ends_with_its_last_container_and_an_upgraded_one_stays(folder):
    for name in "gone", "upgraded":
        shutil.copytree(world.PREFIX, folder / name, symlinks=True)
    with (
        Daemon(program=folder / "gone/bin/bypass4netns") as gone,
        Daemon(program=folder / "upgraded/bin/bypass4netns") as upgraded,
    ):
        script = "print(); input(); print(on_host(dial()))"
        with Container(Spec(profile=gone.profile()), python(script)) as box:
            box.readline()
            shutil.rmtree(folder / "upgraded/bin")
            shutil.copytree(world.BIN, folder / "upgraded/bin")
            shutil.rmtree(folder / "gone")
            world.wait_until(lambda: "is gone" in gone.log, "the daemon to notice")
            box.say("")
            assert box.readline().strip() == "True" and gone.process.poll() is None
        assert gone.process.wait(20) == 0
        world.wait_until(lambda: not gone.processes(), "the descriptor holder to end")
        assert not gone.listener.exists()
        time.sleep(0.2)
        assert upgraded.ask("GET", "status")[0] == 200
