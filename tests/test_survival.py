"""Containers outlive the serving process."""

import contextlib
import json
import os
import random
import signal
import time
from pathlib import Path

import kit
import pytest
from support import QUIET, need, python, run, stopped_thread, supervised
from test_daemon import is_free, visit
from test_nerdctl_api import make_spec, port, start
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon, ask

# Threads keep making connections of each kind, and any error ends the program.
LOAD_SCRIPT = """
import itertools, os, select, threading
threading.excepthook = lambda e: (traceback.print_exception(e.exc_value), os._exit(1))
server = switched(serve(listen(backlog=4096)))
unix = socket.socket(socket.AF_UNIX); unix.bind("\\0load"); unix.listen(4096); serve(unix)
kept_open = [switched(dial()), kept(dial(("127.0.0.1", 80)))]
counts = [0] * 4

def outward():
    return switched(dial())
def inward():
    return dial((SELF, 80))
def local():
    sock = socket.socket(socket.AF_UNIX); sock.connect("\\0load"); return sock
def registered():
    sock = socket.socket(); sock.setblocking(False)
    with select.epoll() as poll:
        poll.register(sock, select.EPOLLOUT)
        fails("EINPROGRESS", sock.connect, ECHO)
        same(poll.poll(30), [(sock.fileno(), select.EPOLLOUT)])
    return switched(sock)

def churn(index, make):
    while True:
        with make() as sock:
            same(os.get_blocking(sock.fileno()), make is not registered)
            echoes(sock).setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        counts[index] += 1

for index, make in enumerate([outward, inward, local, registered]):
    threading.Thread(target=churn, args=(index, make), daemon=True).start()
while True:
    before = list(counts)
    eventually(lambda: all(now > then + 1 for now, then in zip(counts, before)), True, 30)
    for sock in kept_open: echoes(sock)
    same((server.getsockname(), kept_open[1].getpeername()), (("0.0.0.0", 80), ("127.0.0.1", 80)))
    print("well"); input()
"""
LOAD = python(LOAD_SCRIPT)


def check(container):
    assert container.readline() == "well"
    with world.remote():
        assert kit.attempt(kit.visit, kit.HOST, 8080) == "hello", container.errors
    container.say("")


def test_kills_under_load_lose_nothing(scale):
    rng, slowest = random.Random(3), 0
    with supervised(LOAD, annotations={"bypass4netns.publish": "8080:80"}) as container:
        check(container)
        with container.inside():
            relayed = kit.echoes(kit.dial((kit.SELF, 80)))
        for _ in range(scale(25, 100)):
            time.sleep(0.05 + rng.random() * 0.03)
            relayed.sendall(b"in flight")
            began = time.monotonic()
            container.daemon.crash()
            assert relayed.makefile("rb", 0).read(9) == b"in flight"
            check(container), check(container)  # the second began after the kill
            slowest = max(slowest, time.monotonic() - began)
        with container.inside():
            assert kit.visit(kit.SELF, 80) == "hello"
        with Container(
            Spec(profile=container.daemon.profile()), python("print(on_host(dial()))")
        ) as new:
            assert new.readline() == "True"
    print(f"slowest recovery: {slowest:.2f} s")


def test_a_parked_caller_is_released():
    script = """with_company(); sock = socket.socket()
sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 1, 0)); print()
print(attempt(raw, "connect", sock.fileno(), sockaddr(SILENT), 16), os.get_blocking(sock.fileno()))"""
    with supervised(python(script), "--strict=always") as container:
        container.readline()
        time.sleep(0.3)
        container.daemon.crash()
        assert container.readline() == "EINPROGRESS True"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_new_daemon_takes_over(stop):
    with contextlib.ExitStack() as stack:
        old = stack.enter_context(Daemon("-p8080:80"))
        with Container(Spec(profile=old.profile()), LOAD) as container:
            check(container)
            old.process.send_signal(stop), old.process.wait()
            check(container), check(container)
            new = stack.enter_context(Daemon("-p8080:80", "-p8081:80", listener=old.listener))
            check(container), check(container)
            assert "resumed" in new.log and new.worker == new.process.pid
            world.wait_until(lambda: not old.processes(), "the old holder to end")
            new.crash()
            check(container), check(container)
            assert visit(8081) == "hello"
    kit.listen(("0.0.0.0", 8080)).close()


