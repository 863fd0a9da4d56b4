"""Measures pods on a real cluster: switched, not switched, on rootful VXLAN, and the bare host.

Usage: tests/run-kubernetes --benchmark [ROUNDS [SECONDS]]. Each round takes every figure once, in
a new order, and ratios are taken within a round. A stream is one second of iperf3. For the
rates, one client connects, exchanges a byte and resets, for half a second. The programs of
Kubernetes itself are paused meanwhile.
"""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from bench.results import compare, summarise
from testbed import networks, world
from testbed.kubernetes import Cluster
from testbed.workloads import OPT_IN, Pod, add_service, agent, container

STREAM, ECHO = 5201, 7002
HOST_PORTS = {"ours": 8000, "without": 8100, "rootful": 8100, "host": 8200}
ROWS = ["to the outside", "to a hostPort", "to a pod's address", "to a ClusterIP", "on one node"]
COLUMNS = ["host", "ours", "without", "rootful"]


def servers(ports):
    """They must print nothing, since containerd reads no output while it is paused."""
    return [
        ["iperf3", "--server", f"--port={ports[0]}", "--logfile=/dev/null"],
        ["b4ns-load", "serve", "0.0.0.0", ports[1], 0],
    ]


class Machine:
    """Runs a client as a Pod does."""

    def __init__(self, machine):
        self.machine = machine

    def output(self, argv):
        with self.machine.inside():
            return world.spawn(argv, stdout=subprocess.PIPE, text=True).communicate()[0]


class Client(Pod):
    def output(self, argv):
        return self.do(f"subprocess.check_output({list(map(str, argv))}, text=True)")

    def count_packets(self):
        """Those of the pod's own sockets."""
        text = self.do("open('/proc/net/snmp').read()")
        names, values = (line.split() for line in text.splitlines() if line.startswith("Tcp:"))
        return int(values[names.index("OutSegs")])


def serve_on(machine, ports):
    for argv in servers(ports):
        with machine.inside():
            machine.lan.enter_context(networks.running(world.spawn(argv, **networks.QUIET)))


def place_pods(cluster, column):
    """Returns the client, the address and the two ports for each row."""
    one, two = cluster.workers
    marks, first = OPT_IN if column == "ours" else None, HOST_PORTS[column]

    def server(node, name, *host_ports):
        ports = [
            [{"hostPort": o, "containerPort": i}]
            for o, i in zip(host_ports, (STREAM, ECHO), strict=False)
        ]
        both = zip(("stream", "echo"), servers((STREAM, ECHO)), ports or [[], []], strict=True)
        return Pod(
            node, name, marks, containers=[container(n, *argv, ports=p) for n, argv, p in both]
        )

    client = Client(
        one, f"{column}-client", marks, containers=[agent(one, f"{column}-client", "main")]
    )
    far, near = server(two, f"{column}-far", first, first + 1), server(one, f"{column}-near")
    ports = [{"name": f"p{port}", "port": port} for port in (STREAM, ECHO)]
    service = add_service(cluster, column, {"name": far.name}, ports=ports)
    client.has_agent = True
    ways = [
        (client.wait(), cluster.outside.address, STREAM, ECHO),
        (Machine(cluster.outside), two.address, first, first + 1),
        (client, far.wait().ip, STREAM, ECHO),
        (client, service, STREAM, ECHO),
        (client, near.wait().ip, STREAM, ECHO),
    ]
    return dict(zip(ROWS, ways, strict=True))


def place_on_hosts(cluster):
    one, two = cluster.workers
    first = HOST_PORTS["host"]
    serve_on(one, (first, first + 1)), serve_on(two, (first, first + 1))
    across = Machine(one), two.address, first, first + 1
    ways = [
        (Machine(one), cluster.outside.address, STREAM, ECHO),
        (Machine(cluster.outside), *across[1:]),
        across,
        across,
        (Machine(one), one.address, first, first + 1),
    ]
    return dict(zip(ROWS, ways, strict=True))


def measure(kind, way, seconds):
    client, address, stream, echo = way
    if kind == "Gbit/s":
        report = json.loads(client.output(["iperf3", "-Jc", address, "-p", stream, "-t", seconds]))
        assert "error" not in report, (way, report["error"])
        time.sleep(0.1)  # the server opens its listener anew
        return report["end"]["sum_received"]["bits_per_second"] / 1e9
    return float(client.output(["b4ns-load", "churn", address, echo, seconds / 2]).split()[0])


