"""What runs under a release, or was built against one, goes on under this version."""

import contextlib
import functools
import json
import os
import shutil
import signal
import struct
import subprocess
import threading
import time
from pathlib import Path

import kernel
import kit
import pytest
import races
from bench import baseline
from support import SANITIZED, SOURCE, need, python, run
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

FIRST, SECOND = "2c3570b", "655b96f"
pytestmark = pytest.mark.rebuilds  # only the first time


@functools.cache
def install(commit):
    need("git")
    try:
        prefix = baseline.find(commit)
    except ValueError:
        pytest.skip(f"release {commit} is not in this copy's git history")
    baseline.build(prefix)
    shutil.copytree(prefix, world.ROOT / commit, symlinks=True)
    world.sh(f"chmod -R a+rX {world.ROOT / commit}")
    return world.ROOT / commit


@pytest.fixture(params=[FIRST, SECOND])
def release(request):
    return request.param


def old_daemon(release, *flags):
    libraries = next(install(release).rglob("libbypass4netns.so")).parent
    program = install(release) / "bin/bypass4netns"
    return Daemon(*flags, program=program, env={"LD_LIBRARY_PATH": str(libraries)})


def old_profile(release, daemon):
    libraries = next(install(release).rglob("libbypass4netns.so")).parent
    argv = [
        install(release) / "bin/b4ns-seccomp-gen",
        "--base=none",
        f"--listener={daemon.listener}",
    ]
    return json.loads(run(*argv, env={"LD_LIBRARY_PATH": str(libraries)}).stdout)


@contextlib.contextmanager
def upgrade(old, *flags, stop=signal.SIGTERM, **options):
    old.process.send_signal(stop), old.process.wait()
    if stop == signal.SIGKILL:  # 655b96f calls itself busy until the worker's children have gone
        world.wait_until(lambda: old.worker not in (0, old.process.pid), "the fallback worker")
    with Daemon(*flags, listener=old.listener, **options) as new:
        assert new.ask("GET", "status")[0] == 200  # answered once it has resumed
        yield new


# Opens a socket of each kind, and after each line of input checks them and as many new ones.
PROGRAM = python("""
def open_each_kind():
    outward = [switched(dial(address)) for address in (ECHO, ECHO6, ("::ffff:" + REMOTE, ECHO[1]))]
    inward = switched(dial(("127.0.0.1", 80)))
    accepted = switched(server.accept()[0])
    same(accepted.getpeername(), inward.getsockname())
    same((inward.getpeername(), accepted.getsockname()), (("127.0.0.1", 80),) * 2)
    same((outward[0].getsockname()[0], outward[0].getpeername()), (SELF, ECHO))
    background(echo, accepted)
    return [*outward, inward], accepted

def echo(sock):
    while data := sock.recv(100):
        sock.sendall(data)

def names():
    return [(s.getsockname(), s.getpeername()) for s in (*clients, accepted, *visitors)]

server = switched(listen())
clients, accepted = open_each_kind()
print("listening")
visitors = [server.accept()[0] for _ in range(2)]  # one from outside, and one that is relayed
same(visitors[0].getpeername()[0], REMOTE)
for sock in visitors:
    background(echo, sock)
before = names()

waiting, results = socket.socket(), []
caller = background(lambda: results.append(attempt(waiting.connect, (REMOTE, 7004))))
eventually(lambda: on_host(waiting), True)
print("waiting"); input()

caller.join(60)
same(results, [None])
same(names(), before)
same(server.getsockname(), ("0.0.0.0", 80))
for sock in (*clients, waiting, *open_each_kind()[0]):
    echoes(sock)
same((waiting.getsockname()[0], waiting.getpeername()), (SELF, (REMOTE, 7004)))
serve(server)
print("well"); input()
""")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_running_container_goes_on(release, stop):
    def dial_both_ways():
        with world.remote():
            outside = kit.dial((kit.HOST, 8080))
        with box.inside():
            return [stack.enter_context(s) for s in (outside, kit.dial((kit.SELF, 80)))]

    def in_remote(rules):
        world.sh(f"ip netns exec remote nft '{rules}'")

    with contextlib.ExitStack() as stack:
        with world.remote():
            stack.callback(kit.stop, kit.serve(kit.listen((kit.REMOTE, 7004))))
        hook = "type filter hook input priority 0"
        in_remote(f"table ip slow {{ chain input {{ {hook}; tcp dport 7004 drop; }}; }}")
        stack.callback(in_remote, "delete table ip slow")
        old = stack.enter_context(old_daemon(release, "-p8080:80"))
        daemons = stack.enter_context(contextlib.ExitStack())  # they end after the container
        box = stack.enter_context(Container(Spec(profile=old_profile(release, old)), PROGRAM))
        assert box.readline() == "listening"
        visitors = dial_both_ways()
        assert box.readline() == "waiting"
        visitors[1].sendall(b"in flight")

        new = daemons.enter_context(upgrade(old, "-p8080:80", stop=stop))
        assert "resumed" in new.log
        in_remote("flush table ip slow")
        box.say("")
        assert box.readline() == "well"
        assert visitors[1].recv(9) == b"in flight"
        for sock in visitors + dial_both_ways():
            kit.echoes(sock)
        assert new.worker == new.process.pid and new.process.poll() is None


