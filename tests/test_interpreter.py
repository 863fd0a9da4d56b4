"""The firewall interpreter against the kernel: seeded random rules, and real packets.

near 10.1.0.2 <-> [port, br0 10.1.0.1   box, with the rules   uplink 10.2.0.1] <-> far 10.2.0.2
"""

import contextlib
import itertools
import random
import re
import socket
import struct
import subprocess
import time
from collections import Counter

import kit
import pytest
from support import need
from testbed import world

ACCEPT, MASQUERADE, DROP, REJECT, ALTER, LOG, MARK, CHANGE = (1 << i for i in range(8))
NEW_UNTOUCHED, NEW_CLIENT, ESTABLISHED = range(3)
PORTS = 80, 7000
NAT = """table inet engine { chain leaving { type nat hook postrouting priority 100;
    oifname uplink masquerade; }; }\n"""
source_ports = itertools.cycle(range(33000, 61000))


def ip(version, net, host):
    return f"10.{net}.0.{host}" if version == 4 else f"fd0{net}::{host}"


def inside(name):
    return world.namespace(f"/run/netns/{name}")


class Flow:
    """kind is "in" (far to the box), "out" (the box to far) or "through" (near to far)."""

    def __init__(self, kind, version=4, port=80):
        place, client, server = {
            "in": ("far", (2, 2), (2, 1)),
            "out": ("box", (2, 1), (2, 2)),
            "through": ("near", (1, 2), (2, 2)),
        }[kind]
        self.kind, self.version = kind, version
        self.client = ip(version, *client), next(source_ports)
        self.server = ip(version, *server), port
        with inside(place):
            self.sock = socket.socket(kit.family_of(self.server))
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.bind(self.client)
        self.is_connected = False

    def __str__(self):
        client, server = (
            f"[{host}]:{port}" if self.version == 6 else f"{host}:{port}"
            for host, port in (self.client, self.server)
        )
        return {
            "in": f"{client} uplink - {server} - - -",
            "out": f"{client} - - {server} uplink - -",
            "through": f"{client} br0 port {server} uplink - {ip(self.version, 2, 1)}",
        }[self.kind]

    def works(self, is_expected):
        """Packets cross a veth at once, so only what is expected is worth waiting for."""
        self.sock.settimeout(10 if is_expected else 0.01)
        try:
            if not self.is_connected:
                self.sock.connect(self.server)
                self.is_connected = True
            self.sock.send(b"x")
            return self.sock.recv(1) == b"x"
        except OSError:
            return False


class Box:
    def __init__(self, judge):
        self.judge = judge

    def ask(self, question, flow):
        print(question, flow, file=self.judge.stdin, flush=True)
        return int(self.judge.stdout.readline())

    def run(self, command, text=None):
        with inside("box"):
            subprocess.run(command, input=text, text=True, check=True, shell=True)

    def load(self, rules=""):
        self.run("nft -f -", "flush ruleset\n" + NAT + rules)

    def outcomes(self, kind="in", question=NEW_CLIENT, **flow):
        with (made := Flow(kind, **flow)).sock:
            return self.ask(question, made)


@contextlib.contextmanager
def make_box():
    need("nft", "iptables-restore", "iptables-legacy-restore", "ipset")
    script = """for name in near box far; do ip netns add $name
            ip netns exec $name sysctl -qw net.ipv6.conf.default.accept_dad=0; done
        ip netns exec box sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
        ip -n box link add br0 address 2:0:0:0:1:1 up type bridge
        ip -n box link add port up master br0 type veth peer eth address 2:0:0:0:1:2 netns near
        ip -n box link add uplink address 2:0:0:0:2:1 up \
            type veth peer eth address 2:0:0:0:2:2 netns far\n"""
    ends = (
        ("near", "eth", 1, 2),
        ("box", "br0", 1, 1),
        ("box", "uplink", 2, 1),
        ("far", "eth", 2, 2),
    )
    for (name, link, net, host), version in itertools.product(ends, (4, 6)):
        other = ip(version, net, 3 - host)
        script += f"""ip -n {name} link set {link} up; ip -n {name} link set lo up
            ip -n {name} addr add {ip(version, net, host)}/{24 if version == 4 else 64} dev {link}
            ip -n {name} neigh add {other} lladdr 2:0:0:0:{net}:{3 - host} dev {link}\n"""
        script += f"ip -n near route add default via {other}\n" if name == "near" else ""
    world.sh(script)
    with contextlib.ExitStack() as stack:
        stack.callback(world.sh, "for name in near box far; do ip netns del $name; done")
        for name, port in itertools.product(("box", "far"), PORTS):
            with inside(name):
                stack.callback(kit.stop, kit.serve(kit.listen(("::", port))))
        with inside("box"):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            judge = stack.enter_context(subprocess.Popen([world.BIN / "probe-judge"], **pipes))
        yield Box(judge)


