"""bypass4netnsd, asked as nerdctl asks, with nerdctl's own list of traps."""

import contextlib
import json
import os
import socket

import kit
import pytest
from support import need, python, run
from test_daemon import SERVE, is_free, visit
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

TRAPS = ["bind", "close", "connect", "setsockopt", "fcntl", "_exit", "exit_group", "getpeername"]


@pytest.fixture
def daemon():
    with Daemon(program="bypass4netnsd") as started:
        yield started


def port(outer, inner, protocol="tcp", ip="0.0.0.0"):
    return dict(protos=[protocol], parentIP=ip, parentPort=outer, childIP="", childPort=inner)


def make_spec(folder, name, *ports):
    return {
        "id": name * 64,
        "socketPath": f"{folder}/bypass4netns/{name * 15}.sock",
        "pidFilePath": f"{folder}/bypass4netns/{name * 15}.pid",
        "logFilePath": f"{folder}/{name}.log",
        "portMapping": list(ports) or None,
        "ignoreSubnets": ["127.0.0.0/8", "10.0.2.0/24", "auto"],
        "ignoreBind": False,
    }


def start(spec, argv, runtime="crun"):
    profile = {
        "defaultAction": "SCMP_ACT_ALLOW",
        "listenerPath": spec["socketPath"],
        "syscalls": [{"names": TRAPS, "action": "SCMP_ACT_NOTIFY"}],
    }
    return Container(Spec(profile=profile, runtime=runtime), argv)


