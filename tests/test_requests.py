"""What the API accepts it does whole, and what it refuses changes nothing."""

import contextlib
import json
import os
import signal
import unicodedata

import kit
import pytest
from support import SANITIZED, assert_one_line, status_number
from test_control import WAIT, ctl, post, reserve
from test_daemon import SERVE, TRY, attempt, is_free, visit
from test_nerdctl_api import make_spec, port, start
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon, connect_as_user
from testbed.pods import Member

SERVE_AND_TRY = [
    *TRY[:-1],
    TRY[-1].replace("while", "print(bool(serve(switched(listen()))))\nwhile"),
]


@pytest.fixture
def daemon():
    with Daemon() as started, kit.listen(("0.0.0.0", 9090)):
        yield started


def put(daemon, metadata, **body):
    return daemon.ask("PUT", "pods/p", {"metadata": metadata} | body)[0]


def test_a_refused_pod_or_reservation_leaves_the_waiting_one(daemon):
    assert put(daemon, "-p 8080:80") == 200
    assert reserve(daemon, "r", annotations={}, metadata="-p 8081:80")[0] == 201
    before = daemon.ask("GET", "status")
    for metadata, body, status in [
        ("-p 80a:80", {}, 400),
        ("-p 8082:80 deny=nowhere", {}, 400),
        ("-p 8082:80 -p 9090:90", {}, 409),
        ("-p 8082:80", {"holder": 4_000_000}, 400),
        ("-p 8082:80", {"pid": 0}, 400),
    ]:
        assert put(daemon, metadata, **body) == status
        if not body:
            assert reserve(daemon, "r", annotations={}, metadata=metadata)[0] == status
        assert daemon.ask("GET", "status") == before
        assert [is_free(number) for number in (8080, 8081, 8082)] == [False, False, True]
    assert put(daemon, "-p 8080:81 -p 8082:80") == 200 and put(daemon, "-p 8082:81") == 200
    assert is_free(8080) and not is_free(8082)


def test_a_refused_put_leaves_a_running_pod_as_it_was(daemon):
    with Container(Spec(profile=daemon.profile()), ["sh", "-c", "read -r _"]) as infra:
        assert put(daemon, "-p 8080:80 deny=198.51.100.2", pid=infra.pid) == 200
        with Member(infra.pid, Spec(profile=daemon.profile()), SERVE_AND_TRY) as web:
            assert web.readline() == "True"
            before = daemon.ask("GET", "pods/p")
            loose = "deny=192.0.2.2 allow=198.51.100.2:7000 -p 8081:80 -p 9090:90"
            assert put(daemon, loose, pid=infra.pid) == put(daemon, loose) == 409
            assert daemon.ask("GET", "pods/p") == before
            assert [attempt(web, kit.ECHO), attempt(web, kit.FAR_ECHO)] == ["True", "EACCES"]
            assert visit(8080) == "hello" and is_free(8081)
            assert "-> 80/tcp, switched" in ctl(daemon, "status").stdout
            assert put(daemon, "-p 8081:80", pid=infra.pid) == 200
            assert visit(8081) == "hello" != visit(8080)


def test_a_waiting_pods_ports_pass_to_its_container(daemon):
    with Container(Spec(profile=daemon.profile()), SERVE) as web:
        web.readline()
        assert put(daemon, "-p 8080:80") == 200
        assert put(daemon, "-p 8080:80 -p 9090:90", pid=web.pid) == 409 and not is_free(8080)
        assert put(daemon, "-p 8080:80", pid=web.pid) == 200 and visit(8080) == "hello"


def test_a_refused_spec_leaves_the_one_that_was_there(daemon, folder):
    spec = make_spec(folder, "a", port(8080, 80))
    assert daemon.ask("POST", "bypass", spec)[0] == 201
    files, listed = sorted(folder.rglob("*")), daemon.ask("GET", "bypass")
    for change in [
        {"portMapping": [port(8081, 80), port(9090, 90)]},
        {"portMapping": [port(9090, 90)], "socketPath": f"{folder}/new/deep/s"},
        {"portMapping": [port(9090, 90)], "logFilePath": f"{folder}/other.log"},
        {"portMapping": [port(8081, 80)], "pidFilePath": "/nowhere/pid"},
        {"logFilePath": str(folder)},
    ]:
        assert daemon.ask("POST", "bypass", spec | change)[0] == 400
        assert (sorted(folder.rglob("*")), daemon.ask("GET", "bypass")) == (files, listed)
        assert is_free(8081) and not is_free(8080)
    with start(spec, SERVE) as container:
        assert container.readline() == "True" and visit(8080) == "hello"


