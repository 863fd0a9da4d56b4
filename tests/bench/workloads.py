"""The rows of the benchmark, by group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from . import growth, holding, neighbours, readers, servers, stages, website
from .results import Sample
from .stages import PORT

USUAL = ("host", "veth", "slirp4netns", "pasta", "go", "baseline", "ours")
WITH_FLOOR = (*USUAL, "floor")
ENGINES = ("host", "veth", "slirp4netns", "baseline", "ours")
SUPERVISORS = ("host", "floor", "bare", "baseline", "ours")
IDLE = 200


@dataclass(frozen=True)
class Target:
    """For our rate, the least ratio to that of a network; for any other metric, the most."""

    bound: float
    against: str = "host"
    metric: str = "rate"


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    layout: stages.Layout
    server: servers.Server = servers.ECHO
    client: str = ""  # a shell script, with $ADDRESS, $TIME, and $WHOLE: the time in whole seconds
    read: Callable[[str], readers.Reading] = readers.own
    unit: str = "/s"
    networks: tuple[str, ...] = USUAL
    reference: str = "host"  # the network that the others' rates are divided by
    beside: tuple[str, ...] = ()  # peers that take every round, in the quick form too
    targets: tuple[Target, ...] = ()
    experiment: Callable[[stages.Stage, float], Sample] | None = None  # in place of a client
    packages: str = ""
    go_client: str = ""  # the one of clients/ that it runs
    by_default: bool = True
    must_switch: bool = True  # or else the supervisor may choose, and the tables say what it did
    length: float = 1  # times --seconds
    share_of_rounds: float = 1
    patience: int = 1  # times the limit on overrunning
    lead: float = 0  # seconds in which the client gets ready, before $START
    shows_cpu: bool = False  # the machine's CPU time for each operation
    rest: float = 0  # seconds after each measurement
    profiled: bool = False  # one more run records the supervisor's system calls


def _load(workload: str, target: str = f"$ADDRESS {PORT}") -> str:
    return f"b4ns-load {workload} {target} $TIME"


def _echo(name: str, title: str, layout: stages.Layout, load: str, **more: Any) -> Workload:
    return Workload(name, title, layout, client=_load(load), **more)


def _stream(name: str, title: str, layout: stages.Layout, flags: str = "") -> Workload:
    client = f"iperf3 -Jc $ADDRESS -p {PORT} -i0.1 -t $WHOLE {flags}"
    row = Workload(name, title, layout, servers.IPERF3, client, readers.iperf3, "Gbit/s")
    return replace(row, share_of_rounds=1 / 3)


def _wrk(name: str, title: str, layout: stages.Layout, words: str) -> Workload:
    # Its own limit is in whole seconds, but once it has begun, it also reports when interrupted.
    client = f""": >/tmp/wrk
        stdbuf -oL wrk -t1 -d1h --latency http://$ADDRESS:{PORT}/{words} >>/tmp/wrk &
        until [ -s /tmp/wrk ]; do kill -0 $!; sleep 0.002; done
        sleep $TIME; kill -INT $!; wait $!; cat /tmp/wrk"""
    return Workload(name, title, layout, servers.NGINX, client, readers.wrk, packages="wrk")


def _aim(row: Workload, bound: float, **others: float) -> Workload:
    """The bound is a share of the row's reference, and the others are of the networks named."""
    bounds = {row.reference: bound, **others}
    return replace(row, targets=tuple(Target(least, name) for name, least in bounds.items()))


def _on_request(row: Workload) -> Workload:
    return replace(row, by_default=False)


def _local(name: str, title: str, **more: Any) -> Workload:
    client = _load("local", "127.0.0.1 9000")
    return Workload(name, title, stages.outbound, client=client, must_switch=False, **more)


