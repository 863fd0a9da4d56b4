"""Totals, events, metrics and refusals, as users see them through b4nsctl and the API."""

import json
import os
import signal
import subprocess

import kit
import pytest
from puppet import Puppet
from support import need, python, run, supervised
from testbed import container, world
from testbed.container import Container, Spec
from testbed.daemon import Daemon, connect_as_user


def ctl(box, *words):
    result = run("b4nsctl", *words, f"--listener={box.daemon.listener}")
    assert result.returncode == 0, result.stderr
    return result.stdout


def counters(box):
    return box.daemon.ask("GET", "status")[1]["containers"][0]["counters"]


def send(box, rounds):
    """Echo 10,000 bytes this many times on the connection held[0]."""
    box.do("0 in held or held.update({0: switched(dial())})")
    echo = "held[0].sendall(bytes(10000)) or len(held[0].recv(10000, socket.MSG_WAITALL))"
    assert box.do(f"sum({echo} for _ in range({rounds}))") == rounds * 10000


def is_near(box, name, total):
    kit.eventually(lambda: total <= counters(box)[name] <= total * 1.01, True)


def test_totals_outlive_a_crash_and_go_on():
    with Puppet() as box:
        send(box, 100)
        is_near(box, "sent", 10**6)
        box.do("call(ECHO)")
        kit.eventually(lambda: counters(box)["open"], 1)
        box.daemon.crash()
        assert (counters(box)["connects"], counters(box)["open"]) == (2, 1)
        send(box, 100)
        box.do("held[0].close()")
        kit.eventually(lambda: counters(box)["open"], 0)
        is_near(box, "sent", 2 * 10**6), is_near(box, "received", 2 * 10**6)
        assert counters(box)["uncounted"] == 0


def test_bytes_that_the_kernel_forgets_make_the_totals_a_lower_bound():
    with Puppet() as box:
        send(box, 10)
        assert not json.loads(ctl(box, "stats", "--no-stream", "--json"))["containers"][0][
            "lowerBound"
        ]
        box.do("disconnect(held[0]), held[0].close()")
        kit.eventually(lambda: counters(box)["uncounted"], 1)
        assert ">=" in ctl(box, "stats", "--no-stream") and "at least" in ctl(box, "status")


@pytest.mark.parametrize(("interrupted", "uncounted"), [(1, 0), (5, 1)])
def test_closes_are_not_counted_while_signals_interrupt_calls(interrupted, uncounted):
    timed = "signal.setitimer(0, 0.01, 0.01) and attempt(held[0].getsockname)"
    with Puppet() as box:
        send(box, 1)
        box.do("globals().update(signal=__import__('signal'))")
        box.do("signal.signal(signal.SIGALRM, lambda *_: None)")
        os.kill(box.daemon.worker, signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, box.daemon.worker, os.WSTOPPED)
            results = box.do(f"[{timed} for _ in range({interrupted})]")
            box.do("signal.setitimer(0, 0)")
        finally:
            os.kill(box.daemon.worker, signal.SIGCONT)
        assert results == ["EINTR"] * interrupted
        box.do("held[0].getsockname(), held[0].close()")
        kit.eventually(lambda: counters(box)["open"], 0)
        assert counters(box)["uncounted"] == uncounted


def test_the_clients_of_a_listener_on_the_host_are_counted_once():
    with Puppet("--host-listeners", "--publish=8080:80") as box:
        box.do("serve(listen())")
        with world.remote():
            assert kit.visit(kit.HOST, 8080) == "hello"
        assert kit.visit("127.0.0.1", 8080) == "hello"
        names = "accepts", "sent", "relays", "relaySent", "uncounted"
        kit.eventually(lambda: [counters(box)[name] for name in names], [1, 5, 1, 5, 0])


def test_a_denied_client_that_the_engine_forwards_is_answered():
    with Puppet("--deny=0.0.0.0/0", network="pasta", forwards=["8080:80"]) as box:
        box.do("serve(listen())")
        with world.remote():
            assert kit.visit(kit.HOST, 8080) == "hello"
        assert box.do("datagram().sendto(b'x', ECHO)") == "EPERM"


@pytest.mark.parametrize(("lowest", "searches"), [(0, False), (8900, True)])
def test_a_thread_that_is_slow_to_switch_is_left_alone(lowest, searches):
    with Puppet() as box:
        box.do("__import__('resource').setrlimit(7, (9000, 9000))")
        box.do("held.update(files=[os.dup(0) for _ in range(8000)])")
        copy = f"socket.socket(fileno=__import__('fcntl').fcntl(s, 0, {lowest}))"
        twice = f"(lambda s: on_host(echoes(({copy}, s.connect(ECHO))[0])))(socket.socket())"
        assert box.do(f"[{twice} for _ in range(9)]")[::8] == [searches, False]
        assert box.count_kept("so many descriptors")


