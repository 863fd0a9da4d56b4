"""Plays sequences of socket calls, and reports every result. See ../differential/."""

import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from socket import AF_INET, AF_INET6, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

import kit
from kit import SELF, attempt, raw, sockaddr

SELF6 = os.environ.get("SELF6", "")
OPTIONS = {
    "reuseaddr": (SOL_SOCKET, socket.SO_REUSEADDR, 1),
    "reuseport": (SOL_SOCKET, socket.SO_REUSEPORT, 1),
    "keepalive": (SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    "sndbuf": (SOL_SOCKET, socket.SO_SNDBUF, 30000),
    "rcvbuf": (SOL_SOCKET, socket.SO_RCVBUF, 50000),
    "priority": (SOL_SOCKET, socket.SO_PRIORITY, 2),
    "oobinline": (SOL_SOCKET, socket.SO_OOBINLINE, 1),
    "rcvtimeo": (SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 8, 0)),
    "linger": (SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)),
    "tos": (IPPROTO_IP, socket.IP_TOS, 0x10),
    "ttl": (IPPROTO_IP, socket.IP_TTL, 31),
    "no-port": (IPPROTO_IP, 24, 1),
    "v6only": (IPPROTO_IPV6, socket.IPV6_V6ONLY, 1),
    "tclass": (IPPROTO_IPV6, socket.IPV6_TCLASS, 0x20),
    "nodelay": (IPPROTO_TCP, socket.TCP_NODELAY, 1),
    "keepidle": (IPPROTO_TCP, socket.TCP_KEEPIDLE, 41),
    "syncnt": (IPPROTO_TCP, socket.TCP_SYNCNT, 3),
    "user-timeout": (IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 9000),
    "congestion": (IPPROTO_TCP, socket.TCP_CONGESTION, b"reno"),
}
BUFFERS = {"sndbuf": 1, "rcvbuf": 2}  # their bits in SO_BUF_LOCK; unset, the kernel tunes them
STATES = {1: "established", 2: "connecting", 7: "closed", 10: "listening"}
PUBLISHED, UNPUBLISHED = 80, 900  # the first ports of their ranges
knocks = []


@kit.step
def knock(port):
    """Connect to the container from outside, and stay."""
    knocks.append(sock := socket.socket())
    sock.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.settimeout(0.5)
    sock.connect((kit.HOST, port))


@kit.step
def leave():
    while knocks:
        knocks.pop().close()


def find_mapped_sticks():
    """On Linux 6.1, a socket that has been used for IPv4 sends IPv6 nowhere, and waits."""
    with socket.socket(AF_INET6) as sock:
        sock.connect_ex(("::ffff:127.0.0.1", 1))
        sock.settimeout(1)
        return attempt(sock.connect, ("::1", 1)) != "ECONNREFUSED"


MAPPED_STICKS = find_mapped_sticks()


