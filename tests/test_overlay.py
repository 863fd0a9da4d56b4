"""Connections between nodes to ports that nobody has published, and switching at accept.

tests/run-kubernetes has the same on a real cluster.
"""

import hmac
import json
import os
import random
import signal
import socket
import struct
import time

import kit
import pytest
from bench import baseline
from support import assert_one_line, cpu_ticks, need, open_fds, python, run
from testbed import world
from testbed.container import Spec
from testbed.daemon import Daemon
from testbed.nodes import Lan, Machine, Node

PUPPET = """
from agent import *
import select, signal

def churn(address, count):
    tally = {}
    for _ in range(count):
        seen = attempt(call, *address)
        way = seen if isinstance(seen, str) else str((seen["client"], seen["server"], seen["peer"]))
        tally[way] = tally.get(way, 0) + 1
    return tally

def under_signals(function, *args):
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        return function(*args)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)

def time_connect(address, shut=False):
    with socket.socket() as sock:
        if shut:
            attempt(sock.shutdown, socket.SHUT_RDWR)
        sock.setblocking(False)
        began = time.monotonic()
        return errno.errorcode[sock.connect_ex(address)], time.monotonic() - began

def inherited(address):
    server = held["server"] = listen((address, 90))
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 30)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

def take():
    with held.pop("server") as server:
        sock = held["taken"] = socket.socket(fileno=raw("accept4", server.fileno(), None, None, 0))
        options = (socket.IPPROTO_TCP, socket.TCP_NODELAY), (socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        found = [sock.getsockopt(*each) for each in options]
        return [on_host(sock), sock.family == server.family, os.get_blocking(sock.fileno()), *found]

def is_sealed(sock):
    local_port_range, lock_filter = (socket.IPPROTO_IP, 51), (socket.SOL_SOCKET, 44)
    values = [attempt(sock.getsockopt, *each) for each in (local_port_range, lock_filter)]
    return any(isinstance(value, int) and value != 0 for value in values)

def reuse(sock):
    disconnect(sock)
    mapped = "::ffff:" * (sock.family == socket.AF_INET6)
    return attempt(sock.connect, (mapped + "127.0.0.1", PRIVATE_PORT))

for line in sys.stdin:
    print(json.dumps(attempt(eval, line, globals()), default=repr))
"""
VIP = "10.96.0.1"


def make_key(name, text=b"k" * 32):
    path = world.ROOT / name
    path.write_bytes(text)
    os.chown(path, world.UID, world.UID)
    path.chmod(0o600)
    return f"--multinode-key-file={path}"


class Site:
    def __init__(self, lan, *flags, runtime="crun", **options):
        self.node = Node(lan, routed=True)
        with self.node.inside():
            self.daemon = lan.enter_context(Daemon(*flags, **options))
        lan.callback(lambda: print(self.node.address, self.daemon.log))  # shown on failure
        profile = self.daemon.profile("--metadata=accept-traps -p 8080:80")
        self.box = self.node.run(Spec(profile=profile, runtime=runtime), python(PUPPET))
        self.ip = self.node.container_address()
        self.do("start(80)")

    def do(self, expression):
        self.box.say(expression)
        return json.loads(self.box.readline())

    def call(self, host, port=80, patience=5):
        return self.do(f"call({host!r}, {port}, {patience})")

    def finds(self, host):
        kit.eventually(lambda: self.call(host)["client"], True)

    def rules(self, hook, rules, kind="filter", priority=0):
        chain = f"chain c {{ type {kind} hook {hook} priority {priority}; {rules}; }}"
        self.node.engine.sh(f"nft 'table ip test {{ {chain}; }}'")


@pytest.fixture(scope="module")
def standing():
    need("runc")
    with Lan() as lan:
        # An editor's marks make no other key. Under runc 1.1 a signal cancels a call that we hold.
        keys = make_key("plain.key"), make_key("edited.key", b"\xef\xbb\xbf" + b"k" * 32 + b"\r\n")
        yield [Site(lan, key, runtime="runc") for key in keys]


@pytest.fixture
def pair(standing):
    for site in standing:
        site.node.engine.sh("nft 'add table ip test; delete table ip test'")
    standing[0].finds(standing[1].ip)
    return standing


def test_both_ends_are_switched_and_have_their_own_addresses(pair):
    caller, server = pair
    server.do("start(81, '0.0.0.0'), start(82, accept=accept_without_address)")
    for port in 80, 81, 82, 80:
        seen = caller.call(server.ip, port)
        assert seen["client"] and seen["server"]
        assert seen["own"] == seen["peer"] == seen["getpeername"] == caller.ip
        assert seen["local"] == seen["dialled"] == [server.ip, port]
    server.do("end(81), end(82)")
    assert caller.call(server.ip, 81) == "ECONNREFUSED"


