"""The host's own routing and firewall apply to a switched connection, as they do to the stack's."""

import contextlib

from kit import *

TUNNEL, TUNNEL_END, UID = "198.18.0.1", "198.18.0.2", 1500
FAR = FAR_ECHO[0], 7204
servers = []


@step
def tell(port, word=""):
    """Serves word, or else the client's address."""
    servers.append(
        serve(listen(("0.0.0.0", port)), lambda s: s.send((word or s.getpeername()[0]).encode()))
    )


@step
def stop_telling():
    while servers:
        stop(servers.pop())


def told(address=FAR):
    sock = switched(dial(address))
    same(sock.getpeername(), address)
    return sock.recv(99).decode()


@contextlib.contextmanager
def second_link(script=""):
    outside("remote", tell, FAR[1])
    outside(
        "host",
        shell,
        f"""
        ip link add vpn0 type veth peer vpn0 netns remote; ip addr add {TUNNEL}/24 dev vpn0
        ip -n remote addr add {TUNNEL_END}/24 dev vpn0; ip -n remote link set vpn0 up
        ip link set vpn0 up; ip route add default via {TUNNEL_END} table 7; nft add table ip site
        {script}""",
    )
    try:
        yield
    finally:
        outside(
            "host",
            shell,
            "nft delete table ip site; ip link del vpn0; ip rule del pref 70 2>&1 || :",
        )
        outside("host", stop_telling)


def chain(kind, hook, priority, rule):
    return f"nft 'table ip site {{ chain {hook} {{ type {kind} hook {hook} priority {priority}; {rule}; }}; }}'\n"


@case(on="slirp4netns")
def a_mark_sends_the_users_traffic_into_a_vpn():
    marks = chain("route", "output", -150, f"meta skuid {UID} meta mark set 7")
    marks += chain("nat", "postrouting", 90, "oifname vpn0 masquerade")
    with second_link():
        same(told(), HOST)
        outside("host", shell, marks + "ip rule add pref 70 fwmark 7 table 7")
        same(told(), TUNNEL)


@case(on="slirp4netns")
def a_transparent_proxy_gets_the_connection():
    with second_link(chain("nat", "output", -110, f"tcp dport {FAR[1]} redirect to :7205")):
        outside("host", tell, 7205, "proxy"), same(told(), "proxy")


@case(on="slirp4netns")
def a_service_address_is_translated_to_another_link():
    rules = chain(
        "nat", "output", -110, f"ip daddr 10.96.0.9 tcp dport 443 dnat to {TUNNEL_END}:{FAR[1]}"
    )
    with second_link(rules + chain("nat", "postrouting", 90, "oifname vpn0 masquerade")):
        same(told(("10.96.0.9", 443)), TUNNEL)


@case(on="slirp4netns")
def a_connection_follows_the_hosts_route_to_another_link():
    with second_link():
        sock = echoes(switched(dial(FAR_ECHO)))
        outside("remote", shell, f"ip route add {HOST} via {TUNNEL}")
        outside("host", shell, f"ip route add {FAR[0]} via {TUNNEL_END}")
        echoes(sock)


@case(on="slirp4netns")
def a_server_sees_nothing_of_a_switch_that_is_undone():
    """The child's copy is found only after the host socket has sent its SYN."""
    outside("remote", count_clients, 7206)
    sock = socket.socket()
    if not (child := os.fork()):
        time.sleep(100)
    sock.connect((REMOTE, 7206)), echoes(kept(sock)), os.kill(child, 9)
    same(outside("remote", counted), 1), outside("remote", stop_telling)


clients = []


@step
def count_clients(port):
    clients.clear(), servers.append(serve(listen(("0.0.0.0", port)), clients.append))


@step
def counted():
    return len(clients)
