"""The ways in which an engine connects a container that is already running."""

import contextlib
import json
import socket
import struct
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import world

ADDRESS, ADDRESS6 = "10.0.2.100", "fd00::100"  # pasta gives a container the host's instead
Attached = contextlib.AbstractContextManager[None]
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Forward(NamedTuple):
    address: str  # the host's, or ""
    outer: int
    inner: int
    protocol: str


def parse_port(text: str) -> Forward:
    ports, _, protocol = text.partition("/")
    *address, outer, inner = ports.split(":")
    return Forward(":".join(address), int(outer), int(inner), protocol or "tcp")


@contextlib.contextmanager
def running(process: world.Process) -> Iterator[world.Process]:
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def slirp4netns(
    pid: int, folder: Path, forwards: Sequence[Forward], *options: str
) -> Iterator[None]:
    api = folder / "api.sock"
    flags = ["--configure", "--mtu=65520", "--enable-ipv6", "--disable-host-loopback", *options]
    with running(world.spawn_ready(["slirp4netns", *flags, "-a", api, pid, "tap0"], **QUIET)):
        world.sh(f"""nsenter -t {pid} -n sh -ec '
            ip addr add {ADDRESS6}/64 dev tap0 nodad; ip -6 route replace default via fd00::2'""")
        for address, outer, inner, protocol in forwards:
            ends: dict[str, object] = {
                "host_addr": address or "0.0.0.0",
                "host_port": outer,
                "guest_port": inner,
            }
            request = {"execute": "add_hostfwd", "arguments": ends | {"proto": protocol}}
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(str(api))
                link.sendall(json.dumps(request).encode())
                link.shutdown(socket.SHUT_WR)
                link.recv(256)
        yield


@contextlib.contextmanager
def pasta(pid: int, folder: Path, forwards: Sequence[Forward], *options: str) -> Iterator[None]:
    pid_file = folder / "pasta.pid"
    argv: list[object] = ["pasta", "-f", "--config-net", "--no-map-gw", "-P", pid_file]
    argv += ["-T", "none", "-U", "none", *options]
    for flag, protocol in ("-t", "tcp"), ("-u", "udp"):
        chosen = [f for f in forwards if f.protocol == protocol]
        for port in [f"{f.address}{f.address and '/'}{f.outer}:{f.inner}" for f in chosen] or [
            "none"
        ]:
            argv += [flag, port]
    with contextlib.ExitStack() as stack:
        for kind in "user", "net":  # by path, since pasta cannot open another uid's
            path = folder / f"{kind}ns"
            world.sh(f"touch {path}; mount --bind /proc/{pid}/ns/{kind} {path}")
            stack.callback(world.sh, f"umount -l {path}")
            argv += [f"--{kind}ns", path]
        stack.enter_context(running(world.spawn(argv, **QUIET)))
        world.wait_until(lambda: pid_file.exists() and pid_file.read_text(), "pasta")
        yield


def _forget_translations() -> None:
    """Empty conntrack, or a later client with the same port would still be forwarded."""
    netfilter, delete_entries, request_with_ack = 12, 0x102, 5
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netfilter) as kernel:
        kernel.send(struct.pack("=IHH12x", 20, delete_entries, request_with_ack))
        if error := struct.unpack_from("=i", kernel.recv(256), 16)[0]:
            raise OSError(-error, "cannot empty conntrack")


@contextlib.contextmanager
def veth(pid: int, _folder: Path, forwards: Sequence[Forward], subnet: int = 2) -> Iterator[None]:
    """As a rootful engine does it. This is the reference for what a program should see."""
    net, net6, name = f"10.0.{subnet}", f"fd0{subnet - 2}:", f"ctr{subnet}"
    rules = ""
    for address, outer, inner, protocol in forwards:
        match = f"{address and f'ip daddr {address}'} fib daddr type local {protocol} dport {outer}"
        rules += f"{match} dnat ip to {net}.100:{inner}; "
        if not address:
            rules += f"{match} dnat ip6 to [{net6}:100]:{inner}; "
    world.sh(f"""
        ip link add {name} type veth peer tap0 netns {pid}
        ip addr add {net}.2/24 dev {name}; ip addr add {net6}:2/64 dev {name}
        ip link set {name} up; sysctl -qw net.ipv4.conf.{name}.route_localnet=1
        nsenter -t {pid} -n sh -ec 'sysctl -qw net.ipv6.conf.tap0.accept_dad=0
            ip addr add {net}.100/24 dev tap0; ip addr add {net6}:100/64 dev tap0
            ip link set tap0 up; ip route add default via {net}.2
            ip -6 route add default via {net6}:2'
        nft 'table inet {name} {{
            chain arriving {{ type nat hook prerouting priority -100; {rules} }};
            chain local {{ type nat hook output priority -100; {rules} }};
            chain leaving {{ type nat hook postrouting priority 100;
                iifname {name} masquerade; ip saddr 127.0.0.0/8 oifname {name} masquerade; }}; }}'
    """)
    try:
        yield
    finally:
        world.sh(f"nft delete table inet {name}; ip link del {name} 2>/dev/null || true")
        if forwards:
            _forget_translations()


def second_veth(pid: int, folder: Path, forwards: Sequence[Forward]) -> Attached:
    """The same, at 10.0.3.100 and fd01::100."""
    return veth(pid, folder, forwards, 3)


def attach(
    kind: str, pid: int, folder: Path, ports: Sequence[str], options: Sequence[str] = ()
) -> Attached:
    if kind != "host":
        world.sh(
            f"nsenter -t {pid} -n sh -ec 'ip link set lo up; sysctl -qw net.ipv4.tcp_tw_reuse=1'"
        )
    if kind in ("host", "none"):
        return contextlib.nullcontext()
    methods: dict[str, Callable[..., Attached]] = {
        "slirp4netns": slirp4netns,
        "pasta": pasta,
        "veth": veth,
        "second-veth": second_veth,
    }
    return methods[kind](pid, folder, [parse_port(port) for port in ports], *options)
