"""The layouts: where the client and the server are, for any one network."""

import contextlib
from collections.abc import Callable, Sequence

from testbed import world
from testbed.container import Container, Spec

from .networks import Network, Supervisor
from .places import OWN, Failure, Machine, Shell, make_machines, read

PORT = 8080  # of every server, in its container and on its host
CROWD = 100


class Stage:
    """One layout on one network. A layout function fills in the ends and the address."""

    server: Shell
    address: str  # what the clients dial

    def __init__(self, stack: contextlib.ExitStack, network: Network, protocol: str) -> None:
        self.network = network
        self.ports = [f"{PORT}:{PORT}" + ("/udp" if protocol == "udp" else "")]
        self.host, self.remote = make_machines(stack)
        self.clients: list[Shell] = []
        self.contained: list[Shell] = []  # those on the network under test
        self.supervisors: list[Supervisor] = []

    def supervise(self, machine: Machine, flags: Sequence[str] = ()) -> Supervisor:
        self.supervisors.append(Supervisor(self.network, machine, flags))
        return self.supervisors[-1]

    def contain(self, supervisor: Supervisor, ports: Sequence[str] = ()) -> Shell:
        """A container on the host, on the network under test."""
        profile = supervisor.profile(ports)
        spec = Spec(self.network.carrier, profile=profile, forwards=() if profile else ports)
        if spec.network == "veth" and self.contained:
            spec.network = "second-veth"
        self.contained.append(start_shell(self.host, spec))
        return self.contained[-1]

    def await_server(self, test: str, seconds: float) -> None:
        log = self.server.log
        script = f"""ADDRESS={self.address} LOG={log}
            until {test}; do test ! -e {self.server.ended}; sleep 0.05; done"""
        try:
            self.clients[0].run(script, seconds)
        except Failure:
            raise Failure("failed", f"{read(log)} (the server did not start)") from None


def start_shell(machine: Machine, spec: Spec | None = None) -> Shell:
    """By default it has the machine's own network."""
    return Shell(machine.keep(lambda: Container(spec or Spec("host"), Shell.ARGV)))


Layout = Callable[[Stage], None]


def outbound(stage: Stage, clients: int = 1) -> None:
    """A container dials another machine."""
    stage.server, stage.address = start_shell(stage.remote), world.REMOTE
    supervisor = stage.supervise(stage.host)
    stage.clients = [stage.contain(supervisor) for _ in range(clients)]


def crowd(stage: Stage) -> None:
    """Many containers of one supervisor do."""
    outbound(stage, CROWD)


def inbound(stage: Stage) -> None:
    """Another machine dials a container's published port."""
    stage.server = stage.contain(stage.supervise(stage.host), stage.ports)
    stage.clients, stage.address = [start_shell(stage.remote)], world.HOST


def published(stage: Stage) -> None:
    """A container dials another's published port, at the address of their host."""
    supervisor = stage.supervise(stage.host)
    stage.server = stage.contain(supervisor, stage.ports)
    stage.clients, stage.address = [stage.contain(supervisor)], OWN
