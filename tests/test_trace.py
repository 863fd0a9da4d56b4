"""b4ns-trace: its record of known programs, and its agreement with strace and with the daemon."""

import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
from collections import Counter
from pathlib import Path

import kit
import pytest
from support import assert_one_line, need, python, run
from test_applications import go_program  # noqa: F401
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def trace(folder, argv, *flags, **options):
    result = run("b4ns-trace", "--json", "-o", folder / "report", *flags, "--", *argv, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return read_report(folder)


def read_report(folder):
    report = json.loads((folder / "report").read_text())
    for part in "sockets", "patterns":
        traps = sum(item["traps"] for item in report[part]) + report["other_traps"]
        assert traps == report["counters"]["calls"]
    assert sum(pattern["sockets"] for pattern in report["patterns"]) == len(report["sockets"])
    return report


def story(sock):
    return [" ".join(filter(None, (s["class"], s["call"], s["detail"]))) for s in sock["life"]]


def test_a_life_goes_through_a_switch_a_thread_dup_fork_and_exec(folder):
    last = "import os; os.write(9, b'!'); os.read(9, 1); os._exit(0)"
    script = f"""fd = raw("socket", socket.AF_INET, socket.SOCK_STREAM, 0)
raw("setsockopt", fd, socket.IPPROTO_TCP, socket.TCP_NODELAY, b"\\1\\0\\0\\0", 4)
background(raw, "connect", fd, sockaddr(ECHO), 16).join()
raw("getpeername", fd, bytes(16), struct.pack("i", 16))
os.dup2(fd, 9); os.close(fd); os.dup(9)
def child():
    background(os.execvp, "python3", ["python3", "-Sc", {last!r}]).join()
in_child(child)
os.write(9, b"hello"); os.read(9, 5); os.dup2(0, 9); os.closerange(3, 100)"""
    (sock,) = trace(folder, python(script))["sockets"]
    assert story(sock) == [
        "creation socket",
        "configuration setsockopt TCP_NODELAY",
        f"connection connect {kit.REMOTE}:7000",
        "status getpeername",
        "derivation dup2",
        "close close",
        "derivation fcntl F_DUPFD_CLOEXEC",
        "derivation fork",
        "close execve",
        "communication write",
        "communication read",
        "close exit",
        "close dup2",
        "close close_range",
    ]
    assert (sock["protocol"], sock["role"], sock["switched"]) == ("tcp", "outbound", True)
    assert (sock["program"], len(sock["pids"])) == ("python3", 2)
    assert [s["call"] for s in sock["life"] if s["traps"]] == ["connect", "getpeername"]
    assert [(s["count"], s["bytes"]) for s in sock["life"] if s["bytes"]] == [(2, 6), (2, 6)]


def test_each_verdict_is_the_sockets_true_side(folder):
    script = """published, private, local = listen(), listen(("::", 81)), listen(("127.0.0.1", 82))
made = [published, private, local, dial(), dial(ECHO6), dial(FAR_ECHO)]
made += [dial(("127.0.0.1", 82)), local.accept()[0], dial(("127.0.0.1", 80))]
background(lambda: made.append(published.accept()[0])).join()
made += [dial((HOST, 8080)), published.accept()[0]]
made.append(socket.socket()); made[-1].bind(("0.0.0.0", 4000)); made[-1].connect(ECHO)
made.append(socket.socket()); made[-1].sendto(b"x", socket.MSG_FASTOPEN, ECHO)
made += [socket.socket(), socket.socket(type=socket.SOCK_DGRAM), *socket.socketpair()]
sides = [sock.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8) for sock in made]
open(sys.argv[1], "w").write(json.dumps([side != sides[-1] for side in sides]))"""
    flags = "-p", "8080:80", f"--set=ignore={kit.FAR_ECHO[0]}/32"
    sockets = trace(folder, [*python(script), folder / "sides"], *flags)["sockets"]
    sides = json.loads((folder / "sides").read_text())
    assert [sock["switched"] for sock in sockets] == [True, *sides[1:]]  # its clients are
    expected = [
        "tcp listener: switched",
        "tcpv6 listener: .*not published",
        "tcp listener: .*own network",
        "tcp outbound: switched",
        "tcpv6 outbound: switched",
        "tcp outbound: .*configuration",
        "tcp outbound: .*own network",
        "tcp accepted: .*own network",
        "tcp outbound: .*own network",
        "tcp accepted: .*own network",
        "tcp outbound: switched",
        "tcp accepted: switched",
        "tcp outbound: .*bound",
        "tcp outbound: switched",
        "tcp unconnected: .*neither",
        "udp unconnected: .*'udp'",
        *["unix.* pair: .*protocol"] * 2,
    ]
    for sock, pattern in zip(sockets, expected, strict=True):
        assert re.match(
            pattern, f"{sock['protocol']} {sock['role']}: {sock['reason'] or 'switched'}"
        )


def test_settings_bring_their_traps_and_refusals(folder):
    script = """datagrams = socket.socket(type=socket.SOCK_DGRAM); datagrams.sendto(b"x", SILENT)
assert datagrams.getsockopt(1, SO_NETNS_COOKIE, 8) != socket.socket().getsockopt(1, SO_NETNS_COOKIE, 8)"""
    sock = trace(folder, python(script), "--set=udp=all")["sockets"][0]
    assert sock["switched"] and "sendto" in [step["call"] for step in sock["life"] if step["traps"]]
    flags = "--network=none", "--set=standalone=true"
    assert trace(folder, python("switched(echoes(dial()))"), *flags)["sockets"][0]["switched"]
    report = trace(folder, python("attempt(dial)"), f"--set=deny={kit.REMOTE}/32")
    assert "refused" in report["sockets"][0]["reason"] and report["counters"]["refused"] == 1


def test_passed_inherited_and_oddly_named_sockets(folder):
    script = """left, right = socket.socketpair(); left.bind(b"\\0\\xff\\n\\x1b")
if not os.fork():
    os.write(socket.recv_fds(right, 1, 1)[1][0], b"hello"); os._exit(0)
sock = dial(); socket.send_fds(left, [b"x"], [sock.fileno()]); same(sock.recv(5), b"hello")
os.wait(); os.write(int(sys.argv[1]), b"x"); fails("EFAULT", raw, "connect", sock.fileno(), 1, 16)"""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        report = trace(folder, [*python(script), theirs.fileno()], pass_fds=[theirs.fileno()])
    left, _, passed, inherited = report["sockets"]
    assert r"connection bind @\377\n\033" in story(left)
    assert "derivation passed" in story(passed) and len(passed["pids"]) == 2 and passed["switched"]
    assert "EFAULT" in [step["error"] for step in passed["life"] if step["call"] == "connect"]
    assert inherited["role"] == "inherited" and "communication write" in story(inherited)


@pytest.mark.parametrize("way", ["direct", "socketcall"])
def test_32_bit_calls(way, folder):
    if not (world.BIN / "probe-i386").exists():
        pytest.skip("this machine has no i386 calls")
    sock = trace(folder, ["probe-i386", way])["sockets"][0]
    wanted = ["configuration setsockopt IP_TTL", f"connection connect {kit.REMOTE}:7000"]
    assert sock["switched"] and story(sock)[1:4] == [*wanted, "communication sendto"]


def test_the_report_for_people():
    script = python(
        "all = [dial() for _ in range(3)]; [sock.getsockname() for sock in all]\npair = socket.socketpair(); print('out'); os._exit(0)"
    )
    whole, summary = (run("b4ns-trace", *flags, *script) for flags in ([], ["--summary"]))
    assert whole.stdout == "out\n" and whole.stderr.endswith(summary.stderr)
    assert re.match(r"socket 1, tcp outbound, in python3\[\d+\]: switched\n", whole.stderr)
    assert f"\n  connection     connect {kit.REMOTE}:7000, 1 trap\n" in whole.stderr
    assert [" ".join(line.split()) for line in summary.stderr.splitlines()[1:4]] == [
        "3 tcp outbound 2.0 switched",
        "connect 1.0",
        "getsockname 1.0",
    ]
    assert "\n5 sockets, 3 switched; " in summary.stderr


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -SEGV $$", 139)])
def test_the_status_is_the_commands(script, status):
    result = run("b4ns-trace", "--network=none", "sh", "-c", script)
    assert result.returncode == status and result.stderr.startswith("0 sockets")


def test_the_command_starts_as_under_the_launcher():
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd; echo $*"
    argv = "--", "sh", "-c", script, "sh", "-p1", "--json"
    low = "prlimit", "--nofile=1000:2000"
    assert run(*low, "b4ns-trace", *argv).stdout == run(*low, "b4ns-run", *argv).stdout != ""


def state_of(pid):
    return kit.attempt(Path(f"/proc/{pid}/stat").read_text).partition(") ")[2][:1]


def test_signals_and_job_control_pass_through(folder):
    script = """import signal
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"usr1\\n")); sock = dial(); print(os.getpid())
os.kill(os.getpid(), signal.SIGSTOP); print(os.path.exists(sys.argv[1]))
while True: time.sleep(0.01)"""
    argv = ["b4ns-trace", "--json", "-o", folder / "report", *python(script), folder / "continued"]
    with world.spawn(argv, **PIPES) as process:
        try:
            pid = int(process.stdout.readline())
            in_kill = lambda: Path(f"/proc/{pid}/syscall").read_text().split()[2:3] == ["0x13"]  # noqa: E731
            world.wait_until(lambda: state_of(pid) == "t" and in_kill(), "the command to stop")
            (folder / "continued").touch()
            while not select.select([process.stdout], [], [], 0.1)[0]:
                os.kill(pid, signal.SIGCONT)
            assert process.stdout.readline() == "True\n"
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == "usr1\n"
            process.terminate()
            assert process.wait(60) == 128 + signal.SIGTERM
        finally:
            process.kill()
    assert read_report(folder)["sockets"][0]["switched"]


def test_ctrl_c_ends_the_command_and_the_report_follows(folder):
    ours, theirs = pty.openpty()
    script = python("sock = dial(); print(); time.sleep(1000)")
    argv = ["setsid", "--ctty", "b4ns-trace", "--json", "-o", folder / "report", *script]
    with world.spawn(argv, **PIPES | {"stdin": theirs}, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        os.write(ours, b"\x03")
        assert process.wait(60) == 128 + signal.SIGINT
    os.close(ours), os.close(theirs)
    assert read_report(folder)["sockets"][0]["switched"]


def test_nothing_outlives_a_killed_tracer():
    with world.spawn(
        ["b4ns-trace", "sh", "-c", "sleep 1000 & echo $! $PPID; wait"], **PIPES
    ) as process:
        pids = process.stdout.readline().split()
        process.kill()
    world.wait_until(lambda: not any(map(state_of, pids)), "the command to end")


@pytest.mark.parametrize(
    "argv, status, word",
    [
        ([], 2, "no command"),
        (["--jsno", "true"], 2, "--jsno"),
        (["--set=ignore", "true"], 2, "KEY=VALUE"),
        (["--set=", "true"], 2, "KEY=VALUE"),
        (["--set=ignore=10.0.0.0/33", "true"], 2, "10.0.0.0/33"),
        (["--network=wifi", "true"], 2, "wifi"),
        (["-p", f"127.0.0.1:{kit.PRIVATE_PORT}:80", "true"], 125, "in use"),
        (["-o", "/missing/report", "true"], 125, "/missing/report"),
        (["-o", "/dev/full", "true"], 125, "No space"),
        (["/etc/passwd"], 126, "/etc/passwd"),
        (["no-such-command"], 127, "no-such-command"),
    ],
)
def test_bad_input(argv, status, word):
    assert_one_line(run("b4ns-trace", *argv), status, word)


# ---- Real programs, each run three ways: traced by us, traced by strace, and under the daemon ----


def nginx(folder, _):
    need("nginx", "curl")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    paths = " ".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(f"""
        user root; daemon off; pid {folder}/pid; error_log stderr crit; worker_processes 2; events {{}}
        http {{ access_log off; {paths}
            server {{ listen 80; location / {{ proxy_pass http://{kit.HOST}:8080/origin; }}
                      location /origin {{ return 200 hello; }} }} }}""")

    def visit():
        with socket.create_connection((kit.HOST, 8080), 60) as sock:
            sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert sock.makefile().read().endswith("hello")

    return ["nginx", "-e", "stderr", "-c", folder / "nginx.conf"], visit, (20, 1, 40)


def redis(_folder, _):
    need("redis-server")

    def visit():
        with socket.create_connection((kit.HOST, 8080), 60) as sock:
            sock.sendall(b"PING\r\n")
            assert sock.makefile().readline() == "+PONG\n"

    flags = "--port 80 --bind 0.0.0.0 --protected-mode no --logfile /dev/null --save".split()
    return ["redis-server", *flags, ""], visit, (0, 1, 20)


def go_client(_folder, program):
    return [program, f"http://{kit.REMOTE}:7080/", 10, 5], None, (50, 0, 0)


@pytest.fixture(scope="module")
def web_server():
    def answer(sock):
        with sock:
            sock.recv(4096)
            sock.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello")

    def accept():
        while True:
            kit.attempt(answer, server.accept()[0])

    with world.remote():
        server = kit.listen((kit.REMOTE, 7080))
    kit.background(accept)
    yield
    kit.stop(server)


def drive(visit, stop):
    """Twenty visits from the other machine, and no knock before them that would be accepted too."""
    if visit:
        world.wait_until(lambda: world.sh("ss -Hltn sport 8080"), "the listener", 60)
        with world.remote():
            for _ in range(20):
                visit()
        stop()


def run_driven(launcher, argv, visit, folder):
    tell_pid = ["sh", "-c", 'echo $$; exec "$@"', "sh"]
    with (folder / "stderr").open("w") as errors:
        process = world.spawn([*launcher, *tell_pid, *argv], stderr=errors, **PIPES)
    try:
        pid = int(process.stdout.readline())
        drive(visit, lambda: os.kill(pid, signal.SIGTERM))
        process.communicate(timeout=120)
        assert process.returncode == 0, (folder / "stderr").read_text()
    finally:
        process.kill()


@pytest.mark.parametrize("application", [nginx, redis, go_client])
def test_it_agrees_with_strace_and_the_daemon(application, folder, go_program, web_server):  # noqa: F811
    need("strace")
    argv, visit, expected = application(folder, go_program)
    ours = ["b4ns-trace", "-p", "8080:80", "--json", "-o", folder / "report", "--"]
    run_driven(ours, argv, visit, folder)
    report = read_report(folder)
    made = Counter(sock["life"][0]["call"] for sock in report["sockets"])
    roles = Counter(sock["role"] for sock in report["sockets"] if sock["switched"])

    calls = "socket,socketpair,accept,accept4"
    strace = ["strace", "-ff", "-z", f"--trace={calls}", "-o", folder / "strace"]
    run_driven(["b4ns-run", "-p", "8080:80", "--", *strace], argv, visit, folder)
    lines = "".join(path.read_text() for path in folder.glob("strace.*"))
    theirs = Counter(re.findall(r"^(\w+)\(", lines, re.M))
    assert made == theirs + Counter(socketpair=theirs["socketpair"])

    with Daemon("-p", "8080:80") as daemon:
        with Container(Spec(profile=daemon.profile()), argv) as box:
            drive(visit, lambda: os.kill(box.pid, signal.SIGTERM))
            world.wait_until(lambda: "detached" in daemon.log, "the container to end", 120)
        counted = re.search(r"switched (\d+) connections and (\d+) listeners", daemon.log).groups()
    assert (roles["outbound"], roles["listener"], roles["accepted"]) == expected
    assert tuple(map(int, counted)) == expected[:2]
    assert (report["counters"]["connects"], report["counters"]["listeners"]) == expected[:2]
