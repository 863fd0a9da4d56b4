"""Rules in an engine's network namespace hold, and those that engines make cost no speed."""

import contextlib
import json
import random
import socket
import subprocess

import kit
import pytest
from kit import ECHO, ECHO6, FAR_ECHO
from puppet import Puppet
from support import need
from testbed import world
from testbed.bridge import Engine

REASON = "engine's network namespace"
FAR, OWN, SUBNET = FAR_ECHO[0], "10.88.1.2", "10.88.1.0/24"
SERVICE = ("10.96.0.10", 80)
MASQUERADE = "chain leaving { type nat hook postrouting priority 100; oifname tap0 masquerade; }"


def table(chains):
    return f"nft -f - <<'END'\ntable inet t {{\n{chains}\n}}\nEND"


def hook(name, rules, kind="filter", priority=0):
    return f"chain {name} {{ type {kind} hook {name} priority {priority}; {rules}; }}\n"


def iptables(lines):
    return "\n".join(f"iptables {line.strip()}" for line in lines.strip().splitlines())


@pytest.fixture(scope="module")
def site():
    need("nft", "iptables", "tc")
    with Engine() as engine, Puppet(engine=engine) as puppet:
        puppet.engine = engine
        yield puppet


@pytest.fixture
def puppet(site):
    site.engine.sh(f"nft 'flush ruleset; table inet engine {{ {MASQUERADE}; }}'")
    site.becomes("host", FAR_ECHO)
    return site


NETAVARK = table(f"""
    chain dnat_ports {{ tcp dport 7000 meta mark set 0x2000 dnat ip to {OWN}:80; }}
    chain isolation {{ iifname br1 oifname br2 drop; }}
    chain subnet {{ ip daddr {SUBNET} accept; ip daddr != 224.0.0.0/4 masquerade; }}
    {hook("prerouting", "fib daddr type local jump dnat_ports", "nat", -100)}
    {
    hook(
        "postrouting",
        f"meta mark & 0x2000 == 0x2000 masquerade; ip saddr {SUBNET} jump subnet",
        "nat",
        100,
    )
}
    {
    hook(
        "forward",
        f'''policy drop; ct state invalid drop; ct mark & 0x1000 == 0x1000 accept
        jump isolation; ip daddr {SUBNET} ct state established,related accept
        ip saddr {SUBNET} accept''',
    )
}""")
DOCKER = iptables(f"""
    -t raw -A PREROUTING -d {OWN} ! -i br1 -j DROP
    -t raw -A PREROUTING -d 127.0.0.1 ! -i lo -p tcp --dport 7000 -j DROP
    -t nat -N DOCKER
    -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
    -t nat -A DOCKER ! -i br1 -p tcp --dport 7000 -j DNAT --to-destination {OWN}:80
    -t nat -A POSTROUTING -s {SUBNET} ! -o br1 -j MASQUERADE
    -N DOCKER-USER
    -N ISOLATION
    -A ISOLATION -o br2 -j DROP
    -P FORWARD DROP
    -A FORWARD -j DOCKER-USER
    -A FORWARD -o br1 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
    -A FORWARD -i br1 ! -o br1 -j ISOLATION
    -A FORWARD ! -i br1 -o br1 -j DROP
    -A FORWARD -i br1 -j ACCEPT""")
KUBE_IPTABLES = iptables(f"""
    -t nat -N SERVICES
    -t nat -N NODEPORTS
    -t nat -A PREROUTING -m comment --comment portals -j SERVICES
    -t nat -A SERVICES -d {SERVICE[0]} -p tcp -m tcp --dport 80 -j DNAT --to-destination {FAR}:7000
    -t nat -A SERVICES -m addrtype --dst-type LOCAL -j NODEPORTS
    -t nat -A NODEPORTS -p tcp -m multiport --dports 7000,7001 -j MARK --or-mark 0x4000
    -t nat -N MASQ
    -t nat -A POSTROUTING -j MASQ
    -t nat -A MASQ -m mark ! --mark 0x4000/0x4000 -j RETURN
    -t nat -A MASQ -j MARK --xor-mark 0x4000
    -t nat -A POSTROUTING -s {OWN} ! -d 224.0.0.0/4 -j MASQUERADE --random-fully
    -A FORWARD -m conntrack --ctstate NEW -d 10.96.0.11 -p tcp --dport 80 -j REJECT
    -A FORWARD -m conntrack --ctstate INVALID -j DROP""")
