"""b4ns-cni, chained after the reference bridge plugin in a rootless engine's namespaces."""

import contextlib
import json
import subprocess

import kit
import pytest
from support import need, python, run
from test_daemon import SERVE, TRY, attempt, is_free, visit
from testbed import world
from testbed.bridge import Engine
from testbed.container import Spec
from testbed.daemon import Daemon
from testbed.networks import running
from testbed.pods import Member

PLUGINS = "/usr/lib/cni"
OURS = world.PREFIX / "libexec/cni/b4ns-cni"


def invoke(argv, env, config):
    pipe = subprocess.PIPE
    process = world.spawn(argv, env, stdin=pipe, stdout=pipe, text=True)
    text = config if isinstance(config, str) else json.dumps(config)
    output = process.communicate(text, timeout=60)[0]
    answer = json.loads(output) if output else None
    assert process.returncode == ("code" in (answer or {})), answer
    return answer


class Pod:
    """A network namespace on the engine's bridge, as a runtime makes it."""

    def __init__(self, stack, engine, daemon, folder, *ports):
        self.enter = ["nsenter", "-U", "-n", "--preserve-credentials", "-t", engine.pid]
        argv = [*self.enter, "unshare", "-n", "sh", "-c", "echo; exec sleep infinity"]
        holder = stack.enter_context(running(world.spawn(argv, stdout=subprocess.PIPE)))
        holder.stdout.readline()
        self.pid, self.daemon = holder.pid, daemon
        ipam = {"type": "host-local", "subnet": "10.88.0.0/24", "dataDir": str(folder)}
        ipam["routes"] = [{"dst": "0.0.0.0/0"}]
        self.call("ADD", f"{PLUGINS}/loopback", type="loopback")
        self.result = self.call(
            "ADD", f"{PLUGINS}/bridge", type="bridge", isGateway=True, ipam=ipam
        )
        self.address = self.result["ips"][0]["address"].partition("/")[0]
        self.mappings = [dict(hostPort=h, containerPort=c, protocol=p) for h, c, p in ports]

    def call(self, command, plugin, **config):
        env = {"CNI_COMMAND": command, "CNI_CONTAINERID": f"pod{self.pid}", "CNI_IFNAME": "eth0"}
        env |= {"CNI_NETNS": f"/proc/{self.pid}/ns/net", "CNI_PATH": PLUGINS}
        return invoke([*self.enter, plugin], env, {"cniVersion": "1.0.0", "name": "net"} | config)

    def ours(self, command, **changes):
        config = {"type": "b4ns-cni", "listener": str(self.daemon.listener)}
        config |= {"prevResult": self.result, "runtimeConfig": {"portMappings": self.mappings}}
        return self.call(command, OURS, **config | changes)

    def run(self, argv):
        return Member(self.pid, Spec(profile=self.daemon.profile()), argv)


@pytest.fixture
def make_pod(folder):
    need(f"{PLUGINS}/bridge")
    with Engine() as engine, Daemon() as daemon, contextlib.ExitStack() as stack:
        yield lambda *ports: Pod(stack, engine, daemon, folder, *ports)


def test_add_check_and_del(make_pod):
    web = make_pod((8080, 80, "tcp"), (8053, 53, "udp"), (0, 9, "tcp"), (8090, 90, "sctp"))
    client = make_pod()
    assert web.ours("CHECK")["code"] == 3
    assert web.ours("ADD") == web.result and not is_free(8080)
    assert client.ours("ADD", settings="--deny=198.51.100.0/24") == client.result
    known = web.daemon.ask("GET", f"pods/pod{web.pid}.eth0")[1]
    assert (known["address"], known["publish"]) == ([web.address], ["8080:80/tcp", "8053:53/udp"])
    web.daemon.crash()
    with web.run(SERVE) as server, client.run(TRY) as caller:
        assert server.readline() == "True" and visit(8080) == "hello"
        assert attempt(caller, (web.address, 80)) == "False"  # a sibling stays on the bridge
        assert attempt(caller, kit.FAR_ECHO) == "EACCES"
        assert web.ours("CHECK") is None
        assert (
            "8081:80"
            in web.ours(
                "CHECK", runtimeConfig={"portMappings": [dict(hostPort=8081, containerPort=80)]}
            )["msg"]
        )
    assert web.ours("CHECK") is None and not is_free(8080)
    assert web.ours("DEL") is None and web.ours("DEL") is None
    assert is_free(8080) and web.ours("CHECK")["code"] == 3


