"""The daemon's flags, its listener and the hand-over."""

import contextlib
import ctypes
import json
import os
import random
import re
import signal
import socket
import subprocess
import threading
import time

import kit
import pytest
from support import (
    assert_one_line,
    cpu_ticks,
    need,
    open_fds,
    python,
    run,
    status_number,
    supervised,
)
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon, connect_as_user
from testbed.networks import running
from testbed.pods import Member

DIAL = python("while input() or True: print(on_host(echoes(dial())))")
# Its first client from outside is told "wrong side" unless that is switched.
SERVE = python("print(bool(serve(switched(listen())))); input()")


def switches(container):
    container.say("")
    return container.readline() == "True"


def is_free(port):
    return kit.attempt(lambda: kit.listen(("0.0.0.0", port)).close()) is None


def visit(port):
    with world.remote():
        return kit.attempt(kit.visit, kit.HOST, port)


@pytest.mark.parametrize(
    "program", ["bypass4netns", "bypass4netnsd", "b4nsctl", "b4ns-run", "b4ns-seccomp-gen"]
)
def test_help_and_version(program):
    assert run(program, "--version").stdout.startswith(f"{program} 0.")
    page = program.replace("netnsd", "netns")  # which has the flags of both
    manual = next((world.PREFIX / "share/man").rglob(f"{page}.1")).read_text()
    flags = re.findall(r"(?m)^  (?:-., )?(--[a-z0-9-]+)", run(program, "--help").stdout)
    assert "--version" in flags
    assert [flag for flag in flags if flag.replace("-", r"\-") not in manual] == []


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--bogus", "--bogus", "Unknown option"),
        ("stray", "stray", "unexpected argument"),
        ("--publish", "--publish", "Missing argument"),
        ("--publish=8080", "'8080'", "HOST:CONTAINER"),
        ("-p=0:80", "'0:80'", "from 1 to 65535"),
        ("-p8080:65536", "'8080:65536'", "from 1 to 65535"),
        ("--publish=8080:80/sctp", "8080:80/sctp", "udp"),
        ("--deny=10.0.0.0/8:0", "10.0.0.0/8:0", "65535"),
        ("--service=10.96.0.1:443", "10.96.0.1:443", "no '='"),
        ("--redirect=10.0.0.1:1=/path", "/path", "unix:"),
        ("--udp=some", "some", "all"),
        ("--debug=maybe", "maybe", "true or false"),
        ("--multinode", "multinode", "multinode-etcd-address"),
        ("--multinode-host-address=here", "here", "address"),
        ("--config=/nowhere/conf", "/nowhere/conf", "No such file"),
        ("--publish=8080-8082:80-81", "8080-8082:80-81", "equally long"),
        ("--publish=nowhere:8080:80", "nowhere", "not an IPv4 or IPv6 address"),
        ("--publish=::1:8080:80", "::1", "brackets"),
        ("--publish=80\n80:80", r"80\x0a80", "from 1 to 65535"),
        ("--ignore=10.0.0.0/33", "10.0.0.0/33", "from 0 to 32"),
        ("--ignore=10.0.0.0/8,lan", "'lan'", "address"),
        ("--strict=maybe", "maybe", "auto, always, never"),
        ("--ready-fd=99", "99", "no such descriptor"),
        ("--exit-fd=x", "'x'", "number"),
        ("--listener=/" + "x" * 120, "xxx", "at most 107"),
        ("--log-file=/nowhere/log", "/nowhere/log", "No such file"),
        ("--pid-file=/nowhere/pid", "/nowhere/pid", "No such file"),
    ],
)
def test_a_bad_flag(flag, value, cause, folder):
    assert_one_line(run("bypass4netns", f"--listener={folder}/s", flag), 2, value, cause)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("port", "cause"),
    [("8080:80", "in use"), ("81:80", "privilege"), ("203.0.113.1:8081:80", "does not have")],
)
def test_a_port_that_cannot_be_had(port, cause, folder):
    with Daemon("-p", "8080:81"):
        result = run("bypass4netns", f"--listener={folder}/s", "-p", port)
    assert_one_line(result, 1, f"cannot publish {port.rpartition(':')[0]}/tcp", cause)


