"""b4ns-run."""

import os
import pty
import re
import signal
import socket
import struct
import subprocess
from pathlib import Path

import kit
import pytest
from support import assert_one_line, need, python, run
from testbed import world

STACKS = ["slirp4netns", "pasta"]


def users_processes():
    """Those of the user's in the host's namespace or below, but for the standing servers."""
    names = []
    for entry in Path("/proc").glob("[0-9]*"):
        status = kit.attempt((entry / "status").read_text)
        if f"\nUid:\t{world.UID}" in status and "\nState:\tZ" not in status:
            names.append(entry.name)
    return set(names)


@pytest.fixture(autouse=True)
def nothing_is_left(folder, monkeypatch):
    monkeypatch.setitem(world.ENV, "TMPDIR", str(folder))
    before = users_processes()
    yield
    world.wait_until(lambda: users_processes() <= before, "its processes to end")
    assert not list(folder.iterdir())


@pytest.mark.parametrize("switching", [True, False])
@pytest.mark.parametrize("stack", STACKS)
def test_it_connects_and_serves(stack, switching):
    need(stack)
    script = """serve(listen(), lambda sock: print(on_host(sock)))
print(on_host(echoes(dial(FAR_ECHO))), on_host(echoes(dial(ECHO6))))
print(attempt(dial, ("127.0.0.1", PRIVATE_PORT))); input()"""
    flags = [f"--network={stack}", "-p", "8080:80", *([] if switching else ["--no-switch"])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = world.spawn(["b4ns-run", *flags, "--", *python(script)], **pipes)
    try:
        assert process.stdout.readline().split() == [str(switching)] * 2
        assert process.stdout.readline() == "ECONNREFUSED\n"
        with world.remote():
            assert kit.visit(kit.HOST, 8080) == "hello"
        assert process.stdout.readline() == f"{switching}\n"
    finally:
        process.communicate("\n", timeout=30)
    assert process.returncode == 0


@pytest.mark.parametrize("stack", STACKS)
def test_dns_works_with_a_resolver_on_the_hosts_loopback(stack):
    need(stack)

    def answer():
        while (received := server.recvfrom(512))[0]:
            query, asker = received
            question = query[12 : query.index(b"\0", 12) + 5]
            record = b"\xc0\x0c" + struct.pack("!HHIH", 1, 1, 1, 4) + socket.inet_aton(kit.REMOTE)
            server.sendto(
                query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0) + question + record, asker
            )

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.53", 53))
        thread = kit.background(answer)
        result = run(
            "b4ns-run", f"--network={stack}", *python("print(on_host(dial(('echo.test', 7000))))")
        )
        kit.attempt(server.shutdown, socket.SHUT_RDWR), thread.join()
    assert result.stdout == "True\n", result.stderr
    assert Path("/etc/resolv.conf").read_text() == "nameserver 127.0.0.53\n"


def test_a_received_call_cannot_be_cancelled_but_a_blocking_one_can_be_interrupted():
    need("strace")
    script = """import signal
def ring(*_): raise KeyboardInterrupt
signal.signal(signal.SIGALRM, ring); signal.setitimer(signal.ITIMER_REAL, 0.5)
try: (sock := socket.socket()).connect(SILENT)
except KeyboardInterrupt: print("interrupted")"""
    assert run("b4ns-run", *python(script), timeout=30).stdout == "interrupted\n"
    unchecked = {"LSAN_OPTIONS": "detect_leaks=0"}  # the leak check cannot run under a tracer
    traced = "strace", "-fe", "trace=seccomp", "b4ns-run", "--standalone", "true"
    calls = run(*traced, env=unchecked).stderr
    assert re.search(r"NEW_LISTENER\S*WAIT_KILLABLE_RECV.* = [1-9]", calls), calls


def test_without_a_network_it_is_offline():
    result = run(
        "b4ns-run",
        "--network=none",
        *python("echoes(dial(serve(listen()).getsockname())); print(attempt(dial))"),
    )
    assert result.stdout == "ENETUNREACH\n"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -TERM $$"], 143),
        (["nowhere"], 127),
        (["/"], 126),
    ],
)
def test_the_exit_status(command, status):
    assert run("b4ns-run", "--", *command).returncode == status


def test_the_commands_own_flags_are_its_own():
    assert run("b4ns-run", "--debug", "echo", "-p1:2", "--help", "--").stdout == "-p1:2 --help --\n"


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 2, ["no command"]),
        (["--network=wifi", "true"], 2, ["'wifi'", "slirp4netns, pasta or none"]),
        (["-p", "80", "true"], 2, ["'80'", "HOST:CONTAINER"]),
        (["-p", "8080:80", "--network=none", "true"], 2, ["8080:80", "offline"]),
        (["-p", f"{kit.PRIVATE_PORT}:80", "true"], 125, ["7100/tcp", "in use"]),
    ],
)
def test_bad_input(flags, status, words):
    assert_one_line(run("b4ns-run", *flags), status, *words)


def test_a_missing_stack_is_named():
    result = run(world.BIN / "b4ns-run", "/bin/true", env={"PATH": "/nowhere"})
    assert_one_line(result, 125, "slirp4netns", "pasta", "--standalone")


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 9), (signal.SIGKILL, -9)])
def test_signals_pass_and_daemons_end_with_it(stack, sent, status):
    need(stack)
    script = "trap 'exit 9' TERM; (setsid sleep 1000 &); sleep 1000 & echo; wait"
    process = world.spawn(
        ["b4ns-run", f"--network={stack}", "sh", "-c", script], stdout=subprocess.PIPE
    )
    process.stdout.readline()
    process.send_signal(sent)
    assert process.wait(30) == status


def test_the_terminal_is_the_commands():
    script = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("terminal", os.tcgetpgrp(0) == os.getpgrp()); signal.sigwait([signal.SIGINT]); print("interrupted")
input(); print("interrupted" * len(signal.sigpending()), "switched", on_host(dial()))"""
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = world.spawn(["setsid", "--ctty", "b4ns-run", *python(script)], **ends)
    os.close(theirs)
    seen = b""
    for typed, awaited in (
        (b"", b"terminal True"),
        (b"\x03", b"interrupted"),
        (b"\n", b"switched True"),
    ):
        os.write(ours, typed)
        while awaited not in seen:
            seen += os.read(ours, 1000)
    assert process.wait(30) == 0 and seen.count(b"interrupted") == 1
    os.close(ours)
