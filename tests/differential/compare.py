"""Plays a sequence in a plain veth container and in one under us, and shrinks what differs."""

import contextlib
import itertools
import json
from dataclasses import dataclass

from sequences import PUBLISHED
from support import converse, python
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

LANES = (
    16  # a sequence gets ports of its own, so that no connection of an earlier one is in its way
)


@dataclass
class Mismatch:
    calls: list  # up to the one whose results differ
    kernel: object
    ours: object
    history: list  # for each call: our result, and slot -> [state, on the host, port] before it

    def __str__(self):
        lines = [
            " ".join(map(str, call)) + f" -> {r}"
            for call, (r, _) in zip(self.calls, self.history, strict=False)
        ]
        return "\n".join(lines) + f"\n  but the kernel gives {self.kernel}; {self.history[-1][1]}"


class Pair:
    def __init__(self, reference, ours):
        self.containers = reference, ours
        self.lanes = itertools.cycle(range(LANES))

    def compare(self, calls, describe=False):
        request = json.dumps({"calls": calls, "lane": next(self.lanes), "describe": describe})
        for container in self.containers:
            container.say(request)
        try:
            kernel, ours = map(converse, self.containers)
        except (TimeoutError, EOFError) as error:
            raise AssertionError(f"{error} in {calls}") from None
        for index, (theirs, mine) in enumerate(zip(kernel, ours, strict=True)):
            if theirs[0] != mine[0]:
                return Mismatch(calls[: index + 1], theirs[0], mine[0], ours[: index + 1])
        return None

    def confirm(self, calls):
        """The kernel's own answer can depend on timing or on a hash, so it has to happen again."""
        found = [self.compare(calls, describe=True) for _ in range(3)]
        alike = all(found) and len({str((m.calls, m.kernel, m.ours)) for m in found}) == 1
        return found[0] if alike else None

    def shrink(self, mismatch):
        """Leave out each call that the difference does not need."""
        index = len(mismatch.calls) - 1
        while (index := min(index, len(mismatch.calls) - 1) - 1) >= 0:
            fewer = mismatch.calls[:index] + mismatch.calls[index + 1 :]
            found = self.compare(fewer, describe=True)
            if found and (found.calls, found.kernel, found.ours) == (
                fewer,
                mismatch.kernel,
                mismatch.ours,
            ):
                mismatch = found
        return mismatch


@contextlib.contextmanager
def pair(*flags, udp=False, crowd=0):
    module, suffix = ("udp_sequences", "/udp") if udp else ("sequences", "")

    def start(network, subnet, first_port, **spec):
        env = {"SELF": f"10.0.{subnet}.100", "SELF6": f"fd0{subnet - 2}::100"}
        env |= {"FIRST_HOST_PORT": str(first_port), "CROWD": str(crowd)}
        container = Container(
            Spec(network, env=env, **spec), python(f"import {module}; {module}.main()")
        )
        world.sh(f"nsenter -t {container.pid} -n sysctl -qw net.ipv4.tcp_max_tw_buckets=0")
        return container

    forwards = [f"{8100 + lane}:{PUBLISHED + lane}{suffix}" for lane in range(LANES)]
    ports = f"--publish=8200-{8200 + LANES - 1}:{PUBLISHED}-{PUBLISHED + LANES - 1}{suffix}"
    with (
        start("second-veth", 3, 8100, forwards=forwards) as reference,
        Daemon(ports, *flags) as daemon,
        start("veth", 2, 8200, profile=daemon.profile(*["--udp=all"] * udp)) as ours,
    ):
        yield Pair(reference, ours)
        assert daemon.process.poll() is None, daemon.log
