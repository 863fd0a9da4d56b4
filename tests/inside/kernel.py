"""What this kernel allows, of the things that decide how a socket is sealed."""

import ctypes
import socket
import struct

from kit import IPPROTO_MPTCP, attempt, dial, disconnect, listen

IP_LOCAL_PORT_RANGE, SO_ATTACH_FILTER = 51, 26


def has_port_range(protocol=0):
    with socket.socket(proto=protocol) as sock:
        return not attempt(sock.setsockopt, socket.IPPROTO_IP, IP_LOCAL_PORT_RANGE, 0)


def has_tcp_filters():
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(drop_all))
    with socket.socket() as sock:
        return not attempt(sock.setsockopt, socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


def lets_listeners_connect():
    with listen(("127.0.0.1", 0)) as server:
        server.shutdown(socket.SHUT_RDWR)
        return attempt(server.connect, ("127.0.0.1", 1)) != "EINVAL"


def lets_clients_listen():
    with listen(("127.0.0.1", 0)) as server, dial(server.getsockname()) as client:
        disconnect(client)
        return not attempt(client.listen)


def can_seal_listeners(has_filters):
    """Where it cannot, they are switched all the same, and their container is strict."""
    return has_filters or (has_port_range() and not lets_listeners_connect())


def can_seal_mptcp(listener=False):
    """No filter reaches its subflows, so it is switched only where a range or strictness will do."""
    if listener and not can_seal_listeners(has_tcp_filters()):
        return True
    return has_port_range(IPPROTO_MPTCP) and not (listener and lets_listeners_connect())


def seals_by_filter():
    """Then a socket with TCP_FASTOPEN_CONNECT is not switched, since its SYN could carry data."""
    return has_tcp_filters() and (lets_listeners_connect() or not has_port_range())