def test_a_client_that_gave_up_is_told_why_and_changes_nothing(daemon):
    with Container(Spec(profile=daemon.profile()), WAIT) as container:
        os.kill(daemon.worker, signal.SIGSTOP)
        result = ctl(daemon, "publish", container.name, "8080:80")
        os.kill(daemon.worker, signal.SIGCONT)
        assert_one_line(result, 1, "silent for 5 seconds")
        assert daemon.ask("GET", "status")[1]["containers"][0]["ports"] == [] and is_free(8080)


@pytest.mark.parametrize("other", ["8080:80/TCP", "[::]:8080:80", "8079-8081:79-81"])
def test_a_pod_has_a_port_once_however_it_is_spelled(daemon, other):
    for name, ports in ("a", "8080:80"), ("b", other):
        assert reserve(daemon, name, netns=1, annotations={}, metadata=f"-p {ports}")[0] == 201
    # The one that had the port goes, and the other reserves it.
    assert reserve(daemon, "a", annotations={})[0] == 201 and not is_free(8080)
    assert reserve(daemon, "b", annotations={})[0] == 201 and is_free(8080)
    with Container(Spec(profile=daemon.profile("--metadata=-p 8080:80")), SERVE) as web:
        assert web.readline() == "True"
        with Member(web.pid, Spec(profile=daemon.profile(f"--metadata=-p {other}")), WAIT) as side:
            side.say("")
        world.wait_until(lambda: "member" not in ctl(daemon, "status").stdout, "its end")
        assert visit(8080) == "hello" and is_free(8081)
    assert "error" not in daemon.log


def test_keys_are_read_in_any_case(daemon, folder):
    mapping = {"Protos": ["tcp"], "ParentIP": kit.HOST, "ParentPort": 8080, "CHILDPORT": 80}
    spec = {"ID": "a", "SocketPath": f"{folder}/s", "PortMapping": [mapping]}
    assert daemon.ask("POST", "bypass", spec)[0] == 201 and (folder / "s").is_socket()
    assert daemon.ask("PUT", "pods/p", {"Metadata": "-p 8081:80"})[0] == 200
    assert daemon.ask("POST", "reservations", {"Id": "r", "METADATA": "deny=::1"})[1]["rules"]
    assert not is_free(8080) and not is_free(8081)
    status, answer = daemon.ask("PUT", "pods/p", {"metadata": "", "Metadata": "deny=::1"})
    assert status == 400 and "etadata" in answer["message"]


def test_ids_cannot_drive_a_terminal_and_are_not_cut_inside_a_character(daemon):
    name = "\x9b31m\x1b\x85" + "\u20ac" * 80
    assert reserve(daemon, name, name=name, enginePorts=["\x9b"])[0] == 201
    with Container(Spec(profile=daemon.profile(), annotations={f"bypass4netns.{name}": ""}), WAIT):
        shown = [ctl(daemon, "status", *more) for more in ([], ["--json"], ["x" + name * 20])]
    texts = [result.stdout + result.stderr for result in shown] + [daemon.log]
    for text in texts:
        assert "\u20ac" * 80 in text and "\ufffd" not in text
        assert {each for each in text if unicodedata.category(each) == "Cc"} == {"\n"}
    assert json.loads(texts[1])["waiting"][0]["id"] == name


def test_more_ports_than_there_are_is_refused_before_they_are_listed(daemon):
    status, answer = daemon.ask("PUT", "pods/p", {"metadata": "-p 1-65535:1-65535 " * 50_000})
    assert status == 400 and "65535" in answer["message"]


@pytest.mark.skipif(SANITIZED, reason="the sanitizer keeps what is freed")
def test_what_a_large_request_needed_is_given_back(daemon):
    before = status_number(daemon.worker, "VmRSS")
    with contextlib.closing(connect_as_user(daemon.listener)) as sock:
        sock.sendall(post(b'{"id": "x", "padding": [' + b"0," * 500_000 + b"0]}"))
        assert b" 201 " in sock.recv(100)
    assert status_number(daemon.worker, "VmHWM") > before + 10_000
    world.wait_until(lambda: status_number(daemon.worker, "VmRSS") < before + 3000, "the memory")