def _connections() -> list[Workload]:
    def churn(name: str, title: str, layout: stages.Layout, **more: Any) -> Workload:
        return _echo(name, title, layout, "churn", **{"networks": WITH_FLOOR, **more})

    connects = churn("connects/s", "connects", stages.outbound, networks=(*WITH_FLOOR, "bare"))
    busy = churn("connect-busy", f"{stages.CROWD} busy", stages.crowd, length=3, patience=3)
    proxy = _wrk("nginx-proxy", "nginx as proxy", stages.inbound, "small -c16")
    go = next(row for row in _applications(stages.published) if row.name == "go-http")
    unkept = go.client.replace("kept", "new")
    go = replace(go, name="go-http-unkept", title="Go HTTP client", client=unkept, length=1)
    on_bridge = {"must_switch": False, "beside": ("slirp4netns",)}
    sibling = churn("bridge-connects", "to a sibling", stages.bridged, **on_bridge)
    stays = churn("bridge-stays", "on the bridge", stages.unpublished, **on_bridge)
    inward = (*WITH_FLOOR, "host-listeners")
    accepts = churn("accepts/s", "accepts", stages.inbound, networks=inward)
    many = churn("accepts-16/s", "accepts, 16", stages.inbound_crowd, networks=inward, length=3)
    near_floor = (Target(0.95, "floor"),)
    stays = replace(stays, networks=(*ENGINES[1:], "floor"), reference="slirp4netns")
    secure = (
        f"SSL_CERT_FILE={servers.CERTIFICATE} go-http https://$ADDRESS:{PORT}/small $TIME new 1"
    )
    tls = replace(go, name="tls-1ms", title="TLS, 1 ms away", layout=stages.distant, client=secure)

    def large(kind: str) -> Workload:
        row = _echo(f"large-{kind}", f"large, {kind}", stages.outbound, f"large-{kind}", lead=0.1)
        row = replace(row, networks=(*ENGINES, "pasta"), share_of_rounds=0.4, length=2)
        return replace(row, must_switch=False, beside=("slirp4netns",))

    rows = [
        _aim(connects, 0.65, pasta=1.25),
        _local("local/s", "local connects", networks=WITH_FLOOR, targets=near_floor),
        large("level"),
        large("duplicate"),
        replace(tls, server=servers.HTTPS, length=2),
        _aim(accepts, 0.5),
        _aim(many, 0.72, pasta=2),
        _aim(
            replace(proxy, server=servers.PROXY, networks=WITH_FLOOR, length=0.8), 0.58, pasta=1.25
        ),
        _aim(replace(go, networks=WITH_FLOOR, share_of_rounds=1), 0.45, pasta=1.15),
        _aim(replace(sibling, networks=(*ENGINES, "floor")), 0.6),
        replace(stays, targets=near_floor),
        _aim(
            replace(
                busy, networks=("host", "veth", "floor", "baseline", "ours"), share_of_rounds=0.4
            ),
            0.6,
        ),
    ]
    return [replace(row, shows_cpu=True, beside=(*row.beside, "pasta")) for row in rows]


def _site() -> Workload:
    row = _wrk("podman-site", "dynamic pages", website.under_podman, " -c8")
    row = replace(row, server=website.SITE, length=10, share_of_rounds=0.6, shows_cpu=True)
    plain = "slirp4netns"
    row = replace(row, networks=(plain, "baseline", "ours"), reference=plain, beside=(plain,))
    return _aim(row, 0.98)


def _sockets() -> list[Workload]:
    out = stages.outbound
    # These are about a supervisor's tables. The user-space stacks take minutes to fill theirs.
    crowded = {"networks": ("host", "go", "baseline", "ours"), "patience": 3, "rest": 0.3}
    crowded |= {"by_default": False, "share_of_rounds": 0.2, "length": 3}
    return [
        _aim(_stream("in-Gbps", "stream in", stages.inbound), 0.95),
        _aim(_stream("out-Gbps", "stream out", out), 0.95),
        _aim(_echo("roundtrips/s", "round trips", out, "pingpong"), 0.95),
        _echo("files/s", "file calls", out, "files", networks=WITH_FLOOR, length=0.3),
        _echo("crowded/s", "crowded", out, "crowded", **crowded),
        _echo("proxy/s", "crowded, epoll", out, "proxy", **crowded),
        _aim(_stream("localhost-Gbps", "localhost stream", stages.loopback), 0.95),
        _aim(_echo("localhost-roundtrips/s", "localhost trips", stages.loopback, "pingpong"), 0.95),
    ]


def _supervisor() -> list[Workload]:
    more = {"networks": SUPERVISORS, "profiled": True, "length": 5, "share_of_rounds": 0.2}
    return [
        _on_request(_echo("connect-alone", "switched", stages.outbound, "churn", **more)),
        _on_request(_local("connect-local", "local", **more)),
    ]


