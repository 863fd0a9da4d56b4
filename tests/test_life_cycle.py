"""
What people do with an engine, step by step. Each step must leave the same state without us and with
us, and with us the container's sockets must be switched.
"""

import contextlib
import json
import os
import shlex
from pathlib import Path

import pytest
from engines import DIAL, FAST, SERVER, is_free, kinds, knock, lend, started, visit
from support import need
from testbed import world
from testbed.engines import IMAGE, VOLUMES, write

SCRIPT = world.ROOT / "inside/server.py"
COMMAND = ["python3", "-SBu", str(SCRIPT)]


def up(scene):
    """The port answers, and the container can connect out."""
    answer = visit()
    assert answer == FAST if scene.switched else answer[0] is False, answer
    assert scene.engine("exec", scene.find_web(), *DIAL).stdout == f"{scene.switched}\n"


def down(scene):
    # nerdctl 2.4 itself keeps the ports of a stopped container, until that starts or is removed.
    if scene.engine.program == "nerdctl" and not scene.switched:
        assert knock(8080, seconds=1) is None
    else:
        world.wait_until(lambda: is_free(8080), "the port to be given back")


def cut_off(scene):
    assert scene.engine("exec", scene.find_web(), *DIAL).stdout == "ENETUNREACH\n"
    with world.remote():
        assert knock(8080, seconds=1) is None


def paused(_scene):
    with world.remote():
        assert knock(8080, seconds=0.5) is None


# A step is a command and the state after it. In a command, ENGINE and COMPOSE stand for programs,
# ASK for the flags that opt in, CGROUP for those that let a container be paused, and WEB and
# IDLE for its last flags, image and command.
TABLE = {
    "container": [
        ("ENGINE run -d ASK -p 8080:80 WEB", up),
        ("ENGINE stop web", down),
        ("ENGINE start web", up),
        ("ENGINE restart web", up),
        ("ENGINE kill web", down),
        ("ENGINE start web", up),
        ("ENGINE rm -f web", down),
    ],
    "pause": [
        ("ENGINE run -d ASK CGROUP -p 8080:80 WEB", up),
        ("ENGINE pause web", paused),
        ("ENGINE unpause web", up),
    ],
    "network": [
        ("ENGINE network create one", None),
        ("ENGINE network create two", None),
        # Without a second container, Podman 4.3 ends all its networks at the first disconnect.
        ("ENGINE run -d --network=one --name=idle IDLE", None),
        ("ENGINE run -d ASK --network=one -p 8080:80 WEB", up),
        ("ENGINE network connect two web", up),
        ("ENGINE network disconnect one web", up),
        ("ENGINE network disconnect two web", cut_off),
        ("ENGINE network connect one web", up),
        ("ENGINE restart web", up),
    ],
    "compose": [
        ("COMPOSE up -d", up),
        ("COMPOSE restart", up),
        ("COMPOSE stop", down),
        ("COMPOSE start", up),
        ("COMPOSE down", down),
    ],
    "reload": [
        ("podman run -d ASK --network=podman -p 8080:80 WEB", up),
        ("podman network reload web", up),
    ],
    "pod": [
        ("podman pod create -p 8080:80 pod", None),
        ("podman run -d ASK --pod=pod --name=idle IDLE", None),
        ("podman run -d ASK --pod=pod WEB", up),
        ("podman pod restart pod", up),
        ("podman pod restart pod", up),
        ("podman pod kill pod", down),
        ("podman pod start pod", up),
        ("podman pod rm -f pod", down),
    ],
    # Podman starts members in any order. Starting one by name makes it the first.
    "pod-with-one-asking": [
        ("podman pod create --network=podman -p 8080:80 pod", None),
        ("podman run -d ASK --pod=pod --name=idle IDLE", None),
        ("podman run -d --pod=pod WEB", up),
        ("podman pod stop pod", down),
        ("podman start web", up),
        ("podman pod start pod", up),
        ("podman pod restart pod", up),
    ],
    "pod-with-user-namespace": [
        ("podman pod create --userns=auto -p 8080:80 pod", None),
        ("podman run -d ASK --pod=pod WEB", up),
        ("podman pod restart pod", up),
    ],
    "kube": [
        ("podman kube play pod.yaml", up),
        ("podman pod restart pod", up),
        ("podman kube play --replace pod.yaml", up),
        ("podman kube down pod.yaml", down),
    ],
    "joined": [
        ("podman run -d ASK -p 8080:80 --name=idle IDLE", None),
        ("podman run -d --network=container:idle WEB", up),
        ("podman restart idle", None),
        ("podman restart web", up),
        ("podman rm -f web", None),
    ],
    "quadlet": [
        ("systemctl --user start web", up),
        ("systemctl --user restart web", up),
        ("systemctl --user stop web", down),
    ],
}
PODMAN_ONLY = {name for name, steps in TABLE.items() if steps[0][0].split()[0].islower()}
# What an engine has no commands for.
LACKS = {"podman": set(), "docker": PODMAN_ONLY, "nerdctl": PODMAN_ONLY | {"network"}}