@pytest.fixture
def box():
    with make_box() as made:
        made.load()
        yield made


class Rules:
    """Random rules. Those with doubts have tests that the interpreter cannot decide."""

    def __init__(self, seed, version, has_doubts):
        self.random, self.version, self.has_doubts = random.Random(seed), version, has_doubts
        self.pick = self.random.choice
        self.hosts = [ip(version, net, host) for net in (1, 2) for host in (1, 2, 9)]
        sizes = (8, 15, 24, 30, 31) if version == 4 else (8, 15, 64, 126, 127)
        self.nets = [f"{host}/{size}" for host in self.hosts for size in sizes]
        self.ranges = [f"{ip(version, 2, a)}-{ip(version, 2, b)}" for a, b in ((0, 1), (2, 8))]

    def some(self, *values):
        one, two = self.random.sample(values, 2)
        return self.pick([one, one, f"!= {one}", f"{{ {one}, {two} }}", f"!= {{ {one}, {two} }}"])

    def nft_tests(self, family, hook):
        pick, some, name = self.pick, self.some, "ip" if self.version == 4 else "ip6"
        address, port = f"{name} {pick(['saddr', 'daddr'])}", f"tcp {pick(['sport', 'dport'])}"
        tests = [
            f"{address} {pick([some(*self.hosts), some(*self.ranges), pick(self.nets)])}",
            f"{address} {pick(['', '!='])} @{pick(['hosts', 'nets'])}",
            f"{address} . {port} @{pick(['pairs', 'spans'])}",
            f"{port} {some('22', '80', '81-6999', '7000-32767', '32768-65535')}",
            f"{pick(['iifname', 'oifname'])} {some('lo', 'br0', 'uplink', 'port')}",
            f"tcp flags & (syn | ack) {pick(['==', '!='])} {pick(['syn', 'ack', 'syn | ack'])}",
            f"meta mark & {pick([1, 2])} {pick(['==', '!='])} 0",
            pick(
                ["counter", "log", "meta l4proto tcp", "ip frag-off & 0x1fff != 0"][
                    : 7 - self.version
                ]
            ),
        ]
        if family == "inet" and hook != "early":
            tests += [f"ct state {some('new', 'established', 'invalid')}", "ct mark 0"]
        if family == "inet" and hook in ("prerouting", "input"):
            tests += [f"fib {pick(['saddr', 'daddr'])} type {pick(['local', 'unicast'])}"]
            tests += [f"meta pkttype {pick(['host', 'broadcast'])}"]
        if self.has_doubts:
            tests += ["numgen random mod 2 0", "meta length > 70", f"{address} @limited"]
        return self.random.sample(tests, pick([1, 1, 2, 2, 3]))

    def nft_rule(self, family, hook, callee):
        pick = self.pick
        verdicts = [
            "accept",
            "accept",
            "return",
            "drop",
            *(f"{how} {callee}" for how in ("jump", "goto") if callee),
        ]
        ends = [
            *verdicts,
            f"meta mark set meta mark {pick(['| 1', '^ 2', '& 2', '| 3'])}",
            f"tcp dport vmap {{ 80 : {pick(verdicts)}, {pick(['7000', '*'])} : {pick(verdicts)} }}",
            *["reject"] * (family == "inet" and hook in ("input", "forward", "output")),
        ]
        return " ".join([*self.nft_tests(family, hook), pick(ends)])

    def nft_table(self, number):
        pick, sample = self.pick, self.random.sample
        family = pick(["inet"] * 5 + ["bridge", "netdev"])
        hook = pick(["prerouting", "input", "forward", "output", "postrouting"])
        place, priority = hook, pick([-150, 0, 0, 50, 200])
        if family == "netdev":
            place = f"{pick(['ingress', 'egress'])} device {pick(['port', 'br0', 'uplink'])}"
        elif hook in ("prerouting", "output") and pick([True, False]):
            hook, priority = "early", -300
        inner = "; ".join(self.nft_rule(family, hook, None) for _ in range(pick([1, 2])))
        outer = "; ".join(self.nft_rule(family, hook, "inner") for _ in range(pick([1, 3])))
        kind, (one, two, three) = f"ipv{self.version}_addr", sample(self.hosts, 3)
        return f"""table {family} t{number} {{ {pick(["flags dormant;"] + [""] * 9)}
            set hosts {{ type {kind}; elements = {{ {one}, {two} }}; }}
            set nets {{ type {kind}; flags interval; elements = {{ {", ".join(sample(self.ranges, pick([1, 2])))} }}; }}
            set pairs {{ type {kind} . inet_service; elements = {{ {two} . 80, {three} . 7000 }}; }}
            set spans {{ type {kind} . inet_service; flags interval
                elements = {{ {pick(self.ranges)} . {pick(["1-99", "81-40000"])} }}; }}
            set limited {{ type {kind}; limit rate over 1000/second; elements = {{ {one} }}; }}
            chain inner {{ {inner}; }}
            chain outer {{ type filter hook {place} priority {priority}
                policy {pick(["accept"] * 5 + ["drop"])}
                meta protocol arp accept; meta l4proto ipv6-icmp accept; {outer}; }}
        }}\n""".replace(
            "meta protocol arp accept;", "meta protocol arp accept;" * (family != "inet")
        )

    def iptables_rule(self, chain):
        pick = self.pick

        def maybe_not(option):
            return pick(["", "", "! "]) + option

        tests = [
            maybe_not(f"-{pick('sd')} {pick(self.hosts + self.nets)}"),
            "-m iprange " + maybe_not(f"--{pick(['src', 'dst'])}-range {pick(self.ranges)}"),
            "-m set " + maybe_not(f"--match-set v{self.version} {pick(['src', 'dst'])}"),
            "-m tcp " + maybe_not(f"--{pick('sd')}port {pick(['80', '81:7000', '32768:'])}"),
            "-m multiport "
            + maybe_not(f"--{pick(['s', 'd', ''])}ports 22,{pick(['80', '81:7000'])}"),
            "-m tcp "
            + maybe_not(f"--tcp-flags {pick(['SYN,ACK SYN', 'FIN,RST FIN,RST', 'ALL NONE'])}"),
            "-m conntrack "
            + maybe_not(f"--ctstate {pick(['NEW', 'RELATED,ESTABLISHED', 'INVALID'])}"),
            "-m mark " + maybe_not(f"--mark {pick(['0', '1/1', '2/3'])}"),
            "-m pkttype " + maybe_not(f"--pkt-type {pick(['unicast', 'broadcast'])}"),
            "-m addrtype " + maybe_not(f"--{pick(['src', 'dst'])}-type LOCAL"),
            maybe_not(f"-{'o' if chain == 'OUTPUT' else 'i'} {pick(['lo', 'uplink', 'br+'])}"),
            *["-m statistic --mode random --probability 0.5"] * self.has_doubts,
        ]
        targets = ["ACCEPT", "RETURN", "DROP", "REJECT", "LOG", f"MARK --xor-mark {pick('123')}"]
        target = pick(
            [f"-j {each}" for each in targets] + ["-j INNER", "-g INNER"] * (chain != "INNER")
        )
        return f"-A {chain} -p tcp {' '.join(self.random.sample(tests, pick([1, 2])))} {target}\n"

    def iptables(self):
        chains = "INPUT", "FORWARD", "OUTPUT"
        policies = "".join(f":{chain} {self.pick(['ACCEPT'] * 5 + ['DROP'])}\n" for chain in chains)
        neighbours = "".join(f"-A {chain} -p ipv6-icmp -j ACCEPT\n" for chain in chains)
        rules = "".join(self.iptables_rule(chain) for chain in (*chains, "INNER") * 2)
        return f"*filter\n{policies}:INNER -\n{neighbours}{rules}COMMIT\n"


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("tool", ["nft", "iptables", "iptables-legacy"])
def test_the_kernel_agrees_on_random_rules(box, scale, tool, version):
    box.run(f"ipset -! create v{version} hash:net family inet{'6' * (version == 6)}")
    box.run(f"ipset -! add v{version} {ip(version, 2, 2)}")
    restore = tool.replace("ip", "ip6" if version == 6 else "ip") + "-restore"
    empty = "*filter\n:INPUT ACCEPT\n:FORWARD ACCEPT\n:OUTPUT ACCEPT\nCOMMIT\n"
    seen = Counter()
    for seed in range(scale(15, 600)):
        rules = Rules(f"{tool}{version}{seed}", version, has_doubts=seed % 4 == 0)
        flows = [
            (question, Flow(kind, version, rules.pick(PORTS)))
            for kind in ("in", "out", "through")
            for question in (NEW_CLIENT, ESTABLISHED)
        ]
        flows.append((NEW_UNTOUCHED, Flow("through", version)))
        assert all(flow.works(True) for question, flow in flows if question == ESTABLISHED)
        if tool == "nft":
            text = "".join(map(rules.nft_table, range(rules.pick([1, 2, 3]))))
            box.run("nft -f -", text)
        else:
            box.run(restore, text := rules.iptables())
            time.sleep(0.05 * ("legacy" in tool))  # for which the last reading is used again
        for question, flow in flows:
            outcomes = box.ask(question, flow)
            passes, is_blocked = outcomes & ACCEPT, outcomes & (DROP | REJECT)
            stops_early = question == NEW_UNTOUCHED and outcomes & LOG
            if (
                (passes and (is_blocked or outcomes & ALTER))
                or stops_early
                or (question == ESTABLISHED and rules.has_doubts)
            ):
                seen["unknown"] += 1
            else:
                seen["passes" if passes else "blocked"] += 1
                assert flow.works(passes) == bool(passes), f"{question} {flow}: {outcomes}\n{text}"
        box.load()
        if "legacy" in tool:
            box.run(restore, empty)
        for _, flow in flows:
            flow.sock.close()
    print(seen)
    assert (
        min(seen["passes"], seen["blocked"])
        > seen.total() / 10
        < seen.total() / 3
        > seen["unknown"]
    )


