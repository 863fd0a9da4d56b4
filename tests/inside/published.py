"""Serving published ports."""

import os
import resource
import select
import socket
import struct
import subprocess
import sys

from datagrams import visit_datagram
from kit import *

WEB = {"publish": ["8080:80"]}
INSIDE = {**WEB, "but": "host-listeners"}  # for what only a listener in the container does


@case(**WEB)
def names_are_the_containers_and_the_clients():
    seen = []
    server = switched(serve(listen(), lambda s: seen.append((s.getsockname(), s.getpeername()[0]))))
    same(server.getsockname(), ("0.0.0.0", 80))
    reachable()
    same(seen, [((SELF, 80), REMOTE)])
    reachable("127.0.0.1", place="host")


@case(**INSIDE)
def accept_and_getpeername_agree():
    server = listen()
    for host in "127.0.0.1", SELF:
        client = dial((host, 80))
        sock, peer = server.accept()
        same((sock.getpeername(), sock.getsockname()), (peer, (host, 80)))
        same((client.getpeername(), client.getsockname()), ((host, 80), (host, peer[1])))
        same(peer[0].startswith("127."), host != SELF)
        kept(client), kept(sock)


@case(**WEB)
def an_accepted_socket_ends_when_it_is_closed():
    server, poll = switched(listen()), select.epoll()
    for _ in range(500):
        with dial(("127.0.0.1", 80)):
            fd, _ = server._accept()  # the quickest way
            poll.register(fd, select.EPOLLOUT), os.close(fd)
            same(poll.poll(0), [])


@case(**WEB)
def dual_stack():
    switched(serve(listen(("::", 80))))
    reachable(), reachable(HOST6)
    for host in "::1", "127.0.0.1", "::ffff:127.0.0.1":
        same(echoes(dial((host, 80))).getpeername()[:2], (host, 80))


@case(**WEB)
def a_listener_for_each_family():
    four, six = [], []
    switched(serve(listen(), four.append)), switched(serve(listen(("::", 80), True), six.append))
    reachable(), reachable(HOST6)
    same((len(four), len(six)), (1, 1))


@case(**WEB)
def one_port_on_several_addresses():
    inner, outer = [], []
    kept(serve(listen(("127.0.0.1", 80)), inner.append))
    assert outside("remote", visit, HOST, 8080) != "hello"
    switched(serve(listen((SELF, 80)), outer.append))
    reachable(), echoes(dial(("127.0.0.1", 80)))
    same((len(inner), len(outer)), (1, 1))


@case(**WEB)
def workers_share_the_port():
    first, second = [], []
    one = switched(serve(listen(reuse_port=True), first.append))
    switched(serve(listen(reuse_port=True), second.append))
    for _ in range(40):
        reachable()
    assert first and second
    stop(one)
    for _ in range(10):
        reachable(), reachable(SELF, 80, "sidecar")


@case(**WEB)
def the_port_is_busy_then_free():
    for _ in range(3):
        server = switched(serve(listen()))
        fails("EADDRINUSE", listen)
        reachable()
        stop(server)
        eventually(lambda: outside("remote", visit, HOST, 8080), "ECONNREFUSED")
        fails("ECONNREFUSED", dial, ("127.0.0.1", 80))


@case(**WEB)
def listening_again_after_a_shutdown():
    server = listen()
    server.listen(5)
    server.shutdown(socket.SHUT_RD)
    fails("ECONNREFUSED", dial, ("127.0.0.1", 80))
    server.listen(5)
    serve(switched(server))
    reachable(), reachable(SELF, 80, "sidecar")


@case(**WEB)
def registered_and_duplicated_before_listening():
    server, poll = socket.socket(), select.epoll()
    copy = server.dup()
    poll.register(server, select.EPOLLIN)
    server.bind(("0.0.0.0", 80)), server.listen()
    same(poll.poll(0), [])
    same(outside("sidecar", visit, SELF, 80, 0.2), "timeout")
    same(poll.poll(10), [(server.fileno(), select.EPOLLIN)])
    switched(copy).accept()
    same(poll.poll(0), [])


