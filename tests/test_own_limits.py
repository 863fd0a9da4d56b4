"""What cuts off or slows a container's own network does so for switched sockets too."""

import socket
import time

import kit
import pytest
from kit import ECHO, ECHO6, FAR_ECHO
from puppet import Puppet
from support import need
from testbed import world
from testbed.bridge import Engine

CAPS = ["NET_ADMIN", "SYS_ADMIN"]
ROUTE = "ip link set own up; ip addr add 10.0.2.100/24 dev own; ip route add default via 10.0.2.2"
NESTED = """unshare -n sleep 1000 >/dev/null &
    while [ $(readlink /proc/$!/ns/net) = $(readlink /proc/$$/ns/net) ]; do sleep 0.01; done
    ip link add own type veth peer other netns $!
    nsenter -t $! -n sh -ec 'ip link set other up; ip addr add 10.0.2.2/24 dev other
        ip link add one up type veth peer two; ip link set two up; ip route add default dev one'"""


def make_tap(puppet, name="own"):
    """Programs in the test bed's containers have no /dev/net/tun, so this lends one."""
    if not (world.ROOT / "tun").exists():
        world.sh(f"mknod -m 666 {world.ROOT}/tun c 10 200")
    request = f"struct.pack('16sH22x', b'{name}', 2)"
    tun = f"os.open('{world.ROOT}/tun', os.O_RDWR)"
    assert puppet.do(f"bool(__import__('fcntl').ioctl({tun}, 0x400454CA, {request}))") is True


def uplink(puppet):
    return puppet.sh("ip -o route show default").split(" dev ")[1].split()[0]


@pytest.mark.parametrize("before", ["none", "slirp4netns", "pasta", "veth"])
@pytest.mark.parametrize("kind", ["tap", "veth"])
def test_a_link_of_its_own_making_is_no_way_out(before, kind):
    need("pasta")
    with Puppet(network=before, caps=CAPS) as puppet, Puppet() as neighbour:
        assert neighbour.side() == "host"
        if before != "none":
            assert puppet.side() == "host"
            puppet.sh(f"ip link del {uplink(puppet)}")
        if kind == "tap":
            make_tap(puppet)
        else:
            assert puppet.do(f"shell({NESTED!r})") == ""
        assert puppet.do(f"shell({ROUTE!r})") == ""
        for _ in range(5):
            puppet.keeps(FAR_ECHO, "through an uplink")
            time.sleep(0.03)


@pytest.mark.parametrize("network", ["slirp4netns", "pasta", "veth"])
def test_deleting_the_uplink_ends_all_but_local_connections(network):
    need(network if network != "veth" else "nft")
    inside = ("127.0.0.1", 80)
    with Puppet("--publish=8080:80", network=network) as puppet:
        puppet.do("switched(serve(listen()))")
        puppet.do(f"hold({ECHO}), hold({ECHO6}), hold({inside})")
        with world.remote():
            client = kit.echoes(socket.create_connection((world.HOST, 8080)))
        with client:
            puppet.sh(f"ip link del {uplink(puppet)}")
            puppet.loses(ECHO), puppet.loses(ECHO6)
            kit.fails("ECONNRESET", client.recv, 1)
        assert puppet.do(f"is_alive({inside})") is True


def test_a_network_that_is_connected_again_is_used():
    with Engine() as engine, Puppet(engine=engine) as puppet:
        puppet.do(f"hold({ECHO})")
        engine.sh(f"ip link del {engine.sh('ip -br link show master br1').partition('@')[0]}")
        puppet.loses(ECHO)
        puppet.box.connect("slirp4netns")
        assert puppet.do(f"call({ECHO})") == "host"


def output(rules):
    return f"nft 'table inet k {{ chain o {{ type filter hook output priority 0; {rules}; }}; }}'"