def _applications(layout: stages.Layout) -> list[Workload]:
    url = f"http://$ADDRESS:{PORT}"
    redis = f"""requests=$(awk "BEGIN {{ print int(40000 * $TIME) + 50 }}"); echo $requests
        redis-benchmark -h $ADDRESS -p {PORT} -c 8 -n $requests -t set,get --csv"""
    # These are its default sizes and mix, but for the values, which would be 1 KiB.
    memcaslap = f"""printf 'key\\n64 64 1\\nvalue\\n100 100 1\\ncmd\\n0 0.1\\n1 0.9\\n' >/tmp/mix
        memcaslap -s $ADDRESS:{PORT} -F /tmp/mix -BT1 -c32 -w1k -t ${{WHOLE}}s -S ${{WHOLE}}s"""
    pgbench = f"""{servers.FIND_POSTGRES}
        pgbench -h $ADDRESS -p {PORT} -U bench -nc4 -T $WHOLE -l --log-prefix=/tmp/log postgres
        cut -d' ' -f3 /tmp/log.*; rm /tmp/log.*"""
    sysbench = f"""{servers.SYSBENCH} --mysql-host=$ADDRESS --mysql-port={PORT} --threads=4 \
        --rand-type=uniform --time=$WHOLE --percentile=99 run"""

    def row(
        title: str, server: servers.Server, client: str, read: Callable[[str], readers.Reading]
    ) -> Workload:
        name = title.lower().replace(", ", "-").replace(" ", "-")
        return Workload(name, title, layout, server, client, read, length=3, share_of_rounds=1 / 3)

    def nginx(size: str, connections: int) -> Workload:
        plain = _wrk(f"nginx-{size}", f"nginx, {size}", layout, f"{size} -c{connections}")
        return replace(plain, length=2.8, share_of_rounds=1 / 3)

    def go(
        title: str, server: servers.Server, program: str, words: str, more: str = ""
    ) -> Workload:
        workload = row(title, server, f"go-{program} {words}", readers.own)
        return replace(workload, go_client=program, packages=f"golang-go {more}")

    amqp = f"amqp://guest:guest@$ADDRESS:{PORT} $TIME"
    return [
        _stream("iperf3", "iperf3", layout),
        _stream("iperf3-parallel", "iperf3, 8 streams", layout, "-P8"),
        # It takes a number of requests and no time, so a slow network overruns.
        replace(row("redis", servers.REDIS, redis, readers.redis), patience=3),
        row("memcached", servers.MEMCACHED, memcaslap, readers.memcaslap),
        nginx("small", 32),
        nginx("large", 8),
        go("Go HTTP", servers.NGINX, "http", f"{url}/small $TIME kept 16"),
        go("etcd", servers.ETCD, "etcd", f"{url} $TIME", "golang-golang-x-net-dev"),
        go("RabbitMQ", servers.RABBITMQ, "amqp", amqp, "golang-github-rabbitmq-amqp091-go-dev"),
        row("PostgreSQL", servers.POSTGRESQL, pgbench, readers.pgbench),
        row("MariaDB", servers.MARIADB, sysbench, readers.sysbench),
    ]


def _one_host() -> list[Workload]:
    rows = {row.name: row for row in _applications(stages.published)}
    # redis-benchmark's own calls are trapped, which says nothing about the server.
    alone = replace(
        rows["redis"], name="redis-in", title="redis, server only", layout=stages.inbound
    )
    usual = ("redis", "nginx-small", "nginx-large", "go-http", "postgresql")
    return [replace(row, by_default=row.name in usual) for row in (*rows.values(), alone)]


def _bridge() -> Workload:
    row = _stream("bridge-iperf3", "iperf3", stages.bridged)
    return replace(row, networks=(*ENGINES, "host-listeners"), must_switch=False)


def _udp() -> list[Workload]:
    def row(title: str, layout: stages.Layout, load: str, *more: str) -> Workload:
        name = f"udp-{title.replace(', ', '-')}"
        client = f"probe-datagrams {load} $ADDRESS {PORT} $TIME"
        networks = ("host", "veth", "slirp4netns", "pasta", "udp-all", *more)
        workload = Workload(name, title, layout, servers.DATAGRAMS, client, networks=networks)
        return replace(workload, length=2, share_of_rounds=1 / 3)

    def addressed(workload: Workload) -> Workload:
        """Each send is trapped, so the supervisor may do better to leave the socket alone."""
        return replace(workload, must_switch=False, beside=("slirp4netns", "pasta"))

    return [
        row("connected, out", stages.outbound, "send", "udp"),
        row("connected, in", stages.outbound, "receive", "udp"),
        addressed(row("unconnected, out", stages.outbound, "sendto")),
        row("published, in", stages.inbound, "send", "udp", "relay"),
        addressed(row("published, out", stages.inbound, "receive", "udp", "relay")),
    ]