@case(**WEB)
def inherited_and_passed_on():
    server = switched(listen())
    ours, theirs = socket.socketpair()
    code = f"""if 1:
        import socket
        link = socket.socket(fileno={theirs.fileno()})
        for fd in {server.fileno()}, socket.recv_fds(link, 1, 1)[1][0]:
            server = socket.socket(fileno=fd)
            assert server.getsockname() == ("0.0.0.0", 80)
            server.listen(9)
            sock = server.accept()[0]
            sock.send(sock.recv(5))
    """
    heir = subprocess.Popen(
        [sys.executable, "-Sc", code], pass_fds=[server.fileno(), theirs.fileno()]
    )
    socket.send_fds(ours, [b"x"], [server.fileno()])
    server.close()
    reachable(), reachable()
    same(heir.wait(), 0)


@case(on="host-listeners", **WEB)
def one_that_another_process_holds_stays_inside():
    server, peers = socket.socket(), []
    server.bind(("0.0.0.0", 80))
    in_child(server.listen)
    serve(kept(server), lambda sock: peers.append(sock.getpeername()[0]))
    reachable(), reachable("127.0.0.1", place="host")
    assert not any(peer.startswith("127.") for peer in peers)


@step
def pour(host, port, size):
    """Send it all, half-close, and only then finish reading."""
    data = os.urandom(size)
    with socket.create_connection((host, port), 30) as sock:
        background(lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR)))
        return sock.makefile("rb").read() == data


@case(**WEB)
def a_sidecar_reaches_the_server():
    seen = []
    switched(serve(listen(), lambda s: seen.append((s.getsockname(), s.getpeername()[0][:4]))))
    reachable("127.0.0.1", 80, "sidecar")
    same(outside("sidecar", pour, SELF, 80, 8 << 20), True)
    same(seen[0], (("127.0.0.1", 80), "127."))
    assert seen[1][0] == (SELF, 80) and seen[1][1] != "127."


@case(**WEB)
def a_reset_reaches_a_sidecar():
    def reset():
        sock = server.accept()[0]
        sock.recv(5)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.close()

    server = listen()
    background(reset)
    same(outside("sidecar", visit, SELF, 80), "ECONNRESET")


@case(publish=["8080:80", "8081:80"])
def two_host_ports_for_one():
    switched(serve(listen()))
    reachable(), same(outside("remote", pour, HOST, 8081, 1 << 20), True)


@case(on="ours", publish=["127.0.0.1:8080-8082:80-82/tcp", f"[{HOST6}]:8090:90"])
def host_addresses_and_ranges():
    for port in 80, 81, 82, 90:
        switched(serve(listen(("::", port))))
        echoes(dial(("127.0.0.1", port))), echoes(dial(("::1", port)))
    for port in 8080, 8081, 8082:
        reachable("127.0.0.1", port, "host")
        same(outside("remote", visit, HOST, port), "ECONNREFUSED")
    reachable(HOST6, 8090)
    same(outside("remote", visit, HOST, 8090), "ECONNREFUSED")


@step
def take_port(port, reuse_port):
    listen(("0.0.0.0", port), reuse_port=reuse_port).close()


@case(on="ours", **WEB)
def the_port_is_reserved_from_the_start():
    for reuse_port in False, True:
        same(outside("host", take_port, 8080, reuse_port), "EADDRINUSE")
    same(outside("remote", visit, HOST, 8080), "ECONNREFUSED")


@case(on="ours", flags=["--ignore-bind"], **WEB)
def ignore_bind_leaves_the_port_alone():
    kept(listen()), switched(dial())
    same(outside("host", take_port, 8080, False), None)


@case(user=1000, **WEB)
def a_low_port_needs_the_capability():
    fails("EACCES", listen)


@step
def is_listed(port):
    with open("/proc/thread-self/net/tcp") as table:
        return f":{port:04X} 00000000:0000 0A" in table.read()


@case(publish=["8080:80", "8081:80"])
def a_listener_that_ends_leaves_no_trace():
    """Nothing calls in between, so only the supervisor's own watch can have noticed."""
    for end in socket.socket.close, lambda sock: sock.shutdown(socket.SHUT_RD):
        server = switched(listen())
        assert is_listed(80)
        same(outside("host", is_listed, 8081), SUPERVISED)
        end(server)
        eventually(lambda: is_listed(80) or outside("host", is_listed, 8081), False)
        same(outside("sidecar", visit, SELF, 80), "ECONNREFUSED")
        same(outside("remote", visit, HOST, 8081), "ECONNREFUSED")


