"""Where the programs run: machines, which are network namespaces, and containers on them."""

import contextlib
import select
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from testbed import world
from testbed.container import Container
from testbed.networks import running
from testbed.nodes import Namespace

SHARED = world.ROOT / "bench"  # data sets and outputs, for every container
OWN = "203.0.113.1"  # a second address of the host's: pasta gives a container the first
T = TypeVar("T")


class Failure(Exception):
    """Why a measurement has no figure: one word for a table, and the details."""

    def __init__(self, word: str, details: str) -> None:
        super().__init__(f"{word}: {' '.join(details.split())[-400:]}")


def keep(
    stack: contextlib.ExitStack,
    machine: Namespace,
    make: Callable[[], contextlib.AbstractContextManager[T]],
) -> T:
    """Make something on a machine, and end it there too."""
    own = contextlib.ExitStack()

    def end() -> None:
        with machine.inside():
            own.close()

    stack.callback(end)
    with machine.inside():
        return own.enter_context(make())


def _lay_delay_line(stack: contextlib.ExitStack, host: Namespace, delay_us: int) -> None:
    argv = [f"{world.BIN}/probe-delay", "eth0", "far", str(delay_us)]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    line = keep(stack, host, lambda: running(subprocess.Popen(argv, **pipes)))
    assert line.stdout
    if (words := stack.enter_context(line.stdout).readline()) != "ready\n":
        raise Failure("failed", words)


def make_machines(stack: contextlib.ExitStack, delay_us: int = 0) -> tuple[Namespace, Namespace]:
    """A host and a remote machine for one network alone, so that no other's NAT slows them."""
    host, remote = Namespace(stack), Namespace(stack)
    settings = "sysctl -qw net.ipv6.conf.default.accept_dad=0 net.ipv4.tcp_tw_reuse=1"
    if delay_us:
        _lay_delay_line(stack, host, delay_us)
        host.sh(f"ip link set far netns {remote.name} name eth0; ip link set eth0 up")
    else:
        host.sh(f"ip link add eth0 up type veth peer eth0 netns {remote.name}")
    host.sh(f"""
        {settings} net.ipv4.ip_forward=1
        ip addr add {world.HOST}/24 dev eth0; ip route add default via {world.REMOTE}
        ip link add own up type bridge; ip addr add {OWN} dev own
    """)
    remote.sh(f"{settings}; ip addr add {world.REMOTE}/24 dev eth0; ip link set eth0 up")
    return host, remote


def read(output: Path) -> str:
    return output.read_text(errors="replace") if output.exists() else ""


class Shell:
    """A container that runs `sh`, and so stays up from one round to the next."""

    ARGV = ("sh",)

    def __init__(self, container: Container) -> None:
        self.container = container
        self._output = SHARED / f"{container.name}.out"
        self.log = SHARED / f"{container.name}.log"  # of its server
        self.pid_file = self.log.with_suffix(".pid")  # exists while that runs

    def _line(self, script: str, output: Path) -> str:
        return f"(set -e; {script}\n) </dev/null >{output} 2>&1"

    def serve(self, script: str) -> None:
        """Run a server in the background, in a process group of its own, in place of the last."""
        group = f"-$(cat {self.pid_file})"
        self.run(f"! [ -e {self.pid_file} ] || kill -s KILL -- {group}", 60)
        world.wait_until(lambda: not self.pid_file.exists(), "the last server to end", 60)
        self.log.unlink(missing_ok=True)
        server = f"setsid sh -ec {shlex.quote(script)} & echo $! >{self.pid_file}; wait"
        line = f": >{self.pid_file}; {self._line(server, self.log)}; rm {self.pid_file}"
        self.container.say(f"{{ {line}; }} &")
        world.wait_until(self.log.exists, "the server to be started", 60)

    def begin(self, script: str) -> None:
        self.container.say(self._line(script, self._output) + "; echo $?")

    def has_finished(self) -> bool:
        watch = select.poll()
        watch.register(self.container.stdout, select.POLLIN)
        return bool(watch.poll(0))

    def finish(self, seconds: float) -> str:
        """The output of what was begun."""
        try:
            status = self.container.readline(max(seconds, 0))
        except TimeoutError:
            raise Failure("stalled", f"{read(self._output)} (no result in time)") from None
        except EOFError as error:
            raise Failure("failed", str(error)) from None
        output = read(self._output)
        if status != "0":
            raise Failure("failed", f"{output} (status {status})")
        return output

    def run(self, script: str, seconds: float) -> str:
        self.begin(script)
        return self.finish(seconds)
