"""One table of scenarios, with the result that each must have on a cluster with and without us.

Whether a connection was switched is asked of its sockets at both ends, not of the daemon.
"""

import contextlib
import json
import os
import signal
import socket
import time
from collections import Counter

import kit
import pytest
from support import python
from testbed import networks, world
from testbed.kubernetes import Cluster, write
from testbed.workloads import OPT_IN, Pod, add_dns, add_service, agent, container, policy

OURS, FORWARDED, CLOSED, PLAIN, NODE_PORT = 8080, 8081, 8082, 8083, 30080
BETWEEN_NODES, REFUSED = {8473, 8474}, "ECONNREFUSED"
TABLE = {}


def scenario(result):
    def register(function):
        TABLE[function.__name__] = function, result
        return function

    return register


def host_ports(*ports):
    return {"ports": [{"hostPort": port, "containerPort": 80} for port in ports]}


class Site:
    """On node 1 are a, near and plain1; on node 2 are b, c and plain2. c has the RuntimeClass."""

    def __init__(self, cluster, with_us):
        self.cluster, self.with_us = cluster, with_us
        self.one, self.two = one, two = cluster.workers
        for node in cluster.workers if with_us else []:
            node.set_up(f"--host-ports={OURS}-{FORWARDED},{PLAIN}", settings=node.make_key())
        cluster.boot()
        kind = {"metadata": {"name": "fast"}, "handler": "bypass4netns" if with_us else "runc"}
        cluster.ask("POST", "/apis/node.k8s.io/v1/runtimeclasses", kind)
        self.by_class = {"runtimeClassName": "fast"}
        web, ready = {"app": "web"}, {"tcpSocket": {"port": 80}, "periodSeconds": 1}
        probed = {"readinessProbe": ready | {"failureThreshold": 1}}
        self.a, self.near = Pod(one, "a", OPT_IN), Pod(one, "near", OPT_IN, web)
        self.b = Pod(two, "b", OPT_IN, web | {"far": "yes"}, host_ports(OURS, CLOSED))
        self.c = Pod(
            two, "c", None, web | {"far": "yes"}, host_ports(FORWARDED) | probed, **self.by_class
        )
        self.plain1, self.plain2 = Pod(one, "plain1"), Pod(two, "plain2", main=host_ports(PLAIN))
        pods = [self.a, self.near, self.b, self.c, self.plain1, self.plain2, add_dns(two, OPT_IN)]
        self.to_b = add_service(cluster, "b", {"name": "b"})
        self.to_web = add_service(cluster, "web", web)
        self.to_far = add_service(cluster, "far", {"far": "yes"})
        self.to_sticky = add_service(cluster, "sticky", {"far": "yes"}, sessionAffinity="ClientIP")
        self.to_nobody = add_service(cluster, "nobody", {"name": "nobody"})
        add_service(cluster, "headless", {"far": "yes"}, clusterIP="None")
        port = {"port": 8000, "targetPort": 80, "nodePort": NODE_PORT}
        add_service(cluster, "outer", {"name": "b"}, type="NodePort", ports=[port])
        self.outside = cluster.outside.address
        with cluster.outside.inside():
            argv = ["python3", "-SB", world.ROOT / "inside/agent.py", cluster.folder / "out", 7000]
            cluster.enter_context(networks.running(world.spawn(argv)))
        self.names = {self.outside: "outside", one.address: "host1", two.address: "host2"}
        self.names |= {pod.wait().ip: pod.name for pod in pods}
        self.settle(lambda: self.spread(self.plain1, self.to_web), ["b", "c", "near"])
        # Each Service gets its endpoints in its own time: the controller retries after a conflict,
        # and each node's kube-proxy waits a second between two updates.
        served = {self.to_b: ["b"], self.to_far: ["b", "c"], self.to_web: ["b", "c", "near"]}
        for node, pod in (one, self.plain1), (two, self.plain2):
            for service, want in served.items():
                self.settle(lambda p=pod, s=service: self.spread(p, s), want)
            self.settle(lambda p=pod: self.reaches(p, self.to_sticky, 8000), True)
            self.settle(lambda n=node: self.visit(n.address, NODE_PORT) == "closed", False)

    def settle(self, function, want):
        """For what a controller brings about in its own time."""
        deadline = time.monotonic() + 60
        while (got := function()) != want and time.monotonic() < deadline:
            time.sleep(0.2)
        assert got == want
        return got

    def tell(self, seen, client=False, server=False):
        """Checks which ends were switched, and says who has answered whom."""
        if isinstance(seen, str):
            return seen
        assert seen["client"] == (client and self.with_us), seen
        assert seen["server"] == (server and self.with_us), seen
        assert seen["peer"] == seen["getpeername"]
        caller = self.names.get(seen["peer"], seen["peer"])
        return f"{self.names.get(seen['local'][0])}:{seen['local'][1]} sees {caller}"

    def call(self, pod, host, port=80, client=False, server=False, patience=5):
        seen = pod.call(host, port, patience)
        if not isinstance(seen, str):
            assert seen["own"] == pod.ip and seen["dialled"] == [host, port]
        return self.tell(seen, client, server)

    def across(self, pod, host, port=80, patience=5):
        return self.call(pod, host, port, True, True, patience)

    def reaches(self, pod, host, port=80):
        return not isinstance(pod.call(host, port, 1), str)

    def visit(self, host, port, server=False):
        """From outside. The stack and the daemon both accept before they can refuse."""
        with self.cluster.outside.inside(), socket.socket() as sock:
            sock.settimeout(3)
            line = kit.attempt(lambda: sock.connect((host, port)) or sock.makefile().readline())
        if not line.startswith("{"):
            return "closed"
        return self.tell(json.loads(line) | {"client": False}, server=server)

    def spread(self, pod, host, count=40):
        calls = pod.do(f"[attempt(call, {host!r}, 8000, 1) for _ in range({count})]")
        return sorted({seen if isinstance(seen, str) else seen["pod"] for seen in calls})

    def pod(self, node, name, *arguments, **spec):
        pod = Pod(node, name, *arguments, **spec).wait()
        self.names[pod.ip] = name
        return pod

    def fast_both_ways(self, pod):
        """For a pod on node 1."""
        out = self.call(pod, self.outside, 7000, client=True)
        return [out, self.across(pod, self.b.ip), self.across(self.b, pod.ip)]

    @contextlib.contextmanager
    def rule(self, node, text):
        chain = f"chain c {{ type filter hook forward priority -5; {text}; }}"
        node.run(f"nft 'table inet owner {{ {chain}; }}'")
        try:
            yield
        finally:
            node.run("nft delete table inet owner")


