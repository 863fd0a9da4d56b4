"""Machines on a private switch, and nodes among them whose containers meet over VXLAN.

Nothing is shared between one Lan and another, so any number can exist side by side.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from . import world
from .bridge import Engine
from .container import Container, Spec
from .daemon import Daemon

VXLAN_PORT, VXLAN_MTU = 4789, 1450
_serial = itertools.count(1)


class Namespace:
    def __init__(self, owner: contextlib.ExitStack) -> None:
        self.name = f"net{next(_serial)}"
        world.sh(f"ip netns add {self.name}; ip -n {self.name} link set lo up")
        owner.callback(world.sh, f"ip netns del {self.name}")

    def inside(self) -> contextlib.AbstractContextManager[None]:
        return world.namespace(f"/run/netns/{self.name}")

    def sh(self, script: str) -> str:
        with self.inside():
            return world.sh(script)


class Lan(contextlib.ExitStack, Namespace):
    """203.0.113.0/24, seen from its switch. What is made on it ends with it."""

    def __init__(self) -> None:
        contextlib.ExitStack.__init__(self)
        Namespace.__init__(self, self)
        self.numbers = itertools.count(1)
        self.nodes: list[Node] = []
        self.sh("""
            ip link add switch address 02:00:00:02:00:fe up type bridge
            ip addr add 203.0.113.254/24 dev switch
        """)


class Machine(Namespace):
    def __init__(self, lan: Lan) -> None:
        super().__init__(lan)
        self.lan, self.number = lan, next(lan.numbers)
        self.address = f"203.0.113.{self.number}"
        lan.sh(f"ip link add {self.name} up master switch type veth peer eth0 netns {self.name}")
        self.sh(f"""
            ip addr add {self.address}/24 dev eth0; ip link set eth0 up
            sysctl -qw net.ipv4.tcp_tw_reuse=1
        """)

    @contextlib.contextmanager
    def dropping(self, *matches: str) -> Iterator[None]:
        """Lose the arriving packets that these nftables expressions match."""
        table = f"inet drop{next(_serial)}"
        rules = "".join(f"{match} drop; " for match in matches)
        hook = "type filter hook prerouting priority 0"
        self.sh(f"nft 'table {table} {{ chain arriving {{ {hook}; {rules} }}; }}'")
        try:
            yield
        finally:
            self.sh(f"nft delete table {table}")


class RootfulEngine(Engine):
    """Has its bridges in the machine's own namespace."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._cleanup, self._bridges = machine, contextlib.ExitStack(), set()
        self.sh("sysctl -qw net.ipv4.ip_forward=1")

    def inside(self) -> contextlib.AbstractContextManager[None]:
        return self._machine.inside()


class Node(Machine):
    """A machine with an engine, in one overlay with the Lan's other nodes.

    Rootless, VXLAN ends in the engine's namespace and so passes through slirp4netns. The overlay is
    one bridged subnet, or if routed, a subnet for each node as Flannel has it.
    """

    def __init__(self, lan: Lan, rootless: bool = True, routed: bool = False) -> None:
        super().__init__(lan)
        self.routed = routed
        with self.inside():
            forward = f"{VXLAN_PORT}:{VXLAN_PORT}/udp"
            self.engine = lan.enter_context(Engine(forward) if rootless else RootfulEngine(self))
        # One source port, or slirp4netns would hold a socket for each connection in the tunnel.
        self.engine.sh(f"""
            ip link add vxlan0 mtu {VXLAN_MTU} up type vxlan id 1 dstport {VXLAN_PORT} \
                srcport {VXLAN_PORT + 1} {VXLAN_PORT + 2}
            {f"ip addr add 10.89.0.{self.number}/24 dev vxlan0" if routed else ""}
        """)
        for other in lan.nodes:
            self._meet(other)
            other._meet(self)
        lan.nodes.append(self)

    def _meet(self, other: "Node") -> None:
        self.engine.sh(f"bridge fdb append 00:00:00:00:00:00 dev vxlan0 dst {other.address}")
        if self.routed:
            self.engine.sh(f"ip route add 10.88.{other.number}.0/24 via 10.89.0.{other.number}")

    def supervise(self, *flags: str, **options: Any) -> Daemon:
        """Start a daemon here. flags must say where etcd is."""
        own = ["--multinode", f"--multinode-host-address={self.address}"]
        with self.inside():
            return self.lan.enter_context(Daemon(*own, *flags, **options))

    def _place(self, index: int) -> tuple[int, int]:
        return self.number if self.routed else 0, self.number * 10 + index

    def container_address(self, index: int = 0) -> str:
        return "10.88.{}.{}".format(*self._place(index))

    def run(self, spec: Spec, argv: Sequence[object], index: int = 0) -> Container:
        """Start a container at container_address(index), for an index below 10."""
        subnet, number = self._place(index)
        container = self.lan.enter_context(self.engine.run(spec, argv, subnet, number))
        with container.inside():
            world.sh(f"ip link set eth0 mtu {VXLAN_MTU}")
        if not self.routed:
            self.engine.sh(f"ip link set vxlan0 master br{subnet}")
        return container
