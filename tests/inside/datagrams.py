"""UDP. Where a case has the reference too, that shows what the kernel does."""

import select
import socket

from kit import *

UDP = {"flags": ["--udp"]}
ALL = {"profile": ["--udp=all"]}
DNS = {"publish": ["8053:53/udp"]}
LOCAL = ("127.0.0.1", 9000)
PRIVATE = ("127.0.0.1", PRIVATE_PORT)
UDP_SEGMENT, IP_RECVERR, IP_RECVTOS = 103, 11, 13


def connected(address=ECHO):
    sock = datagram(family=family_of(address))
    sock.connect(address)
    return sock


def asks(sock, address):
    sock.sendto(b"hello", address)
    data, sender = sock.recvfrom(100)
    same((data, sender[:2]), (b"hello", address))
    return sock


@step
def visit_datagram(host, port):
    with datagram(family=family_of((host, port))) as sock:
        sock.connect((host, port))
        sock.settimeout(0.5)
        sock.send(b"hello")
        return sock.recv(5).decode()


def answers(host=HOST, port=8053, place="remote"):
    eventually(lambda: outside(place, visit_datagram, host, port), "hello")


@case()
def without_the_flag_udp_stays():
    kept(echoes(connected())), kept(asks(datagram(), ECHO))


@case(**UDP)
def a_socket_that_returns_has_its_reuse_flag_again():
    for early in True, False:
        sock = datagram()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, early)
        sock.connect(ECHO)
        early or sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        disconnect(switched(sock))
        same(kept(sock).getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR), 1)


@case(**UDP)
def a_connected_socket_is_switched_with_its_options_and_registration():
    for address in ECHO, ECHO6, ("::ffff:" + REMOTE, 7000):
        sock, poller = datagram(family=family_of(address)), select.epoll()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 50000)
        sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1200)
        poller.register(sock, select.EPOLLIN)
        sock.connect(address)
        switched(sock).send(b"x")
        same(poller.poll(10), [(sock.fileno(), select.EPOLLIN)])
        same(sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF), 100000)
        same(sock.getsockopt(socket.IPPROTO_UDP, UDP_SEGMENT), 1200)
        same(sock.getpeername()[:2], address)
    same(connected().getsockname()[0], SELF)


