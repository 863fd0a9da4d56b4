"""Docker's own ways to run a container. Only tests/run-engines has a Docker, and names this file."""

import contextlib
import json
import os
import shutil
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kit
import pytest
from support import python
from testbed import engines, world

from engines import CHOSEN, DIAL, FAST, IDLE, SERVER, dials, is_free, knock, visit

ON = "--runtime=bypass4netns"
pytestmark = pytest.mark.skipif("docker" not in CHOSEN, reason="B4NS_ENGINES has no docker")


@pytest.fixture
def docker():
    with engines.Docker() as engine:
        engine.start()
        yield engine
        engine.clear()


def test_ports_of_each_kind(docker):
    ports = ["-p", "80", "-p", "0.0.0.0:8081:81", "-p", "[::]:8082:82"]
    docker.run(["-d", "--name=web", "--hostname=a", ON, *ports], SERVER)
    assert visit(host_port(docker, "web")) == FAST
    assert visit(8081) == FAST
    assert visit(8082, kit.HOST6)[0] is False
    assert "publish it on IPv4 too" in docker.call("b4nsctl", "status").stdout


def test_always_reaches_a_running_dockerd(docker):
    docker.call("b4nsctl", "setup", "docker", "--always")
    assert dials(docker) == "True"
    assert dials(docker, "--annotation=bypass4netns=false") == "False"
    rule = {"names": ["getpgid"], "action": "SCMP_ACT_ERRNO"}
    profile = docker.home / "ring.json"
    engines.write(profile, json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    for flag in "--privileged", "--cap-add=NET_ADMIN", f"--security-opt=seccomp={profile}":
        assert dials(docker, flag) == "False"
        assert dials(docker, flag, "--annotation=bypass4netns=true") == "True"
    # Only we have this port, so the container that listens on it is supervised.
    docker.run(["-d", "--name=first", "-p", "8080:80"], IDLE)
    docker.run(["-d", "--privileged", "--network=container:first"], SERVER)
    assert visit()
    assert "Restart dockerd" in docker.call("b4nsctl", "setup", "docker", "--no-always").stdout


def test_without_a_daemon(docker):
    docker.stop_daemon()
    docker.run(["-d", "--name=web", ON, "-p", "8080:80"], SERVER)
    assert visit()[0] is False
    assert "run 'b4nsctl setup docker'" in docker.call("b4nsctl", "status", "web").stdout
    with docker.under_systemd():
        assert dials(docker, ON) == "True"


def test_beside_podman(docker):
    with engines.Podman() as podman:
        podman.env["XDG_RUNTIME_DIR"] = docker.env["XDG_RUNTIME_DIR"]
        podman.start()
        docker.stop_daemon()
        podman.run(["-d", *podman.opt_in, "-p", "8080:80"], SERVER)
        docker.run(["-d", "--name=slow", ON], IDLE)
        assert "Podman has started the daemon" in docker.call("b4nsctl", "status", "slow").stdout
        docker.call("b4nsctl", "setup", "docker")
        assert dials(docker, ON) == dials(podman, *podman.opt_in) == "True"
        assert visit() == FAST
        podman.clear()


def find_proxies(docker):
    """The pids of "b4ns-hook api-proxy"."""
    lines = {pid: kit.attempt(Path(f"/proc/{pid}/cmdline").read_text) for pid in docker.processes()}
    return sorted(pid for pid, line in lines.items() if line.endswith("api-proxy\0"))


def host_port(docker, name):
    return int(docker("port", name, "80").stdout.split()[0].rpartition(":")[2])


@pytest.mark.parametrize("flags", [[], [ON]], ids=["without", "switched"])
def test_ports_follow_the_gateway(docker, flags):
    """Docker prefers the network whose name comes first, and then opens every port anew."""
    ports = ["-p", "8080:80", "-p", "8081:80", "-p", "127.0.0.1:8082:82"]
    docker.run(["-d", "--name=web", *flags, *ports], SERVER)
    listed = sorted(docker("port", "web").stdout.splitlines())
    docker("network", "create", "a")
    for step in "connect a", "disconnect a", "connect a", "disconnect bridge", "connect bridge":
        docker("network", *step.split(), "web")
        assert sorted(docker("port", "web").stdout.splitlines()) == listed, step
        assert visit()[0] == visit(8081)[0] == visit(8082, "127.0.0.1")[0] == bool(flags), step
        assert visit(host=kit.HOST6)[0] == bool(flags), step
        assert docker("exec", "web", *DIAL).stdout == f"{bool(flags)}\n", step
    docker("rm", "-f", "web")
    world.wait_until(lambda: not find_proxies(docker), "the proxy to leave")
    assert is_free(8080)
    assert "unknown id" not in (docker.runtime_dir / "dockerd-rootless.sh.log").read_text()


def test_a_port_that_docker_chose_moves_with_the_gateway(docker):
    docker.run(["-d", "--name=web", ON, "-p", "80"], SERVER)
    assert visit(first := host_port(docker, "web")) == FAST
    docker("network", "create", "a")
    docker("network", "connect", "a", "web")
    assert (second := host_port(docker, "web")) != first
    assert visit(second)
    assert knock(first) is None
    docker.run(["-d", "-p", f"{first}:80"], SERVER)
    assert visit(first)[0] is False


def test_a_disconnected_container_does_not_get_anothers_clients(docker):
    docker.run(["-d", "--name=web", ON, "-p", "8080:80"], SERVER)
    assert visit() == FAST
    docker("network", "create", "--internal", "closed")
    docker("network", "connect", "closed", "web")
    docker("network", "disconnect", "bridge", "web")
    if "default" in docker("exec", "web", "ip", "route").stdout:
        pytest.skip("this Docker keeps a gateway and the ports on an internal network")
    assert knock(8080) is None
    docker.run(["-d", "--name=other", "-p", "8080:80"], SERVER)
    assert visit()[0] is False
    docker("rm", "-f", "other")
    docker("network", "connect", "bridge", "web")
    assert visit() == FAST


def test_many_start_and_end_at_once(docker):
    def live(port):
        flags = [ON] if port % 2 else []
        for _ in range(2):
            docker.run(["-d", f"--name=c{port}", *flags, "-p", f"{port}:80"], SERVER)
            assert visit(port, "127.0.0.1")[0] == bool(flags)
            docker("rm", "-f", f"c{port}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(live, range(8080, 8086)))
    world.wait_until(lambda: not find_proxies(docker), "the proxy to leave")


@pytest.mark.parametrize("victims", [[0], [1], [0, 1]], ids=["parent", "child", "both"])
def test_other_containers_outlive_the_proxy(docker, victims):
    docker.run(["-d", ON, "-p", "8080:80"], SERVER)
    pids = find_proxies(docker)
    for index in victims:
        os.kill(pids[index], signal.SIGTERM if victims[1:] else signal.SIGKILL)
    world.wait_until(lambda: len(find_proxies(docker)) == (victims == [0]), "the proxy's end")
    docker.run(["-d", "-p", "8081:80"], SERVER)
    docker.run(["-d", ON, "-p", "8082:80"], SERVER)
    assert [visit(port)[0] for port in (8080, 8081, 8082)] == [True, False, True]


def test_ports_that_we_cannot_take_work_and_are_explained():
    with engines.Docker() as docker:
        docker.settings.write_text('{"storage-driver": "vfs", "userland-proxy": false}')
        docker.start()
        if docker("info", "-f", "{{.ServerVersion}}").stdout < "28":
            pytest.skip("without its proxy, this Docker publishes no port at all")
        docker.run(["-d", "--name=web", ON, "-p", "8080:80"], SERVER)
        assert visit(8080, "127.0.0.1")[0] is False
        assert docker("exec", "web", *DIAL).stdout == "True\n"
        assert "bypass4netns.publish=8080:80" in docker.call("b4nsctl", "status").stdout
        assert "runs no docker-proxy" in docker.call("b4nsctl", "doctor", check=False).stdout
        docker.clear()


@contextlib.contextmanager
def with_rootlesskit(needs, **settings):
    with engines.Docker() as docker:
        if needs not in docker.call("rootlesskit", "--help").stdout:
            pytest.skip(f"this RootlessKit has no {needs}")
        docker.env |= {f"DOCKERD_ROOTLESS_ROOTLESSKIT_{k}": v for k, v in settings.items()}
        docker.start()
        try:
            yield docker
        finally:
            docker.clear()


def test_ports_under_rootlesskits_pasta():
    """pasta looks for new ports once a second, and keeps one that it sees before we do."""
    with with_rootlesskit("pasta", NET="pasta", PORT_DRIVER="implicit") as docker:
        for port in range(8080, 8090):
            ports = ["-p", f"{port}:80", "-p", f"127.0.0.1:{port + 10}:81"]
            docker.run(["-d", f"--name=c{port}", ON, *ports], SERVER)
            if visit(port, "127.0.0.1")[0]:
                break
        assert visit(port) == FAST and visit(port + 10, "127.0.0.1")[0]
        assert knock(port + 10) is None and not find_proxies(docker)
        assert docker("exec", f"c{port}", *DIAL).stdout == "True\n"
        docker("network", "create", "a")
        docker("network", "connect", "a", f"c{port}")
        assert visit(port, "127.0.0.1")


@pytest.mark.parametrize("detached", ["true", "false"])
def test_gvisor_tap_vsock_keeps_its_limits(detached):
    """It carries no IPv6, and with any subnet it has one address stand for the host."""
    settings = {"NET": "gvisor-tap-vsock", "DETACH_NETNS": detached, "FLAGS": "--cidr=10.9.0.0/24"}
    with with_rootlesskit("gvisor", DISABLE_HOST_LOOPBACK="false", **settings) as docker:
        docker.run(["-d", "--name=web", ON, "-p", "8080:80"], SERVER)
        assert visit() == FAST
        assert docker("exec", "web", *DIAL).stdout == "True\n"
        with kit.listen(("127.0.0.1", 7080)):
            code = "s = socket.socket(); s.settimeout(1); attempt(s.connect, ('10.0.2.1', 7080))"
            docker("exec", "web", *python(f"{code}; kept(s)"))
        assert "another way" in docker.call("b4nsctl", "status").stdout
        assert (
            "ok    switching: with docker" in docker.call("b4nsctl", "doctor", check=False).stdout
        )


def test_a_port_that_only_rootlesskit_may_open_stays_with_it():
    with engines.Docker() as docker:
        program = shutil.copy(shutil.which("rootlesskit"), docker.home / "docker-rootlesskit")
        # CAP_NET_BIND_SERVICE, permitted and effective, as Docker's manual has setcap write it.
        os.setxattr(program, "security.capability", struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0))
        docker.env["PATH"] = f"{world.PATH}:{docker.home}"
        docker.start()
        docker.run(["-d", "--name=web", ON, "-p", "80:80"], SERVER)
        docker("network", "create", "a")
        for step in ["network", "connect", "a"], ["restart"]:
            assert visit(80)[0] is False
            docker(*step, "web")
        assert "ip_unprivileged_port_start" in docker.call("b4nsctl", "status").stdout
        docker.clear()
        assert is_free(80)


def test_a_restart_of_dockerd(docker):
    docker.run(["-d", "--name=web", "--restart=always", ON, "-p", "8080:80"], SERVER)
    docker.stop_dockerd()
    docker.start_dockerd()
    assert visit() == FAST
    docker("network", "create", "a")
    docker("network", "connect", "a", "web")
    assert visit() == FAST


def test_containers_that_were_made_with_our_runtime_outlive_the_undo():
    with engines.Docker() as docker:
        original = docker.settings.read_text()
        docker.call("b4nsctl", "setup", "docker", "--always")
        docker.start_dockerd()
        docker.load()
        docker.run(["-d", "--name=before", "-p", "8080:80"], SERVER)
        assert "stays in its settings" in docker.call("b4nsctl", "setup", "docker", "--undo").stdout
        docker.run(["-d", "--name=after"], IDLE)
        docker.stop_dockerd()
        assert "stays in its settings" in docker.call("b4nsctl", "setup", "docker", "--undo").stdout
        docker.start_dockerd()
        docker("start", "before", "after")
        assert visit()[0] is False
        world.wait_until(lambda: not docker.daemons() + find_proxies(docker), "all of ours to end")
        docker.clear()
        docker.call("b4nsctl", "setup", "docker", "--undo")
        assert docker.settings.read_text() == original
