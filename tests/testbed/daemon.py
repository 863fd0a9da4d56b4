"""A bypass4netns daemon of the unprivileged user's."""

import contextlib
import http.client
import itertools
import json
import os
import signal
import socket
import subprocess
from pathlib import Path
from typing import Any

from . import world

_serial = itertools.count(1)


def connect_as_user(path: Path) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(60)
    os.seteuid(world.UID)
    try:
        sock.connect(str(path))
    finally:
        os.seteuid(0)
    return sock


def read_response(sock: socket.socket) -> tuple[int, Any]:
    """The status and the JSON, as Python's own HTTP client reads them."""
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        return response.status, json.loads(response.read())


def ask(listener: Path, method: str, path: str, body: object = None) -> tuple[int, Any]:
    text = b"" if body is None else json.dumps(body).encode()
    head = f"{method} /v1/{path} HTTP/1.1\r\nContent-Length: {len(text)}\r\n\r\n"
    with connect_as_user(listener) as sock:
        sock.sendall(head.encode() + text)
        return read_response(sock)


class Daemon:
    def __init__(self, *flags: str, listener: Path | None = None, **options: Any) -> None:
        self.listener = listener or world.RUNTIME_DIR / f"b4ns-{next(_serial)}.sock"
        self.log_file = world.RUNTIME_DIR / f"b4ns-{next(_serial)}.log"
        self.pid_file = self.log_file.with_suffix(".pid")
        program = options.pop("program", world.BIN / "bypass4netns")
        argv = [program, f"--listener={self.listener}", f"--pid-file={self.pid_file}", *flags]
        with self.log_file.open("w") as log:
            try:
                self.process = world.spawn_ready(
                    argv, stdout=log, stderr=log, start_new_session=True, **options
                )
            except RuntimeError as error:
                raise RuntimeError(f"{error}: {self.log}") from None

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    @property
    def worker(self) -> int:
        """The serving process, which after a crash is not the one that was started."""
        return int(self.pid_file.read_text() or 0)

    def profile(self, *flags: str) -> dict[str, Any]:
        generator = [str(world.BIN / "b4ns-seccomp-gen"), f"--listener={self.listener}"]
        return dict(json.loads(subprocess.check_output([*generator, "--base=none", *flags])))

    def ask(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        return ask(self.listener, method, path, body)

    def crash(self) -> None:
        """Kill the worker, and wait for the fallback worker."""
        victim = self.worker
        os.kill(victim, signal.SIGKILL)
        world.wait_until(lambda: self.worker not in (0, victim), "a fallback worker")
        self.ask("GET", "status")  # answered once it has resumed

    def processes(self) -> list[int]:
        """The worker, its descriptor holder and any helpers."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                state, _, _, session = (entry / "stat").read_text().rpartition(")")[2].split()[:4]
                # A leader can be a zombie while other threads still hold its descriptors.
                ended = state == "Z" and len(os.listdir(entry / "task")) == 1
                if int(session) == self.process.pid and not ended:
                    found.append(int(entry.name))
        return found

    def named(self, name: str) -> set[int]:
        """Those of its processes that ps shows under this name."""
        found = set()
        for pid in self.processes():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n":
                    found.add(pid)
        return found

    def holders(self) -> set[int]:
        return self.named("b4ns-keeper")

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        """Ask first, so that a sanitizer gets to report leaks."""
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        world.wait_until(lambda: not self.processes(), "the daemon to end")