class Player:
    """A call is [manner, name, slot, *arguments]. A slot holds a descriptor, or nothing."""

    kind = socket.SOCK_STREAM

    def __init__(self, lane):
        self.ports = {"published": PUBLISHED + lane, "unpublished": UNPUBLISHED + lane, "zero": 0}
        self.host_port = int(os.environ["FIRST_HOST_PORT"]) + lane
        self.slots, self.holders, self.knocked = {}, [], False
        self.poll, self.has_mapped = select.epoll(), False

    def address(self, sock, place, port):
        names = {
            "any": ("0.0.0.0", "::"),
            "loopback": ("127.0.0.1", "::1"),
            "self": (SELF, SELF6),
            "remote": (kit.REMOTE, kit.REMOTE6),
        }
        four, six = names[place.removeprefix("mapped-")]
        six = "::ffff:" + four if place.startswith("mapped-") else six
        return sockaddr((six if sock.family == AF_INET6 else four, self.ports.get(port, port)))

    def name(self, address):
        ip, port = address[:2]
        known = {number: name for name, number in self.ports.items()}
        ip = ip.replace(SELF, "self").replace(SELF6, "self6")
        return ip, known.get(port, port if port < 32768 else "ephemeral")

    def put(self, slot, sock):
        self.close(self.slots.get(slot), slot)
        self.slots[slot] = sock

    def close(self, sock, slot):
        if sock:
            attempt(self.poll.unregister, sock)
            self.slots.pop(slot).close()

    def socket(self, _, slot, family, blocking, inheritable):
        self.put(slot, sock := socket.socket(AF_INET6 if family == 6 else AF_INET, self.kind))
        sock.setblocking(blocking)
        sock.set_inheritable(inheritable)

    def set(self, sock, _, option):
        sock.setsockopt(*OPTIONS[option])

    def get(self, sock, _, option):
        if option in BUFFERS and not sock.getsockopt(SOL_SOCKET, 72) & BUFFERS[option]:
            return "tuned"
        return sock.getsockopt(*OPTIONS[option][:2], 16).hex()

    def flags(self, sock, _):
        return fcntl.fcntl(sock, fcntl.F_GETFL), fcntl.fcntl(sock, fcntl.F_GETFD)

    def toggle(self, sock, _):
        os.set_blocking(sock.fileno(), not os.get_blocking(sock.fileno()))

    def bind(self, sock, _, place, port):
        address = self.address(sock, place, port)
        return raw("bind", sock.fileno(), address, len(address))

    def listen(self, sock, _):
        sock.listen(8)

    def patiently(self, sock, port, call):
        """A blocking call to a silent peer is ended by a signal."""
        waits = port == kit.SILENT[1] or self.state(sock) == "connecting"
        waits |= sock.getsockname()[0] == "::1"  # from there, other addresses never answer
        if not (waits and os.get_blocking(sock.fileno())):
            return call()
        thread, done = threading.get_ident(), threading.Event()

        def interrupt():
            while not done.wait(0.002):
                if self.state(sock) == "connecting":
                    signal.pthread_kill(thread, signal.SIGUSR1)

        (helper := threading.Thread(target=interrupt)).start()
        try:
            return call()
        finally:
            done.set(), helper.join()

    def connect(self, sock, _, place, port):
        to = self.address(sock, place, port)
        return self.patiently(sock, port, lambda: raw("connect", sock.fileno(), to, len(to)))

    def fast_open(self, sock, _, place, port):
        to, flags = self.address(sock, place, port), socket.MSG_FASTOPEN | socket.MSG_NOSIGNAL
        args = sock.fileno(), b"", 0, flags, to, len(to)
        try:
            return self.patiently(sock, port, lambda: raw("sendto", *args))
        finally:  # the handshake's last ACK waits for data, and there is none
            sock.setsockopt(IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def disconnect(self, sock, _):
        return kit.disconnect(sock)

    def shutdown(self, sock, _):
        to_echo = attempt(lambda: sock.getpeername()[1]) == kit.ECHO[1]
        sock.shutdown(socket.SHUT_RDWR)
        deadline = time.monotonic() + 5
        while to_echo and self.state(sock) != "closed" and time.monotonic() < deadline:
            time.sleep(0.0002)  # for the server to close its side

    def local_name(self, sock, _):
        return self.name(sock.getsockname())

    def peer_name(self, sock, _):
        return self.name(sock.getpeername())

    def error(self, sock, _):
        return sock.getsockopt(SOL_SOCKET, socket.SO_ERROR)

    def state(self, sock, _=None):
        return STATES.get(sock.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 1)[0], "closing")

    def echo(self, sock, _):
        if attempt(lambda: sock.getpeername()[1]) != kit.ECHO[1]:
            return "not to the echo server"
        sock.send(b"e", socket.MSG_NOSIGNAL)
        select.select([sock], [], [], 0.5)
        return sock.recv(1, socket.MSG_DONTWAIT).hex()

    def accept(self, sock, _, other):
        if self.state(sock) == "listening" and not select.select([sock], [], [], 0)[0]:
            return "nobody"
        fd, peer = sock._accept()
        self.put(other, socket.socket(sock.family, self.kind, 0, fd))
        # What comes from outside has been through address translation in the reference.
        return "outsider" if kit.REMOTE in peer[0] else self.name(peer)

    def knock(self, *_):
        self.knocked = True
        return kit.outside("remote", knock, self.host_port)

    def dup(self, sock, _, other):
        self.put(other, socket.socket(sock.family, self.kind, 0, os.dup(sock.fileno())))

    def pass_on(self, sock, _, other):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(ours, [b"x"], [sock.fileno()])
            fd = socket.recv_fds(theirs, 1, 1)[1][0]
        self.put(other, socket.socket(sock.family, self.kind, 0, fd))

    def fork(self, *_):
        """A child that just holds its copies."""
        if not (pid := os.fork()):
            while True:
                signal.pause()
        self.holders.append(pid)

    def exec(self, sock, _):
        argv = ["test", "-S", f"/proc/self/fd/{sock.fileno()}"]
        return os.waitpid(os.posix_spawn("/usr/bin/test", argv, {}), 0)[1]

    def watch(self, sock, _, events):
        self.poll.register(sock, events)

    def rewatch(self, sock, _, events):
        self.poll.modify(sock, events)

    def unwatch(self, sock, _):
        self.poll.unregister(sock)

    def wait(self, *_):
        slots = {sock.fileno(): slot for slot, sock in self.slots.items()}
        return sorted((slots.get(fd, -1), events) for fd, events in self.poll.poll(0))

    def would_stick(self, name, sock, arguments):
        if not (MAPPED_STICKS and self.kind == socket.SOCK_STREAM and sock):
            return False
        if name not in ("connect", "fast_open", "accept") or sock.family != AF_INET6:
            return False
        mapped = name == "accept" or arguments[0].startswith("mapped-")
        self.has_mapped |= mapped
        return self.has_mapped and not mapped

    def play(self, manner, name, slot, *arguments):
        sock = self.slots.get(slot)
        if not sock and name not in ("socket", "knock", "wait"):
            return "empty"
        if self.would_stick(name, sock, arguments):
            return "left out"
        return MANNERS[manner](lambda: attempt(getattr(self, name), sock, slot, *arguments))

    def describe(self):
        """Not compared. It tells which known difference, if any, explains a mismatch."""
        return {
            slot: [self.state(sock), kit.on_host(sock), self.name(sock.getsockname())[1]]
            for slot, sock in self.slots.items()
        }

    def finish(self):
        for pid in self.holders:
            os.kill(pid, signal.SIGKILL), os.waitpid(pid, 0)
        for sock in self.slots.values():
            sock.setsockopt(*OPTIONS["linger"])
            sock.close()
        self.poll.close()
        if self.knocked:
            kit.outside("remote", leave)


def in_thread(call):
    results = []
    (thread := threading.Thread(target=lambda: results.append(call()))).start()
    thread.join()
    return results[0]


def in_child(call):
    ours, theirs = os.pipe()
    if not (pid := os.fork()):
        os.write(theirs, json.dumps(call()).encode())
        os._exit(0)
    os.waitpid(pid, 0), os.close(theirs)
    with open(ours) as answer:
        return json.load(answer)


def under_signals(call):
    signal.setitimer(signal.ITIMER_REAL, 0.00005, 0.0004)
    try:
        return call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


MANNERS = {"plain": lambda call: call(), "thread": in_thread, "child": in_child}
MANNERS["signals"] = under_signals


def main(player_class=Player):
    for number, interrupts in (signal.SIGUSR1, True), (signal.SIGALRM, False):
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, interrupts)
    # With high numbers, epoll takes another road through the supervisor.
    for _ in range(int(os.environ["CROWD"])):
        os.dup(0)
    while line := sys.stdin.readline():
        request = json.loads(line)
        player, results = player_class(request["lane"]), []
        for call in request["calls"]:
            context = player.describe() if request["describe"] else None
            results.append([player.play(*call), context])
        player.finish()
        kit.finish(results)
