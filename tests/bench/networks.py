"""The columns of the benchmark: what carries a container's traffic, and who supervises it."""

import functools
import itertools
import json
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed import world
from testbed.daemon import Daemon
from testbed.networks import QUIET, running
from testbed.nodes import Namespace

from .places import keep

GO_PROGRAM = world.ROOT / "go" / "bypass4netns"
BASELINE_BIN = world.ROOT / "baseline" / "bin"
GO_TRAPS = "bind close connect setsockopt fcntl _exit exit_group getpeername".split()
_serial = itertools.count(1)


@dataclass(frozen=True)
class Network:
    name: str
    heading: str
    carrier: str  # the testbed's name for the container's ordinary network
    supervisor: Path | None = None
    flags: tuple[str, ...] = ()  # for the daemon
    switches: bool = True  # if it has a supervisor

    @property
    def profile_flags(self) -> list[str]:
        return [flag for flag in self.flags if flag.startswith("--udp")]

    @property
    def is_ours(self) -> bool:
        return self.supervisor == world.BIN / "bypass4netns"

    @property
    def has_daemon(self) -> bool:
        """The Go implementation has a process for each container instead."""
        return bool(self.supervisor) and self.name != "go"

    @property
    def must_switch(self) -> bool:
        return bool(self.supervisor) and self.switches

    @property
    def is_peer(self) -> bool:
        """Where these are far from ours, a few rounds tell them apart."""
        return self.name in ("slirp4netns", "pasta", "go")


def _ours(name: str, heading: str, *flags: str, switches: bool = True) -> Network:
    return Network(name, heading, "slirp4netns", world.BIN / "bypass4netns", flags, switches)


NETWORKS = {
    network.name: network
    for network in [
        Network("host", "Host", "host"),
        Network("veth", "veth", "veth"),
        Network("slirp4netns", "slirp", "slirp4netns"),
        Network("pasta", "pasta", "pasta"),
        Network("go", "Go", "slirp4netns", GO_PROGRAM),
        Network("floor", "Floor", "host", world.BIN / "probe-floor", switches=False),
        Network("bare", "Bare", "slirp4netns", world.BIN / "probe-bare"),
        Network("baseline", "Before", "slirp4netns", BASELINE_BIN / "bypass4netns"),
        _ours("ours", "Ours"),
        _ours("host-listeners", "On host", "--host-listeners"),
        _ours("relay", "Relay", switches=False),
        _ours("udp", "--udp", "--udp"),
        _ours("udp-all", "--udp=all", "--udp=all"),
    ]
}


@functools.cache
def _knows_no_ports(generator: str) -> bool:
    """That of an earlier version may not."""
    return "--no-ports" in subprocess.check_output([generator, "--help"], text=True)


class Supervisor:
    """Gives the containers of one machine their profiles, and starts what those name."""

    def __init__(
        self, network: Network, stack: ExitStack, machine: Namespace, flags: Sequence[str]
    ) -> None:
        self.network, self._stack, self._machine, self._flags = network, stack, machine, flags
        self.daemon: Daemon | None = None
        if network.has_daemon:
            self.daemon = keep(
                stack, machine, lambda: Daemon(*network.flags, *flags, program=network.supervisor)
            )

    def profile(self, ports: Sequence[str], all_traps: bool = False) -> dict[str, Any] | None:
        if self.network.name == "go":
            return self._start_go(ports)
        if not self.daemon:
            return None
        folder = BASELINE_BIN if self.network.name == "baseline" else world.BIN
        argv = [f"{folder}/b4ns-seccomp-gen", f"--listener={self.daemon.listener}", "--base=none"]
        if ports:
            argv.append(f"--metadata=-p {','.join(ports)}")
        elif not all_traps and _knows_no_ports(argv[0]):
            argv.append("--no-ports")
        return dict(json.loads(subprocess.check_output([*argv, *self.network.profile_flags])))

    def _start_go(self, ports: Sequence[str]) -> dict[str, Any]:
        """As nerdctl does it: a process for each container, and nerdctl's list of traps."""
        listener = world.RUNTIME_DIR / f"go-{next(_serial)}.sock"
        argv = [GO_PROGRAM, f"--socket={listener}", *(f"--publish={port}" for port in ports)]
        # With --ignore=auto it often exits when crun connects.
        argv += ["--ignore=127.0.0.0/8,10.0.0.0/8", *self._flags]
        keep(self._stack, self._machine, lambda: running(world.spawn_ready(argv, **QUIET)))
        return {
            "defaultAction": "SCMP_ACT_ALLOW",
            "listenerPath": str(listener),
            "syscalls": [{"names": GO_TRAPS, "action": "SCMP_ACT_NOTIFY"}],
        }