KUBE_NFTABLES = table(f"""
    chain service {{ meta l4proto tcp dnat ip to {FAR}:7000; }}
    chain refuse {{ reject; }}
    set cluster_ips {{ type ipv4_addr; elements = {{ {SERVICE[0]} }}; }}
    map service_ips {{ type ipv4_addr . inet_proto . inet_service : verdict
        elements = {{ {SERVICE[0]} . tcp . 80 : goto service }}; }}
    map no_endpoints {{ type ipv4_addr . inet_proto . inet_service : verdict
        elements = {{ 10.96.0.11 . tcp . 80 : goto refuse }}; }}
    {hook("prerouting", "ip daddr . meta l4proto . th dport vmap @service_ips", "nat", -100)}
    {hook("postrouting", f"ip saddr {OWN} masquerade", "nat", 100)}
    {
    hook(
        "forward",
        '''ct state new ip daddr . meta l4proto . th dport vmap @no_endpoints
        ct state new ip daddr @cluster_ips reject''',
    )
}""")


POLICY = iptables(f"""
    -t nat -A POSTROUTING -m mark --mark 0x4000/0x4000 -j RETURN
    -t nat -A POSTROUTING -s {SUBNET} -j MASQUERADE
    -N ALLOWED
    -N POD
    -A POD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
    -A POD -j ALLOWED
    -A POD -m mark ! --mark 0x10000/0x10000 -j REJECT
    -A POD -j MARK --set-xmark 0/0x10000
    -A POD -j MARK --set-xmark 0x20000/0x20000
    -A FORWARD -s {OWN} -j POD
    -A FORWARD -s {OWN} -m physdev --physdev-is-bridged -j POD
    -A FORWARD -m mark --mark 0x20000/0x20000 -j ACCEPT
    -A FORWARD -s {OWN} -j DROP""")


def test_a_network_policy_is_followed_through_its_marks_and_ip_sets(puppet):
    need("ipset")
    puppet.engine.sh(f"""nft flush ruleset\n{POLICY}
        ipset create allowed hash:net; ipset add allowed 198.51.100.0/24
        iptables -A ALLOWED -m set --match-set allowed dst -j MARK --set-xmark 0x10000/0x10000""")
    puppet.keeps(ECHO, REASON)
    assert [puppet.do(f"call({each})") for each in (ECHO, FAR_ECHO)] == ["ECONNREFUSED", "host"]
    # A set changes without an event.
    puppet.engine.sh(f"ipset add allowed {FAR} nomatch; ipset add allowed {ECHO[0]}")
    puppet.becomes("host", ECHO), puppet.keeps(FAR_ECHO, REASON)


def test_an_ip_set_of_another_type_may_match(puppet):
    need("ipset")
    puppet.engine.sh(f"""ipset create one hash:ip; ipset add one {FAR}
        ipset create all list:set; ipset add all one
        iptables -A FORWARD -m set --match-set all dst -j DROP""")
    puppet.keeps(FAR_ECHO, REASON)


@pytest.mark.parametrize("rules", [NETAVARK, DOCKER], ids=["netavark", "docker"])
def test_an_engines_own_rules_leave_traffic_switched(puppet, rules):
    puppet.engine.sh("nft flush ruleset")
    puppet.keeps(ECHO, REASON)  # nothing masquerades
    puppet.engine.sh(rules)
    puppet.becomes("host")
    assert puppet.do(f"call({ECHO})") == "host"


@pytest.mark.parametrize("rules", [KUBE_IPTABLES, KUBE_NFTABLES], ids=["iptables", "nftables"])
def test_a_cluster_ip_is_translated(puppet, rules):
    puppet.engine.sh("nft flush ruleset\n" + rules)
    puppet.keeps(SERVICE, REASON)
    assert puppet.do(f"call({SERVICE})") == "container"
    assert puppet.do("call(('10.96.0.11', 80))") == "ECONNREFUSED"
    assert puppet.do(f"call({ECHO})") == "host"


