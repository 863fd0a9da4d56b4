"""One measurement of one workload on one network."""

import contextlib
import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

OURS = "ours"
ECHO_PORT, PUBLISHED = 7002, 8080
LOADS = {  # arguments of b4ns-load, in the container
    "connects/s": ["churn", world.REMOTE, ECHO_PORT],
    "crowded/s": ["crowded", world.REMOTE, ECHO_PORT],
    "proxy/s": ["proxy", world.REMOTE, ECHO_PORT],
    "roundtrips/s": ["pingpong", world.REMOTE, ECHO_PORT],
    "local/s": ["local", "127.0.0.1", 9000],
    "files/s": ["files", "0.0.0.0", 0],
}
WORKLOADS = ["out-Gbps", "in-Gbps", "accepts/s", *LOADS]
CROWDED = ("crowded/s", "proxy/s")  # about a supervisor's tables; the stacks take minutes to fill


def start_servers() -> None:
    with world.remote():
        world.spawn(["iperf3", "-s"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        world.spawn(["b4ns-load", "serve", "0.0.0.0", ECHO_PORT, 0], stdout=subprocess.DEVNULL)
    listening = "ip netns exec remote ss -Htln"
    world.wait_until(lambda: len(world.sh(listening).splitlines()) == 2, "the servers")


def read_gbps(report: bytes) -> float:
    return float(json.loads(report)["end"]["sum_received"]["bits_per_second"]) / 1e9


def output_of(process: world.Process, seconds: float) -> bytes:
    try:
        return bytes(process.communicate(timeout=seconds + 20)[0])
    finally:
        process.kill()


class Bench:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.resident_kib = 0

    @contextlib.contextmanager
    def container(self, network: str, argv: Sequence[object], *ports: str) -> Iterator[Container]:
        if network != OURS:
            with Container(Spec(network, forwards=ports), argv) as container:
                yield container
            return
        with (
            Daemon(*(f"--publish={port}" for port in ports)) as daemon,
            Container(Spec(profile=daemon.profile()), argv) as container,
        ):
            yield container
            self._note_memory(daemon)

    def _note_memory(self, daemon: Daemon) -> None:
        """The worker's peak, and what its keeper has of its own."""
        total = 0
        for pid in daemon.processes():
            key = "VmHWM" if pid == daemon.worker else "RssAnon"
            total += int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
        self.resident_kib = max(self.resident_kib, total)

    def _serve(self, network: str, server: list[object], client: list[object]) -> bytes:
        port = PUBLISHED if network == "host" else 80
        argv = [port if word == "PORT" else word for word in server]
        with self.container(network, argv, f"{PUBLISHED}:80") as container:
            container.readline()
            with world.remote():
                process = world.spawn(client, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            return output_of(process, self.seconds)

    def measure(self, workload: str, network: str) -> float:
        whole_seconds = max(1, round(self.seconds))
        if workload == "out-Gbps":
            client = [
                "timeout",
                whole_seconds + 10,
                "iperf3",
                "-Jc",
                world.REMOTE,
                "-t",
                whole_seconds,
            ]
            with self.container(network, client) as container:
                return read_gbps(container.stdout.read())
        if workload == "in-Gbps":
            client = ["iperf3", "-Jc", world.HOST, "-p", PUBLISHED, "-t", whole_seconds]
            return read_gbps(
                self._serve(network, ["iperf3", "-4sp", "PORT", "--forceflush"], client)
            )
        if workload == "accepts/s":
            client = ["b4ns-load", "churn", world.HOST, PUBLISHED, self.seconds]
            report = self._serve(network, ["b4ns-load", "serve", "0.0.0.0", "PORT", 0], client)
            return float(report.partition(b" ")[0])
        with self.container(network, ["b4ns-load", *LOADS[workload], self.seconds]) as container:
            return float(container.readline(self.seconds + 30).partition(" ")[0])
