"""Published ports and switched UDP sockets, on hosts that are unusual or that change."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

import kit
import pytest
from support import need, python, supervised
from test_nerdctl_api import TRAPS
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

SECOND, SECOND6, TUNNELLED = "192.0.2.11", "2001:db8::11", "203.0.113.1"
EVALUATE = "\nprint()\nwhile True: print(attempt(eval, input(), globals()))"
TUNNEL = f"""ip link add tunnel type veth peer tunnel netns remote
    ip addr add {TUNNELLED}/24 dev tunnel; ip -n remote addr add 203.0.113.2/24 dev tunnel
    ip link set tunnel up; ip -n remote link set tunnel up"""
TELL_SENDER = """server = switched(datagram(("::", 53))); server.settimeout(None)
def tell():
    while True:
        sender = server.recvfrom(9)[1]
        server.sendto(sender[0].removeprefix("::ffff:").encode(), sender)
background(tell)"""


def evaluate(container, expression):
    container.say(expression)
    return container.readline()


@contextlib.contextmanager
def program(script, *flags):
    with supervised(python(script + EVALUATE), *flags) as container:
        assert container.readline() == "", container.errors
        yield container


@contextlib.contextmanager
def changed_host(change, undo):
    world.sh(change)
    try:
        yield
    finally:
        world.sh(undo)


def ask(host, source=None):
    """What the server says to a client that hears only the address that it has asked."""
    with world.remote(), kit.datagram(source and (source, 0), kit.family_of((host,))) as sock:
        sock.settimeout(0.3)
        sock.connect((host, 8053))
        return kit.attempt(lambda: sock.send(b"?") and sock.recv(99).decode())


def test_a_switched_udp_server_answers_from_the_address_that_was_asked():
    aliases = f"ip addr %s {SECOND}/24 dev eth0; ip addr %s {SECOND6}/64 dev eth0"
    with (
        program(TELL_SENDER, "--udp", "-p8053:53/udp") as container,
        changed_host(aliases % ("add", "add"), aliases % ("del", "del")),
        changed_host(TUNNEL, "ip link del tunnel"),
    ):
        for _ in "before", "after a crash":
            kit.eventually(lambda: ask(kit.HOST), kit.REMOTE)
            kit.eventually(lambda: ask(TUNNELLED), "203.0.113.2")
            kit.eventually(lambda: ask(SECOND), kit.HOST)
            kit.eventually(lambda: ask(kit.HOST, source="203.0.113.2"), kit.HOST)
            world.wait_until(
                lambda: [ask(kit.HOST6), ask(SECOND6)].count(kit.REMOTE6) == 1, "a direct answer"
            )
            assert "timeout" not in (ask(kit.HOST6), ask(SECOND6))
            container.daemon.crash()


CLIENT = """sock = datagram(); sock.connect(FAR_ECHO); switched(sock); sock.settimeout(0.3)
def echo(): return sock.send(b"x") and sock.recv(1).decode()"""
FAR = kit.FAR_ECHO[0]


@contextlib.contextmanager
def only_by_tunnel():
    drop = f"iif eth0 ip daddr {FAR} drop"
    rules = f"table ip t {{ chain c {{ type filter hook input priority 0; {drop}; }}; }}"
    nft = "ip netns exec remote nft"
    with changed_host(f"{nft} '{rules}'", f"{nft} delete table ip t"):
        with changed_host(TUNNEL, "ip link del tunnel"):
            yield


def test_a_switched_udp_socket_obeys_the_hosts_marks():
    need("nft")
    mark = f"ip daddr {FAR} meta mark set 7"
    rules = f"table ip t {{ chain c {{ type route hook output priority 0; {mark}; }}; }}"
    table = "ip route add default via 203.0.113.2 table 7; ip rule add fwmark 7 table 7"
    with only_by_tunnel(), program(CLIENT, "--udp") as container:
        assert evaluate(container, "echo()") == "timeout"
        with changed_host(f"{table}; nft '{rules}'", "nft delete table ip t; ip rule del table 7"):
            kit.eventually(lambda: evaluate(container, "echo()"), "x")


def test_a_switched_udp_socket_obeys_the_hosts_translation():
    need("nft")
    nat = f"ip daddr 198.18.0.1 dnat to {FAR}"
    rules = f"table ip t {{ chain c {{ type nat hook output priority 0; {nat}; }}; }}"
    change = f"ip route add {FAR} via 203.0.113.2; nft '{rules}'"
    with only_by_tunnel(), changed_host(change, "nft delete table ip t"):
        with program(CLIENT.replace("FAR_ECHO", '("198.18.0.1", 7000)'), "--udp") as container:
            kit.eventually(lambda: evaluate(container, "echo()"), "x")


def test_a_switched_udp_socket_follows_the_hosts_routes():
    route = f"ip route add {FAR} via 203.0.113.2"
    with only_by_tunnel(), program(CLIENT, "--udp") as container:
        assert evaluate(container, "echo()") == "timeout"
        world.sh(route)
        kit.eventually(lambda: evaluate(container, "echo()"), "x")
        container.daemon.crash()
        world.sh(f"ip link del tunnel; {TUNNEL}; {route}")
        kit.eventually(lambda: evaluate(container, "echo()"), "x")


@pytest.mark.parametrize("peer", [kit.ECHO, kit.ECHO6, (kit.HOST, 9), ("::ffff:" + kit.REMOTE, 9)])
def test_a_switched_udp_socket_cannot_send_to_the_hosts_loopback(peer):
    script = f"sock = datagram(family=family_of({peer})); sock.connect({peer})"
    targets = ["::1", "::", "::ffff:127.0.0.1"] if ":" in peer[0] else ["127.0.0.1", "127.0.0.2"]
    with kit.datagram(("::", 0)) as private, program(script, "--udp") as container:
        port = private.getsockname()[1]
        assert evaluate(container, "on_host(sock)") == "True"
        for target in targets:
            evaluate(container, f"sock.sendto(b'stray', ('{target}', {port}))")
        private.sendto(b"last", ("::1", port))
        assert private.recv(9) == b"last"


TELL_CALLER = """def tell(server):
    while True:
        with (accepted := server.accept())[0] as sock:
            sock.send(accepted[1][0].encode())