def test_a_stopped_daemon_sees_its_containers_out():
    with Daemon("-p8080:80") as daemon:
        with Container(Spec(profile=daemon.profile()), LOAD) as container:
            check(container)
            daemon.process.terminate()
            assert daemon.process.wait() == 0
            check(container), check(container)
            for pid in daemon.processes():
                os.kill(pid, signal.SIGTERM)
            check(container), check(container)
        world.wait_until(lambda: not daemon.processes(), "both processes to end")


@pytest.mark.parametrize("harm", ["SIGKILL", "SIGSTOP", "ptrace"])
def test_a_dead_or_stopped_holder_holds_up_nobody(harm):
    with supervised(LOAD, "-p8080:80") as container:
        daemon = container.daemon
        # The second time, the worker is the holder's child.
        for ports in "20000-20999:1000-1999", "21000-21999:2000-2999":
            check(container)
            (old,) = daemon.holders()
            with stopped_thread(old) if harm == "ptrace" else contextlib.nullcontext():
                if harm != "ptrace":
                    os.kill(old, signal.Signals[harm])
                path = f"containers/{container.name}/publish"
                assert daemon.ask("POST", path, {"ports": ports})[0] == 200
            if harm != "SIGSTOP":
                world.wait_until(lambda old=old: daemon.holders() - {old}, "a new holder")
            check(container), check(container)
            daemon.crash()
            check(container), check(container)
            assert not is_free(int(ports[:5]))


def test_a_holder_is_forked_only_when_no_thread_can_hold_a_lock(scale):
    """The holder's fallback worker would wait for that lock for ever."""
    with supervised(LOAD, "-p8080:80") as container:
        daemon = container.daemon
        for _ in range(scale(20, 200)):
            check(container)
            (old,) = daemon.holders()
            os.kill(old, signal.SIGKILL)
            world.wait_until(lambda old=old: daemon.holders() - {old}, "a new holder")
            daemon.crash()
        check(container), check(container)


def test_a_stopped_holder_wakes_when_the_worker_dies():
    with supervised(LOAD, "-p8080:80") as container:
        check(container)
        os.kill(*container.daemon.holders(), signal.SIGSTOP)
        container.daemon.crash()
        check(container), check(container)


def test_containers_outlive_the_removal_of_the_package(folder):
    world.sh(f"cp -a {world.PREFIX} {folder}/prefix")
    with Daemon("-p8080:80", program=folder / "prefix/bin/bypass4netns") as daemon:
        with Container(Spec(profile=daemon.profile()), LOAD) as container:
            check(container)
            world.sh(f"rm -r {folder}/prefix")
            daemon.crash()
            os.kill(daemon.worker, signal.SIGTERM)
            world.wait_until(lambda: not daemon.pid_file.exists(), "the stop")
            check(container), check(container)
        world.wait_until(lambda: not daemon.processes(), "both processes to end")


def test_a_hand_over_that_was_sent_before_a_stop_is_served():
    with Daemon() as daemon:
        spec = Spec(profile=daemon.profile())
        daemon.process.send_signal(signal.SIGSTOP)
        with Container(spec, python("print(on_host(dial()))")) as container:
            daemon.process.terminate(), daemon.process.send_signal(signal.SIGCONT)
            assert container.readline() == "True"


@pytest.fixture
def systemctl(folder):
    """A user's systemd, with our sockets listening in the folder."""
    need("systemctl")
    units = folder / "systemd/user"
    units.mkdir(parents=True)
    for unit in (world.PREFIX / "share/systemd/user").iterdir():
        lines = unit.read_text().splitlines()
        program = next((line for line in lines if line.startswith("ExecStart")), "none").split()[0]
        (units / unit.name).write_text(
            unit.read_text().replace(program, f"ExecStart={world.BIN}/{unit.stem}")
        )
    group = Path(f"/sys/fs/cgroup/b4ns-test-{random.getrandbits(32):x}")
    world.sh(f"mkdir -p /run/systemd/system {group}; chown -R {world.UID} {group} {folder}")
    env = {"XDG_CONFIG_HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}

    def systemctl(*words):
        return run("systemctl", "--user", *words, env=env)

    def join_group():
        (group / "cgroup.procs").write_text("0")
        os.setgroups([]), os.setgid(world.UID), os.setuid(world.UID)

    argv = ["/lib/systemd/systemd", "--user", "--unit=bypass4netns.socket"]
    manager = world.spawn(argv, env, user=None, group=None, preexec_fn=join_group, **QUIET)
    try:
        world.wait_until((folder / "bypass4netns.sock").exists, "systemd to listen")
        assert systemctl("start", "bypass4netnsd.socket").returncode == 0
        yield systemctl
    finally:
        manager.terminate(), manager.wait(30)
        world.wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text(), "its end")
        world.sh(f"rm -r /run/systemd; find {group} -depth -type d -exec rmdir {{}} +")


