"""No container can use the supervisor up, and use leaves nothing behind."""

import contextlib
import ctypes
import os
import resource
import signal
import time
from pathlib import Path

import kit
import pytest
from support import (
    QUIET,
    SANITIZED,
    cpu_ticks,
    open_fds,
    python,
    status_number,
    stopped_thread,
    supervised,
)
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

MANY_FILES = "import resource; resource.setrlimit(7, [resource.getrlimit(7)[1]] * 2)\n"
DIAL = python("while True: print(attempt(lambda: on_host(echoes(dial()))), flush=True); input()")


def works(container):
    container.say("")
    return container.readline()


def test_too_many_waiting_calls_get_an_errno():
    script = """server = socket.socket(socket.AF_UNIX); server.bind("\\0a name too long for a register"); server.listen(0)
results = []
for _ in range(300):
    background(lambda: results.append(attempt(socket.socket(socket.AF_UNIX).connect, "\\0a name too long for a register")))
eventually(lambda: results.count("ENOBUFS"), 300 - 256 - 1, 60); print(on_host(dial())); input()"""
    with Daemon("--strict=always") as daemon:
        with Container(Spec(profile=daemon.profile()), python(script)) as container:
            assert container.readline(120) == "True"
            assert "too many are waiting" in daemon.log
        world.wait_until(lambda: len(daemon.processes()) == 2, "the credential helpers to end")


def test_relays_beyond_the_limit_wait_their_turn():
    """Two descriptors each, and three eighths of the limit for one container."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    serve = ["b4ns-load", "serve", "0.0.0.0", 80, 0]
    with (
        Daemon("-p8080:80", "--switch=false") as daemon,
        Container(Spec(profile=daemon.profile()), serve) as container,
    ):
        container.readline()
        for pid in daemon.processes():
            limit_files(pid, 4 * 1024)
        relayed = [kit.echoes(kit.dial((kit.HOST, 8080))) for _ in range(768)]
        extra = kit.dial((kit.HOST, 8080))
        extra.settimeout(0.3), extra.send(b"x")
        assert kit.attempt(extra.recv, 1) == "timeout"
        relayed.clear()
        extra.settimeout(30)
        assert extra.recv(1) == b"x"


def limit_files(pid, count):
    user = f"setpriv --reuid={world.UID} --regid={world.UID} --clear-groups"
    world.sh(f"{user} prlimit -p {pid} --nofile={count}:")


@pytest.mark.parametrize("room", [0, 3, 7])
def test_a_start_waits_for_descriptors(room):
    with Daemon() as daemon:
        spec = Spec(profile=daemon.profile("--metadata=-p 8080-8089:80-89"))
        limit_files(daemon.worker, open_fds(daemon.worker) + room)
        with Container(spec, DIAL) as container:
            world.wait_until(lambda: "out of descriptors" in daemon.log, "the warning")
            limit_files(daemon.worker, 1000)
            assert container.readline() == "True"
            assert len(daemon.ask("GET", "status")[1]["containers"][0]["ports"]) == 10
        assert "error" not in daemon.log


def test_a_start_that_gets_no_descriptors_fails_with_the_cause(scale):
    with Daemon() as daemon:
        spec = Spec(profile=daemon.profile())
        limit_files(daemon.worker, open_fds(daemon.worker))
        with Container(spec, DIAL) as container:
            world.wait_until(lambda: "out of descriptors" in daemon.log, "the warning")
            if scale(True, False):
                daemon.process.terminate()  # the fallback worker has room
                assert container.readline() == "True"
                return
            with pytest.raises(EOFError):
                container.readline()
        assert "Too many open files; its processes are killed" in daemon.log


def test_running_out_of_descriptors_gives_an_errno_and_no_spin():
    script = "serve(listen())\n" + DIAL[-1].partition("\n")[2]
    with supervised(python(script), "-p8080:80", "--strict=always") as container:
        worker = container.daemon.worker
        assert container.readline() == "True"
        limit_files(worker, 16)
        with container.inside():
            knocking = kit.dial((kit.SELF, 80))
        waiting = world.spawn(["socat", "-u", f"unix:{container.daemon.listener}", "/dev/null"])
        assert works(container) == "ENOBUFS"
        before = cpu_ticks([worker])
        time.sleep(1)
        assert cpu_ticks([worker]) - before < 20
        limit_files(worker, 1000)
        assert works(container) == "True"
        kit.echoes(knocking)
        waiting.kill(), waiting.wait()


FLOODS = {
    "traps": "[background(lambda: [s.getsockname() for s in [socket.socket()] for _ in iter(int, 1)]) for _ in range(32)]",
    "searches": "files = [os.dup(0) for _ in range(5000)]\n"
    "while True:\n    s = socket.socket(); t = s.dup(); s.connect(ECHO)",
    "stalls": """sock = [socket.socket()]
