"""Docker's own ways to run a container. Only tests/run-engines has a Docker, and names this file."""

import kit
import pytest
from testbed import engines, world

from engines import FAST, SERVER, dials, visit

ON = "--runtime=bypass4netns"


@pytest.fixture
def docker():
    with engines.Docker() as engine:
        engine.start()
        yield engine
        engine.clear()


def test_ports_of_each_kind(docker):
    ports = ["-p", "80", "-p", "0.0.0.0:8081:81", "-p", "[::]:8082:82"]
    docker.run(["-d", "--name=web", "--hostname=a", ON, *ports], SERVER)
    assert visit(int(docker("port", "web", "80").stdout.split()[0].rpartition(":")[2])) == FAST
    assert visit(8081) == FAST
    assert visit(8082, kit.HOST6)[0] is False
    assert "bypass4netns.publish=[::]:8082:82" in docker.call("b4nsctl", "status").stdout


def test_always_reaches_a_running_dockerd(docker):
    def default():
        return docker("info", "-f", "{{.DefaultRuntime}}").stdout

    docker.call("b4nsctl", "setup", "docker", "--always")
    world.wait_until(lambda: default() == "bypass4netns\n", "dockerd to reload")
    assert dials(docker) == "True"
    assert dials(docker, "--annotation=bypass4netns=false") == "False"
    assert "Restart dockerd" in docker.call("b4nsctl", "setup", "docker").stdout


def test_without_a_daemon(docker):
    docker.stop_daemon()
    assert "run 'b4nsctl setup docker'" in docker.run([ON], ["true"], check=False).stderr
    with docker.under_systemd():
        assert dials(docker, ON) == "True"


def test_beside_podman(docker):
    docker.stop_daemon()
    with engines.Podman() as podman:
        podman.env["XDG_RUNTIME_DIR"] = docker.env["XDG_RUNTIME_DIR"]
        podman.start()
        podman.run(["-d", *podman.opt_in, "-p", "8080:80"], SERVER)
        assert "Podman has started the daemon" in docker.run([ON], ["true"], check=False).stderr
        docker.call("b4nsctl", "setup", "docker")
        assert dials(docker, ON) == dials(podman, *podman.opt_in) == "True"
        assert visit() == FAST
        podman.clear()
