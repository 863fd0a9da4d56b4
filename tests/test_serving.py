"""Published ports through crashes, upgrades and shortages: no client is lost or mixed up."""

import contextlib
import os
import random
import resource
import signal
import socket
import threading
import time
from collections import Counter
from pathlib import Path

import kit
import pytest
from support import QUIET, python, run, supervised
from test_ports import evaluate, program
from testbed import networks, world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

# Port 80 has blocking threads, 81 an event loop, and 82 is relayed.
SERVERS = python("""
import select
from published import relayed_listener
from serving import answer_by_select
def work(server):
    while True:
        with server.accept()[0] as sock:
            sock.send(sock.recv(5))
for server in listen(), relayed_listener(("0.0.0.0", 82)):
    for _ in range(4): background(work, server)
background(answer_by_select, listen(("0.0.0.0", 81)), set())
print(); input()""")
PORTS = "-p8080-8082:80-82"


@contextlib.contextmanager
def clients():
    """Two for each port keep calling. Each says its number, and must hear that again."""

    def call(number):
        name = b"%5d" % number
        with socket.create_connection((kit.HOST, 8080 + number % 3), 30) as sock:
            return sock.send(name) and sock.recv(5) == name

    def keep_calling(number):
        while not over.is_set():
            results[8080 + number % 3, kit.attempt(call, number)] += 1

    results, over = Counter(), threading.Event()
    with world.remote():
        threads = [kit.background(keep_calling, number) for number in range(6)]
    try:
        yield
    finally:
        over.set(), [thread.join() for thread in threads]
    assert set(results) == {(port, True) for port in (8080, 8081, 8082)}, results


def test_kills_lose_and_mix_up_no_client(scale):
    rng = random.Random(5)
    with supervised(SERVERS, PORTS) as box:
        box.readline()
        with clients():
            for _ in range(scale(25, 300)):
                time.sleep(0.05 + rng.random() * 0.02)
                box.daemon.crash()


def test_upgrades_lose_no_client(scale):
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(Daemon(PORTS))
        with Container(Spec(profile=daemon.profile()), SERVERS) as box:
            box.readline()
            with clients():
                for _ in range(scale(5, 30)):
                    time.sleep(0.05), daemon.process.terminate(), daemon.process.wait()
                    daemon = stack.enter_context(Daemon(PORTS, listener=daemon.listener))


def test_waiting_clients_outlive_a_crash_with_the_rescue_process_stopped():
    with program("server = listen()", "-p8080:80") as box:
        with world.remote():
            socks = [kit.dial((kit.HOST, 8080)) for _ in range(300)]
        kit.eventually(lambda: len(box.daemon.named("b4ns-rescue")), 1)
        os.kill(*box.daemon.named("b4ns-rescue"), signal.SIGSTOP)
        box.daemon.crash()
        ports = evaluate(
            box, "sorted(switched(server.accept()[0]).getpeername()[1] for _ in range(300))"
        )
        assert ports == str(sorted(sock.getsockname()[1] for sock in socks))
        assert evaluate(box, "server.setblocking(False) or server.accept()") == "EAGAIN"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_waiting_threads_can_be_stopped_after_a_restart(stop):
    def states():
        threads = Path(f"/proc/{box.pid}/task").iterdir()
        return {(thread / "stat").read_text().rpartition(")")[2].split()[0] for thread in threads}

    script = "server = listen(); [serve(server) for _ in range(3)]"
    script += "; with_company(); background(dial, SILENT); time.sleep(0.2)"
    with program(script, "-p8080:80", "--strict=always") as box:
        box.daemon.process.send_signal(stop), box.daemon.process.wait()
        assert kit.visit(kit.HOST, 8080) == "hello"
        os.kill(box.pid, signal.SIGSTOP)
        try:
            kit.eventually(states, {"T"})
        finally:
            os.kill(box.pid, signal.SIGCONT)
        assert kit.visit(kit.HOST, 8080) == "hello"


def test_an_accept_that_began_before_the_port_was_published_is_relayed():
    script = "seen = []; serve(listen(), lambda s: seen.append((on_host(s), s.getpeername()[0])))"
    with program(script + "; time.sleep(0.2)") as box:
        path = f"containers/{box.name}/publish"
        assert box.daemon.ask("POST", path, {"ports": "8080:80"})[0] == 200
        with world.remote():
            for _ in range(2):
                assert kit.visit(kit.HOST, 8080) == "hello"
                time.sleep(0.1)
        assert evaluate(box, "seen") == str([(False, kit.REMOTE), (True, kit.REMOTE)])