def meddle():
    while True: attempt(os.set_blocking, sock[0].fileno(), True)
background(meddle)
while True:
    sock[0] = socket.socket(); sock[0].setsockopt(1, socket.SO_SNDTIMEO, struct.pack("ll", 0, 50000))
    attempt(raw, "connect", sock[0].fileno(), sockaddr(SILENT), 16)""",
}


def test_a_container_is_served_while_the_main_thread_is_held_up():
    with supervised(DIAL) as container:
        daemon = container.daemon
        assert container.readline() == "True"
        for _ in range(2):
            with stopped_thread(daemon.worker):
                assert [works(container) for _ in range(3)] == ["True"] * 3
            daemon.crash()


def test_floods_starve_nobody():
    with Daemon() as daemon, contextlib.ExitStack() as stack:
        spec = Spec(profile=daemon.profile())
        for flood in FLOODS.values():
            stack.enter_context(
                Container(spec, python(f"{MANY_FILES}print()\n{flood}\ninput()"))
            ).readline()
        script = "print(all(on_host(echoes(dial())) for _ in range(300)))"
        assert stack.enter_context(Container(spec, python(script))).readline(120) == "True"


def footprint(daemon):
    def has_fdinfo():
        links = Path(f"/proc/{daemon.worker}/fd").iterdir()
        return any("/fdinfo/" in kit.attempt(os.readlink, link) for link in links)

    world.wait_until(lambda: not has_fdinfo(), "the files that it keeps for a second to be closed")
    pids = daemon.processes()
    return sum(open_fds(pid) for pid in pids), sum(status_number(pid, "VmRSS") for pid in pids)


def cost(daemon, container):
    """Connections made, and the microseconds of the supervisor's CPU for each."""
    before = cpu_ticks([daemon.worker])
    count = int(works(container).split()[1])
    return count, (cpu_ticks([daemon.worker]) - before) * 10_000 // count


def test_use_leaves_memory_and_descriptors_flat(scale):
    churn = f"while read -r _; do b4ns-load churn {kit.LOAD[0]} {kit.LOAD[1]} 1; done"
    recorded = python("""serve(listen())
for _ in range(1500):
    dial((SELF, 80)).close(); sock = socket.socket(); sock.bind(("", 0)); sock.close()
print()""")
    with Daemon("-p8080:80") as daemon:
        spec = Spec("slirp4netns", profile=daemon.profile())
        with Container(spec, ["sh", "-c", churn]) as steady:

            def crowd(size):
                with contextlib.ExitStack() as stack:
                    with Container(spec, recorded) as container:
                        container.readline(120)
                    script = ["sh", "-c", "probe-ways plain; read -r _"]
                    for _ in range(size):
                        assert stack.enter_context(Container(spec, script)).readline() == "uid 0"
                    crowded = cost(daemon, steady)[1]
                world.wait_until(
                    lambda: daemon.log.count("detached") == daemon.log.count("attached") - 1, "ends"
                )
                time.sleep(0.2)
                return crowded

            crowd(3)
            made, first = cost(daemon, steady)
            last = first
            fds, memory = footprint(daemon)
            while made < scale(10_000, 1_000_000):
                count, last = cost(daemon, steady)
                made += count
            crowded = crowd(scale(20, 200))
            after = footprint(daemon)
    print(f"{made} connections; µs each: {first} first, {last} last, {crowded} in the crowd")
    print(f"descriptors {fds} -> {after[0]}, resident KiB {memory} -> {after[1]}")
    assert after[0] <= fds + 1
    assert SANITIZED or after[1] < memory + 1024


def test_a_busy_relay_outlasts_the_supervisors_alarm():
    with supervised(["b4ns-load", "serve", "0.0.0.0", 80, 0], "-p8080:80") as container:
        container.readline()
        with container.inside():
            client = world.spawn(["b4ns-load", "pingpong", kit.SELF, 80, 1], **QUIET)
        worker, deadline = container.daemon.worker, time.monotonic() + 20
        tasks = os.listdir(f"/proc/{worker}/task")
        while client.poll() is None and time.monotonic() < deadline:
            for task in tasks:
                ctypes.CDLL(None).tgkill(worker, int(task), signal.SIGRTMAX)
            time.sleep(0.00005)
        client.kill()
        assert client.wait() == 0