class CniEngine(Engine):
    """Has the real CNI plugins connect its containers."""

    def plug(self, container, plugin, **settings):
        env = {
            "PATH": world.PATH,
            "CNI_PATH": "/usr/lib/cni",
            "CNI_COMMAND": "ADD",
            "CNI_CONTAINERID": container.name,
            "CNI_NETNS": f"/proc/{container.pid}/ns/net",
            "CNI_IFNAME": "eth0",
        }
        config = {"cniVersion": "1.0.0", "name": "n", "type": plugin, **settings}
        with self.inside():
            output = subprocess.check_output(
                [f"/usr/lib/cni/{plugin}"], input=json.dumps(config), env=env, text=True
            )
        return json.loads(output)

    def _join(self, container, *_):
        self.sh("nft flush ruleset")
        ipam = {"type": "host-local", "dataDir": str(self.folder), "subnet": SUBNET}
        self.result = self.plug(container, "bridge", isDefaultGateway=True, ipMasq=True, ipam=ipam)
        ports = [{"hostPort": ECHO[1], "containerPort": 80, "protocol": "tcp"}]
        self.plug(
            container, "portmap", prevResult=self.result, runtimeConfig={"portMappings": ports}
        )
        self.plug(container, "firewall", prevResult=self.result, backend="iptables")
        return contextlib.nullcontext()


def test_the_cni_plugins_leave_traffic_switched_until_one_limits_it():
    need("/usr/lib/cni/bridge", "iptables")
    with CniEngine() as engine, Puppet(engine=engine) as puppet:
        assert puppet.do(f"call({ECHO})") == "host"
        limit = {"ingressRate": 8_000_000, "ingressBurst": 1_000_000}
        engine.plug(puppet.box, "bandwidth", prevResult=engine.result, **limit)
        puppet.keeps(ECHO, "(tc)")


def test_the_rules_of_an_engine_behind_the_engine_count():
    """As for a Kubernetes node that runs in a rootless container."""
    with Engine() as outer, Engine() as inner:
        inner.sh(f"""ip link del tap0; ip link add tap0 type veth peer node netns {outer.pid}
            ip link set tap0 up; ip addr add 10.77.0.2/24 dev tap0; ip route add default via 10.77.0.1""")
        outer.sh("ip link set node up; ip addr add 10.77.0.1/24 dev node")
        with Puppet(engine=inner) as puppet:
            assert puppet.do(f"call({FAR_ECHO})") == "host"
            outer.sh(table(hook("forward", f"ip saddr 10.77.0.2 ip daddr {FAR} reject")))
            puppet.keeps(FAR_ECHO, REASON)
            assert puppet.do(f"call({FAR_ECHO})") == "ECONNREFUSED"
            assert puppet.side() == "host"


ONLY_FAR = {
    "reject": table(hook("forward", f"ip daddr {FAR} reject")),
    "iptables": f"iptables -A FORWARD -d {FAR} -p tcp -m multiport --dports 1,6999:7001 -j REJECT",
    "reply": table(hook("forward", f"ip saddr {FAR} ct state established drop")),
    "raw-reply": table(
        hook("prerouting", f"ip saddr {FAR} ip daddr 10.0.2.100 drop", priority=-300)
    ),
    "policy": table(
        hook(
            "forward",
            f"policy drop; ip6 daddr ::/0 accept; ip saddr != {FAR} ip daddr != {FAR} accept",
        )
    ),
    "element-limit": table(
        f"set few {{ type ipv4_addr; limit rate 1/hour; elements = {{ {FAR} }}; }}\n"
        + hook("forward", f"ip daddr @few accept; ip daddr {FAR} drop")
    ),
    "element-quota": table(
        f"set few {{ type ipv4_addr; quota 1 kbytes; elements = {{ {FAR} }}; }}\n"
        + hook("forward", f"ip daddr @few accept; ip daddr {FAR} drop")
    ),
    "later-mark": table(
        hook("postrouting", "meta mark 1 drop") + hook("forward", f"ip daddr {FAR} meta mark set 1")
    ),
    "limit": table(hook("forward", f"ip daddr {FAR} limit rate over 1 mbytes/second drop")),
    "interval": table(hook("forward", "ip daddr { 10.0.0.0/16, 198.51.100.0/24 } drop")),
    "ranges": table(hook("forward", f"ip daddr . tcp dport {{ {FAR} . 6000-8000 }} drop")),
    "redirect": table(hook("prerouting", f"ip daddr {FAR} tcp dport 7000 redirect to :1", "nat")),
    "snat": table(hook("postrouting", f"ip daddr {FAR} snat to 10.0.2.7", "nat", 50)),
    "unknown": f"iptables -A FORWARD -d {FAR} -m string --algo bm --string x -j DROP",
    "bridge": f"nft 'table bridge b {{ {hook('input', f'ip daddr {FAR} drop')} }}'",
}