@pytest.mark.parametrize("call", ["pidfd_getfd", "process_vm_readv", "seccomp"])
def test_a_missing_kernel_feature_is_named(call):
    refusal = {"names": [call], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}
    spec = Spec("none", profile={"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refusal]})
    script = "bypass4netns --listener=/tmp/s 2>&1; echo $?"
    with Container(spec, ["env", "ASAN_OPTIONS=detect_leaks=0", "sh", "-c", script]) as container:
        assert f"lacks {call}" in container.readline()
        assert container.readline() == "1"


def test_the_listener_is_made_replaced_when_stale_and_never_when_live(folder):
    path = folder / "new/deep/b4ns.sock"
    with Daemon(listener=path) as first:
        assert path.stat().st_mode & 0o777 == 0o600
        assert_one_line(run("bypass4netns", f"--listener={path}"), 1, str(path), "another daemon")
        os.killpg(first.process.pid, signal.SIGKILL)
    assert path.is_socket()
    with Daemon(listener=path) as second, Container(Spec(profile=second.profile()), DIAL) as box:
        assert switches(box)
    assert not list(path.parent.iterdir()) and not second.pid_file.exists()
    assert second.process.returncode == 0
    path.write_text("precious")
    assert_one_line(run("bypass4netns", f"--listener={path}"), 1, "not a socket")
    assert path.read_text() == "precious"


def test_no_flags_exit_fd_log_file_and_sighup(folder):
    theirs, ours = os.pipe()
    flags = [f"--exit-fd={theirs}", f"--log-file={folder}/log", "--debug"]
    process = world.spawn_ready(["bypass4netns", *flags], pass_fds=[theirs])
    process.send_signal(signal.SIGHUP)
    profile = json.loads(run("b4ns-seccomp-gen", "--base=none").stdout)
    with Container(Spec(profile=profile), DIAL) as container:
        assert switches(container)
        os.close(ours), os.close(theirs)
        assert process.wait(20) == 0
        assert switches(container)
    assert "switched a connection to 192.0.2.2:7000" in (folder / "log").read_text()
    world.wait_until(lambda: not list(world.RUNTIME_DIR.glob("bypass4netns.sock*")), "its end")


def test_it_idles_and_has_dropped_its_privileges():
    with supervised(DIAL) as container:
        daemon = container.daemon
        assert switches(container)
        with Container(Spec(profile=daemon.profile()), ["true"]):
            world.wait_until(lambda: "detached" in daemon.log, "the second container to end")

        def activity():
            pids = daemon.processes()
            tasks = [task for pid in pids for task in os.listdir(f"/proc/{pid}/task")]
            return cpu_ticks(pids), [
                status_number(task, "voluntary_ctxt_switches") for task in tasks
            ]

        def sleeps_a_second():
            before = activity()
            time.sleep(1)
            return activity() == before

        # A new network has events of its own for a while, such as IPv6 autoconfiguration.
        world.wait_until(sleeps_a_second, "a second without a wake-up")
        assert status_number(daemon.worker, "NoNewPrivs") == 1
        assert status_number(daemon.worker, "Seccomp_filters") > status_number(
            "self", "Seccomp_filters"
        )


def test_capabilities_are_dropped_inside_an_engines_namespace(folder):
    wrapper = folder / "wrapper"
    wrapper.write_text('#!/bin/sh\nexec unshare -Ur bypass4netns "$@"\n')
    wrapper.chmod(0o755)
    with Daemon(program=wrapper) as daemon:
        held = world.sh(f"grep CapPrm /proc/{daemon.worker}/status").split()[1]
    assert int(held, 16).bit_count() == 9


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_exec_and_its_orphans(runtime):
    orphan = python(
        "import os\nif os.fork(): os._exit(0)\n"
        "time.sleep(0.5); print(on_host(echoes(dial())), on_host(echoes(dial((SELF, 80)))))"
    )
    # On Linux 6.1 even a zombie keeps its filter, so the first process must reap.
    reap = "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
    with supervised([*SERVE[:-1], reap + SERVE[-1]], "-p8080:80", runtime=runtime) as container:
        assert container.readline() == "True"
        process = container.exec(*orphan, stdout=subprocess.PIPE)
        assert process.communicate(timeout=60)[0] == b"True False\n"
        assert container.daemon.log.count("attached") == 1
        listing = f"ls -l /proc/{container.daemon.worker}/fd || true"
        world.wait_until(lambda: world.sh(listing).count("seccomp") == 1, "its filter to go")


def test_each_container_carries_its_own_settings():
    with Daemon() as daemon, contextlib.ExitStack() as stack:

        def start(argv, *flags, **annotations):
            named = {f"bypass4netns{key and '.'}{key}": value for key, value in annotations.items()}
            spec = Spec(profile=daemon.profile(*flags), annotations=named | {"big": "x" * 300_000})
            return stack.enter_context(Container(spec, argv))

        assert start(SERVE, publish="8080:80, 8090:90").readline() == "True"
        assert start(SERVE, "--metadata=-p 8081:80 ignore=10.0.0.0/8").readline() == "True"
        assert start(SERVE, publish="8082:80", **{"ignore-bind": "true"}).readline() == "True"
        assert [visit(port) for port in (8080, 8081, 8082)] == ["hello", "hello", "ECONNREFUSED"]
        assert not switches(start(DIAL, ignore="192.0.2.0/24"))
        assert not switches(start(DIAL, **{"": "false"}))
        assert switches(start(DIAL, publish="8080:80"))
        assert "cannot publish 8080/tcp: the port is in use on the host" in daemon.log
        stack.close()
        world.wait_until(lambda: daemon.log.count("detached") == 6, "the containers to end")
        world.wait_until(lambda: is_free(8080), "the port")


def test_the_daemons_port_goes_to_the_first_listener_and_then_the_next():
    with Daemon("-p8080:80") as daemon:
        spec = Spec(profile=daemon.profile())
        with Container(spec, DIAL), contextlib.ExitStack() as first:
            assert first.enter_context(Container(spec, SERVE)).readline() == "True"
            with Container(spec, SERVE) as second:
                assert second.readline() == "True" and visit(8080) == "hello"
                both = daemon.ask("GET", "status")[1]["containers"][1:]
                assert [each["ports"][0]["state"] for each in both] == ["switched", "taken"]
                first.close()
                world.wait_until(lambda: visit(8080) == "hello", "the second to get the port")


def test_a_container_is_offline_until_it_has_a_route():
    script = "serve(listen())\nwhile input() or True: print(attempt(lambda: on_host(dial())))"
    with supervised(python(script), "-p8080:80", network="none") as container:
        container.say("")
        assert container.readline() == "ENETUNREACH"
        assert visit(8080) == "ECONNREFUSED"
        container.connect("slirp4netns")
        assert switches(container)
        assert visit(8080) == "hello"


def test_a_container_on_the_hosts_network_is_left_alone():
    with supervised(
        python("echoes(dial()); serve(listen(('', 8085))); print(); input()"), network="host"
    ) as box:
        box.readline()
        assert visit(8085) == "hello"


@pytest.mark.parametrize(("maps", "gateway"), [(True, "False"), (False, "True")])
def test_a_pasta_that_maps_the_gateway_keeps_it(maps, gateway, monkeypatch):
    """Such a pasta takes the gateway's address for the host's loopback."""
    need("pasta")
    spawn = world.spawn

    def spawn_mapping(argv, *rest, **options):
        return spawn([word for word in argv if word != "--no-map-gw"], *rest, **options)

    if maps:
        monkeypatch.setattr(world, "spawn", spawn_mapping)
    script = python("print(on_host(dial()), on_host(dial(FAR_ECHO)))")
    with kit.listen(("127.0.0.1", kit.ECHO[1])), supervised(script, network="pasta") as container:
        assert container.readline() == f"{gateway} True"


def state(**changes):
    return json.dumps({"fds": ["seccompFd"], "pid": 1, "state": {"id": "x"}} | changes).encode()


BAD_MESSAGES = {
    "not a JSON object": (b"GET / HTTP/1.0\r\n\r\n", 1),
    "ended before": (b'{"fds": [', 1),
    "line 1": (b'{"fds" 1}', 1),
    "nested too deeply": (b'{"a":' + b"[" * 100_000, 1),
    "larger than 4 MiB": (b'{"a":"' + b"x" * (5 << 20), 1),
    '"pid" must be a whole number, not "one"': (state(pid="one"), 1),
    '"pid" -5': (state(pid=-5), 1),
    'no "id"': (state(state={}), 1),
    "does not name": (state(fds=[]), 1),
    "no seccompFd came": (state(), 0),
    "not a seccomp notify descriptor": (state(), 1),
    "more descriptors": (state(), 100),
}


def test_bad_handovers_get_one_line_and_harm_nobody():
    with supervised(DIAL) as container, open("/dev/null") as junk:
        daemon = container.daemon
        assert switches(container)
        before = open_fds(daemon.worker)
        silent = connect_as_user(daemon.listener)
        for cause, (message, fds) in BAD_MESSAGES.items():
            lines = len(daemon.log.splitlines())
            with connect_as_user(daemon.listener) as sock, contextlib.suppress(ConnectionError):
                sent = socket.send_fds(sock, [message[:9]], [junk.fileno()] * fds)
                sock.sendall(message[sent:]), sock.shutdown(socket.SHUT_WR), sock.recv(1)
            assert [cause in line for line in daemon.log.splitlines()[lines:]] == [True], daemon.log
            assert switches(container)
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.connect(str(daemon.listener))
            assert stranger.recv(1) == b""
        world.wait_until(lambda: "refused a connection from uid 0" in daemon.log, "the log")
        silent.close()
        world.wait_until(lambda: open_fds(daemon.worker) <= before + 1, "its descriptors to go")


def test_help_says_what_udp_gives_up():
    text = " ".join(run("bypass4netns", "--help").stdout.split())
    assert "can reach UDP services on the host's loopback" in text and "every sendmsg" in text


@pytest.mark.parametrize("program", ["bypass4netns", "bypass4netnsd"])
def test_the_go_programs_flags_are_taken(program, folder):
    flags = f"""--socket={folder}/s --com-socket={folder}/com --b4nn-executable /usr/bin/true
        --debug=false -p=8080:80 --ignore=127.0.0.0/8,auto --ignore-bind=0 --log-file= --exit-fd=-1
        --handle-c2c-connections --tracer=true --multinode=False --multinode-etcd-address=
        --multinode-host-address 192.0.2.1"""
    with Daemon(*flags.split(), program=program, listener=folder / "s") as daemon:
        with Container(Spec(profile=daemon.profile()), SERVE) as container:
            assert container.readline() == "True" and visit(8080) == "hello"
        assert "debug" not in daemon.log and "error" not in daemon.log


TRY = python("""while words := input().split():
    print(attempt(lambda: on_host(echoes(dial((words[0], int(words[1])))))))""")


def attempt(container, address):
    container.say(f"{address[0]} {address[1]}")
    return container.readline()


def test_metadata_can_make_an_exception_and_switching_off_keeps_a_rule():
    with Daemon() as daemon:
        profile = daemon.profile("--metadata=deny=198.51.100.0/24 allow=198.51.100.2:7000")
        with Container(Spec(profile=profile), TRY) as container:
            assert attempt(container, kit.FAR_ECHO) == "True"
        annotations = {"bypass4netns": "off", "bypass4netns.deny": "198.51.100.2"}
        with Container(Spec(profile=daemon.profile(), annotations=annotations), TRY) as container:
            assert attempt(container, kit.FAR_ECHO) == "EACCES"
            assert attempt(container, kit.ECHO) == "False"


@pytest.mark.parametrize(
    ("metadata", "annotations", "cause"),
    [
        ("deny=192.0.2.2 ignore='10.0.0.0/8", {}, "quote"),
        ("--ignore --deny=192.0.2.2", {}, "ignore has no value"),
        ("dney=192.0.2.2 allow=0.0.0.0/0 -p 8080:80", {}, "'dney'"),
        ("", {"bypass4netns.deny": "192.0.2.0/42"}, "192.0.2.0/42"),
        ("deny=192.0.2.0/24", {"bypass4netns.allow": "192.0.2.2"}, "not taken from an annotation"),
    ],
)
def test_settings_that_cannot_be_read_whole_refuse_everything(metadata, annotations, cause):
    with Daemon() as daemon:
        profile = daemon.profile() | {"listenerMetadata": metadata}
        with Container(Spec(profile=profile, annotations=annotations), TRY) as container:
            assert attempt(container, kit.ECHO) == "EACCES" and is_free(8080)
            daemon.crash()
            assert attempt(container, kit.ECHO6) == "EACCES"
            assert cause in daemon.log
            assert cause in run("b4nsctl", "status", f"--listener={daemon.listener}").stdout


def test_a_start_that_cannot_be_served_is_killed_and_harms_nobody():
    with supervised(DIAL) as pod:
        daemon = pod.daemon
        before = switches(pod) and open_fds(daemon.worker)
        wrong = Spec(profile=daemon.profile() | {"listenerMetadata": "-p 8080:80 deny=nowhere"})
        huge = Spec(profile=daemon.profile(), annotations={"padding": "x" * (4 << 20)})
        for make, cause in [
            (lambda: Member(pod.pid, wrong, DIAL), "bad deny rule 'nowhere'"),
            (lambda: Container(huge, DIAL), "larger than 4 MiB"),
        ]:
            with pytest.raises((EOFError, RuntimeError, OSError)) as failure, make() as container:
                switches(container)
            assert "not implemented" not in str(failure.value)
            assert re.search(f"{cause}.*its processes are killed", daemon.log)
            assert switches(pod) and is_free(8080)
        world.wait_until(lambda: open_fds(daemon.worker) <= before + 1, "its descriptors to go")


@contextlib.contextmanager
def caught_handover(daemon, folder, argv=DIAL, **spec):
    """A container whose hand-over has come to us, so that we can pass it on at our own pace."""
    caught = [b""]

    def catch():
        with catcher.accept()[0] as sock:
            while (piece := socket.recv_fds(sock, 1 << 20, 1))[0]:  # crun closes it
                text, fds, *_ = piece
                caught[0] += text
                caught.extend(fds)

    with socket.socket(socket.AF_UNIX) as catcher:
        catcher.bind(str(folder / "catcher")), catcher.listen(), (folder / "catcher").chmod(0o777)
        (thread := threading.Thread(target=catch, daemon=True)).start()
        profile = daemon.profile() | {"listenerPath": str(folder / "catcher")}
        with Container(Spec(profile=profile, **spec), argv) as box:
            thread.join(30), (folder / "catcher").unlink()
            yield box, *caught


def send_filter(sock, text, fd):
    assert socket.send_fds(sock, [text], [fd]) == len(text)
    os.close(fd)


@pytest.mark.parametrize("event", ["crash", "stop", "upgrade"])
def test_a_hand_over_that_is_being_read_outlives_the_worker(event, folder):
    annotations = {"padding": "x" * 600_000, "bypass4netns.deny": "198.51.100.2"}
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(Daemon())
        caught = caught_handover(daemon, folder, TRY, annotations=annotations)
        box, text, fd = stack.enter_context(caught)
        sock = stack.enter_context(connect_as_user(daemon.listener))
        for piece in b"", text[:1], text[1:500_000]:
            send_filter(sock, piece, fd) if len(piece) == 1 else sock.sendall(piece)
            daemon.ask("GET", "status")
            if event == "crash":
                daemon.crash()
            elif event == "upgrade" or len(piece) > 1:
                daemon.process.terminate(), daemon.process.wait()
            if event == "upgrade":
                daemon = stack.enter_context(Daemon(listener=daemon.listener))
        sock.sendall(text[500_000:])
        assert [attempt(box, kit.ECHO), attempt(box, kit.FAR_ECHO)] == ["True", "EACCES"]


def test_hand_overs_outlive_kills_at_any_moment(scale, folder):
    rng = random.Random(19)
    with supervised(DIAL) as first:
        daemon = first.daemon
        for _ in range(scale(10, 200)):
            with caught_handover(daemon, folder) as (box, text, fd):
                with connect_as_user(daemon.listener) as sock:
                    daemon.ask("GET", "status")
                    send_filter(sock, text, fd)
                time.sleep(rng.random() * 0.003)
                daemon.crash()
                assert switches(box)
                listing = f"ls -l /proc/{daemon.worker}/fd || true"
                world.wait_until(
                    lambda ls=listing: world.sh(ls).count("seccomp") == 2, "two filters"
                )


def test_a_refused_hand_over_kills_only_the_processes_under_its_filter(folder):
    """The message's pid may be of another PID namespace, and so anyone's in ours."""
    with Daemon() as daemon, running(world.spawn(["sleep", "100"])) as bystander:
        script = ["sh", "-c", 'read -r _; exec "$@"', "-", *python("background(dial).join()")]
        with caught_handover(daemon, folder, script) as (box, _, fd):
            with connect_as_user(daemon.listener) as sock:
                send_filter(sock, state(pid=bystander.pid, metadata="pid-namespace=1"), fd)
            world.wait_until(lambda: "its processes are killed" in daemon.log, "the refusal")
            daemon.crash()
            box.say("")
            with pytest.raises(EOFError):
                box.readline()
            assert not box.errors
        assert bystander.poll() is None


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_exec_works_after_a_stop(runtime):
    with Daemon() as daemon:
        with Container(Spec(profile=daemon.profile(), runtime=runtime), DIAL) as box:
            assert switches(box)
            daemon.process.terminate()
            assert daemon.process.wait() == 0
            assert box.exec(*python("switched(dial())")).wait(60) == 0
            assert daemon.ask("GET", "status")[1]["stopped"] and not daemon.pid_file.exists()
        world.wait_until(lambda: not daemon.processes(), "both processes to end")
        assert not daemon.listener.exists()


def test_a_copy_of_the_dead_workers_link_does_not_hold_up_the_holder():
    """A helper that shares the worker's descriptors has one, and may have been stopped."""
    with supervised(DIAL) as box, contextlib.ExitStack() as stack:
        daemon = box.daemon
        assert switches(box)
        stack.callback(os.close, process := os.pidfd_open(daemon.worker))
        for number in map(int, os.listdir(f"/proc/{daemon.worker}/fd")):
            if (copy := ctypes.CDLL(None).syscall(438, process, number, 0)) >= 0:  # pidfd_getfd
                stack.callback(os.close, copy)
        daemon.crash()
        assert switches(box)