def _tcp_beside_udp() -> list[Workload]:
    networks = ("host", "ours", "udp", "udp-all")
    loads = {"write": "pingpong", "send": "pingpong-send", "sendmsg": "pingpong-sendmsg"}
    return [
        _on_request(_echo(f"tcp-{title}", title, stages.outbound, load, networks=networks))
        for title, load in (loads | {"connect": "churn"}).items()
    ]


def _nodes() -> list[Workload]:
    connects = _echo("connects", "connects", stages.nodes, "churn", share_of_rounds=1 / 3)
    connects = replace(connects, shows_cpu=True)
    return [
        replace(
            row,
            name=f"nodes-{row.name}",
            networks=ENGINES,
            packages=f"{row.packages} etcd-server",
            by_default=row.name in ("connects", "iperf3"),
        )
        for row in (connects, *_applications(stages.nodes))
    ]


def _experiment(
    name: str, title: str, run: Callable[[stages.Stage, float], Sample], **most: float
) -> Workload:
    targets = tuple(Target(bound, metric=metric) for metric, bound in most.items())
    row = Workload(name, title, stages.publishing_later, experiment=run, targets=targets)
    return replace(row, networks=("baseline", "ours"), length=10, share_of_rounds=0.2)


def _neighbours() -> list[Workload]:
    return [
        _experiment(f"beside-{name}", title, neighbours.beside(trouble), worst_ms=50)
        for name, title, trouble in [
            ("nothing", "no other container", neighbours.nothing),
            ("forks", "it forks while connecting", neighbours.forks),
            ("fuse", "its address is in a slow file", neighbours.slow_memory),
            ("quota", "it is under a CPU quota", neighbours.quota),
            ("status", "its status is asked for", neighbours.status),
            ("publish", f"it publishes {neighbours.RANGE} ports", neighbours.publish),
        ]
    ]


def _growth() -> list[Workload]:
    most = {"time_factor": 12, "memory_factor": 12, "kept_kib": 1024}
    return [
        _on_request(replace(_experiment(name, title, growth.tenfold(job, count), **most), length=2))
        for name, title, job, count in [
            ("ports-range", "3000 ports, one range", growth.ports_as_range, 3000),
            ("ports-settings", "3000 ports, a setting each", growth.ports_as_settings, 3000),
            ("ports-requests", "500 ports, a request each", growth.ports_as_requests, 500),
            ("rules-list", "3000 rules, one list", growth.rules_as_list, 3000),
            ("rules-settings", "3000 rules, a setting each", growth.rules_as_settings, 3000),
            ("request-size", "a request of 4 MB", growth.large_request, 4_000_000),
        ]
    ]


def _idle() -> Workload:
    title, most = f"{IDLE} idle containers", {"idle_us": 100, "each_kib": 100}
    row = _experiment("idle-containers", title, growth.idle(IDLE), **most)
    return replace(row, layout=stages.empty_engine, length=20, share_of_rounds=0.01)


def _held() -> Workload:
    title = f"{holding.HELD} idle connections"
    row = _experiment("idle-connections", title, holding.many, core_percent=2)
    return replace(row, layout=stages.outbound, length=40, share_of_rounds=0.2)


def _bystander() -> Workload:
    row = _experiment("host-connects", "the host's connects", holding.hosts_rate)
    networks = ("host", "baseline", "ours")
    return _aim(replace(row, layout=stages.bystander, networks=networks, share_of_rounds=0.4), 0.97)


GROUPS = {
    "connections": _connections(),
    "site": [_site()],
    "sockets": _sockets(),
    "apps": _one_host(),
    "bridge": [_bridge()],
    "nodes": _nodes(),
    "udp": _udp(),
    "udp-tcp": _tcp_beside_udp(),
    "supervisor": _supervisor(),
    "neighbours": _neighbours(),
    "growth": _growth(),
    "idle": [_idle(), _held()],
    "bystander": [_bystander()],
}
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