TELLER = python("""
def tell(server):
    while True:
        sock, peer = server.accept()
        with sock:
            sock.send(f"{peer[0]} {sock.getpeername()[0]}".encode())

background(tell, listen()), print(), input()
print(dial(("127.0.0.1", 80)).recv(99).decode())
background(tell, listen(("0.0.0.0", 81))), print(), input()
""")


def test_no_local_client_is_localhost_to_a_running_container(release):
    def hear(port):
        with kit.dial(("127.0.0.1", port)) as sock:
            return sock.recv(99).decode()

    def keep_calling():
        while not over.is_set():
            heard.add(kit.attempt(hear, 8080))

    heard, over, ports = set(), threading.Event(), "-p8080-8081:80-81"
    with old_daemon(release, ports) as old, contextlib.ExitStack() as later:
        with Container(Spec(profile=old_profile(release, old)), TELLER) as box:
            box.readline()
            # The first release showed them as localhost itself.
            caller = kit.background(keep_calling if release == SECOND else int)
            new = later.enter_context(upgrade(old, ports))
            heard.add(hear(8080)), new.crash(), over.set(), caller.join()
            box.say("")
            assert box.readline() == "127.0.0.1 127.0.0.1"  # from inside
            box.readline()
            heard |= {hear(8080), hear(8081)}
    assert heard == {"10.0.2.2 10.0.2.2" if release == SECOND else f"{kit.HOST} {kit.HOST}"}


def test_bytes_in_the_second_releases_pipes_are_not_lost():
    data, ports = os.urandom(32 << 20), ["-p8080:80", "-p8081:80"]
    script = python("serve(listen()); print(); input()")
    with old_daemon(SECOND, *ports) as old, contextlib.ExitStack() as later:
        with Container(Spec(profile=old_profile(SECOND, old)), script) as box:
            box.readline()
            sock = later.enter_context(kit.dial((kit.HOST, 8081)))
            sock.settimeout(60), kit.background(sock.sendall, data), time.sleep(0.5)
            later.enter_context(upgrade(old, *ports))
            assert sock.makefile("rb").read(len(data)) == data


@pytest.mark.parametrize("ports", ["outbound", "published"])
def test_a_running_container_stays_closed(release, ports, scale):
    """The racer has saved sockets of the old kind, and gets new ones as it goes."""
    # The first release let a race make an outbound socket listen, where the kernel allows that.
    could_listen = kernel.lets_clients_listen() and (release, ports) == (FIRST, "outbound")
    flags = races.PUBLISH[ports][:1]
    harms = ["connections", "binds", *([] if could_listen else ["listens"])]
    with races.service(), old_daemon(release, *flags) as old, contextlib.ExitStack() as later:
        with races.racer(old, ports, old_profile(release, old)) as box:
            later.enter_context(upgrade(old, *flags))
            for mode in races.MODES:
                races.assert_closed(box, mode, scale(500, 50_000), harms)


