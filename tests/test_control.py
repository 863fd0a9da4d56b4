"""The control API, reservations, pods, and b4nsctl."""

import contextlib
import json
import os
import socket

import kit
import pytest
from support import assert_one_line, open_fds, python, run, supervised
from test_daemon import DIAL, SERVE, TRY, attempt, is_free, switches, visit
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon, connect_as_user, read_response
from testbed.networks import running
from testbed.pods import Member

PORT = {"bypass4netns.publish": "8080:80"}
WAIT = ["sh", "-c", "read -r _"]


def post(body, path=b"/v1/reservations"):
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (path, len(body), body)


BAD_REQUESTS = [
    (b"hello\n", 400, "first line"),
    (b"\x16\x03\x01\0\n", 400, "NUL"),
    (b"GET /v1/status HTTP/2\r\n\r\n", 400, "HTTP/1.1"),
    (b"GET /v1/status HTTP/1.1\r\nHost x\r\n\r\n", 400, "NAME: VALUE"),
    (b"GET /v1/status HTTP/1.1\r\n", 400, "ended before"),
    (b"GET /" + b"x" * 20_000, 431, "16 KiB"),
    (b"POST /v1/bypass HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400, "one number"),
    (b"POST /v1/bypass HTTP/1.1\r\nContent-Length: 1\r\ncontent-length: 2\r\n\r\n", 400, "one"),
    (b"POST /v1/bypass HTTP/1.1\r\nContent-Length: " + b"9" * 30 + b"\r\n\r\n", 413, "4 MiB"),
    (b"POST /v1/bypass HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 411, "Content-Length"),
    (post(b"x" * (5 << 20)), 413, "4 MiB"),
    (post(b"{}")[:-1], 400, "ended before"),
    (b"GET /v2/\xff HTTP/1.1\r\n\r\n", 404, "no route"),
    (b"PATCH /v1/bypass HTTP/1.1\r\n\r\n", 405, "PATCH"),
    (b"GET /v1/containers/%00 HTTP/1.1\r\n\r\n", 404, "no route"),
    (b"GET /v1/containers/%ff HTTP/1.1\r\n\r\n", 404, "no container"),
    (b"PUT /v1/pods/%ff HTTP/1.1\r\n\r\n", 400, '"id"'),
    (post(b'{"id": "x",}'), 400, "line 1"),
    (post(b'{"id": "\xff"}'), 400, "UTF-8"),
    (post(b'{"id": "\\ud800\\u0041"}'), 400, "surrogate"),
    (post(b'{"id": "\\udc00"}'), 400, "surrogate"),
    (post(b'{"id": "\\q"}'), 400, "bad escape"),
    (post(b'{"a": {"b": [1,\n 2 3]}}'), 400, "line 2: expected ','"),
    (post(b"[" * 100_000), 400, "not a JSON object"),
    (post(b"{}"), 400, '"id"'),
    (post(b'{"id": "x", "holder": "me"}'), 400, '"holder" must be a whole number'),
    (post(b'{"id": "x", "enginePorts": [80]}'), 400, "must be a string"),
    (post(b'{"id": "x", "metadata": "-p \'80"}'), 400, "quote"),
    (post(b'{"id": "x", "metadata": "multinode"}'), 400, "'multinode' for a container"),
]


def test_bad_requests_get_their_cause_and_silent_ones_hold_up_nobody():
    with supervised(DIAL) as container, contextlib.ExitStack() as stack:
        daemon = container.daemon
        assert switches(container)
        before = open_fds(daemon.worker)
        for start in b"", b"GET /v1/st", post(b"{}")[:-1]:
            stack.enter_context(connect_as_user(daemon.listener)).sendall(start)
        for request, want, cause in BAD_REQUESTS:
            with connect_as_user(daemon.listener) as sock:
                sock.sendall(request), sock.shutdown(socket.SHUT_WR)
                status, answer = read_response(sock)
            assert (status, cause in answer["message"]) == (want, True), (request[:60], answer)
        assert switches(container)
        with connect_as_user(daemon.listener) as sock:
            for byte in b"GET /v1/status?x=1 HTTP/1.0\nHost: x\n\n":
                sock.send(bytes([byte]))
            assert read_response(sock)[1]["pid"] == daemon.worker
        stack.close()
        world.wait_until(lambda: open_fds(daemon.worker) <= before + 1, "its descriptors to go")


def test_a_client_that_does_not_read_holds_up_nobody_and_gets_it_all(folder):
    spec = {"id": "x", "socketPath": f"{folder}/s", "padding": "x" * (2 << 20)}
    with supervised(DIAL) as container, connect_as_user(container.daemon.listener) as sock:
        sock.sendall(post(json.dumps(spec).encode(), b"/v1/bypass"))
        sock.recv(1, socket.MSG_PEEK)
        assert switches(container) and container.daemon.ask("GET", "status")[0] == 200
        assert read_response(sock)[1]["spec"] == spec


def test_another_user_is_not_served():
    with Daemon() as daemon:
        result = run("b4nsctl", "status", f"--listener={daemon.listener}", user=0)
        assert_one_line(result, 1, "only its own user")


def reserve(daemon, name, /, **body):
    return daemon.ask("POST", "reservations", {"id": name, "annotations": PORT} | body)


def test_a_reservation_is_checked_held_and_redeemed():
    with Daemon("--udp") as daemon:
        assert reserve(daemon, "a", annotations={}, metadata="redirect=10.0.0.1:1=unix:/s")[1][
            "redirects"
        ]
        for annotations, cause in [
            ({"bypass4netns.pubilsh": "1:1"}, "unknown setting 'pubilsh'"),
            ({"bypass4netns.publish": "8080:80,80"}, "bad port '80'"),
            ({"bypass4netns": "maybe"}, "'maybe'"),
            ({"bypass4netns.service": "10.0.0.1:1=10.0.0.2:1"}, "not taken from an annotation"),
        ]:
            status, answer = reserve(daemon, "a", annotations=annotations)
            assert status == 400 and cause in answer["message"] and is_free(8080)
        with kit.listen(("0.0.0.0", 8081)):
            status, answer = reserve(daemon, "a", metadata="-p 8081:81")
        assert status == 409 and "8081/tcp: the port is in use" in answer["message"]
        # A start that failed does not block the next of the same container, however quick.
        for number in range(30):
            status, answer = reserve(daemon, "a", annotations={}, metadata=f"-p 8080:{number + 1}")
            assert status == 201, answer
        status, answer = reserve(daemon, "a", name="web", enginePorts=["9090:90/tcp"])
        names = ["standalone", "ignoreBind", "tcpTraps", "redirects", "rules", "denies", "noPorts"]
        unset = dict.fromkeys(names, False)
        assert answer == dict(token=answer["token"], udp="true") | unset
        daemon.crash()
        assert reserve(daemon, "b")[0] == 409 and not is_free(8080)
        profile = daemon.profile(f"--metadata=reservation={answer['token']}")
        with Container(Spec(profile=profile, annotations=PORT), SERVE) as container:
            assert container.readline() == "True" and visit(8080) == "hello"
            advice = "bypass4netns.publish=9090:90/tcp"
            assert "9090:90/tcp is published by the engine" in daemon.log
            daemon.crash()
            assert advice in ctl(daemon, "status", "web").stdout
            assert daemon.ask("GET", "status")[1]["waiting"] == []
        assert reserve(daemon, container.name)[0] == 201


def test_a_reservation_ends_with_the_process_that_was_starting_it():
    with Daemon() as daemon:
        with running(world.spawn(["sleep", "100"])) as engine:
            assert reserve(daemon, "a", holder=engine.pid)[0] == 201
            daemon.crash()
            assert not is_free(8080)
        world.wait_until(lambda: is_free(8080), "the port")


def test_what_is_left_waiting_runs_out_of_time(scale):
    with Daemon() as daemon, contextlib.ExitStack() as stack:
        assert reserve(daemon, "a")[0] == 201
        request, handover = (stack.enter_context(connect_as_user(daemon.listener)) for _ in "ab")
        request.sendall(b"GET"), handover.sendall(b"{")
        assert read_response(request)[0] == 408 and handover.recv(1) == b""
        assert "not finished in 10 seconds" in daemon.log
        if scale(False, True):
            world.wait_until(lambda: is_free(8080), "the reservation to expire", 40)


def test_a_pods_members_share_ports_and_rules():
    with Daemon() as daemon, contextlib.ExitStack() as stack:
        profile = daemon.profile()
        infra = stack.enter_context(Container(Spec(profile=profile, annotations=PORT), TRY))
        own = {"bypass4netns.publish": "8080:80,8081:80", "bypass4netns.deny": "198.51.100.0/24"}
        for _ in range(2):
            with Member(infra.pid, Spec(profile=profile, annotations=own), SERVE) as web:
                assert web.readline() == "True"
                daemon.crash()
                assert [visit(8080), visit(8081)] == ["hello", "hello"]
                assert attempt(infra, ("127.0.0.1", 80)) == "False"
                assert attempt(infra, kit.FAR_ECHO) == "EACCES"
                assert web.exec(*python("switched(dial())")).wait(60) == 0
                (pod,) = daemon.ask("GET", "status")[1]["containers"]
                assert [member["id"] for member in pod["members"]] == [infra.name, web.name]
            world.wait_until(lambda: is_free(8081), "the member's own port")
            assert not is_free(8080)
        assert "error" not in daemon.log


def test_members_may_reserve_the_same_port_and_start_in_any_order():
    with Daemon() as daemon, Container(Spec(), WAIT) as infra:
        netns = os.stat(f"/proc/{infra.pid}/ns/net").st_ino
        tokens = [reserve(daemon, name, netns=netns)[1]["token"] for name in "ab"]
        assert reserve(daemon, "stranger", netns=netns + 1)[0] == 409
        first, second = (
            Spec(profile=daemon.profile(f"--metadata=reservation={token}"), annotations=PORT)
            for token in tokens
        )
        with Member(infra.pid, second, SERVE) as web, Member(infra.pid, first, WAIT):
            assert web.readline() == "True" and visit(8080) == "hello"
            assert reserve(daemon, "c", netns=netns)[0] == 201
        assert "error" not in daemon.log


def test_a_pod_keeps_its_ports_between_members_and_ends_with_its_holder():
    with Daemon() as daemon:
        with Container(Spec(), WAIT) as infra:
            pod = {"metadata": "-p 8080:80", "pid": infra.pid, "holder": infra.pid}
            assert daemon.ask("PUT", "pods/p", pod)[0] == 200
            for _ in range(2):
                with Member(infra.pid, Spec(profile=daemon.profile()), SERVE) as web:
                    assert web.readline() == "True"
                    assert daemon.ask("PUT", "pods/p", pod)[0] == 200
                    daemon.crash()
                    assert visit(8080) == "hello"
                assert daemon.ask("GET", "status")[1]["waiting"][0]["publish"] == ["8080:80"]
                assert not is_free(8080)
                daemon.crash()
                assert reserve(daemon, "stranger")[0] == 409
        world.wait_until(lambda: is_free(8080), "the pod's port")
        assert daemon.ask("GET", "pods/p")[0] == 404
        assert "host's network" in daemon.ask("PUT", "pods/p", {"pid": 0})[1]["message"]


@pytest.mark.parametrize("flags", [[], ["--host-listeners"]], ids=["default", "host-listeners"])
def test_a_pods_new_network_gets_the_port_before_its_old_members_end(flags):
    """That is the order in which Podman restarts a pod."""
    with Daemon(*flags) as daemon, Container(Spec(), WAIT) as infra:
        pod = {"metadata": "-p 8080:80"}
        with Container(
            Spec(profile=daemon.profile()), [*SERVE[:-1], "input()\n" + SERVE[-1]]
        ) as old:
            assert daemon.ask("PUT", "pods/old", pod | {"pid": old.pid})[0] == 200
            assert switches(old)
            assert visit(8080) == "hello" and daemon.ask("DELETE", "pods/old")[0] == 200
            if flags:  # its listener has the host port, and it could be published again
                assert reserve(daemon, "stranger")[0] == 409
            world.sh(f"nsenter -t {old.pid} -n ip link del tap0")
            world.wait_until(
                lambda: daemon.ask("PUT", "pods/new", pod | {"pid": infra.pid})[0] == 200,
                "the port",
            )
            assert reserve(daemon, "stranger")[0] == 409 and visit(8080) != "hello"
        with Member(infra.pid, Spec(profile=daemon.profile()), SERVE) as web:
            assert web.readline() == "True" and visit(8080) == "hello"


def ctl(daemon, *words):
    return run("b4nsctl", *words, f"--listener={daemon.listener}")


def test_status_shows_what_is_switched_and_what_is_not():
    script = """keep = [serve(listen()), listen(("0.0.0.0", 81)), echoes(switched(dial()))]
kept(dial(FAR_ECHO)); print(keep[2].getsockname()[1]); input()"""
    with supervised(
        python(script), "-p8080:80", "--ignore=198.51.100.0/24", "--host-listeners"
    ) as container:
        port = container.readline()
        with world.remote(), kit.echoes(kit.dial((kit.HOST, 8080))) as client:
            caller = "%s:%d" % client.getsockname()  # noqa: UP031
            (found,) = json.loads(ctl(container.daemon, "status", "--json").stdout)["containers"]
            text = ctl(container.daemon, "status", container.name[:-1]).stdout
    sockets = {sock["kind"]: sock for sock in found["sockets"]}
    assert found["id"] == container.name and found["socketCount"] == 3
    assert found["ports"] == [
        dict(host="[::]:8080", container=80, protocol="tcp", state="switched")
    ]
    outbound, accepted = sockets["outbound"], sockets["accepted"]
    assert (outbound["local"], outbound["peer"]) == (f"{kit.SELF}:{port}", "192.0.2.2:7000")
    assert outbound["realLocal"].startswith(f"{kit.HOST}:")
    assert (outbound["sent"], outbound["received"]) == (5, 5)
    assert (accepted["local"], accepted["realLocal"]) == (f"{kit.SELF}:80", f"{kit.HOST}:8080")
    assert accepted["peer"] == caller
    (slow,), (kept,) = found["slowListeners"], found["kept"]
    assert slow["address"] == "0.0.0.0:81" and "publish" in slow["reason"] and kept["count"] == 1
    for line in "[::]:8080 -> 80/tcp, switched", f"<- {caller}", slow["reason"], kept["reason"]:
        assert line in text


def test_publish_and_unpublish_on_a_running_container():
    script = "old = serve(listen()); print(); input(); print(bool(serve(switched(listen(('', 81)))))); input()"
    with supervised(python(script)) as container:
        daemon, name = container.daemon, container.name
        container.readline()
        assert ctl(daemon, "publish", name, "8080:80", "8081:81").returncode == 0
        assert switches(container) and visit(8080) == "hello"
        daemon.crash()
        assert [visit(8080), visit(8081)] == ["hello", "hello"]
        with kit.listen(("0.0.0.0", 8083)):
            assert_one_line(ctl(daemon, "publish", name, "8082:80", "8083:80"), 1, "8083", "in use")
        assert is_free(8082)
        assert ctl(daemon, "unpublish", name, "8080:80", "8081:81").returncode == 0
        assert is_free(8080) and visit(8081) != "hello"
        assert_one_line(ctl(daemon, "unpublish", name, "8080:80"), 1, "not published")
        assert_one_line(ctl(daemon, "publish", name, "http"), 2, "'http'")
        assert_one_line(ctl(daemon, "publish", "a/b c", "8080:80"), 1, "no container", "'a/b c'")
        with Container(Spec(profile=daemon.profile("--metadata=ignore-bind")), WAIT) as other:
            assert_one_line(ctl(daemon, "status", "c"), 2, "more than one")
            assert_one_line(ctl(daemon, "publish", other.name, "8080:80"), 1, "ignore-bind")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ([], 2, "expected a command"),
        (["stat"], 2, "'stat'"),
        (["publish", "web"], 2, "HOST:CONTAINER"),
        (["doctor", "now"], 2, "'now'"),
        (["status"], 1, "no daemon is listening"),
        (["publish", "web", "1:1"], 1, "no daemon is listening"),
    ],
)
def test_b4nsctl_misused(words, status, cause):
    assert_one_line(run("b4nsctl", *words), status, cause)