def test_add_reaches_a_container_that_is_running_already(make_pod):
    pod, rival = make_pod((8080, 80, "tcp")), make_pod((8081, 80, "tcp"), (8080, 80, "tcp"))
    with pod.run(
        python("print(); input(); print(bool(serve(switched(listen())))); input()")
    ) as server:
        server.readline()
        assert pod.ours("ADD") == pod.result
        server.say("")
        assert server.readline() == "True" and visit(8080) == "hello"
        refusal = rival.ours("ADD")
        assert refusal["code"] == 100 and "8080/tcp: the port is in use" in refusal["msg"]
        assert is_free(8081)
        assert rival.ours("ADD", settings="dney=1")["code"] == 7
        assert rival.ours("ADD", listener="/nowhere")["code"] == 11
        assert rival.ours("DEL", listener="/nowhere") is None
        assert pod.ours("DEL") is None and visit(8080) != "hello"


def test_keys_and_values_as_containerd_writes_them(make_pod):
    pod = make_pod()
    ports = [
        dict(HostPort=8080, ContainerPort=80, Protocol="tcp", HostIP=""),
        dict(HOSTPORT=8053, containerport=53, Protocol="UDP", HostIP="2001:DB8:0::1"),
    ]
    config = {"type": "b4ns-cni", "Listener": str(pod.daemon.listener)}
    config |= {"PrevResult": pod.result, "RuntimeConfig": {"PortMappings": ports}}
    config |= {"Settings": f"deny={kit.REMOTE}"}
    assert pod.call("ADD", OURS, **config) == pod.result
    known = pod.daemon.ask("GET", f"pods/pod{pod.pid}.eth0")[1]
    assert known["publish"] == ["8080:80/tcp", "[2001:db8::1]:8053:53/udp"]
    assert pod.call("CHECK", OURS, **config) is None
    with pod.run(TRY) as caller:
        assert attempt(caller, kit.ECHO) == "EACCES"


@pytest.mark.parametrize(
    "settings",
    [
        "--deny=198.51.100.0/24 # the user's note",
        "# note\r\n--deny 198.51.100.0/24\r\n--udp\r\n",
    ],
)
def test_settings_as_people_type_them(make_pod, settings):
    pod = make_pod((8080, 80, "tcp"))
    assert pod.ours("ADD", settings=settings) == pod.result and not is_free(8080)
    assert pod.ours("CHECK", settings=settings) is None
    with pod.run(TRY) as caller:
        assert (attempt(caller, kit.FAR_ECHO), attempt(caller, kit.ECHO)) == ("EACCES", "True")


GOOD = {"cniVersion": "0.4.0", "prevResult": {}}


@pytest.mark.parametrize(
    ("env", "config", "code", "cause"),
    [
        ({"CNI_COMMAND": "GC"}, GOOD, 4, "'GC'"),
        ({"CNI_CONTAINERID": ""}, GOOD, 4, "CNI_CONTAINERID"),
        ({}, GOOD, 4, "CNI_NETNS /nowhere"),
        ({}, "{", 6, "ends before"),
        ({}, {"cniVersion": "0.2.0"}, 1, "'0.2.0'"),
        ({"CNI_COMMAND": "CHECK"}, GOOD | {"cniVersion": "0.3.1"}, 1, "0.4.0"),
        ({}, {"cniVersion": "1.0.0"}, 7, "prevResult"),
        ({}, GOOD | {"runtimeConfig": {"portMappings": [{"hostPort": "80"}]}}, 7, "hostPort"),
        (
            {},
            GOOD | {"runtimeConfig": {"portMappings": [dict(hostPort=1, HostPort=2)]}},
            7,
            "twice",
        ),
        ({}, GOOD | {"settings": ["--udp"]}, 7, "settings"),
    ],
)
def test_bad_input_gets_the_specifications_code(env, config, code, cause):
    usual = dict(CNI_COMMAND="ADD", CNI_CONTAINERID="x", CNI_IFNAME="eth0", CNI_NETNS="/nowhere")
    answer = invoke([OURS], usual | env, config)
    assert answer["code"] == code and cause in answer["msg"]


def test_version():
    answer = invoke([OURS], {"CNI_COMMAND": "VERSION"}, "")
    assert answer["supportedVersions"] == ["0.3.0", "0.3.1", "0.4.0", "1.0.0"]
    assert run(OURS, "--version").stdout.startswith("b4ns-cni 0.")
