"""What the tests of the engines share: programs for their containers, and a client outside."""

import contextlib
import json
import os
import socket

import kit
from support import need, python
from testbed import world
from testbed.engines import Docker, Nerdctl, NerdctlByAnnotation, Podman

KINDS = {
    "podman-crun": (lambda: Podman("crun"), ["podman", "crun"]),
    "podman-runc": (lambda: Podman("runc"), ["podman", "runc"]),
    "docker": (Docker, ["dockerd", "rootlesskit"]),
    "nerdctl": (Nerdctl, ["nerdctl", "containerd", "rootlesskit"]),
    "nerdctl-annotation": (NerdctlByAnnotation, ["nerdctl", "containerd", "rootlesskit"]),
}
CHOSEN = os.environ.get("B4NS_ENGINES", "podman").split(",")  # tests/run-engines has them all

# Tells each client whether its connection is a host socket, and from where it seems to come.
SERVER = python("""
def answer(server):
    while True:
        sock, peer = server.accept()
        with sock:
            sock.sendall(json.dumps([on_host(sock), peer[0].removeprefix("::ffff:")]).encode())
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 80))
for port in 80, 81, 82:
    background(answer, listen(("::", port)))
while True:
    datagrams.sendto(*datagrams.recvfrom(100))
""")
DIAL = python("print(attempt(lambda: on_host(echoes(socket.create_connection(ECHO, 3)))))")
IDLE = ["sleep", "1000"]
FAST = [True, kit.REMOTE]
SPEC_ALLOW = "SECCOMP_FILTER_FLAG_SPEC_ALLOW"
WAIT_KILLABLE = "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"


def kinds(*engines):
    return [kind for kind in KINDS if kind.split("-")[0] in set(CHOSEN) & set(engines or CHOSEN)]


@contextlib.contextmanager
def started(kind):
    make, tools = KINDS[kind]
    need(*tools)
    with make() as engine:
        engine.start()
        yield engine


def lend(engine):
    """For a fixture: the engine, which is left with no containers."""
    yield engine
    print(engine.log)
    engine.clear()
    world.wait_until(lambda: is_free(8080), "the port to be given back")


def knock(port, host=kit.HOST, seconds=10):
    """What SERVER says, or None."""
    with contextlib.suppress(OSError, ValueError):
        with socket.create_connection((host, port), seconds) as sock:
            return json.loads(sock.recv(100))
    return None


def visit(port=8080, host=kit.HOST):
    """What SERVER says to the remote machine, or on loopback to the host, once it is up."""
    answers = []
    with contextlib.nullcontext() if host == "127.0.0.1" else world.remote():
        world.wait_until(
            lambda: answers.append(knock(port, host)) or answers[-1], f"port {port}", 60
        )
        # nerdctl's own profile does not trap listen, so a client just before that is relayed.
        if answers[-1] == [True, kit.HOST] and host == kit.HOST:
            return knock(port, host)
    return answers[-1]


def is_free(port):
    return kit.attempt(lambda: kit.listen(("::", port)).close()) is None


def echoes_datagrams(port):
    with world.remote(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(1)
        sock.sendto(b"hello", (kit.HOST, port))
        return kit.attempt(sock.recv, 100) == b"hello"


def dials(engine, *flags):
    """Whether a new container's connection is switched ("True"), or its error."""
    return engine.run(["--rm", *flags], DIAL).stdout.strip()