def chain(rules, hook="input", sets="", family="inet"):
    return (
        f"table {family} t {{ {sets} chain c {{ type filter hook {hook} priority 0; {rules}; }}; }}"
    )


UFW = """*filter
:INPUT DROP
:ufw-before-input -
:ufw-not-local -
:ufw-user-input -
:ufw-logging-deny -
:f2b-sshd -
-A INPUT -p tcp -m multiport --dports 80,443 -j f2b-sshd
-A INPUT -j ufw-before-input
-A INPUT -m limit --limit 3/min --limit-burst 10 -j LOG --log-prefix "[UFW BLOCK] "
-A f2b-sshd -s 203.0.113.7 -j REJECT
-A f2b-sshd -j RETURN
-A ufw-before-input -i lo -j ACCEPT
-A ufw-before-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A ufw-before-input -m conntrack --ctstate INVALID -j DROP
-A ufw-before-input -p icmp --icmp-type 8 -j ACCEPT
-A ufw-before-input -p udp --sport 67 --dport 68 -j ACCEPT
-A ufw-before-input -j ufw-not-local
-A ufw-before-input -j ufw-user-input
-A ufw-not-local -m addrtype --dst-type LOCAL -j RETURN
-A ufw-not-local -m addrtype --dst-type BROADCAST -j RETURN
-A ufw-not-local -j DROP
-A ufw-user-input -p tcp --dport 22 -m conntrack --ctstate NEW -m recent --set
-A ufw-user-input -p tcp --dport 22 -m recent --update --seconds 30 --hitcount 6 -j REJECT
-A ufw-user-input -p tcp --dport 22 -j ACCEPT
-A ufw-user-input -p tcp --dport 80 -j ACCEPT
COMMIT
"""


