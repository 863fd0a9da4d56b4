"""Containers on several nodes, with a real etcd."""

import json
import os
import re
import shutil
import signal
import socket
import statistics
import time
from pathlib import Path

import kit
import pytest
from support import SOURCE, assert_one_line, need, python, run, status_number
from testbed import world
from testbed.container import Spec
from testbed.daemon import Daemon
from testbed.etcd import CLIENT_PORT, NAME, PEERS, SERVICES, Etcd
from testbed.nodes import Lan, Machine, Node

PUPPET = """
from collections import Counter
servers, tally = {}, Counter()

def start(port):
    servers[port] = serve(listen(("0.0.0.0", port), backlog=4096))

def way(address, patience=20):
    with socket.socket() as sock:
        sock.settimeout(patience)
        sock.connect(address)
        same(echoes(sock).getpeername(), address)
        return "host" if on_host(sock) else "overlay"

def keep_calling(address):
    while not time.sleep(0.01):
        try:
            tally[way(address)] += 1
        except Exception as error:
            tally[repr(error)] += 1

def time_connects(address, count):
    times = []
    for _ in range(count):
        with socket.socket() as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            began = time.perf_counter()
            sock.connect(address)
            times.append(time.perf_counter() - began)
            switched(sock)
    return sorted(times)[count // 2]

for line in sys.stdin:
    print(json.dumps(attempt(eval, line, globals()), default=repr))
"""
VIP = ("10.96.0.1", 80)


def wait_until(condition, what):
    world.wait_until(condition, what, 60)


class Site:
    """A node, its daemon, and a container that echoes on port 80 and does as it is told."""

    def __init__(self, lan, *flags, rootless=False, routed=False, **options):
        self.node = Node(lan, rootless, routed)
        self.daemon = self.node.supervise("--publish=8080-8082:80-82", *flags, **options)
        lan.callback(lambda: print(self.node.address, self.daemon.log))  # shown on failure
        self.box = self.node.run(Spec(profile=self.daemon.profile()), python(PUPPET))
        self.ip = self.node.container_address()
        self.address = (self.ip, 80)
        self.record = {f"{self.ip}:80": f"{self.node.address}:8080"}
        assert self.do("start(80)") is None

    def do(self, expression):
        self.box.say(expression)
        return json.loads(self.box.readline())

    def way(self, address, patience=20):
        return self.do(f"way({address}, {patience})")

    def finds(self, address, *ways, patience=20):
        wait_until(lambda: self.way(address, patience) in ways, f"{ways} to {address}")

    def says(self, text, times=1):
        try:
            wait_until(lambda: self.daemon.log.count(text) >= times, repr(text))
        except TimeoutError as error:
            pytest.fail(f"{error}: {self.daemon.log}")

    @property
    def member(self):
        return re.findall(r"in touch with (\S+)", self.daemon.log)[-1]


@pytest.fixture
def lan():
    need("etcd", "openssl")
    with Lan() as made:
        yield made


@pytest.fixture
def etcd(lan):
    return Etcd(lan)


@pytest.fixture(params=["debian", "upstream"])
def etcd_program(request):
    """The builds have different gateways, which give one error different HTTP statuses."""
    if request.param == "debian":
        return "etcd"
    # From: micromamba create -p ./build-etcd -c conda-forge etcd
    need(program := SOURCE / "build-etcd/bin/etcd")
    return str(shutil.copy(program, world.ROOT / "upstream-etcd"))


def make_pair(etcd, *flags, **options):
    caller, server = (Site(etcd.lan, *etcd.client_flags, *flags, **options) for _ in range(2))
    caller.finds(server.address, "host")
    return caller, server


def has_records(etcd, want):
    wait_until(lambda: etcd.records() == want, f"the records {want}")


def filler(count):
    return {f"{PEERS}10.1.{i // 250}.{i % 250}:80": "198.51.100.9:80" for i in range(count)}


