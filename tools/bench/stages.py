"""The layouts: where the client and the server are, for any one network."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from testbed import world
from testbed.bridge import Engine
from testbed.container import Container, Spec
from testbed.etcd import Etcd
from testbed.nodes import Lan, Machine, Namespace, Node, RootfulEngine

from .networks import Network, Supervisor
from .places import OWN, Failure, Shell, keep, make_machines, read

PORT = 8080  # of every server, in its container and on its host
CROWD = 100
PEER_SECONDS = 20


class Stage:
    """One layout on one network. A layout function fills in the fields."""

    host: Namespace  # the machine of the containers, or of the client's
    server: Shell
    clients: list[Shell]
    address: str  # what they dial
    by_container_address = False

    def __init__(self, stack: ExitStack, network: Network, protocol: str) -> None:
        self.stack, self.network = stack, network
        self.ports = [f"{PORT}:{PORT}" + ("/udp" if protocol == "udp" else "")]
        self.contained: list[Shell] = []  # those on the network under test
        self.supervisors: list[Supervisor] = []

    def supervise(self, machine: Namespace, flags: Sequence[str] = ()) -> Supervisor:
        self.supervisors.append(Supervisor(self.network, self.stack, machine, flags))
        return self.supervisors[-1]

    def adopt(self, container: Container) -> Shell:
        self.contained.append(Shell(container))
        return self.contained[-1]

    def contain(self, supervisor: Supervisor, ports: Sequence[str] = ()) -> Shell:
        """A container on the host, with a network of its own."""
        profile = supervisor.profile(ports)
        spec = Spec(self.network.carrier, profile=profile, forwards=() if profile else ports)
        if spec.network == "veth" and self.contained:
            spec.network = "second-veth"
        return self.adopt(keep(self.stack, self.host, lambda: Container(spec, Shell.ARGV)))

    def await_server(self, test: str, seconds: float) -> None:
        log = self.server.log
        script = f"""ADDRESS={self.address} LOG={log}
            until {test}; do sleep 0.05; test -e {self.server.pid_file}; done"""
        try:
            self.clients[0].run(script, seconds)
        except Failure:
            raise Failure("failed", f"{read(log)} (the server did not start)") from None

    def await_peer(self) -> None:
        """Connections to a container take the ordinary path until its supervisor has probed it."""
        if self.by_container_address and self.network.must_switch:
            script = f"until b4ns-load knock {self.address} {PORT} 0; do sleep 0.1; done"
            try:
                self.clients[0].run(script, PEER_SECONDS)
            except Failure:
                raise Failure("unswitched", f"none within {PEER_SECONDS} s") from None


def start_shell(stack: ExitStack, machine: Namespace) -> Shell:
    """On the machine's own network."""
    return Shell(keep(stack, machine, lambda: Container(Spec("host"), Shell.ARGV)))


Layout = Callable[[Stage], None]


def outbound(stage: Stage, clients: int = 1) -> None:
    """A container dials another machine."""
    stage.host, remote = make_machines(stage.stack)
    stage.server, stage.address = start_shell(stage.stack, remote), world.REMOTE
    supervisor = stage.supervise(stage.host)
    stage.clients = [stage.contain(supervisor) for _ in range(clients)]


def crowd(stage: Stage) -> None:
    """Many containers of one supervisor do."""
    outbound(stage, CROWD)


def inbound(stage: Stage) -> None:
    """Another machine dials a container's published port."""
    stage.host, remote = make_machines(stage.stack)
    stage.server = stage.contain(stage.supervise(stage.host), stage.ports)
    stage.clients, stage.address = [start_shell(stage.stack, remote)], world.HOST


def published(stage: Stage) -> None:
    """A container dials another's published port, at the address of their host."""
    stage.host, _ = make_machines(stage.stack)
    supervisor = stage.supervise(stage.host)
    stage.server = stage.contain(supervisor, stage.ports)
    stage.clients, stage.address = [stage.contain(supervisor)], OWN


def bridged(stage: Stage) -> None:
    """A container dials another on its bridge, at that one's own address."""
    if stage.network.carrier == "host":
        return published(stage)
    stage.host = host = Machine(stage.stack.enter_context(Lan()))
    host.sh("ip route add default dev eth0")
    rootful = stage.network.carrier == "veth"
    engine = keep(stage.stack, host, lambda: RootfulEngine(host) if rootful else Engine())
    supervisor = stage.supervise(stage.host)

    def join(number: int, ports: Sequence[str]) -> Shell:
        container = engine.run(Spec(profile=supervisor.profile(ports)), Shell.ARGV, 0, number)
        return stage.adopt(stage.stack.enter_context(container))

    stage.server, stage.clients = join(2, stage.ports), [join(3, ())]
    stage.address, stage.by_container_address = "10.88.0.2", True


def nodes(stage: Stage) -> None:
    """A container dials one on another node, at its address in their VXLAN."""
    lan = stage.stack.enter_context(Lan())
    if stage.network.carrier == "host":
        stage.host, other = Machine(lan), Machine(lan)
        stage.server, stage.address = start_shell(lan, other), other.address
        stage.clients = [start_shell(lan, stage.host)]
        return
    near, far = (Node(lan, rootless=stage.network.carrier != "veth") for _ in range(2))
    flags = ["--multinode", *Etcd(lan).client_flags] if stage.network.supervisor else []

    def join(node: Node, ports: Sequence[str]) -> Shell:
        supervisor = stage.supervise(node, [*flags, f"--multinode-host-address={node.address}"])
        return stage.adopt(node.run(Spec(profile=supervisor.profile(ports)), Shell.ARGV))

    stage.host, stage.server, stage.clients = near, join(far, stage.ports), [join(near, ())]
    stage.address, stage.by_container_address = far.container_address(), True