@pytest.fixture(
    scope="module",
    params=[(mode, us) for mode in ("iptables", "nftables") for us in ("without", "with_us")],
    ids="-".join,
)
def site(request, tools):
    mode, with_us = request.param[0], request.param[1] == "with_us"
    forwards = [FORWARDED, PLAIN, NODE_PORT, *([] if with_us else [OURS])]
    with Cluster(tools, mode, forwards) as cluster:
        yield Site(cluster, with_us)


def fast(name):
    return ["outside:7000 sees host1", f"b:80 sees {name}", f"{name}:80 sees b"]


# The fast paths, and the ways that stay as they were.


@scenario("outside:7000 sees host1")
def pod_to_outside(site):
    return site.call(site.a, site.outside, 7000, client=True)


@scenario(["b:80 sees a", "a:80 sees b", "c:80 sees a"])
def pod_address_across_nodes(site):
    pairs = (site.a, site.b), (site.b, site.a), (site.a, site.c)
    return [site.across(caller, server.ip) for caller, server in pairs]


@scenario("b:80 sees a")
def cluster_ip_across_nodes(site):
    return site.across(site.a, site.to_b, 8000)


@scenario(["near:80 sees a", "b:80 sees c", "b:80 sees 10.244.2.1"])
def within_a_node(site):
    by_service = [site.call(pod, site.to_b, 8000) for pod in (site.c, site.b)]
    return [site.call(site.a, site.near.ip), *by_service]