@pytest.mark.parametrize("routed", [False, True], ids=["bridged", "routed"])
def test_a_published_port_is_reached_from_host_to_host(etcd, routed):
    proxies = dict.fromkeys(["http_proxy", "ALL_PROXY"], "http://203.0.113.254:9")
    caller, server = make_pair(etcd, rootless=True, routed=routed, env=proxies)
    server.finds(caller.address, "host")
    assert etcd.records() == caller.record | server.record
    lease = etcd.pairs(PEERS)[f"{server.ip}:80"]["lease"]
    assert etcd.call("lease/timetolive", ID=lease)["grantedTTL"] == "15"

    server.do("start(90)")
    assert caller.way((server.ip, 90)) == "overlay"
    assert caller.way((server.ip, 81)) == "ECONNREFUSED"
    server.do("start(81)")
    caller.finds((server.ip, 81), "host")
    server.box.__exit__()
    has_records(etcd, caller.record)


def test_only_ports_that_other_nodes_can_reach_have_records(etcd):
    ports = "127.0.0.1:9001:91,10.89.0.2:9002:92,203.0.113.2:9003:93"
    site = Site(etcd.lan, *etcd.client_flags, f"--publish={ports}", routed=True)
    site.do("[start(port) for port in (91, 92, 93)]")
    has_records(etcd, site.record | {f"{site.ip}:93": "203.0.113.2:9003"})


def test_the_overlays_rules_apply(etcd):
    caller, server = make_pair(etcd, rootless=True, routed=True)
    server.node.engine.sh(f"""nft 'table inet rules {{ chain forward {{
        type filter hook forward priority 0; ip saddr {caller.ip} tcp dport 80 drop; }}; }}'""")

    def is_dropped():
        return all(caller.way(server.address, 0.2) == "timeout" for _ in range(5))

    wait_until(is_dropped, "the rule to take effect")
    server.node.engine.sh("nft delete table inet rules")
    caller.finds(server.address, "host", patience=0.2)


def test_no_connection_fails_whatever_befalls_three_members(lan):
    etcd = Etcd(lan, members=3)
    leader = etcd.leader()
    etcd.members.sort(key=lambda member: member is not leader)
    with etcd.under_load() as writes:
        caller, server = make_pair(etcd)
        caller.says("in touch")
        caller.do(f"background(keep_calling, {server.address})")

        def still_learns(port):
            before = writes[0]
            server.do(f"start({port})")
            caller.finds((server.ip, port), "host")
            wait_until(lambda: writes[0] > before, "the load to go on")

        leader.kill()
        still_learns(81)
        leader.start()
        etcd.wait()

        # One node knows no other member than the one that is about to lose its quorum.
        loner = next(member for member in etcd.members if member.url == caller.member)
        loyal = Site(lan, f"--multinode-etcd-address={loner.url}")
        loyal.finds(server.address, "host")
        loyal.do(f"background(keep_calling, {server.address})")
        with loner.cut_off():
            loyal.finds(server.address, "overlay")
            assert loner.call("maintenance/status", {})["version"]
            still_learns(82)
            wait_until(lambda: caller.member != loner.url, "another member")
            etcd.compact()
        loyal.finds((server.ip, 82), "host")

    for site in caller, loyal:
        tally = site.do("dict(tally)")
        assert tally["host"] and set(tally) <= {"host", "overlay"}


def test_a_node_that_is_cut_off_takes_the_overlay_and_keeps_its_services(etcd):
    caller, server = make_pair(etcd)
    gone = (VIP[0], 81)
    etcd.put({f"{SERVICES}{ip}:{port}": f"{server.ip}:80" for ip, port in (VIP, gone)})
    caller.finds(gone, "host", patience=0.2)
    member = etcd.members[0].machine
    with member.dropping(f"ip saddr {caller.node.address}"):
        with caller.node.dropping(f"ip saddr {member.address}"):
            caller.finds(server.address, "overlay")
            etcd.delete(f"{SERVICES}{gone[0]}:81")
            etcd.compact()
            assert caller.way(VIP) == caller.way(gone) == "overlay"
    caller.says("in touch", 2)
    caller.finds(VIP, "host")
    assert caller.way(gone, 0.2) not in ("host", "overlay")


def test_a_watch_that_dies_in_silence_is_noticed(etcd):
    caller, server = make_pair(etcd)
    caller.says("in touch")

    found = caller.node.sh(f"ss -Htni dport = {CLIENT_PORT}")
    links = {int(n): port for port, n in re.findall(r"(?s):(\d+) +203.*?bytes_sent:(\d+)", found)}
    assert len(links) == 2
    with caller.node.dropping(f"tcp dport {links[min(links)]}"):  # a watch asks only once
        server.do("start(81)")
        caller.finds((server.ip, 81), "host")
    assert "lost" in caller.daemon.log


