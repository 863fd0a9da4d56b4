"""What cuts off or slows a container's own network does so for switched sockets too."""

import ctypes
import platform
import re
import socket
import struct
import time

import kit
import pytest
from kit import ECHO, ECHO6, FAR_ECHO
from puppet import Puppet
from support import need, python
from testbed import world
from testbed.bridge import Engine
from testbed.container import Container, Spec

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
        puppet.do(f"hold({ECHO}), hold({ECHO6}), held.update({{{inside}: dial({inside})}})")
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
        (output("policy drop; meta skuid 1234 accept"), []),
        (f"iptables -A INPUT -s {FAR_ECHO[0]} -j DROP", [ECHO]),
        (f"ip rule add to {FAR_ECHO[0]} dport 7000 prohibit", [ECHO]),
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


INNOCENT = """-A INPUT -f -j DROP
-A INPUT -p tcp --tcp-flags FIN,RST FIN,RST -j DROP
-A INPUT -p tcp ! --syn -m conntrack --ctstate NEW -j DROP
-A INPUT -m iprange --src-range 203.0.113.1-203.0.113.9 -j DROP
-A INPUT -m recent --name bad --rcheck --seconds 60 -j DROP
-A INPUT -m pkttype --pkt-type broadcast -j DROP
-A INPUT -p tcp -m connlimit --connlimit-above 100 -j REJECT
-A INPUT -m string --algo bm --string nothing -j DROP
-A OUTPUT -m owner --uid-owner 1234 -j DROP
-A OUTPUT -j LOG"""


@pytest.mark.parametrize("tool", ["iptables", "iptables-legacy"])
def test_rules_that_match_nothing_end_nothing(tool):
    need("nft", tool)
    with Puppet(caps=["NET_ADMIN", "NET_RAW"]) as puppet:
        puppet.do(f"hold({ECHO}), hold({FAR_ECHO})")
        puppet.sh("""nft 'table inet k { set b { type ipv4_addr; flags dynamic,timeout; }
                chain p { type filter hook prerouting priority 0; ip saddr @b drop
                    fib saddr . iif oif missing drop; limit rate over 9999/second drop; }; }'
            ip xfrm policy add dst 0.0.0.0/0 proto udp dport 1701 dir out action block""")
        rules = f"*filter\n{INNOCENT}\n-A INPUT -s {FAR_ECHO[0]} -j DROP\nCOMMIT"
        script = f"XTABLES_LOCKFILE=/tmp/lock {tool}-restore <<END\n{rules}\nEND"
        assert puppet.do(f"shell({script!r})") == ""
        puppet.loses(FAR_ECHO)
        time.sleep(0.1)
        assert puppet.do(f"is_alive({ECHO})") is True


def test_a_firewall_that_is_built_rule_by_rule_ends_nothing():
    need("nft")
    with Puppet() as puppet:
        puppet.do(f"hold({ECHO}), hold({FAR_ECHO})")
        rules = ["tcp dport 1 accept"] * 6 + [f"ip daddr {ECHO[0]} accept"]
        steps = "".join(f"sleep 0.05; echo add rule inet k o {rule};" for rule in rules)
        puppet.sh(f"{{ echo {output('policy drop')[4:]}; {steps} }} | nft -i >/dev/null")
        puppet.loses(FAR_ECHO)
        assert puppet.do(f"is_alive({ECHO})") is True


def test_a_ban_in_an_ip_set_ends_the_connection():
    need("ipset", "iptables")
    with Puppet() as puppet:
        puppet.do(f"hold({ECHO}), hold({FAR_ECHO}), hold({ECHO6})")
        puppet.sh("""ipset create banned hash:ip; ip6tables -P INPUT DROP
            iptables -A INPUT -m set --match-set banned src -j DROP""")
        puppet.loses(ECHO6)
        puppet.sh(f"ipset add banned {FAR_ECHO[0]}")  # for which there is no event
        puppet.loses(FAR_ECHO)
        assert puppet.do(f"is_alive({ECHO})") is True


LEAVERS = """
def leave():
    raw("unshare", 0x40000000)

def itself():
    leave()

def child():
    if os.fork():
        time.sleep(0.1), sock.close(), time.sleep(1000)
    raw("unshare", 0x20000)  # the mount namespace too
    leave()

def orphan():
    if os.fork():
        sock.close(), time.sleep(1000)
    if os.fork():
        os._exit(0)
    child()

def leader():
    threading.Thread(target=watch).start()
    libc.pthread_exit(None)

def watch():
    time.sleep(0.2), print("ready"), sock.settimeout(10), print(attempt(sock.recv, 1))

sock = switched(echoes(dial()))
globals()[sys.argv[1]]()
watch()
"""