@pytest.mark.parametrize("source", ["annotation", "metadata", "pod", "daemon"])
def test_an_annotation_makes_exceptions_only_to_annotations(source):
    notes = {"bypass4netns.allow": kit.REMOTE}
    if source == "annotation":
        notes["bypass4netns.deny"] = "0.0.0.0/0"
    with Daemon(*["--deny=0.0.0.0/0"] * (source == "daemon")) as daemon:
        profile = daemon.profile(*["--metadata=deny=0.0.0.0/0"] * (source == "metadata"))
        if source == "pod":
            name = f"c{os.getpid()}-{next(container._serial) + 1}"
            daemon.ask("PUT", f"pods/{name}", {"metadata": "default-deny"})
        script = "print(attempt(visit, *ECHO), attempt(visit, *FAR_ECHO))"
        with Container(Spec(profile=profile, annotations=notes), python(script)) as box:
            assert source != "pod" or box.name == name
            assert box.readline() == ("hello" if source == "annotation" else "EACCES") + " EACCES"


def test_stats_add_the_links_own_bytes():
    with Puppet("--ignore=198.51.100.0/24") as box:
        send(box, 100)
        box.do("held.update({0: kept(dial(FAR_ECHO))})")
        send(box, 100)
        (row,) = json.loads(ctl(box, "stats", "--no-stream", "--json"))["containers"]
        for way in "sent", "received":
            assert 2 * 10**6 <= row[way] <= 2.2 * 10**6
        heading, line = ctl(box, "stats", "--no-stream").splitlines()
        assert heading.startswith("NAME") and line.startswith(row["id"][:12]) and "MB" in line


def test_promtool_accepts_the_metrics_whatever_a_container_is_called():
    need("promtool")
    with Puppet() as box:
        name = 'a "name"\\\n\x1b[2J'
        box.daemon.ask("PUT", "pods/named", {"pid": box.box.pid, "name": name})
        box.do("call(ECHO)")
        text = ctl(box, "metrics")
        checked = subprocess.run(
            ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
        )
        assert checked.returncode == 0, checked.stderr
        assert 'direction="out",outcome="switched"} 1\n' in text
        assert "\x1b" not in text + ctl(box, "stats", "--no-stream")
        with connect_as_user(box.daemon.listener) as sock:
            sock.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
            head, _, body = sock.makefile("rb").read().decode().partition("\r\n\r\n")
        assert "text/plain" in head and body.count("\n") == text.count("\n")


class Follower:
    def __init__(self, box, *flags):
        argv = ["b4nsctl", "events", f"--listener={box.daemon.listener}", *flags]
        self.process = world.spawn(argv, stdout=subprocess.PIPE, bufsize=0)
        while not world.readable(self.process.stdout.fileno(), 0.1):
            box.do("attempt(dial, ('127.0.0.1', 9))")

    def next(self):
        while True:
            assert world.readable(self.process.stdout.fileno(), 10)
            if "127.0.0.1:9" not in (line := self.process.stdout.readline().decode()):
                return line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill(), self.process.wait()


def test_events_say_what_became_of_each_connection_and_why():
    flags = "--deny=198.51.100.0/24", "--ignore=2001:db8::/32", "--publish=8080:80", "--debug"
    with Puppet(*flags) as box, Follower(box, "--json") as events, Follower(box) as lines:
        box.daemon.ask("PUT", "pods/named", {"pid": box.box.pid, "name": "web"})
        box.do("libc.prctl(15, b'a\\x1b[2J\\nb'), serve(listen())")
        box.do("call(ECHO), call(ECHO6), attempt(dial, FAR_ECHO), datagram().sendto(b'', FAR_ECHO)")
        with world.remote():
            kit.visit(kit.HOST, 8080)
        seen = [json.loads(events.next()) for _ in range(5)]
        assert {(e["direction"], e["protocol"], e["outcome"], e["cause"]) for e in seen} == {
            ("out", "tcp", "switched", ""),
            ("out", "tcp", "kept", "the configuration says so"),
            ("out", "tcp", "refused", "deny=198.51.100.0/24"),
            ("out", "udp", "refused", "deny=198.51.100.0/24"),
            ("in", "tcp", "switched", ""),
        }
        first = seen[0]
        assert (first["name"], first["process"], first["peer"]) == (
            "web",
            "a\x1b[2J\nb",
            "192.0.2.2:7000",
        )
        assert first["local"].startswith(kit.SELF + ":")
        line = lines.next()
        assert " web a\\x1b[2J\\x0ab tcp " in line and line.endswith("-> 192.0.2.2:7000 switched\n")
        assert "refused     udp to 198.51.100.2:7000: deny=198.51.100.0/24" in ctl(box, "status")
        assert "web " + box.box.name + ": " in box.daemon.log


