"""A rootless engine's network: a namespace with bridges in it, NAT, and slirp4netns to the host."""

import contextlib
import itertools
import subprocess
from collections.abc import Iterator, Sequence

from . import networks, world
from .container import Container, Spec

_serial = itertools.count(1)


class Engine:
    """Lives in the network namespace that it is made in, which is then its host."""

    def __init__(self, *forwards: str, stack_options: Sequence[str] = ()) -> None:
        """forwards are HOST:ENGINE ports for slirp4netns."""
        self._cleanup = contextlib.ExitStack()
        argv = ["unshare", "-Urn", "sh", "-c", "echo; exec sleep infinity"]
        holder = world.spawn(argv, stdout=subprocess.PIPE)
        self._cleanup.enter_context(networks.running(holder))
        assert holder.stdout and holder.stdout.readline()
        self.pid = holder.pid
        self.folder = world.RUNTIME_DIR / f"engine-{next(_serial)}"
        world.sh(f"install -d -o {world.UID} {self.folder}")
        self._bridges: set[str] = set()
        self._cleanup.enter_context(
            networks.attach("slirp4netns", self.pid, self.folder, forwards, stack_options)
        )
        self.sh("""
            sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
            sysctl -qw net.ipv6.conf.default.accept_dad=0
            nft 'table inet engine { chain leaving { type nat hook postrouting priority 100;
                oifname tap0 masquerade; }; }'
        """)

    def inside(self) -> contextlib.AbstractContextManager[None]:
        return world.namespace(f"/proc/{self.pid}/ns/net")

    def sh(self, script: str) -> str:
        with self.inside():
            return world.sh(script)

    def run(self, spec: Spec, argv: Sequence[object], subnet: int, number: int) -> Container:
        """Start a container at 10.88.SUBNET.NUMBER and fd88:SUBNET::NUMBER, on bridge brSUBNET."""
        return Container(spec, argv, lambda container: self._join(container, subnet, number))

    @contextlib.contextmanager
    def _join(self, container: Container, subnet: int, number: int) -> Iterator[None]:
        net, net6, bridge = f"10.88.{subnet}", f"fd88:{subnet}:", f"br{subnet}"
        link = f"veth{next(_serial)}"
        if bridge not in self._bridges:
            self._bridges.add(bridge)
            self.sh(f"""
                ip link add {bridge} address 02:00:00:00:00:{subnet:02x} type bridge
                ip addr add {net}.1/24 dev {bridge}; ip addr add {net6}:1/64 dev {bridge} nodad
                ip link set {bridge} up
            """)
        self.sh(f"""
            ip link add {link} master {bridge} type veth peer eth0 netns {container.pid}
            ip link set {link} up
        """)
        with container.inside():
            world.sh(f"""
                ip link set lo up; sysctl -qw net.ipv4.tcp_tw_reuse=1
                ip link set eth0 address 02:00:00:01:{subnet:02x}:{number:02x} up
                ip addr add {net}.{number}/24 dev eth0; ip route add default via {net}.1
                ip addr add {net6}:{number}/64 dev eth0 nodad; ip -6 route add default via {net6}:1
            """)
        try:
            yield
        finally:
            self.sh(f"ip link del {link} 2>/dev/null || true")

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