def relayed_listener(address=("0.0.0.0", 80)):
    """A host socket cannot be given this option."""
    server = socket.socket(family_of(address))
    server.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\1\1\1\0")
    server.bind(address), server.listen(4096)
    return relayed(server)


@case(on="ours", **WEB)
def a_relayed_server_sees_who_is_calling():
    server = relayed_listener(("::", 80))

    def caller(place, host, port):
        outside(place, visit, host, port, 0.1)
        sock, peer = server.accept()
        same(sock.getpeername(), peer)
        return peer[0].removeprefix("::ffff:")

    same(caller("remote", HOST, 8080), REMOTE)
    same(caller("remote", HOST6, 8080), REMOTE6)
    same(caller("sidecar", SELF, 80), SELF)
    same(caller("sidecar", "127.0.0.1", 80), "127.0.0.1")
    assert caller("host", "127.0.0.1", 8080) not in ("127.0.0.1", SELF)
    outside("remote", visit, HOST, 8080, 0.1)
    sock = socket.socket(fileno=raw("accept", server.fileno(), None, None))
    same(sock.getpeername()[0], "::ffff:" + REMOTE)


@step
def send_and_reset(host, port):
    with socket.create_connection((host, port)) as sock:
        sock.sendall(b"hello")
        time.sleep(0.3)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@case(on="ours", **WEB)
def a_relayed_client_that_has_reset_is_still_known():
    server = relayed_listener()
    outside("remote", send_and_reset, HOST, 8080)
    eventually(lambda: shell("ss -Htn state established"), "")
    same(server.accept()[1][0], REMOTE)


@step
def crowd(host, port, count):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    return len([echoes(dial((host, port))) for _ in range(count)])


@case(on="slirp4netns", publish=["8080:80", "8081:81"])
def a_switched_or_relayed_port_serves_a_crowd():
    def echo_once(server, held):
        while True:
            held.append(server.accept()[0])
            held[-1].send(held[-1].recv(5))

    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    for port, server in (8080, switched(listen())), (8081, relayed_listener(("0.0.0.0", 81))):
        background(echo_once, server, held := [])
        same(outside("remote", crowd, HOST, port, 900), 900)
        same({on_host(sock) for sock in held}, {port == 8080})


@case(
    on="our-veth",
    caps=["NET_ADMIN"],
    flags=["--udp"],
    publish=["8080:80", "8081:81", "8080:80/udp", "127.0.0.1:8081:81/udp"],
)
def no_port_answers_while_the_uplink_is_down():
    def answers():
        ways = [(visit, 8080), (visit, 8081), (visit_datagram, 8080), (visit_datagram, 8081)]
        return [outside("host", way, "127.0.0.1", port) == "hello" for way, port in ways]

    switched(serve(listen())), serve(relayed_listener(("0.0.0.0", 81)))
    switched(serve_datagrams(datagram(("0.0.0.0", 80))))
    kept(serve_datagrams(datagram(("0.0.0.0", 81))))
    route = shell("ip route show default").strip()
    link = route.split()[4]
    eventually(answers, [True] * 4)
    shell(f"ip link set {link} down")
    eventually(answers, [False] * 4)
    assert outside("remote", visit, HOST, 8080) != "hello"
    same(outside("remote", visit_datagram, HOST, 8080), "timeout")
    echoes(dial(("127.0.0.1", 80)))
    shell(f"ip link set {link} up; ip route add {route}")
    eventually(answers, [True] * 4)
    shell(f"ip link del {link}")
    eventually(answers, [False] * 4)


@case(on="ours", caps=["NET_ADMIN"], **WEB)
def the_firewall_holds_while_workers_leave():
    workers = [switched(serve(listen(reuse_port=True))) for _ in range(4)]
    rules = """table inet t { chain c {
        type filter hook input priority 0; tcp dport %d reject with tcp reset; }; }"""
    subprocess.run(["nft", rules % 80], check=True)
    while len(workers) > 1:
        stop(workers.pop(0))
        eventually(
            lambda: "hello" in [outside("remote", visit, HOST, 8080, 1) for _ in range(8)], False
        )
    subprocess.run(["nft", "flush ruleset; " + rules % 81], check=True)
    eventually(lambda: [outside("remote", visit, HOST, 8080, 1) for _ in range(8)], ["hello"] * 8)