@scenario(["outside:7000 sees host1", "b:80 sees plain1", "plain2:80 sees a"])
def pods_that_are_not_switched(site):
    calls = (site.plain1, site.outside, 7000), (site.plain1, site.b.ip), (site.a, site.plain2.ip)
    return [site.call(*each) for each in calls]


@scenario([REFUSED, REFUSED, True])
def nothing_listens(site):
    """In iptables mode, kube-router accepts a packet before kube-proxy can reject it."""
    error = {"iptables": "ENETUNREACH", "nftables": REFUSED}[site.cluster.proxy_mode]
    found = [site.call(site.a, site.b.ip, 81), site.call(site.a, site.outside, 7001)]
    return [*found, site.call(site.a, site.to_nobody, 8000) == error]


@scenario(["b:81 sees a", "b:82 sees a", REFUSED, REFUSED])
def kinds_of_server(site):
    site.b.do("start(81, '0.0.0.0'), start(82, accept=accept_without_address)")
    site.b.do("start(83, '127.0.0.1')")
    found = [site.across(site.a, site.b.ip, port) for port in (81, 82, 83)]
    site.b.do("end(81), end(82), end(83)")
    return [*found, site.call(site.a, site.b.ip, 81)]


@scenario(["b:80 sees outside", "c:80 sees outside", "closed", "plain2:80 sees outside"])
def host_ports_from_outside(site):
    """The stack keeps the ports that it forwards, and a port that the owner has not given is shut."""
    ports = OURS, FORWARDED, CLOSED, PLAIN
    return [site.visit(site.two.address, port, server=port == OURS) for port in ports]


@scenario("b")
def host_port_from_the_node(site):
    return site.plain2.call(site.b.status["hostIP"], CLOSED)["pod"]


# Services.


@scenario(["b:80 sees 10.244.1.0", "b:80 sees 10.244.2.1"])
def node_port(site):
    return [site.visit(node.address, NODE_PORT) for node in site.cluster.workers]


@scenario([True, ["b", "c"], "b:80 sees a"])
def names(site):
    def resolve(name):
        return site.a.do(f"resolve('{name}.default.svc.cluster.local')")

    site.settle(lambda: resolve("b"), [site.to_b])
    headless = [site.names[ip] for ip in resolve("headless")]
    seen = site.a.call("b", 8000)
    return [seen["dialled"][0] == site.to_b, sorted(headless), site.tell(seen, True, True)]


def count_shares(site, service, count):
    """Each endpoint's share is within five standard deviations of an even one."""
    calls = site.a.do(f"[call({service!r}, 8000) for _ in range({count})]")
    tally = Counter(seen["pod"] for seen in calls)
    assert {seen["peer"] for seen in calls} == {site.a.ip}
    assert all(abs(each / count - 1 / len(tally)) < 0.12 for each in tally.values()), tally
    return sorted(tally), {seen["pod"] for seen in calls if seen["client"] and seen["server"]}


@scenario(["b", "c", "near"])
def endpoints_share_the_load(site):
    pods, switched = count_shares(site, site.to_web, 600)
    assert switched == ({"b", "c"} if site.with_us else set())
    return pods


@scenario(["b", "c"])
def endpoints_on_another_node_share_the_load(site):
    pods, switched = count_shares(site, site.to_far, 2000)
    assert switched == ({"b", "c"} if site.with_us else set())
    return pods


@scenario(1)
def session_affinity(site):
    site.across(site.a, site.to_sticky, 8000)
    return len(site.spread(site.a, site.to_sticky, 500))


@scenario([["b"], ["b", "c"]])
def readiness(site):
    site.c.do("end(80)")
    without = site.settle(lambda: site.spread(site.a, site.to_far), ["b"])
    site.c.do("start(80)")
    return [without, site.settle(lambda: site.spread(site.a, site.to_far), ["b", "c"])]