@case(**UDP)
def segmentation_marks_and_errors_work():
    sock = switched(connected())
    controls = [(socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", 100))]
    sock.sendmsg([bytes(250)], [*controls, (socket.IPPROTO_IP, socket.IP_TOS, b"\2")])
    same([len(sock.recv(500)) for _ in range(3)], [100, 100, 50])
    sock = datagram()
    sock.setsockopt(socket.IPPROTO_IP, IP_RECVERR, 1)
    sock.connect(REFUSED)
    switched(sock).send(b"x")
    fails("ECONNREFUSED", sock.recv, 1)
    same(sock.recvmsg(10, 100, socket.MSG_ERRQUEUE)[3], REFUSED)


@case(**UDP)
def it_goes_back_and_out_again():
    serve_datagrams(datagram(LOCAL))
    sock, poller = switched(connected()), select.epoll()
    poller.register(sock, select.EPOLLIN)
    port = sock.getsockname()[1]
    for address in LOCAL, FAR_ECHO, ECHO:
        if address == FAR_ECHO:
            same(kept(sock).getsockname()[1], port)
        if address != LOCAL:
            disconnect(sock)
            same(kept(sock).getsockname()[0], "0.0.0.0")
        sock.connect(address)
        (kept if address == LOCAL else switched)(sock)
        sock.send(b"x")
        same(poller.poll(10), [(sock.fileno(), select.EPOLLIN)])
        sock.recv(1)


@case(on="ours", **UDP)
def a_connected_socket_does_not_stray():
    sock = switched(connected())
    attempt(sock.sendto, b"x", PRIVATE)
    disconnect(sock), attempt(sock.sendto, b"x", PRIVATE)


@case(**UDP)
def a_link_can_be_chosen_after_connect():
    sock = switched(connected())
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    kept(sock)


@case(on="ours", **UDP, **DNS)
def a_client_on_the_hosts_loopback_is_not_localhost():
    seen = []
    switched(serve_datagrams(datagram(("::", 53)), seen.append))
    for host, source in ("127.0.0.1", HOST), ("127.0.0.9", HOST), ("::1", HOST6):
        answers(host, place="host"), same(seen[-1][0].removeprefix("::ffff:"), source)
    echoes(connected(("127.0.0.1", 53))), same(seen[-1][0], "::ffff:127.0.0.1")


@step
def send_from_many(host, port, clients, each):
    for _ in range(clients):
        with connected((host, port)) as sock:
            for _ in range(each):
                sock.send(b"x"), sock.recv(1)


@step
def send_beside_a_crowd(host, port, crowd):
    """One client sends first and last. Another sends after each of the crowd."""
    with connected((host, port)) as idle, connected((host, port)) as busy:
        echoes(idle)
        for number in range(crowd):
            with datagram(("0.0.0.0", 20000 + number)) as sock:
                sock.connect((host, port)), echoes(sock), echoes(busy)
        echoes(idle)


@case(on="slirp4netns", **DNS)
def at_the_limit_the_longest_idle_client_makes_room():
    seen = []
    serve_datagrams(kept(datagram(("0.0.0.0", 53))), seen.append)
    outside("remote", send_beside_a_crowd, HOST, 8053, 1100)
    idle, *rest, idle_again = seen
    same(len(set(rest[1::2])), 1)
    assert idle != idle_again


@case(**UDP, **DNS)
def each_client_stays_with_one_of_several_workers():
    def echo(sock, seen):
        data, sender = sock.recvfrom(5)
        sock.sendto(data, sender), seen.add(sender)

    workers = {}
    for _ in range(3):
        sock = datagram()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.bind(("0.0.0.0", 53))
        workers[switched(sock)] = set()
    while workers:
        done = threading.Event()

        def work(done=done, workers=workers):
            while not done.is_set():
                for ready in select.select(list(workers), [], [], 0.02)[0]:
                    echo(ready, workers[ready])

        thread = background(work)
        same(outside("remote", send_from_many, HOST, 8053, 60, 3), None)
        done.set(), thread.join()
        senders = [sender for seen in workers.values() for sender in seen]
        assert all(workers.values()) and len(senders) == len(set(senders))
        same({sender[0] for sender in senders}, {REMOTE})
        next(iter(workers)).close()
        workers = {sock: set() for sock in list(workers)[1:]}
        attempt(datagram, ("0.0.0.0", 53))  # which makes the supervisor catch up


@case(**ALL)
def groups_broadcasts_and_ping_stay():
    for address in ("224.0.0.251", 5353), ("255.255.255.255", 9):
        sock = datagram()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sock.sendto(b"x", address), kept(sock).connect(address), kept(sock)
    sock = switched(asks(datagram(), ECHO))
    sock.setsockopt(0, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("224.0.0.251") + bytes(4))
    asks(kept(sock), ECHO)


@case(caps=["NET_RAW"], **ALL)
def raw_sockets_stay():
    sock = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP)
    sock.sendto(struct.pack("!4H", 1, 9, 8, 0), ECHO), sock.connect(ECHO), kept(sock)


@case(on="ours", flags=["--udp", "--deny=198.51.100.0/24"], **ALL, **DNS)
def with_deny_rules_udp_stays():
    kept(echoes(connected())), kept(asks(datagram(), ECHO))
    kept(serve_datagrams(datagram(("0.0.0.0", 53)))), answers()


@case(**UDP, **DNS)
def a_published_port_shows_its_clients_and_is_reachable_inside():
    seen = []
    server = serve_datagrams(datagram(("::", 53)), seen.append)
    same(switched(server).getsockname()[:2], ("::", 53))
    for host, source in (HOST, "::ffff:" + REMOTE), (HOST6, REMOTE6):
        answers(host), same(seen[-1][0], source)
    for host in "127.0.0.1", "::1", SELF:
        echoes(connected((host, 53))), answers(host, 53, "sidecar")
    fails("EADDRINUSE", datagram, ("0.0.0.0", 53))
    kept(listen(("0.0.0.0", 53)))


@case(**UDP, **DNS)
def a_published_port_can_be_bound_again():
    for _ in range(3):
        with switched(datagram(("0.0.0.0", 53))) as server:
            outside("remote", visit_datagram, HOST, 8053)
            client = server.recvfrom(5)[1]
            server.connect(client)
            same(server.getpeername(), client)


@case(user=1000, **UDP, **DNS)
def a_low_port_needs_the_capability():
    fails("EACCES", datagram, ("0.0.0.0", 53))


@case(on="ours", **DNS)
def a_relayed_client_has_none_of_the_containers_addresses():
    seen = []
    kept(serve_datagrams(datagram(("::", 53)), seen.append))
    for host, place in (HOST, "remote"), (HOST6, "remote"), ("127.0.0.1", "host"):
        answers(host, place=place)
        assert seen[-1][0] in ("::ffff:192.0.0.8", "fdb4:b4b4::8"), seen
    assert b"192.0.0.8" not in subprocess.check_output(["ip", "address"])
    switched(dial())


@case(publish=["8053:53/udp", "8054:53/udp", "8053:53"])
def without_the_flag_a_port_is_relayed():
    kept(serve_datagrams(datagram(("0.0.0.0", 53)))), switched(serve(listen(("0.0.0.0", 53))))
    answers(), answers(port=8054), reachable(port=8053)


@case(caps=["NET_ADMIN"], on="ours", **UDP, **DNS)
def the_containers_firewall_holds_for_a_published_port():
    switched(serve_datagrams(datagram(("0.0.0.0", 53)))), answers()
    chain = "table inet t { chain c { type filter hook input priority 0; udp dport %d drop; }; }"
    subprocess.run(["nft", chain % 53], check=True)
    eventually(lambda: outside("remote", visit_datagram, HOST, 8053), "timeout")
    subprocess.run(["nft", "flush ruleset; " + chain % 54], check=True)
    answers()


@case(**ALL)
def an_unconnected_socket_is_switched_at_its_first_outside_send():
    for bound in None, ("0.0.0.0", 0):
        sock = datagram(bound)
        port = sock.getsockname()[1]
        switched(asks(asks(sock, ECHO), FAR_ECHO))
        same(sock.getsockname(), ("0.0.0.0", port or sock.getsockname()[1]))
    sock = datagram(family=socket.AF_INET6)
    sock.sendmsg([b"x"], [], 0, ECHO6)
    same(switched(sock).recv(1), b"x")
    kept(asks(datagram(("0.0.0.0", 4000)), ECHO))


@case(**ALL)
def a_socket_that_talks_to_both_gets_each_reply():
    serve_datagrams(datagram(LOCAL))
    for family, near, far in (socket.AF_INET, LOCAL, ECHO), (socket.AF_INET6, ("::1", 9001), ECHO6):
        if family == socket.AF_INET6:
            serve_datagrams(datagram(near))
        sock, poller = switched(asks(datagram(family=family), far)), select.epoll()
        name = sock.getsockname()
        poller.register(sock, select.EPOLLIN)
        for address in far, near, far, near:
            sock.sendto(b"hello", address)
        senders = [poller.poll(10) and sock.recvfrom(5)[1][:2] for _ in range(4)]
        same(sorted(senders), sorted([far, far, near, near]))
        same(kept(sock).getsockname(), name), same(poller.poll(0), [])
        asks(asks(datagram(family=family), near), far)


@case(**ALL)
def a_batch_for_both_sides_does_not_stray():
    class Header(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "name size iov count a b c sent".split()]

    data = ctypes.create_string_buffer(b"hello", 5)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(data), 5)
    names = [sockaddr(address) for address in (ECHO, ECHO, PRIVATE, ECHO)]
    batch = (Header * 4)(
        *(Header(ctypes.addressof(n), 16, ctypes.addressof(vector), 1) for n in names)
    )
    serve_datagrams(datagram(PRIVATE))
    sock, sent = datagram(), 0
    while sent < 4:
        sent += raw("sendmmsg", sock.fileno(), ctypes.byref(batch[sent]), 4 - sent, 0)
    same(sorted(sock.recvfrom(5)[1] for _ in range(4)), [PRIVATE, ECHO, ECHO, ECHO])


@case(**ALL)
def other_sends_are_left_alone():
    sock = switched(dial())
    sock.sendmsg([b"he", b"llo"]), same(sock.recv(5), b"hello")
    ours, theirs = socket.socketpair()
    socket.send_fds(ours, [b"x"], [sock.fileno()])
    same(len(socket.recv_fds(theirs, 1, 1)[1]), 1)
    fails("EFAULT", raw, "sendto", datagram().detach(), b"x", 1, 0, ctypes.c_void_p(8), 16)