def test_the_kernel_chooses_the_server_and_the_source(pair):
    caller, server = pair
    caller.rules("prerouting", f"ip daddr {VIP} tcp dport 8000 dnat to {server.ip}:80", "nat", -100)
    seen = caller.call(VIP, 8000)
    assert seen["server"] and (seen["dialled"], seen["local"]) == ([VIP, 8000], [server.ip, 80])
    caller.node.engine.sh("nft add rule inet engine leaving tcp dport 83 masquerade")
    server.do("start(83)")
    seen = caller.call(server.ip, 83)
    assert seen["server"] and seen["peer"] == f"10.89.0.{caller.node.number}"


def test_nat_on_the_other_node_keeps_the_connection_in_the_overlay(pair):
    caller, server = pair
    server.do("start(84), start(85)")
    server.rules("prerouting", f"tcp dport 84 dnat to {server.ip}:85", "nat", -100)
    seen = caller.call(server.ip, 84)
    assert (seen["client"], seen["server"], seen["local"][1]) == (False, False, 85)


@pytest.mark.parametrize("side", [0, 1], ids=["egress", "ingress"])
def test_a_rule_on_either_node_holds_at_once(pair, side):
    caller, server = pair
    caller.do(f"call('{server.ip}', 80, keep='open')")
    pair[side].rules("forward", f"ip daddr {server.ip} meta l4proto tcp reject with tcp reset")
    assert caller.call(server.ip) == "ECONNREFUSED"
    kit.eventually(lambda: caller.do("is_alive('open')"), False)


def test_a_dropped_syn_delays_only_the_first_connect(pair):
    caller, server = pair
    server.rules("forward", "tcp dport 86 drop")
    first, second = (caller.do(f"time_connect(('{server.ip}', 86))") for _ in range(2))
    assert first[0] == second[0] == "EINPROGRESS" and first[1] >= 0.1 > second[1]
    assert caller.call(server.ip, 86, 0.2) == "timeout"


def test_a_socket_that_is_always_ready_makes_nobody_spin(pair):
    caller, server = pair
    server.rules("forward", "tcp dport 100-119 drop")
    before = cpu_ticks([caller.daemon.worker])
    for port in range(100, 120):
        assert caller.do(f"time_connect(('{server.ip}', {port}), True)")[0] == "EINPROGRESS"
    assert cpu_ticks([caller.daemon.worker]) - before < 15  # of the 200 that its waits would last


def test_many_connections_under_signals_leave_nothing_open(pair, scale):
    caller, server = pair
    before = [open_fds(site.daemon.worker) for site in pair]
    switched, kept = (str((way, way, caller.ip)) for way in (True, False))
    for _ in range(scale(1, 50)):
        tally = caller.do(f"under_signals(churn, ('{server.ip}', 80), 400)")
        print(tally, time.time())
        assert set(tally) <= {switched, kept} and switched in tally, tally
    for site, earlier in zip(pair, before, strict=True):
        world.wait_until(lambda s=site, e=earlier: open_fds(s.daemon.worker) < e + 80, "fewer")


@pytest.mark.parametrize("address", ["0.0.0.0", "::"])
def test_the_accepted_socket_is_like_its_listener_and_sealed(pair, address):
    caller, server = pair
    server.do(f"inherited('{address}')")
    caller.do(f"held.update(mine=switched(dial(('{server.ip}', 90))))")
    assert server.do("take()") == [True, True, True, 1, 1]
    for site, name in (server, "taken"), (caller, "mine"):
        assert site.do(f"is_sealed(held['{name}'])") is True
        with site.node.inside(), kit.listen(("127.0.0.1", kit.PRIVATE_PORT)):
            assert site.do(f"reuse(held['{name}'])") == "ECONNREFUSED"


def test_closing_the_listener_resets_who_is_waiting(pair):
    caller, server = pair
    server.do("held.update(server=listen(('::', 91)))")
    caller.do(f"held.update(mine=switched(dial(('{server.ip}', 91))))")
    server.do("held.pop('server').close()")
    assert caller.do("held['mine'].settimeout(10), held['mine'].recv(1)") == "ECONNRESET"


def visit(machine, address, data=b""):
    with machine.inside(), kit.dial(address) as sock:
        sock.settimeout(10)
        sock.sendall(data)
        line = kit.attempt(sock.makefile(errors="replace").readline)
    return json.loads(line) if line.startswith("{") else line


def test_a_published_port_is_switched_if_the_engines_firewall_lets_the_client_in(pair):
    server = pair[1]
    friend, stranger = (Machine(server.node.lan) for _ in range(2))
    address = server.node.address, 8080
    assert visit(stranger, address)["server"]
    for hook, rules in [
        ("forward", f"policy drop; ct state established accept; ip saddr {friend.address} accept"),
        ("forward", f"iifname tap0 ip saddr != {friend.address} ct status dnat tcp dport 80 drop"),
        ("prerouting", f"ip saddr {stranger.address} fib daddr type local tcp dport 8080 drop"),
    ]:
        server.node.engine.sh("nft 'add table ip test; delete table ip test'")
        server.rules(hook, rules, priority=-300 if hook == "prerouting" else 0)
        seen = visit(friend, address)
        assert seen["server"] and seen["peer"] == friend.address
        assert kit.attempt(visit, stranger, address) == "ECONNRESET"


