"""b4nsctl setup kubernetes and b4ns-kube: what they do to files. No cluster is needed."""

import json
import random
import tomllib
from pathlib import Path

import kit
import pytest
from support import assert_one_line, need
from test_setup import snapshot
from testbed import world
from testbed.engines import Engine
from testbed.kubernetes import CRI, write

PLUGINS = {2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
RUNTIMES = f"{CRI}.containerd.runtimes"
OURS = ["bypass4netns", "bypass4netns.*"]


@pytest.fixture
def user():
    with Engine() as home:
        home.config = write(home.home / "config.toml", "version = 2\n")
        home.scripts = home.home / ".config/bypass4netns/kubernetes"
        home.setup = lambda *words, **more: home.call(
            "b4nsctl", "setup", "kubernetes", *words, **more
        )
        home.named = f"--containerd-config={home.config}"
        yield home


def check_round_trip(user, text, name="runc"):
    """Only our keys change, as Python reads the file, and undoing gives back every byte."""
    write(user.config, text)
    before = snapshot(user)
    user.setup(user.named, "--always"), user.setup()
    want = section = tomllib.loads(text.removeprefix("\ufeff"))
    for key in "plugins", PLUGINS[want["version"]], "containerd", "runtimes":
        section = section.setdefault(key, {})
    default = section.setdefault(name, {})
    real = default.setdefault("options", {}).get("BinaryName") or "runc"
    default.setdefault("runtime_type", "io.containerd.runc.v2")
    default["pod_annotations"] = default.get("pod_annotations", []) + OURS
    default["options"]["BinaryName"] = f"{user.scripts}/default-runtime"
    options = default["options"] | {"BinaryName": f"{user.scripts}/class-runtime"}
    section["bypass4netns"] = default | {"options": options}
    assert tomllib.loads(user.config.read_bytes().decode("utf-8-sig")) == want, text
    assert f"exec '{real}' " in (user.scripts / "class-runtime").read_text()
    user.setup("--undo")
    assert snapshot(user) == before


def test_containerds_own_default_file(user):
    need("containerd")
    check_round_trip(user, world.sh("containerd config default"))


def test_files_as_people_write_them(user, scale):
    pick = random.Random(16)
    for _ in range(scale(12, 300)):
        version, name = pick.choice([2, 3]), pick.choice(["runc", "crun", "my runtime"])
        quote = pick.choice("'\"")
        section = f"plugins.{quote}{PLUGINS[version]}{quote}.containerd"
        runtime = f"{section}.runtimes.{quote}{name}{quote}"
        annotations = "pod_annotations = [\n  'a.*', # ]\n  \"b\",\n]  # mine"
        tables = {
            runtime: [
                "runtime_type = 'io.containerd.runc.v2'",
                annotations,
                "cni_max_conf_num = 1",
            ],
            f"{runtime}.options": ["BinaryName = '/opt/a b'", "SystemdCgroup = true # yes"],
            f"{section}.runtimes.kata": ["runtime_type = 'io.containerd.kata.v2'"],
            "debug": ["level = '''\n[not.a.table]\n'''"],
        }
        parts = [
            f"  [{header}] # note\n" + "\n".join(pick.sample(lines, pick.randint(0, len(lines))))
            for header, lines in pick.sample(list(tables.items()), pick.randint(0, 4))
        ]
        parts += [f"[{section}]\ndefault_runtime_name = '{name}'"] * (name != "runc")
        text = "\n".join([f"version = {version}", *parts]) + pick.choice(["", "\n", "\n\n"])
        text = pick.choice(["", "\ufeff"]) + text.replace("\n", pick.choice(["\n", "\r\n"]))
        check_round_trip(user, text, name)


def test_undo_keeps_what_the_owner_has_added_since(user):
    user.setup(user.named)
    user.config.write_text(f"# above\n{user.config.read_text()}[debug]\nlevel = 'info'\n")
    user.setup("--undo")
    assert user.config.read_text() == "# above\nversion = 2\n[debug]\nlevel = 'info'\n"
    assert "was not set up" in user.setup("--undo").stdout


@pytest.mark.parametrize(
    ("text", "flag", "cause"),
    [
        ("root = '/a'\n", "--always", "version = 2"),
        ("version = 2\n[a\n", "--always", "line 2 is not TOML"),
        (f"version = 2\n[{RUNTIMES}]\nrunc = {{ a = 1 }}\n", "--always", "header of its own"),
        (f"version = 2\n[{RUNTIMES}.runc]\noptions.a = 1\n", "--always", "header of its own"),
        (f"version = 2\n[{RUNTIMES}.runc]\nruntime_type = 'x'\n", "--always", "not of the type"),
        (f"version = 2\n[{RUNTIMES}.bypass4netns]\n", "--always", "already"),
        ("version = 2\n", "--host-ports=80,,81", "bad host port ''"),
        ("version = 2\n", "--host-ports=90-80", "bad host port '90-80'"),
        ("version = 2\n", "--host-ports=65536", "bad host port '65536'"),
    ],
)
def test_what_cannot_be_used_is_refused_and_left_alone(user, text, flag, cause):
    write(user.config, text)
    before = snapshot(user)
    assert_one_line(user.setup(user.named, flag, check=False), 1, cause)
    assert snapshot(user) == before


def test_without_a_node_the_file_must_be_named(user):
    assert_one_line(user.setup(check=False), 1, "--containerd-config")
    assert_one_line(user.call("b4nsctl", "setup", "podman", user.named, check=False), 2, "only for")


@pytest.fixture
def create(user):
    """Has a script create a container, with true for a runtime, and gives the config.json."""
    write(user.config, f"version = 2\n[{RUNTIMES}.runc.options]\nBinaryName = 'true'\n")
    user.setup(user.named, "--host-ports= 8080-8082, 9000")
    holder = world.spawn(["unshare", "-Urn", "sh", "-c", "echo; read _"], stdin=-1, stdout=-1)
    holder.stdout.readline()

    def run(script, annotations, kind="container", network=holder.pid, check=True, caps=()):
        cri = {"container-type": kind, "sandbox-id": "abc"}
        cri |= {"sandbox-namespace": "shop", "sandbox-name": "web"}
        config = {
            "annotations": annotations | {f"io.kubernetes.cri.{k}": v for k, v in cri.items()},
            "process": {"capabilities": {"bounding": ["CAP_NET_RAW", *caps]}},
            "linux": {"namespaces": [{"type": "network", "path": f"/proc/{network}/ns/net"}]},
        }
        path = write(user.home / "bundle/config.json", config)
        argv = [user.scripts / f"{script}-runtime", "create", "--bundle", path.parent, "one"]
        result = user.call(*argv, check=check)
        return json.loads(path.read_text()) if check else result

    yield run
    holder.communicate(b"\n")


def is_supervised(config):
    return "listenerPath" in config["linux"].get("seccomp", {})


def test_which_containers_are_switched(user, create):
    yes, no = {"bypass4netns": "true"}, {"bypass4netns": "false"}
    cases = [("default", {}), ("default", yes), ("default", no), ("class", {}), ("class", no)]
    assert [is_supervised(create(*case)) for case in cases] == [False, True, False, True, False]
    assert not is_supervised(create("class", yes, kind="sandbox"))
    assert not is_supervised(create("class", yes, network="self"))
    user.setup("--always")
    assert [is_supervised(create("default", each)) for each in ({}, no)] == [True, False]


def test_always_leaves_a_privileged_pod_alone_unless_it_asks(user, create):
    user.setup("--always"), user.setup()
    cases = [("default", {"bypass4netns": "true"}), ("class", {}), ("default", {})]
    for cap in "CAP_NET_ADMIN", "CAP_SYS_ADMIN":
        assert [is_supervised(create(*case, caps=[cap])) for case in cases] == [True, True, False]
        assert cap in user.call("b4nsctl", "status", "shop/web", check=False).stderr
    assert is_supervised(create("default", {}))


def test_without_a_daemon_a_pod_starts_unless_it_has_rules(user, create):
    user.stop_daemon()
    assert not is_supervised(create("class", {}))
    assert "setup kubernetes" in user.call("b4nsctl", "status", "shop/web", check=False).stderr
    assert create("class", {"bypass4netns.deny": "::/0"}, check=False).returncode == 1


def test_an_annotation_cannot_widen_what_the_owner_allows(create):
    for key, value in ("publish", "80:80"), ("p", "80:80"), ("udp", "true"), ("strict", "never"):
        result = create("default", {f"bypass4netns.{key}": value}, check=False)
        assert_one_line(result, 1, f"bypass4netns.{key}")
    # That would override the daemon's switch=false.
    asked = {"bypass4netns": "yes", "bypass4netns.switch": "on", "bypass4netns.deny": "::/0"}
    left = [name for name in create("default", asked)["annotations"] if "bypass4" in name]
    assert left == ["bypass4netns.deny"]


def test_only_the_owners_tcp_ports_are_published(user, create):
    mappings = [
        {"HostPort": 8080, "ContainerPort": 80, "Protocol": "tcp", "HostIP": ""},
        {"hostPort": 9000, "containerPort": 90, "protocol": "tcp", "hostIP": "0.0.0.0"},
        {"HostPort": 8081, "ContainerPort": 81, "Protocol": "udp"},
        {"HostPort": 8081, "ContainerPort": 81, "Protocol": "tcp", "HostIP": "127.0.0.1"},
        {"HostPort": 8082, "ContainerPort": 82, "Protocol": "tcp"},
        {"HostPort": 8083, "ContainerPort": 83, "Protocol": "tcp"},
    ]
    user.setup("--always")
    world.sh("mount -t tmpfs cache /var/lib")
    try:
        cached = {"capabilityArgs": {"portMappings": mappings}}
        write(Path("/var/lib/cni/results/pods-abc-eth0"), cached)
        with kit.listen(("0.0.0.0", 8082)):
            config = create("default", {}, caps=["CAP_NET_ADMIN"])
    finally:
        world.sh("umount /var/lib")
    words = config["linux"]["seccomp"]["listenerMetadata"].split()
    ports = [word.removeprefix("publish=0.0.0.0:") for word in words if "publish" in word]
    assert ports == ["8080:80", "9000:90", "8082:82"]


def test_once_we_are_uninstalled_pods_start_unless_they_have_rules(user, create):
    script = user.scripts / "class-runtime"
    script.write_text(script.read_text().replace("/b4ns-kube", "/gone"))
    assert not is_supervised(create("class", {"bypass4netns": "true"}))
    assert create("class", {"bypass4netns.deny": "::/0"}, check=False).returncode == 1