def ask_udp(number):
    with world.remote(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(20)
        sock.sendto(b"ping", (kit.HOST, number))
        return sock.recv(10)


BOTH = python("""import outbound; outbound.epoll_registrations_carry_over(); outbound.options_carry_over()
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(("0.0.0.0", 80))
background(lambda: [udp.sendto(*udp.recvfrom(10)) for _ in iter(int, 1)])
print(on_host(serve(listen())), on_host(echoes(dial(("127.0.0.1", 80)))), on_host(dial())); input()""")


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_a_containers_life(daemon, folder, runtime):
    spec = make_spec(folder, "a", port(8080, 80), port(8080, 80, "udp"), port(8081, 80))
    status = {"id": spec["id"], "pid": daemon.worker, "spec": spec}
    assert daemon.ask("GET", "bypass") == (200, [])
    assert daemon.ask("POST", "bypass", spec) == (201, status)
    assert daemon.ask("GET", "bypass") == (200, [status]) and not is_free(8080)
    assert os.stat(spec["socketPath"]).st_mode & 0o777 == 0o600
    with start(spec, BOTH, runtime) as container:
        assert container.readline() == "True True True"
        assert [visit(8080), visit(8081), ask_udp(8080)] == ["hello", "hello", b"ping"]
        assert container.exec(*python("switched(dial())")).wait(60) == 0
    assert daemon.ask("DELETE", f"bypass/{spec['id']}")[0] == 200
    assert daemon.ask("DELETE", f"bypass/{spec['id']}")[0] == 200
    assert daemon.ask("GET", "bypass") == (200, []) and is_free(8080)
    assert not list((folder / "bypass4netns").iterdir())
    assert "attached" in (folder / "a.log").read_text()


def test_one_process_serves_all_and_survives_a_kill(daemon, folder):
    first, second = make_spec(folder, "a", port(8080, 80)), make_spec(folder, "b", port(8081, 80))
    second["ignoreSubnets"].append("192.0.2.0/24")
    script = python("serve(switched(listen()))\nwhile not print(on_host(dial())): input()")
    assert daemon.ask("POST", "bypass", first)[0] == 201
    daemon.crash()
    with start(first, script) as one:
        assert daemon.ask("POST", "bypass", second)[0] == 201
        daemon.crash()
        with start(second, script) as two:
            assert [one.readline(), two.readline()] == ["True", "False"]
            daemon.crash()
            one.say(""), two.say("")
            assert [one.readline(), two.readline()] == ["True", "False"]
            assert [visit(8080), visit(8081)] == ["hello", "hello"]
            listed = daemon.ask("GET", "bypass")[1]
            assert [(item["pid"], item["spec"]) for item in listed] == [
                (daemon.worker, spec) for spec in (first, second)
            ]
            assert (folder / f"bypass4netns/{'a' * 15}.pid").read_text() == f"{daemon.worker}\n"
            assert one.exec(*python("switched(dial())")).wait(60) == 0
            world.wait_until(lambda: len(daemon.named("bypass4netnsd")) == 1, "only one worker")
    assert two.name not in (folder / "a.log").read_text()


def test_a_restart_needs_no_delete_and_a_stale_socket_is_replaced(daemon, folder):
    spec = make_spec(folder, "a", port(8080, 80, ip=kit.HOST))
    stale = "import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])"
    run("mkdir", folder / "bypass4netns"), run("python3", "-Sc", stale, spec["socketPath"])
    for _ in range(2):
        assert daemon.ask("POST", "bypass", spec)[0] == daemon.ask("POST", "bypass", spec)[0] == 201
        with start(spec, SERVE) as container:
            assert container.readline() == "True" and visit(8080) == "hello"
            assert kit.attempt(kit.visit, "127.0.0.1", 8080) == "ECONNREFUSED"
    assert daemon.ask("POST", "bypass", spec | {"ignoreBind": True})[0] == 201 and is_free(8080)
    daemon.process.terminate()
    assert daemon.process.wait(20) == 0 and not list((folder / "bypass4netns").iterdir())


def test_a_bad_spec_gets_400_and_leaves_nothing(daemon, folder):
    good = make_spec(folder, "a", port(8080, 80))
    (folder / "precious").write_text("kept")
    with kit.listen(("0.0.0.0", 8081)):
        for change, cause in [
            ({"id": ""}, '"id"'),
            ({"portMapping": [port(8080, 80), port(8081, 81)]}, "8081/tcp: the port is in use"),
            ({"portMapping": [port(70000, 80)]}, '"parentPort" 70000'),
            ({"portMapping": [port(8080, 80, "sctp")]}, "8080:80/sctp"),
            ({"portMapping": [port(8080, 80, ip="here")]}, "here"),
            ({"ignoreSubnets": ["lan"]}, "'lan'"),
            ({"ignoreBind": "yes"}, "true or false"),
            ({"socketPath": "s.sock"}, "absolute"),
            ({"socketPath": f"{folder}/{'x' * 120}"}, "too long"),
            ({"socketPath": f"{folder}/precious"}, "not a socket"),
            ({"socketPath": str(daemon.listener)}, "another daemon"),
            ({"logFilePath": "/nowhere/log"}, "/nowhere/log"),
            ({"pidFilePath": "/nowhere/pid"}, "/nowhere/pid"),
        ]:
            status, answer = daemon.ask("POST", "bypass", good | change)
            assert status == 400 and cause in answer["message"], answer
            assert daemon.ask("GET", "bypass") == (200, []) and is_free(8080)
            assert not list(folder.glob("bypass4netns/*"))
    assert (folder / "precious").read_text() == "kept"


def test_it_is_found_where_nerdctl_looks(folder):
    need("curl")
    process = world.spawn_ready(["bypass4netnsd"])
    with contextlib.ExitStack() as stack:
        stack.callback(process.wait), stack.callback(process.terminate)
        curl = ["curl", "-sS", "--unix-socket", world.RUNTIME_DIR / "bypass4netnsd.sock"]
        spec = json.dumps(make_spec(folder, "a", port(8080, 80)))
        result = run(*curl, "-HExpect: 100-continue", "-d", spec, "http://localhost/v1/bypass")
        assert json.loads(result.stdout)["pid"] == process.pid
        assert "8080:80/tcp, reserved" in run("b4nsctl", "status").stdout