def test_records_come_back(etcd):
    caller, server = make_pair(etcd)
    both, member = caller.record | server.record, etcd.members[0]
    has_records(etcd, both)
    etcd.delete(PEERS)
    has_records(etcd, both)
    etcd.call("lease/revoke", ID=etcd.pairs(PEERS)[f"{server.ip}:80"]["lease"])
    has_records(etcd, both)
    for loses_all in False, True:
        member.kill()
        caller.finds(server.address, "overlay")
        if loses_all:
            world.sh(f"rm -r {member.data}")
        member.start()
        caller.finds(server.address, "host")
        has_records(etcd, both)


def test_a_lease_is_kept_alive_and_replaced_once_it_has_run_out(etcd, scale):
    site = Site(etcd.lan, *etcd.client_flags)
    has_records(etcd, site.record)
    lease = etcd.pairs(PEERS)[f"{site.ip}:80"]["lease"]
    left = [15]

    def has_risen():
        left.append(int(etcd.call("lease/timetolive", ID=lease)["TTL"]))
        return left[-2] < left[-1]

    wait_until(has_risen, "a renewal")
    if scale(False, True):
        with etcd.members[0].machine.dropping(f"ip saddr {site.node.address}"):
            has_records(etcd, {})
        has_records(etcd, site.record)


def test_a_crash_keeps_the_records_and_a_stop_takes_them(etcd):
    caller, server = make_pair(etcd)
    key = f"{server.ip}:80"
    before = etcd.pairs(PEERS)[key]
    os.kill(server.daemon.worker, signal.SIGKILL)
    wait_until(lambda: etcd.pairs(PEERS)[key]["lease"] != before["lease"], "a new lease")
    etcd.call("lease/revoke", ID=before["lease"])
    assert etcd.pairs(PEERS)[key]["create_revision"] == before["create_revision"]
    caller.finds(server.address, "host")

    lease = etcd.pairs(PEERS)[f"{caller.ip}:80"]["lease"]
    caller.daemon.process.terminate()
    caller.daemon.process.wait()
    world.wait_until(  # for less time than it would take to run out
        lambda: etcd.call("lease/timetolive", ID=lease)["TTL"] == "-1", "the revocation", 8
    )
    has_records(etcd, caller.record | server.record)  # by the descriptor holder


def test_a_reload_moves_a_node_to_another_etcd(etcd, folder):
    other, file = Etcd(etcd.lan), folder / "settings"
    file.write_text(f"multinode-etcd-address={etcd.members[0].url}\n")
    site = Site(etcd.lan, f"--config={file}")
    has_records(etcd, site.record)
    file.write_text(f"multinode-etcd-address={other.members[0].url}\n")
    os.kill(site.daemon.worker, signal.SIGHUP)
    has_records(other, site.record)
    assert etcd.records() == {}


def test_a_name_server_that_never_answers_stalls_nothing(etcd):
    """Not even a helper, which is cloned while the look-up's thread still runs."""
    node = Node(etcd.lan, rootless=False)
    flags = ["--strict=always", "--multinode-etcd-address=nowhere.test", *etcd.client_flags]
    script = """with_company(); server = socket.socket(socket.AF_UNIX); server.bind("/tmp/s")
server.listen(); print(socket.socket(socket.AF_UNIX).connect_ex("/tmp/s"))"""
    with node.dropping("udp dport 53"):
        daemon = node.supervise(*flags, env={"RES_OPTIONS": "timeout:30 attempts:5"})
        wait_until(lambda: "in touch" in daemon.log, "the second endpoint")
        assert status_number(daemon.worker, "Threads") > 1
        assert node.run(Spec(profile=daemon.profile()), python(script)).readline() == "0"
    assert "cannot use http://nowhere.test:2379" in daemon.log


def test_a_record_that_another_node_claims_is_left_to_it(etcd):
    site = Site(etcd.lan, *etcd.client_flags)
    has_records(etcd, site.record)
    theirs = {f"{site.ip}:80": "203.0.113.99:1"}
    etcd.put({PEERS + key: value for key, value in theirs.items()})
    site.says(f"{site.ip}:80 is claimed by '203.0.113.99:1' too")
    site.do("start(81)")
    has_records(etcd, theirs | {f"{site.ip}:81": f"{site.node.address}:8081"})
    site.box.__exit__()
    has_records(etcd, theirs)