def test_under_systemd(systemctl, folder):
    listener = f"--listener={folder}/bypass4netns.sock"
    made = run("b4ns-seccomp-gen", "--base=none", "--metadata=-p 8080:80", listener)
    with Container(Spec(profile=json.loads(made.stdout)), LOAD) as container:
        check(container)
        seen = set()
        for action in ["kill", "-sKILL"], ["restart"], ["kill", "-sKILL"]:
            seen.add(systemctl("show", "-pMainPID", "bypass4netns.service").stdout)
            assert systemctl(*action, "bypass4netns.service").returncode == 0
            check(container), check(container), check(container)
        assert len(seen) == 3
        assert systemctl("stop", "bypass4netns.socket", "bypass4netns.service").returncode == 0
        check(container), check(container)
        assert systemctl("start", "bypass4netns.service").returncode == 0
        check(container), check(container)
        assert "8080 -> 80/tcp, switched" in run("b4nsctl", "status", listener).stdout
        assert systemctl("stop", "bypass4netns.service").returncode == 0
        check(container), check(container)
    world.wait_until(lambda: is_free(8080), "the port")


def test_systemd_restarts_it_with_5000_descriptors(systemctl, folder):
    listener = folder / "bypass4netns.sock"
    metadata = "--metadata=-p 8080:80 -p 20000-24999:1000-5999"
    made = run("b4ns-seccomp-gen", "--base=none", metadata, f"--listener={listener}")
    with Container(Spec(profile=json.loads(made.stdout)), LOAD) as container:
        check(container)
        for action in ["restart"], ["kill", "-sKILL"]:
            before = ask(listener, "GET", "status")[1]["pid"]
            assert systemctl(*action, "bypass4netns.service").returncode == 0
            # With so many ports, systemd has no room for the socket that clients would wait in.
            kit.eventually(lambda: kit.attempt(visit, 8080), "hello", 60)
            check(container), check(container), check(container)
            status = ask(listener, "GET", "status")[1]
            assert status["pid"] != before and len(status["containers"][0]["ports"]) == 5001
            assert not is_free(24999)


def test_systemd_keeps_nerdctls_listeners_and_the_last_good_settings(systemctl, folder):
    config = folder / "bypass4netns/bypass4netns.conf"
    run("mkdir", config.parent), config.write_text("deny = 198.51.100.0/24")
    spec, listener = make_spec(folder, "a", port(8080, 80)), folder / "bypass4netnsd.sock"
    for number in range(1, 21):
        assert (
            ask(listener, "POST", "bypass", spec | {"portMapping": [port(8080, number)]})[0] == 201
        )
    assert ask(listener, "POST", "bypass", spec)[0] == 201
    config.write_text("deny = oops")
    script = "serve(switched(listen()))\nwhile not print(attempt(dial, FAR_ECHO)): input()"
    assert systemctl("restart", "bypass4netnsd.service").returncode == 0
    with start(spec, python(script)) as container:
        assert container.readline() == "EACCES"
        assert systemctl("restart", "bypass4netnsd.service").returncode == 0
        container.say("")
        assert container.readline() == "EACCES" and visit(8080) == "hello"
        config.write_text("service = 198.51.100.2:7000=198.51.100.2:7001")
        assert systemctl("reload", "bypass4netnsd.service").returncode == 0
        world.wait_until(lambda: container.say("") or container.readline() == "ECONNREFUSED", "it")
    assert [item["spec"] for item in ask(listener, "GET", "bypass")[1]] == [spec]
