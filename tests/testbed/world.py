"""Two machines that reach nothing else, and an unprivileged user on the first.

    "host" 192.0.2.1, 2001:db8::1  <-veth->  "remote" 192.0.2.2, 198.51.100.2, 2001:db8::2

The host is a private network, mount and PID namespace, so all that is started in it ends with the
program that called enter(). Making it needs root.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path("/run/testbed")  # containers see it at the same place
PREFIX = ROOT / "prefix"
BIN = PREFIX / "bin"
RUNTIME_DIR = ROOT / "xdg"
UID = 1500
FIRST_SUBUID = 300000
HOST, HOST6 = "192.0.2.1", "2001:db8::1"
REMOTE, REMOTE6, FAR = "192.0.2.2", "2001:db8::2", "198.51.100.2"
SILENT_PORT = 7003  # the remote machine drops what is sent there
PATH = f"{BIN}:/usr/sbin:/usr/bin:/sbin:/bin"
ENV = {"PATH": PATH, "HOME": str(ROOT / "home"), "XDG_RUNTIME_DIR": str(RUNTIME_DIR)}

Process = subprocess.Popen[Any]


def sh(script: str) -> str:
    """Run a script as root."""
    return subprocess.check_output(["sh", "-ec", script], text=True, env={"PATH": PATH})


def spawn(argv: Sequence[object], env: dict[str, str] | None = None, **options: Any) -> Process:
    """Start a program as the unprivileged user."""
    options = {"user": UID, "group": UID, "extra_groups": [], "cwd": ROOT / "home", **options}
    return subprocess.Popen([str(word) for word in argv], env=ENV | (env or {}), **options)


def readable(fd: int, seconds: float) -> bool:
    """select cannot watch descriptors from 1024 on."""
    watch = select.poll()
    watch.register(fd, select.POLLIN)
    return bool(watch.poll(seconds * 1000))


def spawn_ready(argv: Sequence[object], **options: Any) -> Process:
    """Start a program that has --ready-fd, and wait for its byte."""
    ours, theirs = os.pipe()
    passed = [theirs, *options.pop("pass_fds", [])]
    process = spawn([argv[0], f"--ready-fd={theirs}", *argv[1:]], pass_fds=passed, **options)
    os.close(theirs)
    ready = readable(ours, 30) and os.read(ours, 1)
    os.close(ours)
    if not ready:
        process.kill()
        raise RuntimeError(f"{argv[0]} did not become ready; its status is {process.wait()}")
    return process


def wait_until(condition: Callable[[], object], what: str, seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.005)


@contextlib.contextmanager
def namespace(path: str) -> Iterator[None]:
    """Have this thread make its sockets and children in another network namespace."""
    setns = ctypes.CDLL(None, use_errno=True).setns
    with open("/proc/thread-self/ns/net") as home, open(path) as away:
        if setns(away.fileno(), 0):
            raise OSError(ctypes.get_errno(), f"cannot enter {path}")
        try:
            yield
        finally:
            setns(home.fileno(), 0)


def remote() -> contextlib.AbstractContextManager[None]:
    return namespace("/run/netns/remote")


def enter() -> None:
    """Execute this program again inside the host, and return there."""
    if os.geteuid() != 0:
        sys.exit(f"{sys.argv[0]}: needs root, to make a private network and a user in it")
    if os.getpid() != 1:
        unshare = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
        os.execvp("unshare", [*unshare, sys.executable, "-B", *sys.orig_argv[1:]])
    if child := os.fork():
        _be_init(child)
    # A shell starts background jobs with these ignored, and all that we start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    _make_machine()
    _make_network()


def _be_init(child: int) -> None:
    """Reap orphans: a container is over only once its processes have been waited for."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while (ended := os.wait())[0] != child:
        pass
    os._exit(os.waitstatus_to_exitcode(ended[1]) & 0xFF)


def _make_machine() -> None:
    os.umask(0o022)
    sh(f"""
        mount -t tmpfs -o mode=755 testbed /run
        mkdir -p {ROOT}/home {ROOT}/etc {RUNTIME_DIR}
        chown {UID}:{UID} {ROOT}/home {RUNTIME_DIR}
        # crun refuses a mix of cgroup versions, and /dev/net/tun may be for root alone.
        umount -lq /sys/fs/cgroup || true
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir -p /dev/net; mount -t tmpfs testbed /dev/net; mknod -m 666 /dev/net/tun c 10 200
        cp -a /etc/. {ROOT}/etc; mount --bind {ROOT}/etc /etc
        sed -i '/:x:{UID}:/d' /etc/passwd /etc/group
        echo testbed:x:{UID}:{UID}::{ROOT}/home:/bin/sh >> /etc/passwd
        echo testbed:x:{UID}: >> /etc/group
        echo testbed:{FIRST_SUBUID}:65536 | tee /etc/subuid > /etc/subgid
        rm -f /etc/resolv.conf; echo nameserver 127.0.0.53 > /etc/resolv.conf
    """)


def _make_network() -> None:
    settings = "net.ipv6.conf.default.accept_dad=0 net.ipv4.tcp_tw_reuse=1"
    sh(f"""
        ip netns add remote
        sysctl -qw {settings} net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
        ip netns exec remote sysctl -qw {settings} net.ipv4.ip_forward=0
        ip link add eth0 type veth peer eth0 netns remote
        for a in {HOST}/24 {HOST6}/64; do ip addr add $a dev eth0; done
        for a in {REMOTE}/24 {REMOTE6}/64 {FAR}; do ip -n remote addr add $a dev eth0; done
        for link in lo eth0; do ip link set $link up; ip -n remote link set $link up; done
        ip route add default via {REMOTE}; ip -6 route add default via {REMOTE6}
        ip netns exec remote nft 'table inet testbed {{ chain input {{
            type filter hook input priority 0; tcp dport {SILENT_PORT} drop; }}; }}'
    """)


def install(build: Path) -> None:
    """Put a build where the user can run it: its programs in BIN, the tests' own too."""
    staging = ROOT / "staging"
    meson = ["meson", "install", "-C", str(build), "--quiet", "--no-rebuild"]
    subprocess.run([*meson, "--destdir", str(staging)], check=True)
    next(staging.rglob("bin/bypass4netns")).parent.parent.rename(PREFIX)
    for program in [*build.rglob("b4ns-load"), *build.rglob("probe-*")]:
        if program.is_file() and not program.suffix:
            shutil.copy(program, BIN)
    sh(f"chmod -R a+rX {PREFIX}")