def test_bad_records_are_ignored(etcd):
    """The server's node has no etcd of its own, so its records are ours to write."""
    server = Site(etcd.lan, "--multinode-etcd-address=203.0.113.254:9")
    key, good = f"{PEERS}{server.ip}:80", f"{server.node.address}:8080"
    junk = {PEERS + "1" * 100000 + end: good for end in "ab"}
    junk |= {f"{PEERS}0".encode() + b"\xff" * 200: good, f"{key}\0": "x", f"{PEERS}\n": b"\xff"}
    etcd.put(junk | {f"{PEERS}10.0.0.1:1": "x" * 1000000})
    etcd.put(filler(600) | {key: f" {good}\r\n"})
    caller = Site(etcd.lan, *etcd.client_flags)
    caller.finds(server.address, "host")
    caller.says("10.0.0.1:1 = 'xxx")

    intruders = []
    with caller.node.inside():
        private = kit.serve(kit.listen(("::", kit.PRIVATE_PORT)), intruders.append)
    etcd.lan.callback(kit.stop, private)
    hosts = ["127.0.0.1", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]", caller.node.address]
    values = [f"{host}:{kit.PRIVATE_PORT}" for host in hosts]
    for value in *values, "", "nonsense", f"{good}\0", f"{server.node.address}:0":
        etcd.put({key: value})
        caller.finds(server.address, "overlay")
        assert {caller.way(server.address) for _ in range(5)} == {"overlay"}
        etcd.put({key: good})
        caller.finds(server.address, "host")
    etcd.put({f"{SERVICES}{VIP[0]}:80": values[0], f"{SERVICES}{VIP[0]}:81": good})
    caller.finds((VIP[0], 81), "host", patience=0.2)
    assert caller.way(VIP, 0.2) not in ("host", "overlay")
    assert not intruders
    assert caller.daemon.log.count("ignoring") == 10

    etcd.delete(PEERS)  # in one answer
    caller.finds(server.address, "overlay")


def test_a_long_read_outlasts_compaction_and_misses_no_change(etcd):
    server = Site(etcd.lan, *etcd.client_flags)
    etcd.put(filler(5000))
    caller = Site(etcd.lan, *etcd.client_flags)
    caller.says("in touch")
    etcd.members[0].kill()
    caller.finds(server.address, "overlay")
    seen = caller.daemon.log.count("in touch")
    etcd.members[0].start()
    turn = 0
    while not turn or caller.daemon.log.count("in touch") == seen:
        turn += 1
        assert turn < 20000
        etcd.delete(SERVICES)
        etcd.put({f"{SERVICES}{VIP[0]}:{turn}": f"{server.ip}:80"})
        etcd.compact()
    caller.finds((VIP[0], turn), "host", patience=0.2)
    assert turn == 1 or caller.way((VIP[0], turn - 1), 0.2) not in ("host", "overlay")


def test_a_full_etcd_is_still_read(lan, etcd_program):
    etcd = Etcd(lan, "--quota-backend-bytes=200000", program=etcd_program)
    server = Site(lan, *etcd.client_flags)
    has_records(etcd, server.record)
    with pytest.raises(ConnectionError, match="space exceeded"):
        etcd.members[0].call("kv/put", {"key": "AAAA", "value": "A" * 400000})
    caller = Site(lan, *etcd.client_flags)
    caller.says("database space exceeded")
    caller.finds(server.address, "host")
    for alarm in etcd.call("maintenance/alarm")["alarms"]:
        etcd.call("maintenance/alarm", action="DEACTIVATE", **alarm)
    has_records(etcd, caller.record | server.record)


def login(folder, user, text):
    (folder / user).write_bytes(text.encode())
    return [f"--multinode-etcd-user={user}", f"--multinode-etcd-password-file={folder / user}"]


def test_a_user_is_set_before_authentication_is_turned_on(lan, folder, etcd_program):
    etcd = Etcd(lan, program=etcd_program)
    caller, server = make_pair(etcd, *login(folder, "node", "word"))
    assert "cannot use" not in server.daemon.log
    etcd.add_user("node", "word")
    server.do("start(81)")
    caller.finds((server.ip, 81), "host")