def hear(host):
    with dial((host, 80)) as sock: return on_host(sock), sock.recv(99).decode()
servers = listen(), listen(("::", 80), v6only=True)
for server in servers: background(tell, switched(server))"""


def hear(host):
    with socket.create_connection((host, 8080), 10) as sock:
        return sock.recv(99).decode()


@pytest.mark.parametrize("way", ["nerdctl", "host-listeners"])
def test_at_a_listener_on_the_host_its_loopback_is_not_localhost(way):
    with Daemon("-p8080:80", *["--host-listeners"] * (way != "nerdctl")) as daemon:
        profile = daemon.profile()
        if way == "nerdctl":
            profile["syscalls"] = [{"names": TRAPS, "action": "SCMP_ACT_NOTIFY"}]
        with Container(Spec(profile=profile), python(TELL_CALLER + EVALUATE)) as container:
            assert container.readline() == "", container.errors
            for _ in "before", "after a crash":
                assert (hear("127.0.0.1"), hear("::1")) == (kit.HOST, kit.HOST6)
                with world.remote():
                    assert (hear(kit.HOST), hear(kit.HOST6)) == (kit.REMOTE, kit.REMOTE6)
                for host in "127.0.0.1", "::1":
                    assert evaluate(container, f"hear('{host}')") == str((True, host))
                os.kill(daemon.worker, signal.SIGKILL)  # the next client does not wait


def test_relays_that_are_held_up_lose_nothing_in_a_crash():
    """The client reads nothing until the end, so that the relay is in the midst of its work."""
    data = os.urandom(32 << 20)
    script = "from published import relayed_listener; serve(relayed_listener())"
    with program(script, "-p8080:80") as container:
        socks = [kit.dial((kit.HOST, 8080)) for _ in range(2)]
        for sock in socks:
            sock.settimeout(60)
            kit.background(sock.sendall, data)
        readers = [sock.makefile("rb") for sock in socks]
        half = len(data) // 2
        for part in data[:half], data[half:]:
            time.sleep(0.3)
            container.daemon.crash()
            assert all(reader.read(half) == part for reader in readers)


def test_a_relay_that_is_killed_at_full_speed_loses_and_repeats_no_byte():
    data = os.urandom(1 << 20)
    script = "from published import relayed_listener; serve(relayed_listener())"
    with program(script, "-p8080:80") as container, kit.dial((kit.HOST, 8080)) as sock:
        sock.settimeout(60)
        crashes = kit.background(lambda: [container.daemon.crash() for _ in range(20)])
        reader, rounds = sock.makefile("rb"), 0
        while crashes.is_alive():
            kit.background(sock.sendall, data)
            assert reader.read(len(data)) == data
            rounds += 1
        assert rounds and container.daemon.log.count("resumed") == 20


@pytest.mark.parametrize("delay", [0, 0.0001, 0.0003, 0.001])
def test_a_client_that_was_saved_as_it_arrived_outlives_a_second_crash(delay):
    script = "from published import relayed_listener; server = relayed_listener()"
    with program(script, "-p8080:80") as container:
        with kit.dial((kit.HOST, 8080)) as sock:
            time.sleep(delay)
            container.daemon.crash()
            container.daemon.crash()
            evaluate(container, "serve(server)")
            kit.echoes(sock)


@pytest.mark.parametrize("flags", [[], ["--host-listeners"]], ids=["default", "host-listeners"])
def test_a_close_is_noticed_after_a_crash(flags):
    def is_listed():
        return ":1F90 00000000:0000 0A" in Path("/proc/net/tcp").read_text()

    with program("server = switched(listen())", "-p8080:80", *flags) as container:
        container.daemon.crash()
        assert is_listed()
        evaluate(container, "server.close()")
        kit.eventually(is_listed, False)


def test_a_container_can_end_while_it_has_relays():
    script = python("serve(listen()); serve_datagrams(datagram(('0.0.0.0', 53))); print(); input()")
    with Daemon("-p8080:80", "-p8081:80", "-p8053:53/udp", "--host-listeners") as daemon:
        worker = daemon.worker
        with Container(Spec(profile=daemon.profile()), script) as container:
            container.readline()
            relayed = kit.echoes(kit.dial((kit.HOST, 8081)))
            kit.eventually(lambda: ask(kit.HOST), "?")
        world.wait_until(lambda: "detached" in daemon.log, "the container's end")
        assert daemon.ask("GET", "status")[0] == 200 and daemon.worker == worker
        relayed.close()