@pytest.mark.parametrize("name", ONLY_FAR)
def test_a_rule_keeps_only_what_it_may_apply_to(puppet, name):
    puppet.engine.sh(ONLY_FAR[name])
    puppet.keeps(FAR_ECHO, REASON)
    assert (puppet.side(ECHO), puppet.side(ECHO6)) == ("host", "host")


def test_a_mark_counts_only_if_it_may_change_the_route(puppet):
    """Calico's first rule clears some bits of the mark, and later ones set them."""
    puppet.engine.sh(f"""iptables -t raw -A PREROUTING -j MARK --set-xmark 0/0xf0000
        iptables -t raw -A PREROUTING -d {FAR} -j MARK --set-xmark 0x40000/0x40000""")
    assert puppet.do(f"call({FAR_ECHO})") == "host"
    puppet.engine.sh("ip rule add pref 9 fwmark 0x40000 prohibit")
    try:
        puppet.keeps(FAR_ECHO, REASON)
        assert puppet.side(ECHO) == "host"
    finally:
        puppet.engine.sh("ip rule del pref 9")


def test_a_dormant_table_does_nothing(puppet):
    puppet.engine.sh(table("flags dormant\n" + hook("forward", "drop")))
    assert puppet.do(f"call({ECHO})") == "host"
    puppet.engine.sh("nft 'add table inet engine { flags dormant; }'")  # so nothing masquerades
    puppet.keeps(ECHO, REASON)


@pytest.mark.parametrize(
    ("family", "rules", "cut", "spared"),
    [
        ("bridge", hook("input", "meta protocol arp drop"), ECHO, ECHO6),
        ("bridge", hook("output", "ether type arp drop"), ECHO, ECHO6),
        ("arp", hook("input", "arp operation request drop"), ECHO, ECHO6),
        ("inet", hook("input", "icmpv6 type nd-neighbor-solicit drop"), ECHO6, ECHO),
    ],
    ids=["bridge-input", "bridge-output", "arp", "neighbour-discovery"],
)
def test_a_rule_against_finding_the_gateway_counts(puppet, family, rules, cut, spared):
    puppet.engine.sh(f"nft 'table {family} t {{ {rules} }}'")
    puppet.keeps(cut, REASON)
    assert puppet.side(spared) == "host"


def test_a_new_element_of_a_set_counts(puppet):
    rules = hook("forward", "tcp dport @ports drop")
    puppet.engine.sh(table(f"set ports {{ type inet_service; elements = {{ 22 }}; }}\n{rules}"))
    puppet.keeps((FAR, 22), REASON)
    assert puppet.side() == puppet.side(ECHO6) == "host"
    puppet.engine.sh("nft add element inet t ports { 7000 }")
    puppet.keeps(ECHO, REASON), puppet.keeps(ECHO6, REASON)


