"""Between nodes, traffic stays in a tunnel that may encrypt it."""

import contextlib
import fcntl
import os
import select
import struct
import threading

import pytest
from support import need
from test_cluster import Site
from testbed.etcd import Etcd
from testbed.nodes import Lan

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 1, 0x1000


@contextlib.contextmanager
def vpn(*places):
    """A tun device in each of two namespaces, at 172.31.0.1 and .2, and a thread between them."""
    ends, done = [], threading.Event()
    for number, place in enumerate(places, 1):
        with place.inside():
            ends.append(os.open("/dev/net/tun", os.O_RDWR))
            fcntl.ioctl(ends[-1], TUNSETIFF, struct.pack("16sH22x", b"vpn", IFF_TUN | IFF_NO_PI))
        place.sh(f"ip addr add 172.31.0.{number}/24 dev vpn")

    def carry():
        while not done.is_set():
            for end in select.select(ends, [], [], 0.05)[0]:
                with contextlib.suppress(OSError):
                    os.write(ends[1 - ends.index(end)], os.read(end, 65536))

    for place in places:
        place.sh("ip link set vpn up")
    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield
    finally:
        done.set(), thread.join()
        for end in ends:
            os.close(end)


@pytest.fixture
def lan():
    need("etcd", "openssl")
    with Lan() as made:
        yield made


def make_pair(lan, *flags, **options):
    etcd = Etcd(lan)
    caller, server = (Site(lan, *etcd.client_flags, *flags, **options) for _ in range(2))
    caller.finds(server.address, "host")
    return caller, server


def stays_in_tunnel(caller, server):
    caller.finds(server.address, "overlay")
    kept = caller.daemon.ask("GET", "status")[1]["containers"][0]["kept"]
    return any("tunnel" in entry["reason"] for entry in kept)


def route_into_vpn(caller, server):
    for here, there in (caller, server), (server, caller):
        here.node.engine.sh(f"ip route add {there.ip} dev vpn")


@pytest.mark.parametrize("rootless", [False, True])
def test_a_route_into_a_tunnel(lan, rootless):
    caller, server = make_pair(lan, rootless=rootless, routed=True)
    with vpn(caller.node.engine, server.node.engine):
        route_into_vpn(caller, server)
        assert stays_in_tunnel(caller, server)
    caller.finds(server.address, "host")


@pytest.mark.parametrize(("rootless", "routed"), [(False, False), (True, True)])
def test_a_tunnel_of_the_hosts_under_the_vxlan(lan, rootless, routed):
    caller, server = make_pair(lan, rootless=rootless, routed=routed)
    with vpn(caller.node, server.node):
        for here, there, number in (caller, server, 2), (server, caller, 1):
            here.node.engine.sh(f"""
                bridge fdb append 00:00:00:00:00:00 dev vxlan0 dst 172.31.0.{number}
                bridge fdb del 00:00:00:00:00:00 dev vxlan0 dst {there.node.address}""")
        assert stays_in_tunnel(caller, server)


def test_an_ipsec_policy_for_the_vxlan(lan):
    caller, server = make_pair(lan, rootless=True, routed=True)
    ends = f"src 10.0.2.100 dst {server.node.address}"
    caller.node.engine.sh(f"ip xfrm policy add {ends} dir out tmpl proto esp level use")
    assert stays_in_tunnel(caller, server)


def test_a_tunnel_that_leads_elsewhere_does_not_count(lan):
    etcd = Etcd(lan)
    caller, server = (Site(lan, *etcd.client_flags, routed=True) for _ in range(2))
    with vpn(caller.node, server.node):
        caller.finds(server.address, "host")


def test_the_user_can_choose_to_skip_it(lan):
    etcd = Etcd(lan)
    flags = [*etcd.client_flags, "--skip-tunnels"]
    caller, server = (Site(lan, *flags, routed=True) for _ in range(2))
    with vpn(caller.node, server.node):
        route_into_vpn(caller, server)
        caller.finds(server.address, "host")