def test_ufw_and_fail2ban_are_judged_for_certain(box):
    box.run("iptables-restore", UFW)
    assert [box.outcomes(port=port) for port in (80, 7000, 22)] == [
        ACCEPT,
        DROP | LOG,
        ACCEPT | REJECT,
    ]
    box.run("iptables -I f2b-sshd -s 10.2.0.2 -j REJECT")
    assert box.outcomes() == REJECT


BANNED = "set b { type ipv4_addr; %s; };"


@pytest.mark.parametrize(
    ("rules", "outcomes"),
    [
        (chain("fib saddr . iif oif missing drop", "prerouting"), ACCEPT),
        (chain("ip saddr @b drop", sets=BANNED % "flags dynamic,timeout"), ACCEPT | CHANGE),
        (chain("ip saddr @b drop", sets=BANNED % "counter; elements = { 10.2.0.2 }"), DROP),
        (
            chain(
                "ip saddr @b accept; drop",
                sets=BANNED % "limit rate 1/hour; elements = { 10.2.0.2 }",
            ),
            ACCEPT | DROP,
        ),
        (chain("tcp sport 80 reject", "output"), DROP),
        (chain("tcp dport 80 limit rate over 1/second drop"), ACCEPT | DROP),
        (chain("tcp dport 80 ct mark set 1"), ACCEPT | ALTER),
        (chain("meta mark set ct mark", "prerouting"), ACCEPT),
        (chain("meta mark set 1", "prerouting"), ACCEPT | MARK),
        (
            chain("redirect to :1", "prerouting")
            .replace("filter", "nat")
            .replace("redirect", "tcp dport 80 redirect"),
            ACCEPT | ALTER,
        ),
        (chain("drop", family="arp"), DROP),
        (chain("drop", sets="flags dormant;"), ACCEPT),
    ],
    ids=range(12),
)
def test_what_a_client_meets(box, rules, outcomes):
    box.load(rules)
    assert box.outcomes() == outcomes


