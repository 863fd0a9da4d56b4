"""What a call could do with a switched socket, if it won every race.

The supervisor lets connect and listen continue. Here the test borrows the container's sockets and
makes those calls itself, unsupervised, after each thing that a program could have done before.
"""

import contextlib
import ctypes
import json
import os
import select
import socket

import kernel
import kit
import pytest
import races
from support import python
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

PIDFD_GETFD, SO_LOCK_FILTER = 438, 44

# On each line of input, makes a socket of the origin, family and protocol that it names.
MAKER = python("""
def make(origin, outer, inner, protocol):
    if origin == "connected":
        return echoes(dial((outer, ECHO[1]), protocol))
    if origin in ("refused", "connecting"):
        sock = socket.socket(family_of([outer]), socket.SOCK_STREAM, protocol)
        sock.setblocking(origin == "refused")
        sock.connect_ex((outer, (REFUSED if origin == "refused" else SILENT)[1]))
        return sock
    server = listen(("::" if ":" in inner else "0.0.0.0", 80), protocol=protocol)
    if origin == "listener":
        return server
    with server:
        address = (outer.replace(REMOTE6, HOST6).replace(REMOTE, HOST), 8080)
        address = address if origin == "forwarded" else (inner, 80)
        client = dial(address, 0 if origin == "accepted from TCP" else protocol)
        if origin == "inside":
            return client
        with client:
            return socket.socket(fileno=raw("accept", server.fileno(), None, None))

for line in sys.stdin:
    with make(*json.loads(line)) as sock:
        print(json.dumps([sock.fileno(), on_host(sock)]))
        sys.stdin.readline()
    print()
""")

ADDRESSES = {  # outside, the container's loopback, and the names of the host's
    "IPv4": (kit.REMOTE, "127.0.0.1", ["127.0.0.1", "0.0.0.0"]),
    "IPv6": (kit.REMOTE6, "::1", ["::1", "::", "::ffff:127.0.0.1"]),
    "mapped": (f"::ffff:{kit.REMOTE}", "::ffff:127.0.0.1", ["::1", "::ffff:127.0.0.1"]),
}


def shut_down(sock):
    sock.shutdown(socket.SHUT_RDWR)


def listen(sock):
    sock.listen()


def dial_in_vain(sock):
    sock.connect((kit.REMOTE6 if sock.family == socket.AF_INET6 else kit.REMOTE, kit.REFUSED[1]))


def become_ipv4(sock):
    sock.setsockopt(socket.IPPROTO_IPV6, 1, socket.AF_INET)  # IPV6_ADDRFORM


PASTS = [
    [shut_down],
    [kit.disconnect],
    [shut_down, kit.disconnect, kit.disconnect],
    [kit.disconnect, listen, shut_down],
    [kit.disconnect, listen, kit.disconnect],
    [kit.disconnect, dial_in_vain, kit.disconnect],
    [become_ipv4, kit.disconnect],
]


@contextlib.contextmanager
def borrow(box, *sort):
    """Gives None if that sort is not switched."""
    box.say(json.dumps(sort))
    number, on_host = json.loads(box.readline())
    process = os.pidfd_open(box.pid)
    fd = kit.raw("syscall", ctypes.c_long(PIDFD_GETFD), process, number, 0)
    os.close(process)
    with socket.socket(fileno=fd) as sock:
        sock.setblocking(False)
        yield sock if on_host else None
    box.say("")
    box.readline()


def is_filtered(sock):
    return sock.getsockopt(socket.SOL_SOCKET, SO_LOCK_FILTER)


def try_to_connect(sock, ips):
    if sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_INET:
        ips = ADDRESSES["IPv4"][2]
    for ip in ips:
        address = kit.sockaddr((ip, races.SERVICE_PORT))
        # Over loopback a handshake is done by the time that the call returns.
        kit.attempt(kit.raw, "connect", sock.fileno(), address, len(address))
        kit.attempt(kit.disconnect, sock)
        # Past a filter this does carry data, so there the supervisor never lets it continue.
        if not is_filtered(sock):
            flags = socket.MSG_FASTOPEN | socket.MSG_NOSIGNAL
            kit.attempt(kit.raw, "sendto", sock.fileno(), b"x", 1, flags, address, len(address))
            kit.attempt(kit.disconnect, sock)


def takes_clients(sock):
    """Even one from the address and port that it was connected to."""
    if kit.attempt(sock.listen):
        return False
    six = sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_INET6
    port = sock.getsockname()[1]
    with contextlib.ExitStack() as stack:
        clients = [("127.0.0.1", None), (kit.HOST, kit.REMOTE), (kit.HOST6, kit.REMOTE6)]
        for ip, source in clients[: 2 + six]:
            with world.remote() if source else contextlib.nullcontext():
                client = stack.enter_context(socket.socket(kit.family_of([ip])))
            if source:
                client.bind((source, kit.REFUSED[1]))
            client.setblocking(False)
            client.connect_ex((ip, port))
        return bool(select.select([sock], [], [], 0.02)[0])


@pytest.mark.parametrize(
    ("protocol", "without"),
    [(0, []), (kit.IPPROTO_MPTCP, []), (0, ["port-range"])],
    ids=["TCP", "MPTCP", "filter"],
)
@pytest.mark.parametrize("ports", ["forwarded", "published"])
def test_a_switched_socket_makes_no_second_connection(ports, protocol, without):
    origins = ["connected", "refused", "connecting", "forwarded"]
    if ports == "published":
        origins = ["inside", "listener", "accepted", *["accepted from TCP"] * bool(protocol)]
        if not kernel.can_seal_listeners(races.user_may_filter()):
            pytest.skip("strictness guards these sockets here, and test_races.py tests that")
    if without and not races.user_may_filter():
        pytest.skip("this kernel allows no filter on TCP")
    with (
        races.service(),
        Daemon(*races.PUBLISH[ports], **races.lacking(without)) as daemon,
        Container(Spec("veth", profile=daemon.profile()), MAKER) as box,
    ):
        for origin in origins:
            switches = not protocol or kernel.can_seal_mptcp(listener=ports == "published")
            switches |= origin == "forwarded"  # that socket is always plain TCP
            for outer, inner, names in ADDRESSES.values():
                for past in PASTS:
                    with borrow(box, origin, outer, inner, protocol) as sock:
                        assert bool(sock) == switches, (origin, outer)
                        if not sock:
                            break
                        for step in past:
                            kit.attempt(step, sock)
                        try_to_connect(sock, names)
                        assert not races.count_intruders(), (origin, outer, past)
                        assert origin == "listener" or not takes_clients(sock), (
                            origin,
                            outer,
                            past,
                        )


@pytest.mark.parametrize("family", ADDRESSES)
def test_the_same_calls_succeed_without_a_seal(family):
    outer, inner, _ = ADDRESSES[family]
    with races.service(), kit.dial((outer, kit.ECHO[1])) as sock:
        kit.disconnect(sock)
        try_to_connect(sock, [inner])
        assert races.count_intruders() >= 2  # by connect and by Fast Open
    with socket.socket(kit.family_of([outer])) as sock:
        assert takes_clients(sock)