def test_a_server_that_accepts_unseen_and_waits_for_data_is_relayed():
    """Its profile traps no accept, and it does not ask who is calling."""
    with Daemon("-p8080:80") as daemon:
        profile = daemon.profile()
        for rule in profile["syscalls"]:
            rule["names"] = [name.replace("accept4", "vhangup") for name in rule["names"]]
        with Container(Spec(profile=profile), python("serve(listen()); print(); input()")) as box:
            box.readline()
            assert [kit.visit(kit.HOST, 8080) for _ in range(3)] == ["hello"] * 3
            assert "accept is not trapped" in daemon.log


@pytest.mark.parametrize(
    "make", ["listen(ANY)", "listen(ANY, v6only=True)", "relayed_listener(ANY)"]
)
def test_an_ipv6_client_of_a_container_without_ipv6_is_not_local(make):
    def join(box):
        return networks.running(world.spawn_ready(["slirp4netns", "-c", box.pid, "tap0"], **QUIET))

    script = f"""from published import relayed_listener, select
ANY = "::", 80; server = {make}; print(); select.select([server], [], [])
sock, peer = server.accept(); print(peer[0], sock.getsockname()[0], on_host(sock)); input()"""
    with (
        Daemon("-p8080:80") as daemon,
        Container(Spec(profile=daemon.profile()), python(script), join) as box,
    ):
        box.readline()
        with world.remote(), kit.dial((kit.HOST6, 8080)):
            own = "::ffff:10.0.2.100 False" if "relayed" in make else "fdb4:b4b4::2 True"
            assert box.readline() == f"{kit.REMOTE6} {own}"


def limit_files(daemon, count):
    assert run("prlimit", f"--pid={daemon.worker}", f"--nofile={count}:").returncode == 0


def test_slow_clients_leave_descriptors_for_a_neighbour():
    hoarder = """from published import relayed_listener
server, held = relayed_listener(), []; print()
while True: held.append(server.accept()[0]), held[-1].send(bytes(200000), socket.MSG_DONTWAIT)"""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with Daemon() as daemon, contextlib.ExitStack() as stack:
        for port, script in (8080, hoarder), (8081, "switched(serve(listen())); print(); input()"):
            annotations = {"bypass4netns.publish": f"{port}:80"}
            spec = Spec(profile=daemon.profile(), annotations=annotations)
            stack.enter_context(Container(spec, python(script))).readline()
        limit_files(daemon, 2048)
        with world.remote():
            slow = [stack.enter_context(kit.dial((kit.HOST, 8080))) for _ in range(1200)]
            assert slow[100].recv(1) == b"\0"
            time.sleep(0.3)
            assert [kit.visit(kit.HOST, 8081) for _ in range(5)] == ["hello"] * 5
        links = [kit.attempt(os.readlink, fd) for fd in Path(f"/proc/{daemon.worker}/fd").iterdir()]
        assert sum(link.startswith("pipe") for link in links) < 10


def test_a_local_client_is_not_localhost_while_we_are_out_of_descriptors():
    with program("server = listen()", "-p8080:80") as box, kit.dial(("127.0.0.1", 8080)):
        assert evaluate(box, "on_host(sock := server.accept()[0])") == "True"
        limit_files(box.daemon, 3)
        assert evaluate(box, "sock.getpeername()") == "ENOBUFS"
        limit_files(box.daemon, 1000)
        assert evaluate(box, "sock.getpeername()[0]") == "10.0.2.2"


def test_idle_workers_cost_no_reading_of_their_status():
    script = python("""
from serving import fork_worker, wait_until_blocked
server = listen()
for pid in [fork_worker(server) for _ in range(30)]: wait_until_blocked(pid)
print(); input()""")

    def count_reads():
        return int(Path(f"/proc/{box.daemon.worker}/io").read_text().split()[5])

    def is_quiet():
        before = count_reads()
        time.sleep(0.5)
        return count_reads() - before < 30

    with supervised(script, "-p8080:80") as box:
        box.readline()
        world.wait_until(is_quiet, "the daemon to rest")