def test_rules_that_go_without_an_event_are_forgotten(box):
    box.load(
        chain("ip saddr @b drop", sets=BANNED % "elements = { 10.2.0.2 timeout 2s }; flags timeout")
    )
    assert box.outcomes() == DROP | CHANGE
    kit.eventually(box.outcomes, ACCEPT | CHANGE)
    box.load()
    with inside("box"), subprocess.Popen(["nft", "-i"], stdin=subprocess.PIPE, text=True) as owner:
        print(chain("drop", sets="flags owner;"), file=owner.stdin, flush=True)
        kit.eventually(box.outcomes, DROP | CHANGE)
    kit.eventually(box.outcomes, ACCEPT)


def test_rules_that_change_while_they_are_read_give_no_wrong_answer(box, scale):
    """Each set of rules accepts the flow, but a mixture of the two may drop it."""
    filler = "".join(f"ip saddr 100.64.{i // 250}.{i % 250} drop\n" for i in range(500))
    texts = [
        f"""table inet t; delete table inet t
        table inet t {{ set {name} {{ type ipv4_addr; elements = {{ 10.2.0.2 }}; }}
            chain {name} {{ {filler} ip saddr @{name} accept; }}
            chain c {{ type filter hook input priority 0; policy drop; {filler} jump {name}; }}; }}"""
        for name in ("one", "two")
    ]
    for name, text in zip(("one", "two"), texts, strict=True):
        (world.ROOT / f"{name}.nft").write_text(text + "\n")
    loop = f"for i in $(seq {scale(25, 500)}); do nft -f one.nft; nft -f two.nft; done"
    seen = Counter()
    with inside("box"):
        changer = subprocess.Popen(["sh", "-ec", loop], cwd=world.ROOT)
    with changer, (flow := Flow("in")).sock:
        while changer.poll() is None:
            seen.update((each, box.ask(each, flow)) for each in (NEW_CLIENT, ESTABLISHED))
    assert changer.returncode == 0
    assert set(seen) <= {
        (NEW_CLIENT, ACCEPT),
        (ESTABLISHED, ACCEPT),
        (ESTABLISHED, ACCEPT | ALTER | CHANGE),
    }


def test_a_long_ban_list_is_read_once(box):
    def seconds_to_judge(outcomes):
        began = time.monotonic()
        assert box.ask(NEW_CLIENT, flow) == outcomes
        return time.monotonic() - began

    hosts = [f"100.64.{i // 250}.{i % 250}" for i in range(10000)]
    box.load(chain("\n".join(f"tcp dport 80 ip saddr {host} drop" for host in hosts)))
    with (flow := Flow("in")).sock:
        first, later = seconds_to_judge(ACCEPT), []
        for i in range(5):
            box.run(f"nft add rule inet t c ip saddr 100.65.0.{i} drop")
            later.append(seconds_to_judge(ACCEPT))
        assert min(later) < first / 10
        box.run("nft add rule inet t c ip saddr 10.2.0.0/20 drop")
        assert box.ask(NEW_CLIENT, flow) == DROP


def test_a_chain_is_followed_through_single_changes(box, scale):
    pick, seen = random.Random(5).choice, Counter()
    box.load(chain("counter"))
    for _ in range(scale(40, 1000)):
        with inside("box"):
            listing = world.sh("nft -a list chain inet t c")
        handles = re.findall(r"^\t\t.*# handle (\d+)", listing, re.M)
        commands = []
        for handle in random.Random(listing).sample(handles, min(len(handles), pick([1, 1, 3]))):
            rule = f"tcp dport {pick(PORTS)} {pick(['accept', 'drop'])}"
            changes = [
                f"{how} rule inet t c {where} {rule}"
                for how in ("add", "insert")
                for where in ("", f"position {handle}")
            ]
            changes += [f"replace rule inet t c handle {handle} {rule}"]
            commands += [
                pick(changes + [f"delete rule inet t c handle {handle}"] * 9 * (len(handles) > 3))
            ]
        box.run("nft -f -", "\n".join(commands) + "\n")
        for port in PORTS:
            with (flow := Flow("in", port=port)).sock:
                passes = box.ask(NEW_CLIENT, flow) == ACCEPT
                assert flow.works(passes) == passes, (listing, commands)
                seen[passes] += 1
    assert min(seen[True], seen[False]) > seen.total() / 10