def test_only_strictness_guards_the_old_listeners_sockets(release=FIRST):
    with races.service(), old_daemon(release, "-p8080:80") as old, contextlib.ExitStack() as later:
        with races.racer(old, "published", old_profile(release, old)) as box:
            later.enter_context(upgrade(old, "-p8080:80", **races.lacking(["strictness"])))
            races.assert_open(box, "threads", "connect", "accepted")


def test_an_old_profile_is_as_closed_as_a_new_one(release, scale):
    with races.service(), Daemon("-p8080:80") as new:
        with races.racer(new, "forwarded", old_profile(release, new)) as box:
            for mode in races.MODES:
                races.assert_closed(box, mode, scale(500, 50_000))


def test_a_state_with_another_layout_is_refused():
    """Its version is ours, so only the sum of its fields' places tells."""
    where = 270 + 4 * 16  # of `layout` in lib/model/state.h, which never moves
    script = "sock = switched(dial()); print(); input(); echoes(sock); print(attempt(dial))"
    with Daemon() as old, Container(Spec(profile=old.profile()), python(script)) as box:
        box.readline()
        links = Path(f"/proc/{old.worker}/fd").iterdir()
        state = next(link for link in links if "-state" in kit.attempt(os.readlink, link))
        with state.open("r+b", 0) as file:
            (layout,) = struct.unpack("H", os.pread(file.fileno(), 2, where))
            os.pwrite(file.fileno(), struct.pack("H", layout ^ 1), where)
        os.kill(old.worker, signal.SIGKILL)
        world.wait_until(lambda: "another layout" in old.log, "the state to be refused")
        box.say("")
        assert box.readline() == "ENOSYS" and "resumed" not in old.log


@pytest.fixture(scope="module")
def old_programs():
    """Built against the old header and library, and with no run path to that library.

    Its tests count the sockets of a listener on the host, so they are given that setting.
    """
    if SANITIZED:
        pytest.skip("a plain program cannot load a library that has sanitizers")
    folder = world.ROOT / "old-programs"
    folder.mkdir()
    released = install(FIRST)
    library = next(released.rglob("libbypass4netns.so")).parent
    script = f"""
        git -C {SOURCE} archive {FIRST} tests/unit tests/probes tools/examples | tar -x
        sed -i '/b4ns_config_new/a b4ns_config_set(rig->config, "host-listeners", "true");' \\
            tests/unit/api.c
        for source in tests/unit/api.c tools/examples/supervise.c; do
            cc -D_GNU_SOURCE $source -o $(basename $source .c) -I{released}/include -L{library} \\
                -lbypass4netns $(pkg-config --cflags --libs glib-2.0)
        done"""
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder


def run_on_our_library(*argv):
    library = next(world.PREFIX.rglob("libbypass4netns.so")).parent
    env = {"LD_LIBRARY_PATH": str(library), "LD_BIND_NOW": "1"}
    return run(*argv, env=env)


# "changes" waits for a late port to be relayed, and such a port is switched.
@pytest.mark.parametrize("name", ["tracking", "manual", "reloads", "policy", "options"])
def test_the_old_api_tests_pass(name, old_programs):
    assert str(world.PREFIX) in run_on_our_library("ldd", old_programs / "api").stdout
    result = run_on_our_library("unshare", "-Ur", old_programs / "api", "-p", f"/api/{name}")
    assert result.returncode == 0 and f"ok 1 /api/{name}" in result.stdout, result


def test_the_old_example_runs(old_programs):
    script = python("print(on_host(echoes(dial())))")
    result = run_on_our_library(old_programs / "supervise", *script)
    assert result.stdout == "True\n", result.stderr