@scenario([["b", "c", "d"], ["b", "c"]])
def endpoints_come_and_go(site):
    with Pod(site.two, "d", OPT_IN, {"far": "yes"}):
        more = site.settle(lambda: site.spread(site.a, site.to_far), ["b", "c", "d"])
    return [more, site.settle(lambda: site.spread(site.a, site.to_far), ["b", "c"])]


# Policy. Each rule comes after its pods, and after they have made switched connections.


def from_pod(name, direction="from"):
    return {direction: [{"podSelector": {"matchLabels": {"name": name}}}]}


def from_block(address, direction="from"):
    return {direction: [{"ipBlock": {"cidr": f"{address}/32"}}]}


@scenario([REFUSED, REFUSED, "b:80 sees near", "closed", True])
def ingress_policy(site):
    site.a.call(site.b.ip, keep="earlier")
    with policy(site.cluster, site.b, "Ingress", [from_pod("near")]):
        site.settle(lambda: site.reaches(site.plain1, site.b.ip), False)
        found = [site.call(site.a, site.b.ip), site.call(site.a, site.to_b, 8000)]
        found += [site.across(site.near, site.b.ip), site.visit(site.two.address, OURS)]
        time.sleep(0.5)
        found.append(site.a.do("is_alive('earlier')"))
    site.settle(lambda: site.reaches(site.a, site.b.ip), True)
    return found


@scenario(["b:80 sees outside", REFUSED])
def ingress_policy_by_address(site):
    with policy(site.cluster, site.b, "Ingress", [from_block(site.outside)]):
        site.settle(lambda: site.reaches(site.plain1, site.b.ip), False)
        found = [site.visit(site.two.address, OURS, server=True), site.call(site.a, site.b.ip)]
    site.settle(lambda: site.reaches(site.a, site.b.ip), True)
    return found


@scenario([REFUSED, REFUSED, REFUSED, "c:80 sees a"])
def egress_policy(site):
    with policy(site.cluster, site.a, "Egress", [from_pod("c", "to")]):
        site.settle(lambda: site.reaches(site.a, site.plain2.ip), False)
        calls = (site.outside, 7000), (site.b.ip, 80), (site.to_b, 8000), (site.c.ip, 80)
        found = [site.across(site.a, *each) for each in calls]
    site.settle(lambda: site.reaches(site.a, site.b.ip), True)
    return found


@scenario(["outside:7000 sees host1", REFUSED])
def egress_policy_by_address(site):
    with policy(site.cluster, site.a, "Egress", [from_block(site.outside, "to")]):
        site.settle(lambda: site.reaches(site.a, site.plain2.ip), False)
        found = [site.call(site.a, site.outside, 7000, client=True)]
        found.append(site.call(site.a, site.cluster.control.address, 6443))
    site.settle(lambda: site.reaches(site.a, site.b.ip), True)
    return found


@scenario([["timeout", "timeout", False, False]] * 2)
def firewalls_of_both_nodes(site):
    found = []
    for node, caller in (site.one, site.a), (site.two, site.near):
        for name, address in ("direct", (site.b.ip, 80)), ("service", (site.to_b, 8000)):
            site.tell(caller.call(*address, keep=name), True, True)
        with site.rule(node, f"ip saddr {caller.ip} ip daddr {site.b.ip} drop"):
            calls = [site.call(caller, site.b.ip, patience=1)]
            calls.append(site.call(caller, site.to_b, 8000, patience=1))
            caller.do("[sock.settimeout(1) for sock in held.values()]")
            found.append(calls + caller.do("is_alive('direct'), is_alive('service')"))
    return found


@scenario(["timeout", "closed"])
def firewall_towards_the_outside(site):
    with site.rule(site.one, f"ip daddr {site.outside} drop"):
        outbound = site.call(site.a, site.outside, 7000, patience=1)
    with site.rule(site.two, f"ip saddr {site.outside} drop"):
        return [outbound, site.visit(site.two.address, OURS)]


