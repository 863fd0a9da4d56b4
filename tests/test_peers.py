"""Connections between containers on one host, under the network's own rules."""

import contextlib
import json
import os
import signal
import time

import kit
import pytest
from support import python
from testbed import world
from testbed.bridge import Engine
from testbed.container import Container, Spec
from testbed.daemon import Daemon

SERVER = """import sys
seen = []
server = serve(listen(("::", 80)), lambda s: seen.append([s.getsockname()[0], *s.getpeername()[:2]]))
print()
for _ in sys.stdin: print(json.dumps(seen))"""
CLIENT = """import sys
def call(host, port):
    sock = socket.create_connection((host, int(port)), 1)
    same(sock.getpeername()[:2], (host, int(port)))
    kept_open.append(echoes(sock))
    return ["switched" if on_host(sock) else "ordinary", *sock.getsockname()[:2]]
kept_open = []
for line in sys.stdin: print(json.dumps(attempt(call, *line.split())))"""


class Site:
    def __init__(self, stack, *flags):
        self.stack = stack
        self.daemon = stack.enter_context(Daemon("--host-listeners", *flags))
        self.engine = stack.enter_context(Engine())

    def start(self, script, subnet, number, engine=None, caps=(), **annotations):
        annotations = {f"bypass4netns.{key}": value for key, value in annotations.items()}
        spec = Spec(profile=self.daemon.profile(), annotations=annotations, caps=caps)
        container = (engine or self.engine).run(spec, python(script), subnet, number)
        if script is SERVER:
            container.readline()
        return self.stack.enter_context(container)


@pytest.fixture
def site():
    with contextlib.ExitStack() as stack:
        yield Site(stack)


def ask(container, line=""):
    container.say(line)
    return json.loads(container.readline())


def path(client, target):
    answer = ask(client, target)
    return answer if isinstance(answer, str) else answer[0]


def becomes(client, target, want, seconds=10):
    kit.eventually(lambda: path(client, target), want, seconds)


@pytest.mark.parametrize("subnet", [1, 2], ids=["one-bridge", "routed"])
def test_by_default_a_sibling_stays_on_the_bridge_under_its_own_address(subnet):
    with contextlib.ExitStack() as stack:
        site = Site(stack, "--host-listeners=false")
        server, client = site.start(SERVER, 1, 2, publish="8080:80"), site.start(CLIENT, subnet, 3)
        for there, here in ("10.88.1.2", f"10.88.{subnet}.3"), ("fd88:1::2", f"fd88:{subnet}::3"):
            way, source, port = ask(client, f"{there} 80")
            mapped = "" if ":" in there else "::ffff:"
            assert (way, source) == ("ordinary", here)
            assert ask(server)[-1] == [mapped + there, mapped + here, port]
        assert path(client, f"{world.HOST} 8080") == "switched"


@pytest.mark.parametrize("subnet", [1, 2], ids=["one-bridge", "routed"])
def test_a_sibling_is_switched_to_a_listener_on_the_host(site, subnet):
    server, client = site.start(SERVER, 1, 2, publish="8080:80"), site.start(CLIENT, subnet, 3)
    for there, here, host in (
        ("10.88.1.2", f"10.88.{subnet}.3", world.HOST),
        ("fd88:1::2", f"fd88:{subnet}::3", kit.HOST6),
    ):
        becomes(client, f"{there} 80", "switched")
        mapped = "" if ":" in there else "::ffff:"
        assert ask(client, f"{there} 80")[1] == here
        assert ask(server)[-1][:2] == [mapped + there, mapped + host]


def test_the_server_never_sees_a_probe(site):
    server, client = site.start(SERVER, 1, 2, publish="8080:80"), site.start(CLIENT, 1, 3)
    calls = 1
    while path(client, "10.88.1.2 80") != "switched":
        calls += 1
    time.sleep(2.5)  # for one in the background
    assert len(ask(server)) == calls


def test_what_only_the_engine_can_route_stays_inside(site):
    site.start(SERVER, 1, 2)
    client = site.start(CLIENT, 2, 3)
    assert path(client, "10.88.1.2 80") == "ordinary"
    assert path(client, "{} {}".format(*kit.ECHO)) == "switched"


def test_a_drop_rule_holds_and_its_removal_too(site):
    site.start(SERVER, 1, 2, publish="8080:80")
    client = site.start(CLIENT, 2, 3)
    becomes(client, "10.88.1.2 80", "switched")
    site.engine.sh("""nft 'table inet apart { chain c { type filter hook forward priority 0;
        ip saddr 10.88.2.3 tcp dport 80 drop; }; }'""")
    becomes(client, "10.88.1.2 80", "timeout")
    site.engine.sh("nft delete table inet apart")
    becomes(client, "10.88.1.2 80", "switched")


