"""Destination rules, services and redirects."""

import select
import signal
import socket

from kit import *

VIP = ("10.96.0.1", 443)
UNIX = "/run/testbed/xdg/redirected.sock"


def service(*backends):
    listed = ",".join(f"{host}:{port}" for host, port in backends)
    return {"on": "ours", "flags": [f"--service={VIP[0]}:{VIP[1]}={listed}"]}


def real_peer(sock):
    """The supervisor does not see this way of asking."""
    name = sock.getsockopt(socket.SOL_SOCKET, 28, 16)  # SO_PEERNAME
    return socket.inet_ntoa(name[4:8]), int.from_bytes(name[2:4], "big")


def dial_without_blocking(address):
    sock = socket.socket()
    sock.setblocking(False)
    assert sock.connect_ex(address) in (0, errno.EINPROGRESS)
    select.select([], [sock], [], 10)
    same(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), 0)
    return sock


@case(
    on="ours", flags=["--deny=198.51.100.0/24,192.0.2.2:7001-7002", "--deny=[2001:db8::/32]:7000"]
)
def denied_destinations_are_refused_by_every_way():
    for address in FAR_ECHO, ("::ffff:" + FAR_ECHO[0], 7000), LOAD, REFUSED, ECHO6:
        fails("EACCES", dial, address)
        fails("EACCES", dial, address, IPPROTO_MPTCP)
        sock = socket.socket(family_of(address))
        fails("EACCES", sock.sendto, b"x", socket.MSG_FASTOPEN, address)
    sock = switched(echoes(dial()))
    disconnect(sock)
    fails("EACCES", sock.connect, FAR_ECHO)
    bound = socket.socket()
    bound.bind(("0.0.0.0", 4000))  # which would stay inside
    fails("EACCES", bound.connect, FAR_ECHO)


@case(on="ours", flags=["--default-deny", "--allow=192.0.2.0/24", "--deny=192.0.2.2:7002"])
def the_narrowest_rule_wins_and_the_default_spares_the_container():
    switched(echoes(dial()))
    fails("EACCES", dial, LOAD), fails("EACCES", dial, FAR_ECHO), fails("EACCES", dial, ECHO6)
    serve(listen())
    for host in "127.0.0.1", "0.0.0.0", SELF:
        echoes(dial((host, 80)))


@case(on="ours", flags=["--deny=198.51.100.0/24"])
def no_race_gets_past_a_rule():
    """The address is changed by another process, through shared memory, and by a thread."""
    import mmap

    shared = mmap.mmap(-1, 16)
    address = (ctypes.c_char * 16).from_buffer(shared)
    choices = [bytes(sockaddr(a)) for a in (("127.0.0.1", 1), FAR_ECHO, ECHO, FAR_ECHO)]
    shared[:] = choices[0]

    def flip():
        while True:
            for choice in choices:
                shared[:] = choice

    def try_often():
        results = set()
        deadline = time.monotonic() + 20
        for turn in range(10**6):
            if (turn > 1000 and {0, "EACCES"} <= results) or time.monotonic() > deadline:
                break
            with socket.socket() as sock:
                result = attempt(raw, "connect", sock.fileno(), address, 16)
                assert result != 0 or real_peer(sock) == ECHO
                results.add(result)
        assert {0, "EACCES"} <= results, results

    if not (child := os.fork()):
        flip()
    try_often()
    with_company()
    try_often()
    os.kill(child, 9)


@case(on="ours", flags=["--deny=198.51.100.0/24"], profile=["--wait-killable=never"])
def a_rule_holds_for_the_call_that_undoes_an_interrupted_switch():
    """A child has a copy. The signal comes while the supervisor searches for that."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    socks = [socket.socket() for _ in range(60)]
    for _ in range(900):
        os.dup(0)
    if not (child := os.fork()):
        signal.pause()
    undone = 0
    for turn, sock in enumerate(socks):
        signal.setitimer(signal.ITIMER_REAL, 0.0003 * 1.6 ** (turn % 15))
        result = attempt(raw, "connect", sock.fileno(), sockaddr(ECHO), 16)
        signal.setitimer(signal.ITIMER_REAL, 0)
        if result == "EINTR" and on_host(sock):
            fails("EACCES", sock.connect, FAR_ECHO)
            kept(sock)
            if (undone := undone + 1) == 3:
                break
    os.kill(child, 9)
    assert undone


@case(**service(ECHO, REFUSED, FAR_ECHO))
def a_service_takes_turns_and_skips_a_dead_back_end():
    for connect in dial, dial_without_blocking:
        socks = [switched(echoes(connect(VIP))) for _ in range(10)]
        assert {sock.connect_ex(VIP) for sock in socks} <= {0, errno.EISCONN}
        same({sock.getpeername() for sock in socks}, {VIP})
        same(sorted(map(real_peer, socks)), [ECHO] * 5 + [FAR_ECHO] * 5)
        same({sock.getsockname()[0] for sock in socks}, {SELF})
    same(echoes(dial(("::ffff:" + VIP[0], 443))).getpeername()[0], "::ffff:" + VIP[0])


@case(**service(SILENT, ECHO))
def a_service_skips_a_silent_back_end_even_under_signals():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    for connect in (dial_without_blocking, dial) * 3:
        same(real_peer(echoes(connect(VIP))), ECHO)


@case(**service(REFUSED, (REMOTE, 7009)))
def a_service_with_no_live_back_end_refuses_and_then_recovers():
    fails("ECONNREFUSED", dial, VIP), fails("ECONNREFUSED", dial, VIP)
    outside("remote", serve_once, ["0.0.0.0", 7009])
    same(real_peer(echoes(dial(VIP))), (REMOTE, 7009))


@step
def serve_once(address):
    if isinstance(address, str):
        server = socket.socket(socket.AF_UNIX)
        server.bind(address), os.chmod(address, 0o777), server.listen()
    else:
        server = listen(tuple(address))

    def once():
        with server:
            sock = server.accept()[0]
        if isinstance(address, str):
            os.unlink(address)
        with sock:
            while data := sock.recv(65536):
                sock.sendall(data)

    background(once)


def use_redirect(family_underneath):
    for address in VIP, ("::ffff:" + VIP[0], 443), ("169.254.1.9", 80):
        fails("ECONNREFUSED", dial, address)
        outside("host", serve_once, UNIX)
        sock = dial(address)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5)
        same(sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY), 1)
        same(echoes(sock).getpeername()[:2], address)
        assert sock.getsockname()[0].endswith(SELF)
        fails("EISCONN", sock.connect, address)
        same(sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN), family_underneath(sock))
        sock.shutdown(socket.SHUT_WR)
        same(sock.recv(1), b"")


REDIRECTS = [f"--redirect={VIP[0]}:443=unix:{UNIX}", f"--redirect=169.254.1.9:80=unix:{UNIX}"]


@case(on="ours", flags=REDIRECTS)
def a_redirect_is_relayed_under_the_usual_profile():
    use_redirect(lambda sock: sock.family)


@case(on="ours", flags=REDIRECTS, caps=["NET_ADMIN"])
def a_relayed_redirect_outlasts_a_slow_handshake_on_loopback():
    outside("host", serve_once, UNIX)
    shell("nft 'table ip t { chain c { type filter hook input priority 0; policy drop; }; }'")
    sock = dial(VIP)
    same(sock.getpeername(), VIP)
    shell("nft delete table ip t")
    echoes(sock)


@case(on="ours", flags=REDIRECTS, profile=["--tcp-traps"])
def a_redirect_hands_over_the_unix_socket_where_options_are_trapped():
    use_redirect(lambda _: socket.AF_UNIX)
