"""What the tests outside the containers share."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import kit
import pytest
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon
from testbed.networks import QUIET

__all__ = ["QUIET"]
SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ["B4NS_BUILD"])
SANITIZED = bool(re.search(rb"lib[at]san", (world.BIN / "bypass4netns").read_bytes()))
GO_CACHE = os.environ.get("B4NS_GO_CACHE", str(world.ROOT / "go-cache"))
COMPILER_ENV = {"PATH": world.PATH, "CGO_ENABLED": "0", "GOCACHE": GO_CACHE}
intruders = []  # connections to the service on the host's loopback


def need(*tools):
    for tool in tools:
        if not shutil.which(tool, path=world.PATH):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def run(*argv, timeout=120, **options):
    """Run a program as the user; give its status, output and errors."""
    pipe = subprocess.PIPE
    process = world.spawn(argv, **{"stdout": pipe, "stderr": pipe, "text": True, **options})
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return subprocess.CompletedProcess(argv, process.returncode, output, errors)


def assert_one_line(result, status, *words):
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr


def python(code):
    """The argv for a script that has the kit."""
    prelude = f"import sys; sys.path.insert(0, '{world.ROOT}/inside'); from kit import *\n"
    return ["python3", "-SBuc", prelude + code]


@contextlib.contextmanager
def supervised(argv, *flags, profile_flags=(), **spec):
    """A container under a daemon of its own."""
    with (
        Daemon(*flags) as daemon,
        Container(Spec(profile=daemon.profile(*profile_flags), **spec), argv) as box,
    ):
        box.daemon = daemon
        yield box


def converse(container):
    """Take the steps that the program asks for with outside(), until it gives a result."""
    places = {"host": contextlib.nullcontext, "remote": world.remote, "sidecar": container.inside}
    while "result" not in (message := json.loads(container.readline(300))):
        with places[message["place"]]():
            answer = kit.attempt(kit.STEPS[message["step"]], *message["args"])
        container.say(json.dumps(answer))
    return message["result"]


@contextlib.contextmanager
def stopped_thread(tid):
    """Hold one thread still, as a debugger does. No signal undoes that."""
    seize, interrupt = 0x4206, 0x4207
    script = f"""import ctypes, os; ptrace = ctypes.CDLL(None).ptrace
assert ptrace({seize}, {tid}, 0, 0) == ptrace({interrupt}, {tid}, 0, 0) == 0
os.waitpid({tid}, 0); print(flush=True); os.read(0, 1)"""
    pipe = subprocess.PIPE
    with subprocess.Popen(["python3", "-Sc", script], stdin=pipe, stdout=pipe) as tracer:
        assert tracer.stdout.readline()
        yield


def cpu_ticks(pids):
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(field[11]) + int(field[12]) for field in fields)


def status_number(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key + ":"))


def open_fds(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