@contextlib.contextmanager
def stilled():
    """Kubernetes' own programs use a good part of two cores even when idle."""
    names = "kube-apiserver|kube-controller|kubelet|kube-proxy|kube-router|etcd|containerd"
    pids = [int(word) for word in world.sh(f"pgrep -x '{names}'").split()]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def take_rounds(ways, rounds, seconds):
    cells = [(k, row, c) for k in ("Gbit/s", "connections/s") for row in ROWS for c in COLUMNS]
    samples = {cell: [] for cell in cells}
    for number in range(rounds):
        for start in range(0, len(cells), len(COLUMNS)):
            group = cells[start : start + len(COLUMNS)]
            for kind, row, column in random.Random(number + start).sample(group, len(group)):
                way = ways[column][row]
                watched = ways["ours"][ROWS[0]][0]
                before = watched.count_packets()
                try:
                    samples[kind, row, column].append(measure(kind, way, seconds))
                except TimeoutError:
                    sys.exit(f"{kind}, {row}, {column}: stalled in round {number + 1}")
                if kind == "Gbit/s" and column == "ours" and row != ROWS[-1]:
                    assert watched.count_packets() - before < 50, f"not switched: {row}"
    return samples


def show(figure, digits):
    return f"{figure['median']:.{digits}f} ±{100 * (figure['spread'] or 0):.0f}%"


def print_rates(samples):
    for kind, digits in ("Gbit/s", 2), ("connections/s", 0):
        titles = [*COLUMNS, "ours/host", "rootful/host", "ours/without"]
        print(f"\n{kind:20}" + "".join(f"{title:>14}" for title in titles))
        for row in ROWS:
            of = {column: samples[kind, row, column] for column in COLUMNS}
            figures = [show(summarise(of[column]), digits) for column in COLUMNS]
            figures += [show(compare(*(of[n] for n in t.split("/"))), 2) for t in titles[4:]]
            print(f"{row:20}" + "".join(f"{figure:>14}" for figure in figures), flush=True)


def time_start(node, name, marks):
    """Milliseconds from creating a pod until its program listens.

    The kubelet reports that only at its next look, once a second, which would hide any difference.
    """
    fifo = node.home / name
    world.sh(f"mkfifo -m 666 {fifo}")
    main = container("main", "sh", "-c", f"exec b4ns-load serve 0.0.0.0 80 0 >{fifo}")
    began = time.monotonic()
    Pod(node, name, marks, containers=[main])
    with fifo.open() as output:
        assert output.readline()
    listening = time.monotonic()
    time.sleep(0.5)
    return (listening - began) * 1e3


def print_starts(cluster, rounds):
    """The second node is not set up, so that a plain pod passes through nothing of ours."""
    one, two = cluster.workers
    kinds = {"switched": (one, OPT_IN), "without us": (two, None)}
    times = {kind: [] for kind in kinds}
    for number in range(rounds):
        for index, (kind, (node, marks)) in enumerate(kinds.items()):
            times[kind].append(time_start(node, f"start{number}-{index}", marks))
    assert len(one.status()["containers"]) == rounds
    print("\nms until a new pod listens")
    for kind, values in times.items():
        print(f"{kind:20}{show(summarise(values), 0):>14}")


def main(build, tools, rounds="7", seconds="1"):
    world.enter()
    world.install(Path(build))
    shutil.copytree(Path(__file__).parent.parent / "inside", world.ROOT / "inside")
    forwards = [HOST_PORTS["without"], HOST_PORTS["without"] + 1]
    with Cluster(Path(tools), forwards=forwards) as rootless:
        for node in rootless.workers:
            node.set_up("--host-ports=8000-8001", settings=node.make_key())
        rootless.boot()
        serve_on(rootless.outside, (STREAM, ECHO))
        ways = {column: place_pods(rootless, column) for column in ("ours", "without")}
        ways["host"] = place_on_hosts(rootless)
        with Cluster(Path(tools), rootless=False) as rootful:
            rootful.boot()
            serve_on(rootful.outside, (STREAM, ECHO))
            ways["rootful"] = place_pods(rootful, "rootful")
            time.sleep(5)  # for kube-proxy and kube-router
            with stilled():
                print_rates(take_rounds(ways, int(rounds), int(seconds)))
    with Cluster(Path(tools)) as cluster:
        cluster.workers[0].set_up()
        cluster.boot()
        print_starts(cluster, 3 * int(rounds))


if __name__ == "__main__":
    main(*sys.argv[1:])