@pytest.mark.parametrize(
    ("change", "spared"),
    [
        (output("policy drop"), []),
        (output(f"ip daddr {FAR_ECHO[0]} reject"), [ECHO]),
        (output(f"policy drop; ip daddr {ECHO[0]} ct state established accept"), [ECHO]),
        (f"iptables -A INPUT -s {FAR_ECHO[0]} -j DROP", [ECHO]),
        (f"ip route add unreachable {FAR_ECHO[0]}", [ECHO]),
        (
            f"ip tuntap add vpn mode tun; ip link set vpn up; ip route add {FAR_ECHO[0]} dev vpn",
            [ECHO],
        ),
        (f"ip xfrm policy add dst {FAR_ECHO[0]} dir out action block", [ECHO]),
        ("ip link set tap0 down", []),
    ],
)
def test_a_kill_switch_ends_the_connections_that_it_covers(change, spared):
    need("nft", "iptables")
    with Puppet() as puppet:
        puppet.do(f"hold({ECHO}), hold({FAR_ECHO})")
        puppet.sh(change)
        puppet.loses(FAR_ECHO)
        assert puppet.side(FAR_ECHO) == "container"
        assert puppet.do(f"is_alive({ECHO})") is (ECHO in spared)


@pytest.mark.parametrize("qdisc", ["root tbf rate 8mbit burst 128k latency 2s", "ingress"])
@pytest.mark.parametrize("network", ["slirp4netns", "pasta", "veth"])
def test_traffic_control_on_the_uplink_holds_for_new_connections(network, qdisc):
    need("tc", network if network != "veth" else "nft")
    with Puppet(network=network) as puppet:
        puppet.do(f"hold({ECHO})")
        puppet.sh(f"tc qdisc add dev {uplink(puppet)} {qdisc}")
        puppet.keeps(ECHO, "(tc)")
        puppet.sh(f"tc qdisc del dev {uplink(puppet)} {qdisc.split()[0]}")
        puppet.becomes("host")
        assert puppet.do(f"is_alive({ECHO})") is True


def test_the_hosts_end_of_a_veth_counts():
    need("tc", "nft")
    with Puppet(network="veth") as puppet:
        assert puppet.side() == "host"
        world.sh("tc qdisc add dev ctr2 root tbf rate 8mbit burst 128k latency 2s")
        puppet.keeps(ECHO, "(tc)")
        world.sh("tc qdisc del dev ctr2 root")
        puppet.becomes("host")
        puppet.do(f"hold({ECHO})")
        world.sh("ip link set ctr2 down")
        puppet.keeps(ECHO, "through an uplink")
        puppet.loses(ECHO)


TBF = "tc qdisc add dev {0} root tbf rate 8mbit burst 128k latency 2s"
HTB = """tc qdisc add dev {0} root handle 1: htb default 1
    tc class add dev {0} parent 1: classid 1:1 htb rate 8mbit quantum 60000"""


@pytest.mark.parametrize(
    ("network", "limit", "outside"),
    [
        ("slirp4netns", TBF, False),
        ("pasta", HTB, False),
        ("veth", TBF, False),
        ("bridge", HTB, False),
        ("bridge", TBF, True),
    ],
    ids=["slirp4netns", "pasta", "veth", "bridge", "bridge-port"],
)
def test_a_rate_limit_holds_for_a_published_port(network, limit, outside):
    need("tc", "nft", "pasta")
    with (
        Engine() as engine,
        Puppet(
            "--publish=8080:80", engine=engine if network == "bridge" else None, network=network
        ) as puppet,
    ):
        puppet.do(
            "(seen := []), switched(serve(listen(), lambda s: seen.append(s.getpeername()[0])))"
        )
        if outside:
            engine.sh(limit.format(engine.sh("ip -br link show master br1").partition("@")[0]))
        else:
            puppet.sh(limit.format(uplink(puppet)))
        puppet.keeps(ECHO, "(tc)")
        with world.remote(), socket.create_connection((world.HOST, 8080), 30) as client:
            began, left = time.monotonic(), 1_000_000
            kit.background(client.sendall, bytes(left))
            while left:
                left -= len(data := client.recv(left))
                assert data
        assert time.monotonic() - began > 0.6  # load can only make it take longer
        assert puppet.do("seen") == [world.REMOTE]