class Scene:
    """The words and files that the table's commands use."""

    def __init__(self, engine, mode):
        self.engine, self.switched = engine, mode != "without"
        self.ask = list(engine.opt_in) if mode == "asked" else []
        self.annotations = [flag.split("=", 1)[1] for flag in self.ask if "--annotation" in flag]
        common = ["--pull=never", "--stop-timeout=0", *(f"--volume={one}" for one in VOLUMES)]
        self.words = {
            "ENGINE": [engine.program],
            "COMPOSE": [*engine.compose, "-f", engine.home / "app/compose.yaml"],
            "ASK": self.ask,
            "WEB": ["--name=web", *common, IMAGE, *COMMAND],
            "IDLE": [*common, IMAGE, "sleep", "1000"],
            "pod.yaml": [engine.home / "pod.yaml"],
        }
        ends_on_request = "import os, signal; signal.signal(15, lambda *_: os._exit(0))\n"
        SCRIPT.write_text(ends_on_request + SERVER[-1])
        write(engine.home / "app/compose.yaml", json.dumps(self.compose_file()))
        write(engine.home / "pod.yaml", json.dumps(self.kubernetes_file()))
        write(engine.home / ".config/containers/systemd/web.container", self.quadlet_file())

    def compose_file(self):
        web = {"image": IMAGE, "volumes": VOLUMES, "ports": ["8080:80"], "command": COMMAND}
        web |= {"annotations": self.annotations} if self.annotations else {}
        web |= dict(flag[2:].split("=") for flag in self.ask if flag.startswith("--runtime="))
        return {"services": {"web": web}}

    def kubernetes_file(self):
        paths = {f"v{i}": volume.split(":")[0] for i, volume in enumerate(VOLUMES)}
        web = {"name": "web", "image": IMAGE, "command": COMMAND}
        web["ports"] = [{"containerPort": 80, "hostPort": 8080}]
        web["volumeMounts"] = [{"name": name, "mountPath": path} for name, path in paths.items()]
        volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
        metadata = {"name": "pod", "annotations": dict(a.split("=") for a in self.annotations)}
        spec = {"containers": [web], "volumes": volumes}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def quadlet_file(self):
        lines = ["[Container]", f"Image={IMAGE}", "PublishPort=8080:80", "LogDriver=k8s-file"]
        lines += [f"Exec={shlex.join(COMMAND)}", *(f"Volume={one}" for one in VOLUMES)]
        # Quadlet's own choice, split, fails on a host with any version 1 cgroups. runc cannot disable
        # them, and crun would make one that our exec, from outside the unit, may not enter.
        has_crun = getattr(self.engine, "runtime", None) == "crun"
        lines += [f"PodmanArgs=--cgroups={'disabled' if has_crun else 'enabled'}"]
        lines += [f"Annotation={one}" for one in self.annotations]
        return "\n".join([*lines, "[Quadlet]", "DefaultDependencies=false", ""])

    def find_web(self):
        names = self.engine("ps", "--format={{.Names}}").stdout.split()
        return next(name for name in names if "web" in name)

    def take(self, command):
        words = command.split()
        argv = [part for word in words for part in self.words.get(word, [word])]
        world.wait_until(lambda: self.attempt(argv), "the last pasta to let go of its port", 30)

    def attempt(self, argv):
        try:
            self.engine.call(*argv)
        except RuntimeError as error:
            # By itself, Podman may start the next pasta before the last one has let go of the port.
            if self.switched or "restart" not in argv or "Failed to bind port" not in str(error):
                raise
            return False
        return True


def is_cleaning_up(engine):
    """conmon has the command that it will run among its own arguments."""
    states = "--filter=status=running", "--filter=status=paused"
    running = engine("ps", "-aq", "--no-trunc", *states).stdout.encode().split()
    for pid in engine.processes():
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:-1]
            if b"cleanup" in words and b"--exec" not in words and words[-1] not in running:
                return True
    return False


def list_cases():
    """tests/run-engines, which sets B4NS_ENGINES, runs them all."""
    everything = "B4NS_ENGINES" in os.environ
    for kind in kinds() if everything else ["podman-crun"]:
        program = kind.split("-")[0]
        modes = ["without", "asked", *["always"] * (kind == "podman-crun")]
        for mode in modes if everything else ["asked"]:
            yield from ((kind, mode, name) for name in TABLE if name not in LACKS[program])


@pytest.fixture(scope="module")
def running(request):
    with started(request.param) as engine:
        yield engine


@pytest.fixture
def engine(running):
    yield from lend(running)
    running("network", "prune", "-f")


@pytest.mark.parametrize(
    ("running", "mode", "name"), list(list_cases()), indirect=["running"], scope="module"
)
def test_life_cycle(engine, mode, name):
    scene = Scene(engine, mode)
    with contextlib.ExitStack() as stack:
        if mode != "asked":
            stack.enter_context(engine.without_us() if mode == "without" else engine.always())
        if name == "pause":
            scene.words["CGROUP"] = stack.enter_context(engine.in_cgroup())
        if name == "compose":
            need(engine.compose[0])
        if name == "quadlet" and not os.path.exists("/usr/libexec/podman/quadlet"):
            pytest.skip("Quadlet came with Podman 4.4")
        if name == "quadlet":
            stack.enter_context(engine.under_systemd())
        # Podman 4.3 races with its own clean-up, without us too: a start may get the dead network,
        # and a restarted pod of "kube play" may be stopped again.
        races = engine.program == "podman" and engine.version < (5,)
        for command, state in TABLE[name]:
            if races and name == "kube" and "restart" in command:
                continue
            if races:
                world.wait_until(lambda: not is_cleaning_up(engine), "Podman's clean-up", 60)
            print(command)
            scene.take(command)
            if state:
                state(scene)
