"""The rows of the benchmark, by group."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from . import readers, servers, stages
from .stages import PORT

USUAL = ("host", "veth", "slirp4netns", "pasta", "go", "other", "ours")
WITH_FLOOR = (*USUAL, "floor")
ENGINES = ("host", "veth", "slirp4netns", "other", "ours")
SUPERVISORS = ("host", "floor", "bare", "other", "ours")


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    layout: stages.Layout
    server: servers.Server
    client: str  # a shell script, with $ADDRESS, $TIME, and $WHOLE: the time in whole seconds
    read: Callable[[str], readers.Reading] = readers.own
    unit: str = "/s"
    networks: tuple[str, ...] = USUAL
    packages: str = ""
    go_client: str = ""  # the one of clients/ that it runs
    least_seconds: float = 0
    leaves_container: bool = True  # and so must be shown to have been switched
    patience: int = 1  # times the limit on overrunning
    few_rounds: bool = False
    slow_start: bool = False  # which leaves no figure for the CPU, and needs a rest afterwards
    traced: bool = False  # one more run counts the supervisor's system calls


def _load(workload: str, target: str = f"$ADDRESS {PORT}") -> str:
    return f"b4ns-load {workload} {target} $TIME"


def _echo(
    name: str, title: str, layout: stages.Layout, load: str, networks: tuple[str, ...]
) -> Workload:
    return Workload(name, title, layout, servers.ECHO, _load(load), networks=networks)


def _stream(name: str, title: str, layout: stages.Layout, flags: str = "") -> Workload:
    client = f"iperf3 -Jc $ADDRESS -p {PORT} -i0.1 -t $WHOLE {flags}"
    return Workload(name, title, layout, servers.IPERF3, client, readers.iperf3, "Gbit/s")


def _sockets() -> list[Workload]:
    out, echo = stages.outbound, servers.ECHO
    # These are about a supervisor's tables. The user-space stacks take minutes to fill theirs.
    crowded = [
        replace(
            _echo(name, title, out, load, ("host", "go", "other", "ours")),
            patience=3,
            few_rounds=True,
            slow_start=True,
        )
        for name, title, load in [
            ("crowded/s", "crowded", "crowded"),
            ("proxy/s", "as proxy", "proxy"),
        ]
    ]
    local = [
        Workload(name, title, out, echo, client, networks=WITH_FLOOR, leaves_container=False)
        for name, title, client in [
            ("local/s", "local connects", _load("local", "127.0.0.1 9000")),
            ("files/s", "file calls", _load("files")),
        ]
    ]
    return [
        _stream("in-Gbps", "stream in", stages.inbound),
        _echo("accepts/s", "accepts", stages.inbound, "churn", WITH_FLOOR),
        _stream("out-Gbps", "stream out", out),
        _echo("connects/s", "connects", out, "churn", WITH_FLOOR),
        _echo("roundtrips/s", "round trips", out, "pingpong", USUAL),
        *local,
        *crowded,
    ]


def _supervisor() -> list[Workload]:
    alone = _echo("connect-alone", "alone", stages.outbound, "churn", SUPERVISORS)
    busy = _echo("connect-busy", f"{stages.CROWD} busy", stages.crowd, "churn", SUPERVISORS)
    local = replace(alone, name="connect-local", title="local", leaves_container=False)
    return [
        replace(alone, traced=True),
        # Starting a hundred programs has to be a small part of the time.
        replace(busy, traced=True, least_seconds=1),
        replace(local, traced=True, client=_load("local", "127.0.0.1 9000")),
    ]


def _applications(layout: stages.Layout) -> list[Workload]:
    url = f"http://$ADDRESS:{PORT}"
    redis = f"""requests=$(awk "BEGIN {{ print int(40000 * $TIME) + 50 }}"); echo $requests
        redis-benchmark -h $ADDRESS -p {PORT} -c 8 -n $requests -t set,get --csv"""
    # These are its default sizes and mix, but for the values, which would be 1 KiB.
    memcaslap = f"""printf 'key\\n64 64 1\\nvalue\\n100 100 1\\ncmd\\n0 0.1\\n1 0.9\\n' >/tmp/mix
        memcaslap -s $ADDRESS:{PORT} -F /tmp/mix -BT1 -c32 -w1k -t ${{WHOLE}}s -S ${{WHOLE}}s"""
    wrk = f"wrk -t1 -d $WHOLE --latency {url}"
    pgbench = f"""{servers.FIND_POSTGRES}
        pgbench -h $ADDRESS -p {PORT} -U bench -nc4 -T $WHOLE -l --log-prefix=/tmp/log postgres
        cut -d' ' -f3 /tmp/log.*; rm /tmp/log.*"""
    sysbench = f"""{servers.SYSBENCH} --mysql-host=$ADDRESS --mysql-port={PORT} --threads=4 \
        --rand-type=uniform --time=$WHOLE --percentile=99 run"""

    def row(
        title: str, server: servers.Server, client: str, read: Callable[[str], readers.Reading]
    ) -> Workload:
        name = title.lower().replace(", ", "-").replace(" ", "-")
        return Workload(name, title, layout, server, client, read)

    def nginx(size: str, connections: int) -> Workload:
        client = f"{wrk}/{size} -c{connections}"
        return replace(row(f"nginx, {size}", servers.NGINX, client, readers.wrk), packages="wrk")

    def go(
        title: str, server: servers.Server, program: str, words: str, more: str = ""
    ) -> Workload:
        workload = row(title, server, f"go-{program} {words}", readers.own)
        return replace(workload, go_client=program, packages=f"golang-go {more}")

    amqp = f"amqp://guest:guest@$ADDRESS:{PORT} $TIME"
    return [
        _stream("iperf3", "iperf3", layout),
        _stream("iperf3-parallel", "iperf3, 8 streams", layout, "-P8"),
        # The kernel gives idle time in hundredths of a second, and this uses few of them.
        replace(
            _stream("iperf3-paced", "iperf3, paced", layout, "-b1G"),
            least_seconds=2,
            few_rounds=True,
        ),
        # It takes a number of requests and no time, so a slow network overruns.
        replace(row("redis", servers.REDIS, redis, readers.redis), patience=3),
        row("memcached", servers.MEMCACHED, memcaslap, readers.memcaslap),
        nginx("small", 32),
        nginx("large", 8),
        go("Go HTTP", servers.NGINX, "http", f"{url}/small $TIME kept"),
        go("Go HTTP, unkept", servers.NGINX, "http", f"{url}/small $TIME new"),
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
    return [*rows.values(), alone]


def _udp() -> list[Workload]:
    def row(title: str, layout: stages.Layout, load: str, *more: str) -> Workload:
        name = f"udp-{title.replace(', ', '-')}"
        client = f"probe-datagrams {load} $ADDRESS {PORT} $TIME"
        networks = ("host", "veth", "slirp4netns", "pasta", "udp-all", *more)
        return Workload(name, title, layout, servers.DATAGRAMS, client, networks=networks)

    return [
        row("connected, out", stages.outbound, "send", "udp"),
        row("connected, in", stages.outbound, "receive", "udp"),
        row("unconnected, out", stages.outbound, "sendto"),
        row("published, in", stages.inbound, "send", "udp", "relay"),
        row("published, out", stages.inbound, "receive", "udp", "relay"),
    ]


def _tcp_beside_udp() -> list[Workload]:
    networks = ("host", "ours", "udp", "udp-all")
    loads = {"write": "pingpong", "send": "pingpong-send", "sendmsg": "pingpong-sendmsg"}
    return [
        _echo(f"tcp-{title}", title, stages.outbound, load, networks)
        for title, load in (loads | {"connect": "churn"}).items()
    ]


def _connects(layout: stages.Layout) -> Workload:
    return _echo("connects", "connects", layout, "churn", USUAL)


def _between(prefix: str, rows: list[Workload], networks: tuple[str, ...]) -> list[Workload]:
    return [replace(row, name=f"{prefix}-{row.name}", networks=networks) for row in rows]


def _bridge() -> list[Workload]:
    rows = [_stream("iperf3", "iperf3", stages.bridged), _connects(stages.bridged)]
    return _between("bridge", rows, ENGINES)


def _nodes() -> list[Workload]:
    rows = [_connects(stages.nodes), *_applications(stages.nodes)]
    rows = [replace(row, packages=f"{row.packages} etcd-server") for row in rows]
    return _between("nodes", rows, ENGINES)


GROUPS = {
    "sockets": _sockets(),
    "supervisor": _supervisor(),
    "apps": _one_host(),
    "bridge": _bridge(),
    "nodes": _nodes(),
    "udp": _udp(),
    "udp-tcp": _tcp_beside_udp(),
}
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
