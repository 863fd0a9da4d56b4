"""Where the programs run: machines, which are network namespaces, and containers on them."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from testbed import world
from testbed.container import Container

SHARED = world.ROOT / "bench"  # data sets and outputs, for every container
OWN = "203.0.113.1"  # a second address of the host's: pasta gives a container the first
T = TypeVar("T")
_serial = itertools.count(1)


class Failure(Exception):
    """Why a measurement has no figure: one word for a table, and the details."""

    def __init__(self, word: str, details: str) -> None:
        super().__init__(f"{word}: {' '.join(details.split())[-400:]}")


class Machine:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.name, self._stack = f"bench{next(_serial)}", stack
        world.sh(f"""
            ip netns add {self.name}; ip -n {self.name} link set lo up
            ip netns exec {self.name} sysctl -qw net.ipv6.conf.default.accept_dad=0 \
                net.ipv4.tcp_tw_reuse=1 net.ipv4.ip_forward=1""")
        stack.callback(world.sh, f"ip netns del {self.name}")

    def inside(self) -> contextlib.AbstractContextManager[None]:
        return world.namespace(f"/run/netns/{self.name}")

    def keep(self, make: Callable[[], contextlib.AbstractContextManager[T]]) -> T:
        """Make something on this machine, and end it there too, before the machine."""

        @contextlib.contextmanager
        def kept() -> Iterator[T]:
            with contextlib.ExitStack() as own:
                with self.inside():
                    thing = own.enter_context(make())
                try:
                    yield thing
                finally:
                    with self.inside():
                        own.close()

        return self._stack.enter_context(kept())


def make_machines(stack: contextlib.ExitStack) -> tuple[Machine, Machine]:
    """A host and a remote machine for one network alone, so that no other's NAT slows them."""
    host, remote = Machine(stack), Machine(stack)
    world.sh(f"""
        ip -n {host.name} -batch - <<END
            link add eth0 up type veth peer eth0 netns {remote.name}
            addr add {world.HOST}/24 dev eth0
            route add default via {world.REMOTE}
            link add own up type bridge
            addr add {OWN} dev own\nEND
        ip -n {remote.name} -batch - <<END
            addr add {world.REMOTE}/24 dev eth0
            link set eth0 up\nEND""")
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
        self.ended = self.log.with_suffix(".ended")  # exists once that has

    def _line(self, script: str, output: Path) -> str:
        return f"(set -e; {script}\n) </dev/null >{output} 2>&1"

    def serve(self, script: str) -> None:
        self.container.say(f"{{ {self._line(script, self.log)}; : >{self.ended}; }} &")

    def begin(self, script: str) -> None:
        self.container.say(self._line(script, self._output) + "; echo $?")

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