@pytest.mark.parametrize("who", ["itself", "child", "orphan", "leader"])
def test_a_kill_switch_finds_a_process_that_has_left(who):
    need("nft")
    if who == "leader" and tuple(map(int, platform.release().split(".")[:2])) < (6, 9):
        pytest.skip("needs PIDFD_THREAD")
    with Puppet() as neighbour:
        neighbour.do(f"hold({ECHO})")
        spec = Spec(profile=neighbour.daemon.profile(), caps=CAPS)
        script = f"print(); input(); sys.argv[1:] = [{who!r}]\n{LEAVERS}"
        with Container(spec, python(script)) as box:
            box.readline()
            with box.inside():
                box.say("")
                assert box.readline().strip() == "ready"
                kit.shell(output("policy drop"))
            assert box.readline().strip() in ("ECONNRESET", "b''")
        assert neighbour.do(f"is_alive({ECHO})") is True


def test_a_kill_switch_holds_once_the_daemon_has_descriptors_again():
    need("nft")
    limit = f"setpriv --reuid={world.UID} --regid={world.UID} --clear-groups prlimit -p"
    with Puppet() as puppet:
        puppet.do(f"hold({ECHO})")
        world.sh(f"{limit} {puppet.daemon.worker} --nofile=8:")
        puppet.sh(output("policy drop"))
        world.wait_until(lambda: "will keep trying" in puppet.daemon.log, "a warning")
        world.sh(f"{limit} {puppet.daemon.worker} --nofile=1024:")
        puppet.loses(ECHO)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="has the number of a system call")
def test_an_xdp_program_on_the_uplink_counts():
    passes = ctypes.create_string_buffer(struct.pack("<BBhi BBhi", 0xB7, 0, 0, 2, 0x95, 0, 0, 0))
    licence = ctypes.create_string_buffer(b"GPL")
    request = struct.pack("IIQQ104x", 6, 2, ctypes.addressof(passes), ctypes.addressof(licence))
    with (
        Puppet(network="veth") as puppet,
        open(kit.raw("syscall", 321, 5, request, 128)) as program,
    ):
        assert puppet.side() == "host"
        name = uplink(puppet)
        with puppet.box.inside(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as netlink:
            link = struct.pack("4xi8x", socket.if_nametoindex(name))
            xdp = struct.pack("HHHHi", 12, 0x8000 | 43, 8, 1, program.fileno())  # IFLA_XDP_FD
            netlink.send(struct.pack("IHH8x", 44, 19, 1) + link + xdp)  # RTM_SETLINK
        puppet.keeps(ECHO, "(tc)")


@pytest.mark.parametrize(
    "change",
    [
        "ip link set tap0 mtu 1300",
        f"ip route add {FAR_ECHO[0]} via 10.0.2.2 mtu 1300",
        f"ip route add {FAR_ECHO[0]} via 10.0.2.2 advmss 1260",
    ],
    ids=["link", "route", "advmss"],
)
def test_a_lowered_mtu_holds_in_both_directions(change):
    def segment_sizes(address):
        """The largest that the container's socket sends, and that its peer does."""
        puppet.do(f"hold({address})")
        port = puppet.do(f"held[{address}].getsockname()[1]")
        with world.remote():
            peer = re.search(r" mss:(\d+)", kit.shell(f"ss -Hti dport = :{port}"))
        return puppet.do(f"held[{address}].getsockopt(6, socket.TCP_MAXSEG)"), int(peer[1])

    with Puppet() as puppet:
        usual = segment_sizes(FAR_ECHO)
        puppet.sh(change)
        assert max(segment_sizes(FAR_ECHO)) <= 1260 < min(usual)
        assert (segment_sizes(ECHO) == usual) is ("route" in change)


def test_a_lowered_mtu_holds_for_a_published_port():
    def segment_size():
        with world.remote(), socket.create_connection((world.HOST, 8080)) as client:
            return kit.echoes(client).getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)

    with Puppet("--publish=8080:80") as puppet:
        puppet.do("switched(serve(listen()))")
        usual = segment_size()
        puppet.sh("ip link set tap0 mtu 1300")
        kit.eventually(lambda: segment_size() <= 1260 < usual, True)
        puppet.sh("ip link set tap0 mtu 1500")
        kit.eventually(segment_size, usual)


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