def findings(result):
    lines = [line.split() for line in result.stdout.splitlines() if line[0] != " "]
    return {words[1].rstrip(":"): words[0] for words in lines}


def test_doctor_switches_a_connection(folder):
    with Daemon(listener=world.RUNTIME_DIR / "bypass4netnsd.sock"):
        result = run("b4nsctl", "doctor")
    found = findings(result)
    for name in "kernel", "user", "runtime", "network", "daemon", "switching":
        assert found[name] == "ok", result.stdout
    assert "bypass4netnsd.sock" in result.stdout
    assert result.returncode == ("FAIL" in found.values())


def test_doctor_says_what_to_fix(folder):
    runc = folder / "runc"
    runc.write_text("#!/bin/sh\necho runc version 1.0.3\n")
    runc.chmod(0o755)
    script = f"""echo 0 > /proc/sys/user/max_user_namespaces
        PATH={folder} XDG_RUNTIME_DIR= exec {world.BIN}/b4nsctl doctor"""
    result = run("unshare", "-Ur", "sh", "-ec", script)
    failed = {name for name, verdict in findings(result).items() if verdict == "FAIL"}
    assert result.returncode == 1 and failed >= {"user", "runtime", "daemon", "switching"}
    for words in "user.max_user_namespaces", "runc 1.0.3 (too old)", "XDG_RUNTIME_DIR":
        assert words in result.stdout