def test_certificates_and_passwords(lan, folder, etcd_program):
    etcd = Etcd(lan, tls=True, program=etcd_program)
    password = 'pä"ss\\ word'
    etcd.add_user("node", password)
    etcd.add_user("reader", "r", "READ")
    _, *tls = etcd.client_flags
    where = f"--multinode-etcd-address=nowhere.test,{NAME}"
    server = Site(lan, where, *tls, *login(folder, "node", f"\ufeff{password}\r\n"))
    caller = Site(lan, where, *tls, *login(folder, "reader", "r"))
    caller.finds(server.address, "host")
    caller.says("cannot write to https://etcd.test:2379: etcdserver: permission denied")

    etcd.call("auth/user/changepw", name="node", password=password)  # which ends its tokens
    server.do("start(81)")
    caller.finds((server.ip, 81), "host")
    assert "token" not in server.daemon.log

    where = f"--multinode-etcd-address={etcd.members[0].url}"
    named = [flag.replace("client.", "ca.") for flag in tls]
    for flags, cause in [
        ([*named, *login(folder, "reader", "r")], "CommonName"),
        ([*tls, *login(folder, "node", "wrong")], "invalid user ID or password"),
        (tls, "user name is empty"),
        (tls[:1], "cannot use"),
        ([f"--multinode-etcd-cacert={etcd.folder}/other-ca.pem", *tls[1:]], "certificate"),
    ]:
        with server.node.supervise(where, *flags) as daemon:
            wait_until(lambda: cause in daemon.log, cause)  # noqa: B023
            assert "in touch" not in daemon.log


def test_a_token_that_expires_is_replaced(lan, folder):
    world.sh(f"""cd {folder}; openssl ecparam -genkey -name prime256v1 -noout -out key
        chmod a+r key""")
    etcd = Etcd(lan, f"--auth-token=jwt,priv-key={folder}/key,sign-method=ES256,ttl=3s")
    site = Site(lan, *etcd.client_flags, *login(folder, "node", "secret\n"))
    has_records(etcd, site.record)
    etcd.add_user("node", "secret")  # until now, etcd had no use for a password

    def logins():
        return etcd.members[0].data.with_suffix(".log").read_text().count("failed to parse jwt")

    wait_until(logins, "a token to expire")
    site.do("start(81)")
    wait_until(lambda: f"{site.ip}:81" in etcd.records(), "the new record")
    assert "etcdserver" not in site.daemon.log


HEADER = '"header":{"revision":"1"}'
OK = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
IMPOSTORS = {
    "HTTP status 404: <html>": "HTTP/1.1 404 Not Found\r\n\r\n<html>" + "\x1b" * 100000,
    "HTTP status 301": "HTTP/1.1 301 Moved\r\nLocation: http://203.0.113.254:9/\r\n\r\n",
    "is not etcd's": OK + "{" + '"a":{' * 100000,
    "is too long": OK + "{" + '"a":1,' * 1000000,
    "is incomplete": OK + "{" + HEADER,
    "no leader": OK + '{"error":{"message":"no\\nleader, no leader"}}',
    "closed the watch": OK + "{" + HEADER + "}",
    "the watch was cancelled": OK + '{"result":{"canceled":true,"compact_revision":"5"}}',
}


def test_a_server_that_is_not_etcd_is_named_and_passed_over(etcd):
    machine = Machine(etcd.lan)

    def pretend(server, text):
        while True:
            with server.accept()[0] as link:
                link.recv(65536)
                kit.attempt(link.sendall, text.encode())
                kit.attempt(link.shutdown, socket.SHUT_WR)
                kit.attempt(link.recv, 65536)

    daemons = {}
    node = Node(etcd.lan, rootless=False)
    for port, (cause, text) in enumerate(IMPOSTORS.items(), 3000):
        with machine.inside():
            server = kit.listen(("0.0.0.0", port))
        etcd.lan.callback(kit.stop, server)
        kit.background(pretend, server, text)
        impostor = f"--multinode-etcd-address={machine.address}:{port}"
        daemons[cause] = node.supervise(impostor, *etcd.client_flags)
    for cause, daemon in daemons.items():
        wait_until(lambda: "in touch" in daemon.log, cause)  # noqa: B023
        assert cause in daemon.log and "\x1b" not in daemon.log


