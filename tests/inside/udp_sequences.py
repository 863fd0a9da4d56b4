"""The same player, for UDP."""

import select
import socket

import kit
import sequences
from kit import SELF, attempt, raw
from sequences import SELF6

NEAR = 950  # an echo server inside


@kit.step
def knock_datagram(port):
    with kit.datagram() as sock:
        sock.sendto(b"knock", (kit.HOST, port))


class Player(sequences.Player):
    kind = socket.SOCK_DGRAM

    def state(self, sock, _=None):
        if not isinstance(attempt(sock.getpeername), str):
            return "connected"
        return "bound" if sock.getsockname()[1] else "fresh"

    def connect(self, sock, _, place, port):
        to = self.address(sock, place, port)
        return raw("connect", sock.fileno(), to, len(to))

    def hear(self, sock, _=None, seconds=0):
        select.select([sock], [], [], seconds)
        data, sender = sock.recvfrom(16, socket.MSG_DONTWAIT)
        return data.decode(), "outsider" if data == b"knock" else self.name(sender)

    def ask(self, sock, _, place, port):
        to = self.address(sock, place, port)
        raw("sendto", sock.fileno(), b"ask", 3, 0, to, len(to))
        return self.hear(sock, seconds=0.1 if port in (NEAR, kit.ECHO[1]) else 0.005)

    def say(self, sock, _):
        sock.send(b"say")
        return self.hear(
            sock, seconds=0.1 if sock.getpeername()[1] in (NEAR, kit.ECHO[1]) else 0.005
        )

    def knock(self, sock, _):
        kit.outside("remote", knock_datagram, self.host_port)
        return sock and self.hear(
            sock, seconds=0.05 if self.name(sock.getsockname())[1] == "published" else 0
        )


def main():
    for address in "127.0.0.1", "::1", SELF, SELF6:
        kit.serve_datagrams(kit.datagram((address, NEAR)))
    sequences.main(Player)