def test_a_slow_reader_stalls_nobody_and_learns_what_it_missed():
    count = 8000
    with Puppet() as box, Follower(box, "--json") as events:
        events.process.send_signal(signal.SIGSTOP)
        box.do(f"[socket.socket().connect_ex(('127.0.0.1', 8)) for _ in range({count})] and 0")
        events.process.send_signal(signal.SIGCONT)
        lines, got = iter(open(events.process.stdout.fileno(), closefd=False)), 0
        while "missed" not in (event := json.loads(next(lines))):
            got += event["peer"] == "127.0.0.1:8"
        assert got + event["missed"] == count


def test_rules_follow_a_reload_and_the_hosts_addresses_and_outlive_a_crash(folder):
    config, send_to = folder / "conf", "datagram().sendto(b'x', ({!r}, 9))".format
    config.write_text("")
    with Puppet(f"--config={config}") as box:
        assert box.do(send_to("10.9.9.9")) == 1
        config.write_text("deny = lan\n"), box.daemon.process.send_signal(signal.SIGHUP)
        kit.eventually(lambda: box.do(send_to("10.9.9.9")), "EPERM")
        assert box.do(send_to("203.0.113.9")) == 1
        world.sh("ip addr add 203.0.113.9 dev lo")
        try:
            kit.eventually(lambda: box.do(send_to("203.0.113.9")), "EPERM")
        finally:
            world.sh("ip addr del 203.0.113.9/32 dev lo")
        flood = "{attempt(datagram().sendto, b'x', ('10.9.9.9', 9)) for _ in range(20000)}"
        box.do(f"background(lambda: held.update(results=list({flood})))")
        box.daemon.crash()
        kit.eventually(lambda: box.do("held.get('results')"), ["EPERM"])
        kit.eventually(lambda: box.sh("nft list tables").count("inet bypass4netns"), 1)


@pytest.mark.parametrize(
    ("network", "options", "alias"),
    [("slirp4netns", (), kit.GATEWAY), ("pasta", ("--dns-forward=169.254.1.1",), None)],
)
def test_a_denied_host_is_denied_by_its_other_names(network, options, alias):
    with Puppet(f"--deny={kit.HOST}", network=network, stack_options=options) as box:
        if alias:
            assert box.do(f"call(({alias!r}, 80))") == "EACCES"
            assert box.do(f"datagram().sendto(b'x', ({alias!r}, 80))") == "EPERM"
        assert box.do("call(FAR_ECHO)") == "host"


@pytest.mark.parametrize(("rule", "result"), [("lan", 1), ("lan,10.0.0.0/8:53", "EPERM")])
def test_queries_to_its_name_servers_pass_unless_a_rule_names_the_port(rule, result):
    before = world.sh("cat /etc/resolv.conf; echo nameserver 10.1.2.3 > /etc/resolv.conf")
    try:
        with Puppet(f"--deny={rule}") as box:
            assert box.do("call(ECHO)") == "host"
            world.sh("echo nameserver 10.1.2.4 > /etc/resolv.conf")
            box.sh("ip route add 10.9.0.0/16 dev lo")
            sent = [
                box.do(f"datagram().sendto(b'x', {to})")
                for to in (("10.1.2.3", 53), ("10.0.2.3", 53), ("10.1.2.3", 54), ("10.1.2.4", 53))
            ]
            assert sent == [result, result, "EPERM", "EPERM"]
    finally:
        world.sh(f"echo {before.strip()} > /etc/resolv.conf")


def test_a_port_that_is_published_later_works_without_its_traps():
    script = (
        "s = listen(); print(); c, peer = s.accept(); c.sendall(c.recv(9)); print(peer[0]); input()"
    )
    with supervised(python(script), profile_flags=["--no-ports"]) as box:
        trapped = {n for r in box.spec.profile["syscalls"] for n in r["names"]}
        assert "connect" in trapped and not {"accept", "accept4", "getpeername"} & trapped
        box.readline()
        box.daemon.ask("POST", f"containers/{box.name}/publish", {"ports": "8080:80"})
        with world.remote():
            assert kit.visit(kit.HOST, 8080) == "hello"
        assert box.readline() == kit.REMOTE