def test_two_networks_with_one_subnet_never_mix(site):
    other = site.stack.enter_context(Engine())
    published = site.start(SERVER, 1, 2, publish="8080:80")
    private, client = site.start(SERVER, 1, 2, other), site.start(CLIENT, 1, 3, other)
    assert [path(client, "10.88.1.2 80") for _ in range(3)] == ["ordinary"] * 3
    assert (len(ask(published)), len(ask(private))) == (0, 3)
    site.start(SERVER, 1, 4, publish="8081:80")
    twin = site.start(SERVER, 1, 4, other, publish="8082:80")
    assert path(client, "10.88.1.4 80") == "switched" and len(ask(twin)) == 1


def test_a_container_that_stops_leaves_no_entry(site):
    client = site.start(CLIENT, 1, 3)
    with site.start(SERVER, 1, 2, publish="8080:80"):
        becomes(client, "10.88.1.2 80", "switched")
    with site.start(SERVER, 1, 2) as again, site.start(SERVER, 1, 4, publish="8080:80") as heir:
        assert path(client, "10.88.1.2 80") == "ordinary"
        assert (len(ask(again)), ask(heir)) == (1, [])
    site.start(SERVER, 1, 2, publish="8081:80")
    becomes(client, "10.88.1.2 80", "switched")


def test_a_port_on_the_hosts_loopback_is_switched_too(site):
    site.start(SERVER, 1, 2, publish="127.0.0.1:8080:80")
    becomes(site.start(CLIENT, 1, 3), "10.88.1.2 80", "switched")


def test_either_containers_own_firewall_keeps_the_ordinary_path(site):
    server = site.start(SERVER, 1, 2, publish="8080:80")
    client = site.start(CLIENT, 1, 3)
    for container in server, client:
        becomes(client, "10.88.1.2 80", "switched")
        with container.inside():
            world.sh(
                "nft 'table inet t { chain c { type filter hook input priority 0; counter; }; }'"
            )
            becomes(client, "10.88.1.2 80", "ordinary")
            world.sh("nft flush ruleset")


def test_a_container_on_an_internal_network_gets_no_host_socket(site):
    site.start(SERVER, 1, 2, publish="8080:80")
    becomes(site.start(CLIENT, 1, 3), "10.88.1.2 80", "switched")

    @contextlib.contextmanager
    def join(container):
        with site.engine._join(container, 1, 4):
            with container.inside():
                world.sh("ip route flush default; ip -6 route flush default")
            yield

    with Container(Spec(profile=site.daemon.profile()), python(CLIENT), join) as client:
        assert [path(client, "10.88.1.2 80") for _ in range(3)] == ["ordinary"] * 3


def test_it_can_be_turned_off():
    with contextlib.ExitStack() as stack:
        site = Site(stack, "--handle-c2c-connections=false")
        site.start(SERVER, 1, 2, publish="8080:80")
        assert path(site.start(CLIENT, 1, 3), "10.88.1.2 80") == "ordinary"


def test_a_services_back_ends_can_be_siblings():
    with contextlib.ExitStack() as stack:
        site = Site(stack, "--service=10.96.0.1:80=10.88.1.2:80,10.88.1.4:80,10.88.1.5:81")
        site.start(SERVER, 1, 2, publish="8080:80"), site.start(SERVER, 1, 4)
        site.start(SERVER, 1, 5)
        client = site.start(CLIENT, 1, 3)
        paths = [path(client, "10.96.0.1 80") for _ in range(12)]
        assert sorted(paths) == ["ordinary"] * 6 + ["switched"] * 6


def test_a_crash_loses_no_entry_rule_or_udp_port(site):
    site.start(SERVER, 1, 2, publish="8080:80")
    udp = 'serve_datagrams(switched(datagram(("0.0.0.0", 53)))); print(); input()'
    site.start(udp, 1, 4, publish="8053:53/udp", udp="true").readline()
    client = site.start(CLIENT, 1, 3, deny=kit.FAR_ECHO[0])
    becomes(client, "10.88.1.2 80", "switched")
    os.kill(site.daemon.worker, signal.SIGKILL)
    world.wait_until(lambda: site.daemon.log.count("resumed") == 3, "the stand-in")
    becomes(client, "10.88.1.2 80", "switched")
    assert path(client, "{} {}".format(*kit.FAR_ECHO)) == "EACCES"
    for place, address in (world.remote, (world.HOST, 8053)), (client.inside, ("10.88.1.4", 53)):
        with place(), kit.datagram() as sock:
            sock.connect(address), kit.echoes(sock)
