"""The container's own firewall judges the clients of its published ports."""

import select

from accepting import clients, hang_up
from kit import *
from published import relayed_listener

WEB = {"publish": ["8080:80", "8081:81", "8080:80/udp"], "caps": ["NET_ADMIN"]}
FRIEND, STRANGER = REMOTE, FAR_ECHO[0]  # two addresses of the remote machine


def set_rules(*rules, policy="accept", hook="filter hook input"):
    chain = f"chain c {{ type {hook} priority 0; policy {policy}; {'; '.join(rules)}; }}"
    subprocess.run(["nft", f"flush ruleset; table inet t {{ {chain}; }}"], check=True)


@step
def call_as(source, port, kind):
    sock = socket.socket(type=kind)
    clients.append(sock), sock.bind((source, 0)), sock.settimeout(0.5), sock.connect((HOST, port))
    return speak(-1)


@step
def speak(index):
    return clients[index].send(b"hello") and clients[index].recv(5).decode()


def serve_by_events(server):
    def echo(sock):
        while data := sock.recv(5):
            sock.send(data)

    def accept():
        while select.select([server], [], []):
            background(echo, server.accept()[0])

    background(accept)


def serve_each_way():
    """Returns the ways in which a client can come."""
    serve_by_events(listen()), serve_by_events(relayed_listener(("0.0.0.0", 81)))
    serve_datagrams(datagram(("0.0.0.0", 80)))
    return [(8080, socket.SOCK_STREAM), (8081, socket.SOCK_STREAM), (8080, socket.SOCK_DGRAM)]


def gets_in(source, ways):
    return [outside("remote", call_as, source, *way) == "hello" for way in ways]


def lets_only_the_friend_in(*rules, policy="accept"):
    ways = serve_each_way()
    set_rules(*rules, policy=policy)
    eventually(lambda: gets_in(FRIEND, ways), [True] * 3)
    same(gets_in(STRANGER, ways), [False] * 3), outside("remote", hang_up)


@case(**WEB)
def a_ban_holds():
    lets_only_the_friend_in(f"ip saddr {STRANGER} reject")


@case(**WEB)
def a_default_drop_holds_though_loopback_is_let_in():
    rules = "iif lo accept", "ct state established accept", f"ip saddr {FRIEND} accept"
    lets_only_the_friend_in(*rules, "icmpv6 type 133-136 accept", policy="drop")


@case(**WEB)
def an_allow_list_lets_its_members_in():
    lets_only_the_friend_in(f"ip saddr {FRIEND} accept", "th dport 80-81 drop")


@case(**WEB)
def a_later_ban_ends_only_its_own_connections():
    ways = serve_each_way()
    same(gets_in(FRIEND, ways) + gets_in(STRANGER, ways), [True] * 6)
    set_rules(f"ip saddr {STRANGER} reject")
    want = [True] * 3 + [False] * 3
    eventually(lambda: [outside("remote", speak, i) == "hello" for i in range(-6, 0)], want)
    outside("remote", hang_up)


@case(**WEB)
def a_redirect_is_not_skipped():
    seen, proxy = [], listen(("0.0.0.0", 4143))
    set_rules("tcp dport 80 redirect to :4143", hook="nat hook prerouting")
    serve(listen(), seen.append)
    assert outside("remote", visit, HOST, 8080, 0.3) != "hello" and not seen
    proxy.close()


@case(on="ours", but="host-listeners", **WEB)
def a_client_that_the_rules_let_in_gets_a_host_socket():
    set_rules(f"ip saddr {STRANGER} reject")
    switched(serve(listen())), reachable()


@case(on="ours", log="only the kernel can judge", **WEB)
def a_client_that_the_rules_might_refuse_is_refused():
    set_rules("tcp dport 80 numgen random mod 2 == 0 drop")
    serve(listen())
    assert "hello" not in [outside("remote", visit, HOST, 8080, 1) for _ in range(20)]
