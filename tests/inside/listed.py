"""Switched connections are listed inside, as ss and netstat read them."""

from kit import *


def established():
    def decode(text):
        ip, port = text.split(":")
        words = struct.pack(
            f"={len(ip) // 8}I", *(int(ip[i : i + 8], 16) for i in range(0, len(ip), 8))
        )
        return socket.inet_ntop(socket.AF_INET6 if len(ip) > 8 else socket.AF_INET, words), int(
            port, 16
        )

    rows = [
        line.split() for name in ("tcp", "tcp6") for line in list(open(f"/proc/net/{name}"))[1:]
    ]
    return sorted((decode(row[1]), decode(row[2])) for row in rows if row[3] == "01")


def names(*socks):
    return sorted((sock.getsockname()[:2], sock.getpeername()[:2]) for sock in socks)


held = []


@step
def call_and_hold(host, port):
    held.append(socket.create_connection((host, port)))


@step
def end_held_call():
    held.pop().close()


@case(publish=["8080:80"])
def connections_are_listed_under_their_names_until_they_end():
    server = listen()
    outside("remote", call_and_hold, HOST, 8080)
    client = switched(server.accept()[0])
    socks = [switched(echoes(dial(to))) for to in (ECHO, ECHO6, ("::ffff:" + REMOTE, 7000))]
    eventually(established, names(client, *socks), 4)
    outside("remote", end_held_call), socks.pop().close(), disconnect(socks.pop())
    eventually(established, names(*socks), 4)
    echoes(socks[0])


@case(publish=["8080:80"], on="slirp4netns")
def a_listing_keeps_no_server_from_its_port():
    server = socket.socket()
    server.bind(("0.0.0.0", 80)), server.listen()
    outside("remote", call_and_hold, HOST, 8080)
    client = switched(server.accept()[0])
    server.close()
    again, want, deadline = socket.socket(), names(client), time.monotonic() + 4
    # Without a pause, so that the daemon may still be busy with the stand-in.
    while established() != want:
        assert time.monotonic() < deadline
    client.close()
    again.bind(("0.0.0.0", 80))
    outside("remote", end_held_call)
