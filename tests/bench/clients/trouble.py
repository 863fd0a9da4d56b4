#!/usr/bin/python3 -SB
"""A container's program that is hard to supervise. Usage: trouble KIND ADDRESS PORT [FILE]"""

import ctypes
import mmap
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import threading
import time

kind, peer = sys.argv[1], (sys.argv[2], int(sys.argv[3]))


def hold_descriptors() -> None:
    limit = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 20000)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    for _ in range(limit // 100):
        socket.create_connection(peer).detach()
    while os.open(os.devnull, os.O_RDONLY) < limit * 0.95:
        pass


def connect() -> None:
    with socket.create_connection(peer, 60) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def connect_from_file() -> None:
    """Nothing here touches the page, so whoever reads the address has to wait for it."""
    with (
        open(sys.argv[4], "rb") as file,
        mmap.mmap(file.fileno(), 16, mmap.MAP_PRIVATE) as page,
        socket.socket() as sock,
    ):
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        if ctypes.CDLL(None, use_errno=True).connect(sock.fileno(), address, 16):
            raise OSError(ctypes.get_errno(), "connect")


def spawn() -> None:
    while True:
        subprocess.run("true", check=True)
        time.sleep(0.05)


if kind in ("forks", "holds"):
    hold_descriptors()
if kind == "forks":
    threading.Thread(target=spawn, daemon=True).start()
if kind == "holds" and not (os.fork() and os.fork() and os.fork()):
    signal.pause()
if kind == "computes":
    for _ in range(3):
        if not os.fork():
            while True:
                connect()
    if not os.fork():
        while True:
            pass
print("ready", flush=True)
while True:
    {"holds": signal.pause, "maps": connect_from_file}.get(kind, connect)()