@scenario([[FORWARDED, PLAIN, 10250, NODE_PORT], [OURS, FORWARDED, PLAIN, 10250, NODE_PORT]])
def open_ports_of_the_hosts(site):
    """With us there are two more, on which a stranger gets nothing."""
    found = []
    for node in site.cluster.workers:
        lines = node.sh("ss -Hltn").splitlines()
        ports = {int(line.split()[3].rpartition(":")[2]) for line in lines}
        for port in BETWEEN_NODES:
            assert (port in ports) == site.with_us and site.visit(node.address, port) == "closed"
        found.append(sorted(ports - BETWEEN_NODES - ({OURS} if node is site.one else set())))
    return found


# Kinds of pod.


@scenario({"privileged": fast("privileged"), "unconfined": fast("unconfined")})
def without_a_profile(site):
    kinds = {
        "privileged": {"privileged": True},
        "unconfined": {"seccompProfile": {"type": "Unconfined"}},
    }
    found = {}
    for name, context in kinds.items():
        with site.pod(site.one, name, OPT_IN, main={"securityContext": context}) as pod:
            found[name] = site.fast_both_ways(pod)
    return found


@scenario([*fast("local"), "EPERM"])
def localhost_profile(site):
    rule = {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}
    path = write(
        site.one.home / "own.json", {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}
    )
    site.one.run(f"install -D {path} /var/lib/kubelet/seccomp/own.json")
    context = {"seccompProfile": {"type": "Localhost", "localhostProfile": "own.json"}}
    with site.pod(site.one, "local", OPT_IN, securityContext=context) as pod:
        return [*site.fast_both_ways(pod), pod.do("os.mkdir('/made')")]


@scenario([*fast("user"), 1000])
def restricted_pod(site):
    context = {"runAsUser": 1000, "allowPrivilegeEscalation": False}
    context["capabilities"] = {"drop": ["ALL"]}
    low_ports = {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]}
    spec = {"securityContext": low_ports | {"seccompProfile": {"type": "RuntimeDefault"}}}
    site.one.home.chmod(0o777)
    with site.pod(site.one, "user", OPT_IN, main={"securityContext": context}, **spec) as pod:
        return [*site.fast_both_ways(pod), pod.do("os.getuid()")]


@scenario(["b:80 sees many", *fast("many"), "b:80 sees many", "many:81 sees b", "127.0.0.1"])
def init_containers_and_sidecars(site):
    note = site.one.home / "init.json"
    script = f"import agent; open('{note}', 'w').write(json.dumps(agent.call('{site.b.ip}', 80)))"
    first = container("first", *python(script))
    sidecar = agent(site.one, "many", "side", 81, restartPolicy="Always")
    with site.pod(site.one, "many", OPT_IN, initContainers=[first, sidecar]) as pod:
        found = [site.tell(json.loads(note.read_text()), True, True), *site.fast_both_ways(pod)]
        found.append(site.tell(pod.do(f"call('{site.b.ip}', 80)", "side"), True, True))
        return [*found, site.across(site.b, pod.ip, 81), pod.call("127.0.0.1", 81)["peer"]]


@scenario(["outside:7000 sees host1", "outside:7000 sees host1"])
def host_network_and_opting_out(site):
    main = {"command": agent(site.one, "own", "main")["command"]}
    own = Pod(site.one, "own", OPT_IN, main=main, hostNetwork=True)
    own.has_agent = True
    with own, Pod(site.one, "out", {"bypass4netns": "false"}, **site.by_class) as out:
        return [site.call(pod, site.outside, 7000) for pod in (own, out)]