@pytest.mark.parametrize(
    "flags, words",
    [
        ("etcd-address=ftp://a", "'ftp://a': the scheme"),
        ("etcd-address=a:99999", "'a:99999': expected"),
        ("etcd-address=a,,b", "'a,,b': expected"),
        ("etcd-address=fd00::1", "in brackets"),
        ("etcd-address=http://a/v3", "nothing may follow"),
        ("etcd-address=http://me:secret@a", "'...@a': use multinode-etcd-user"),
        ("host-address=127.0.0.1", "'127.0.0.1': other nodes cannot"),
        ("host-address=node1", "'node1': it is not an IPv4"),
        ("etcd-cacert=/missing", "'/missing': No such file"),
        ("etcd-key=/etc", "'/etc': it is not a regular file"),
        ("etcd-password-file=/bin/sh", "longer than 1024"),
        ("host-address=192.0.2.1", "needs multinode-etcd-address"),
        ("etcd-address=a", "needs multinode-host-address"),
        ("etcd-address=a host-address=192.0.2.1 etcd-user=me", "need each other"),
        ("etcd-address=a host-address=192.0.2.1 etcd-cert=/etc/passwd", "need each other"),
        ("etcd-address=http://a host-address=192.0.2.1 etcd-cacert=/etc/passwd", "need https"),
    ],
)
def test_bad_settings(flags, words):
    flags = [f"--multinode-{flag}" for flag in flags.split()]
    assert_one_line(run("bypass4netns", "--multinode", *flags), 2, words)


def test_libcurl_is_loaded_only_for_etcd(etcd):
    def has_libcurl(daemon):
        return any("libcurl" in Path(f"/proc/{pid}/maps").read_text() for pid in daemon.processes())

    node = Node(etcd.lan, rootless=False)
    assert has_libcurl(node.supervise(*etcd.client_flags))
    with Daemon("--publish=8080:80") as daemon:
        box = node.run(Spec(profile=daemon.profile()), python("listen(); print(); input()"))
        box.readline()
        assert not has_libcurl(daemon)
        box.__exit__()


def test_figures(lan, scale, capsys):
    """With --full, on a quiet machine, prints what 10,000 records cost. It judges no figure."""
    big, callers = scale(600, 10000), {}
    sizes = 10, big
    for size in sizes:
        etcd = Etcd(lan.enter_context(Lan()))
        server = Site(etcd.lan, *etcd.client_flags)
        server.box.exec("b4ns-load", "serve", "0.0.0.0", 81, 0)
        etcd.put(filler(size - 3))
        callers[size] = Site(etcd.lan, *etcd.client_flags)
        callers[size].says("in touch")
        callers[size].finds(server.address, "host")
        wait_until(lambda: len(etcd.records()) == size, f"{size} records")  # noqa: B023
    target, costs = (server.ip, 81), {size: [] for size in sizes}
    for caller in callers.values():
        caller.do(f"[(dial({target}), time.sleep(0.1)) for _ in range(5)]")
    for _ in range(scale(1, 300)):
        for size, caller in callers.items():
            costs[size].append(caller.do(f"time_connects({target}, 30)") * 1e6)
    few, many = (statistics.median(costs[size]) for size in sizes)

    def memory(size, key="VmRSS"):
        return status_number(callers[size].daemon.worker, key) / 1024

    lines = [
        f"connect: {few:.1f} us with 10 records, {many:.1f} us with {big}: {many / few:.2f} times",
        f"resident: {memory(10):.2f} MiB with 10, {memory(big):.2f} MiB with {big}",
    ]
    etcd.delete(PEERS + "10.1.")
    etcd.put(filler(big))
    server.do("start(82)")
    callers[big].finds((server.ip, 82), "host")
    lines.append(f"peak, after deleting and writing all again: {memory(big, 'VmHWM'):.2f} MiB")

    etcd = Etcd(lan, members=scale(1, 3))
    caller, server = make_pair(etcd, "--publish=9000-9019:9000-9019", rootless=True)
    delays = []
    with etcd.under_load():
        for port in range(9000, scale(9002, 9020)):
            began = time.monotonic()
            server.do(f"start({port})")
            caller.finds((server.ip, port), "host")
            delays.append((time.monotonic() - began) * 1000)
    lines.append(
        f"a new port is switched from another node after {statistics.median(delays):.0f} ms, "
        f"at worst {max(delays):.0f} (20 ports, three members under load)"
    )
    with capsys.disabled():
        print(*scale([], ["", *lines, ""]), sep="\n", end="")
