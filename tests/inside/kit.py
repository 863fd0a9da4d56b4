"""What programs in the test containers are written with. outside() runs a step elsewhere."""

import ctypes
import errno
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
import traceback

HOST, HOST6 = "192.0.2.1", "2001:db8::1"
REMOTE, REMOTE6 = "192.0.2.2", "2001:db8::2"
ECHO, ECHO6, FAR_ECHO = (REMOTE, 7000), (REMOTE6, 7000), ("198.51.100.2", 7000)
REFUSED, LOAD, SILENT = (REMOTE, 7001), (REMOTE, 7002), (REMOTE, 7003)
GATEWAY = "10.0.2.2"  # as which a client on the host's loopback appears
PRIVATE_PORT = 7100  # on the host's loopback, which no container may reach
SELF = os.environ.get("SELF", "10.0.2.100")
SUPERVISED = os.environ.get("REFERENCE") != "1"
HOST_LISTENERS = os.environ.get("HOST_LISTENERS")  # "1" or "0", if the test says where they belong
SO_NETNS_COOKIE, IPPROTO_MPTCP = 71, 262
CASES, STEPS = {}, {}
first_clients = {}  # by listener: whether its first client from outside is to be switched
libc = ctypes.CDLL(None, use_errno=True)


def case(**options):
    """Options: publish, flags, profile, user, caps, and `on` or `but` to choose setups."""

    def register(function):
        CASES[f"{function.__module__}.{function.__name__}"] = function, options
        return function

    return register


def run_case(name):
    try:
        CASES[name][0]()
        finish("")
    except BaseException:
        finish(traceback.format_exc())
    finally:
        os._exit(0)


def finish(result):
    print(json.dumps({"result": result}), flush=True)


def step(function):
    assert function.__name__ not in STEPS, f"there are two steps called {function.__name__}"
    STEPS[function.__name__] = function
    return function


def outside(place, function, *args):
    """place is "host", "remote", or "sidecar": unsupervised, in the container's network."""
    print(json.dumps({"place": place, "step": function.__name__, "args": args}), flush=True)
    return json.loads(sys.stdin.readline())


def attempt(function, *args):
    """The result, or the name of the error."""
    try:
        return function(*args)
    except OSError as error:
        return errno.errorcode.get(error.errno, "timeout")


def same(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def fails(name, function, *args):
    same(attempt(function, *args), name)


def eventually(function, want, seconds=10):
    deadline = time.monotonic() + seconds
    while (got := function()) != want and time.monotonic() < deadline:
        time.sleep(0.01)
    same(got, want)


def raw(name, *args):
    result = getattr(libc, name)(*args)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def family_of(address):
    return socket.AF_INET6 if ":" in address[0] else socket.AF_INET


def sockaddr(address):
    family = family_of(address)
    head = struct.pack("=H", family) + struct.pack("!H", address[1])
    ip = socket.inet_pton(family, address[0])
    packed = head + (ip + bytes(8) if family == socket.AF_INET else bytes(4) + ip + bytes(4))
    return ctypes.create_string_buffer(packed, len(packed))


def disconnect(sock):
    return raw("connect", sock.fileno(), ctypes.create_string_buffer(16), 16)


def on_host(sock):
    with socket.socket() as fresh:
        ours, theirs = (s.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8) for s in (fresh, sock))
    return ours != theirs


def is_listening(sock):
    return sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)


def switched(sock):
    """A listener is as a rule in the container, so for one of those serve() makes the check."""
    if is_listening(sock):
        first_clients[os.fstat(sock.fileno()).st_ino] = SUPERVISED
        assert HOST_LISTENERS in (None, str(int(on_host(sock)))), "the listener is misplaced"
    else:
        assert on_host(sock) == SUPERVISED, "the socket was not switched"
    return sock


def kept(sock):
    assert not on_host(sock), "the socket was switched"
    return sock


def relayed(server):
    first_clients[os.fstat(server.fileno()).st_ino] = False
    return kept(server)


def echoes(sock):
    sock.settimeout(10)
    sock.sendall(b"hello")
    same(sock.recv(5), b"hello")
    return sock


def dial(address=ECHO, protocol=0):
    sock = socket.socket(family_of(address), socket.SOCK_STREAM, protocol)
    sock.connect(address)
    return sock


def listen(address=("0.0.0.0", 80), v6only=False, reuse_port=False, backlog=128, protocol=0):
    sock = socket.socket(family_of(address), socket.SOCK_STREAM, protocol)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if reuse_port:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    if v6only:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    sock.bind(address)
    sock.listen(backlog)
    return sock


def background(function, *args):
    thread = threading.Thread(target=attempt, args=(function, *args), daemon=True)
    thread.start()
    return thread


def with_company():
    """Give this process a second thread, as strictness cares about that."""
    background(time.sleep, 1000)


def serve(server, on_accept=lambda _: None):
    """Echo on each of the server's connections."""

    def echo(sock):
        with sock:
            while data := sock.recv(65536):
                sock.sendall(data)

    def accept():
        while True:
            sock, peer = server.accept()
            if peer and peer[0].removeprefix("::ffff:") in (REMOTE, REMOTE6, GATEWAY):
                want = first_clients.pop(os.fstat(server.fileno()).st_ino, on_host(sock))
                if on_host(sock) != want:
                    sock.sendall(b"wrong side")
            on_accept(sock)
            background(echo, sock)

    background(accept)
    return server


def datagram(address=None, family=socket.AF_INET):
    sock = socket.socket(family_of(address) if address else family, socket.SOCK_DGRAM)
    sock.settimeout(10)
    if address:
        sock.bind(address)
    return sock


def serve_datagrams(server, on_sender=lambda _: None):
    def echo():
        while True:
            data, sender = server.recvfrom(65536)
            on_sender(sender)
            server.sendto(data, sender)

    server.settimeout(None)
    background(echo)
    return server


def stop(server):
    server.shutdown(socket.SHUT_RDWR)
    server.close()


def in_child(function):
    """Run function in a forked process, and fail if it does."""
    if not (pid := os.fork()):
        try:
            function()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    same(os.waitpid(pid, 0)[1], 0)


@step
def visit(host, port, timeout=10):
    with socket.create_connection((host, port), timeout) as sock:
        sock.sendall(b"hello")
        return sock.recv(5).decode()


@step
def shell(script):
    return subprocess.check_output(["sh", "-ec", script], text=True)


def reachable(host=HOST, port=8080, place="remote"):
    same(outside(place, visit, host, port), "hello")