@pytest.mark.parametrize(
    ("change", "undo", "reason"),
    [
        (f"ip rule add pref 9 from {OWN} prohibit", "ip rule del pref 9", REASON),
        ("ip rule add pref 9 iif br1 dport 7000 blackhole", "ip rule del pref 9", REASON),
        ("ip rule add pref 9 sport 40000-50000 blackhole", "ip rule del pref 9", REASON),
        ("sysctl -qw net.ipv4.ip_forward=0", "sysctl -qw net.ipv4.ip_forward=1", REASON),
        ("tc qdisc add dev tap0 ingress", "tc qdisc del dev tap0 ingress", "(tc)"),
        ("tc qdisc add dev {veth} ingress", "tc qdisc del dev {veth} ingress", "(tc)"),
        (
            "tc qdisc add dev {veth} root tbf rate 8mbit burst 128k latency 1s",
            "tc qdisc del dev {veth} root",
            "(tc)",
        ),
        (
            f"ip xfrm policy add dst {ECHO[0]} dir out action block",
            "ip xfrm policy flush",
            "tunnel",
        ),
    ],
)
def test_routing_and_limits_there_count(puppet, change, undo, reason):
    veth = puppet.engine.sh("ip -br link show master br1").partition("@")[0]
    puppet.engine.sh(change.format(veth=veth))
    try:
        puppet.keeps(ECHO, reason)
    finally:
        puppet.engine.sh(undo.format(veth=veth))
    puppet.becomes("host")


@pytest.mark.parametrize(
    "command", [f"iptables-legacy -A FORWARD -d {FAR} -j REJECT", "iptables-legacy -P FORWARD DROP"]
)
def test_legacy_iptables_keeps_everything(command):
    need("iptables-legacy")
    with Engine() as engine, Puppet(engine=engine) as puppet:
        assert puppet.side() == "host"
        engine.sh(command)
        puppet.keeps(FAR_ECHO, REASON)


def test_a_new_drop_rule_ends_only_the_connections_that_it_covers(puppet):
    puppet.do(f"hold({ECHO}), hold({FAR_ECHO})")
    puppet.engine.sh(table(hook("forward", f"ct state new drop; ip daddr {FAR} drop")))
    puppet.loses(FAR_ECHO)
    assert puppet.do(f"is_alive({ECHO})") is True


def random_rule(pick):
    def some(*values):
        return pick([pick(values), f"!= {pick(values)}", f"{{ {values[0]}, {pick(values[1:])} }}"])

    tests = [
        f"ip {pick(['saddr', 'daddr'])} {some(OWN, FAR, '192.0.2.0/24', '198.51.100.3-198.51.100.9')}",
        f"tcp {pick(['sport', 'dport'])} {some('22', '7000', '6000-6999', '7000-65535')}",
        f"{pick(['iifname', 'oifname'])} {some('br2', 'br1', 'tap0')}",
        f"ct state {pick(['new', 'established', 'invalid', '!= new'])}",
        f"fib {pick(['saddr', 'daddr'])} type {pick(['local', 'unicast'])}",
        f"meta mark & {pick([1, 2])} {pick(['==', '!='])} 0",
    ]
    chosen = [test for test in tests if pick([True, False, False])]
    mark = f"meta mark set meta mark {pick(['| 1', '^ 2', '& 2', '| 3'])}"
    return " ".join([*chosen, pick(["accept", "return", mark, "counter", "drop", "drop"])])


def test_whatever_is_switched_would_have_got_through(puppet, scale):
    """The kernel judges random rules, for a socket that nobody supervises."""
    pick, sides = random.Random(11).choice, []
    for _ in range(scale(60, 1500)):
        inner, outer = ("; ".join(random_rule(pick) for _ in range(2)) for _ in range(2))
        outer = f"{pick(['jump inner', 'goto inner', 'counter'])}; {outer}"
        name = pick(["prerouting", "forward", "postrouting"])
        rules = f"chain inner {{ {inner}; }}\n" + hook(name, outer, priority=pick([-300, 0, 200]))
        rules = rules if name != "postrouting" else rules.replace("fib saddr", "fib daddr")
        puppet.engine.sh(f"nft 'add table inet t; delete table inet t'\n{table(rules)}")
        sides.append(puppet.side(FAR_ECHO))
        if sides[-1] == "host":
            with puppet.box.inside(), socket.socket() as sock:
                sock.settimeout(10)
                assert kit.attempt(lambda: sock.connect(FAR_ECHO) or kit.echoes(sock)) is sock, (
                    rules
                )
    assert min(sides.count("host"), sides.count("container")) > len(sides) / 5