@scenario(["b:80 sees a", "127.0.0.1"])
def exec_and_port_forward(site):
    script = f"import agent; print(json.dumps(agent.call('{site.b.ip}', 80)))"
    output = site.cluster.kubectl("exec", "a", "--", *python(script)).communicate()[0]
    with networks.running(site.cluster.kubectl("port-forward", "b", "7080:80")) as forwarder:
        assert "Forwarding" in forwarder.stdout.readline()
        with site.cluster.control.inside(), kit.dial(("127.0.0.1", 7080)) as sock:
            seen = json.loads(sock.makefile().readline())
    return [site.tell(json.loads(output), True, True), seen["peer"]]


@scenario([True, 0])
def probes(site):
    each = {"periodSeconds": 1, "timeoutSeconds": 5}
    knock = python(f"import agent; agent.call('{site.to_b}', 8000)")
    main = container(
        "main",
        *["python3", "-m", "http.server", "80"],
        startupProbe=each | {"tcpSocket": {"port": 80}, "failureThreshold": 60},
        readinessProbe=each | {"exec": {"command": knock}},
        livenessProbe=each | {"httpGet": {"port": 80}},
    )
    with Pod(site.one, "probed", OPT_IN, containers=[main]) as pod:
        time.sleep(4)
        status = pod.status["containerStatuses"][0]
        return [status["ready"], status["restartCount"]]


@scenario(fast("again"))
def container_restarts(site):
    with site.pod(site.one, "again", OPT_IN) as pod:
        pod.do("threading.Timer(0.1, os._exit, [1]).start()")
        site.settle(lambda: pod.status["containerStatuses"][0]["restartCount"], 1)
        return site.fast_both_ways(pod.wait())


# Restarts.


def survives(site, disturb):
    site.tell(site.a.call(site.b.ip, keep="across"), True, True)
    site.tell(site.a.call(site.outside, 7000, keep="out"), client=True)
    for node in site.cluster.workers:
        disturb(node)
    alive = site.a.do("is_alive('across'), is_alive('out')")
    site.settle(lambda: site.a.call(site.b.ip)["client"], site.with_us)
    with site.pod(site.one, "later", OPT_IN) as later:
        # The rules are being rewritten for the new pod, and meanwhile nothing is switched.
        site.settle(lambda: later.call(site.outside, 7000)["client"], site.with_us)
        found = [*site.fast_both_ways(site.a), *site.fast_both_ways(later)]
    restarts = [pod.status["containerStatuses"][0]["restartCount"] for pod in (site.a, site.b)]
    return [*alive, *restarts, *found, site.visit(site.two.address, OURS, server=True)]


SURVIVED = [True, True, 0, 0, *fast("a"), *fast("later"), "b:80 sees outside"]


@scenario(SURVIVED)
def kubelet_restarts(site):
    return survives(site, lambda node: node.restart("kubelet"))


@scenario(SURVIVED)
def containerd_restarts(site):
    return survives(site, lambda node: node.restart("containerd"))


@scenario(SURVIVED)
def daemon_crashes(site):
    def crash(node):
        if site.with_us:
            os.kill(victim := node.daemon_pid, signal.SIGKILL)
            site.cluster.until(lambda: node.daemon_pid != victim, "another worker")

    return survives(site, crash)


@scenario(SURVIVED)
def daemon_is_upgraded(site):
    def upgrade(node):
        if site.with_us:
            os.kill(node.daemon_pid, signal.SIGTERM)
            site.cluster.until(lambda: node.status().get("stopped"), "the daemon to stop")
            node.set_up(settings=node.make_key())
            assert not node.status().get("stopped")

    return survives(site, upgrade)


@pytest.mark.parametrize("name", TABLE)
def test_scenario(site, name):
    function, result = TABLE[name]
    # After a rule has dropped a SYN, connections to that address are not switched for a while.
    for pod in site.a, site.near:
        for address in (site.b.ip, 80), (site.to_b, 8000):
            site.settle(lambda p=pod, a=address: p.call(*a)["client"], site.with_us)
    try:
        assert function(site) == result
    finally:
        for node in site.cluster.workers:
            print(node.hostname, node.log("daemon")[-1500:])