def test_a_stranger_gets_nothing_from_the_nodes_ports(pair):
    caller, server = pair
    stranger, pick = Machine(server.node.lan), random.Random(16)
    for size in 1, 103, 104, 105, 4096:
        for port in 8473, 8474:
            assert (
                visit(stranger, (server.node.address, port), pick.randbytes(size)) == "ECONNRESET"
            )
    assert server.daemon.log.count("without our multinode key") == 1
    assert caller.call(server.ip)["client"]


def test_a_request_needs_a_handshake(pair):
    """As a node that has the key would send it. The last release could name a listener instead."""
    caller, server = pair
    secret = hmac.digest(b"k" * 32, b"bypass4netns overlay 1", "sha256")
    listener = server.do("servers[80].getsockopt(socket.SOL_SOCKET, 57, 8).hex()")
    for reserved in (
        bytes(16),
        bytes.fromhex(listener) + struct.pack("=q", int(time.monotonic() * 1e6)),
    ):
        with caller.node.inside(), kit.dial((server.node.address, 8473)) as sock:
            ips = caller.ip, server.ip, caller.node.address
            text = bytes(16) + b"".join(socket.inet_pton(10, f"::ffff:{ip}") for ip in ips)
            text += reserved + struct.pack("!4H", 40000, sock.getsockname()[1], 80, 0)
            sock.sendall(text + hmac.digest(secret, text, "sha256")[:16])
            assert kit.attempt(sock.makefile().readline) == "ECONNRESET"


@pytest.mark.rebuilds
def test_a_node_of_the_last_release_works_with_this_one(folder):
    need("git")
    try:
        prefix = baseline.find("655b96f")
    except ValueError:
        pytest.skip("that release is not in this copy's git history")
    baseline.build(prefix)
    world.sh(f"cp -a {prefix} {folder}/old; chmod -R a+rX {folder}/old")
    with Lan() as lan:
        key = make_key("plain.key")
        sites = Site(lan, key), Site(lan, key, program=folder / "old/bin/bypass4netns")
        for caller, server in sites, reversed(sites):
            caller.finds(server.ip)
            switched, kept = (str((way, way, caller.ip)) for way in (True, False))
            tally = caller.do(f"churn(('{server.ip}', 80), 300)")
            assert set(tally) <= {switched, kept} and switched in tally, tally


def test_open_connections_outlive_both_daemons(pair):
    caller, server = pair
    caller.do(f"call('{server.ip}', 80, keep='open')")
    for site in pair:
        site.daemon.crash()
    caller.finds(server.ip)
    assert caller.do("is_alive('open')") is True
    assert caller.do("held['open'].getpeername()") == [server.ip, 80]


@pytest.mark.parametrize("theirs", ["another", "none", "impostor"])
def test_without_the_same_key_connections_take_the_overlay(theirs):
    with Lan() as lan:
        caller = Site(lan, make_key("plain.key"))
        server = Site(lan, *([make_key("other.key", b"o" * 32)] if theirs == "another" else []))
        if theirs == "impostor":
            with server.node.inside():
                kit.serve(lan.enter_context(kit.listen(("::", 8473))))
        for _ in range(3):
            seen = caller.call(server.ip)
            assert (seen["client"], seen["server"], seen["peer"]) == (False, False, caller.ip)
        assert ("without our multinode key" in server.daemon.log) == (theirs == "another")


def test_the_key_can_be_added_to_a_running_daemon(folder):
    (config := folder / "conf").write_text("")
    with Daemon(f"--config={config}") as daemon, socket.socket() as sock:
        config.write_text(f"{make_key('plain.key')[2:]}\nmultinode-port = 8500\n")
        os.kill(daemon.worker, signal.SIGHUP)
        kit.eventually(lambda: kit.attempt(lambda: kit.dial(("127.0.0.1", 8501)).close()), None)
        config.write_text("")
        os.kill(daemon.worker, signal.SIGHUP)
        kit.eventually(lambda: daemon.log.count("reloaded"), 2)
        assert kit.attempt(sock.connect, ("127.0.0.1", 8500)) == "ECONNREFUSED"


def test_bad_keys_and_ports_are_refused():
    for text, cause in (b"short\n", "from 32 to 1024"), (b"k" * 2000, "from 32 to 1024"):
        assert_one_line(run("bypass4netns", make_key("bad.key", text)), 2, cause)
    flag = make_key("bad.key")
    assert_one_line(run("bypass4netns", flag, "--multinode-port=65535"), 2, "1 to 65534")
    (world.ROOT / "bad.key").chmod(0o640)
    assert_one_line(run("bypass4netns", flag), 2, "chmod 600")
