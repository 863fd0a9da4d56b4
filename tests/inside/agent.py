"""Runs in a pod: serves on its ports, and evaluates what a test sends to its UNIX socket.

Usage: agent.py SOCKET [PORT...]. Each server tells a client what it sees, and then echoes.
"""

from kit import *

held, servers = {}, {}


def greet(sock, peer):
    with sock:
        seen = {"pod": socket.gethostname(), "server": on_host(sock), "peer": peer[0]}
        seen |= {"getpeername": sock.getpeername()[0], "local": sock.getsockname()[:2]}
        sock.sendall(json.dumps(seen).replace("::ffff:", "").encode() + b"\n")
        while data := sock.recv(65536):
            sock.sendall(data)


def accept_without_address(server):
    """As libuv does."""
    sock = socket.socket(fileno=raw("accept4", server.fileno(), None, None, 0))
    return sock, sock.getpeername()


def start(port, address="::", accept=socket.socket.accept):
    def loop():
        while True:
            if not isinstance(accepted := attempt(accept, server), str):
                background(greet, *accepted)
            elif servers.get(port) is not server:
                return

    server = servers[port] = listen((address, port), backlog=1024)
    background(loop)


def end(port):
    stop(servers.pop(port))


def call(host, port, patience=5, keep=None):
    """What both ends see of a connection, and whether each has a socket of its host's."""
    sock = socket.create_connection((host, port), patience)
    line = sock.makefile().readline()
    if not line:
        raise OSError(errno.ECONNRESET, "no greeting")
    seen = json.loads(line) | {"client": on_host(echoes(sock))}
    seen |= {"own": sock.getsockname()[0], "dialled": sock.getpeername()[:2]}
    if keep:
        held[keep] = sock
    else:
        sock.close()
    return seen


def is_alive(name):
    return attempt(lambda: held[name].send(b"x") and held[name].recv(1)) == b"x"


def resolve(name):
    return sorted({found[4][0] for found in socket.getaddrinfo(name, 80, socket.AF_INET)})


def answer(link):
    with link, link.makefile("rw") as stream:
        try:
            result = attempt(eval, stream.readline(), globals())
        except Exception:
            result = traceback.format_exc()
        print(json.dumps(result, default=repr), file=stream)


if __name__ == "__main__":
    for word in sys.argv[2:]:
        start(int(word))
    attempt(os.unlink, sys.argv[1])
    with socket.socket(socket.AF_UNIX) as control:
        control.bind(sys.argv[1])
        control.listen()
        while True:
            background(answer, control.accept()[0])
