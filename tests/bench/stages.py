"""The layouts: where the client and the server are, for any one network."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import cast

from testbed import world
from testbed.bridge import Engine
from testbed.container import Container, Spec
from testbed.daemon import Daemon
from testbed.etcd import Etcd
from testbed.nodes import Lan, Machine, Namespace, Node, RootfulEngine

from .networks import Network, Supervisor
from .places import OWN, Failure, Shell, keep, make_machines, read

PORT = 8080  # of every server, in its container and on its host
CROWD, CALLERS = 100, 16
DELAY_US = 500  # each way
THREADS = 8  # that start and end a crowd: much of that is waiting for the kernel


class Stage:
    """One layout on one network. A layout function fills in the fields."""

    host: Namespace  # the machine of the containers, or of the client's
    server: Shell
    clients: list[Shell]
    address: str  # what they dial
    engine: Engine | None = None
    may_publish = False  # whether a container without ports may get some later
    probed = False  # whether the supervisor asks the ordinary network before it switches

    def __init__(self, stack: ExitStack, network: Network, protocol: str) -> None:
        self.stack, self.network = stack, network
        self.ports = [f"{PORT}:{PORT}" + ("/udp" if protocol == "udp" else "")]
        self.contained: list[Shell] = []  # those on the network under test
        self.supervisors: list[Supervisor] = []

    def supervise(self, machine: Namespace, flags: Sequence[str] = ()) -> Supervisor:
        self.supervisors.append(Supervisor(self.network, self.stack, machine, flags))
        return self.supervisors[-1]

    @property
    def daemon(self) -> Daemon:
        assert self.supervisors[0].daemon
        return self.supervisors[0].daemon

    def adopt(self, container: Container) -> Shell:
        self.contained.append(Shell(container))
        return self.contained[-1]

    def contain(self, supervisor: Supervisor, ports: Sequence[str] = ()) -> Shell:
        """A container on the host, with a network of its own."""
        profile = supervisor.profile(ports, self.may_publish)
        spec = Spec(self.network.carrier, profile=profile, forwards=() if profile else ports)
        if spec.network == "veth" and self.contained:
            spec.network = "second-veth"
        return self.adopt(keep(self.stack, self.host, lambda: Container(spec, Shell.ARGV)))

    def join(self, stack: ExitStack, spec: Spec, number: int) -> Shell:
        """A container on the engine's bridge, at 10.88.0.NUMBER, or else on the host's network."""

        def start() -> Container:
            if self.engine:
                return self.engine.run(spec, Shell.ARGV, 0, number)
            return Container(spec, Shell.ARGV)

        return self.adopt(keep(stack, self.host, start))

    def crowd(self, count: int) -> list[Shell]:
        spec = Spec("host", profile=self.supervisors[0].profile(()))
        if self.engine:
            spec.network = "none"
        pool = self.stack.enter_context(ThreadPoolExecutor(THREADS))
        stacks = [ExitStack() for _ in range(count)]
        self.stack.callback(lambda: list(pool.map(ExitStack.close, stacks)))
        first = self.join(stacks[0], spec, 2)  # which makes the bridge
        rest = [pool.submit(self.join, stacks[i], spec, i + 2) for i in range(1, count)]
        wait(rest)
        return [first, *(each.result() for each in rest)]

    def await_server(self, test: str, seconds: float) -> None:
        log = self.server.log
        script = f"""ADDRESS={self.address} LOG={log}
            until {test}; do sleep 0.05; test -e {self.server.pid_file}; done"""
        try:
            self.clients[0].run(script, seconds)
        except Failure:
            raise Failure("failed", f"{read(log)} (the server did not start)") from None

    def await_peer(self, seconds: float) -> None:
        """Connections to a container take the ordinary path until its supervisor has probed it.

        A supervisor that does not switch them in this time is not waited for again.
        """
        if self.probed and self.network.must_switch:
            knock = f"until b4ns-load knock {self.address} {PORT} 0; do sleep 0.05; done"
            script = f"timeout {seconds} sh -c '{knock}' || echo never"
            self.probed = "never" not in self.clients[0].run(script, seconds + 60)


def start_shell(stack: ExitStack, machine: Namespace) -> Shell:
    """On the machine's own network."""
    return Shell(keep(stack, machine, lambda: Container(Spec("host"), Shell.ARGV)))


Layout = Callable[[Stage], None]


def _start_engine(stage: Stage) -> None:
    if stage.network.carrier == "veth":
        stage.engine = RootfulEngine(cast(Machine, stage.host))  # it only enters the namespace
        stage.host.sh("""nft 'table ip engine { chain leaving {
            type nat hook postrouting priority 100; ip saddr 10.88.0.0/16 oifname eth0 masquerade;
        }; }'""")
    else:
        stage.engine = keep(stage.stack, stage.host, Engine)


def _serve_remotely(stage: Stage, delay_us: int = 0) -> Supervisor:
    stage.host, remote = make_machines(stage.stack, delay_us)
    stage.server, stage.address = start_shell(stage.stack, remote), world.REMOTE
    return stage.supervise(stage.host)


def outbound(stage: Stage) -> None:
    """A container dials another machine."""
    stage.clients = [stage.contain(_serve_remotely(stage))]


def publishing_later(stage: Stage) -> None:
    """The same, in a container whose profile is ready for ports."""
    stage.may_publish = True
    outbound(stage)


def distant(stage: Stage) -> None:
    """A container dials another machine over a link with a delay."""
    stage.clients = [stage.contain(_serve_remotely(stage, DELAY_US))]


def bystander(stage: Stage) -> None:
    """A program on the host dials another machine. If there is a daemon, it has a container."""
    supervisor = _serve_remotely(stage)
    if supervisor.daemon:
        stage.contain(supervisor)
    stage.clients = [start_shell(stage.stack, stage.host)]


def crowd(stage: Stage, count: int = CROWD) -> None:
    """Many containers of one engine and one supervisor do."""
    _serve_remotely(stage)
    if stage.network.carrier != "host":
        _start_engine(stage)
    stage.clients = stage.crowd(count) if count else [stage.server]


def empty_engine(stage: Stage) -> None:
    """The same, before the first container."""
    crowd(stage, 0)


def loopback(stage: Stage) -> None:
    """A program on the host dials a container's published port at 127.0.0.1."""
    stage.host, _ = make_machines(stage.stack)
    stage.server = stage.contain(stage.supervise(stage.host), stage.ports)
    stage.clients, stage.address = [start_shell(stage.stack, stage.host)], "127.0.0.1"


def inbound(stage: Stage, count: int = 1) -> None:
    """Another machine dials a container's published port."""
    stage.host, remote = make_machines(stage.stack)
    stage.server = stage.contain(stage.supervise(stage.host), stage.ports)
    stage.clients = [start_shell(stage.stack, remote) for _ in range(count)]
    stage.address = world.HOST


def inbound_crowd(stage: Stage) -> None:
    """Many programs on that machine do."""
    inbound(stage, CALLERS)


def published(stage: Stage) -> None:
    """A container dials another's published port, at the address of their host."""
    stage.host, _ = make_machines(stage.stack)
    supervisor = stage.supervise(stage.host)
    stage.server = stage.contain(supervisor, stage.ports)
    stage.clients, stage.address = [stage.contain(supervisor)], OWN


def _on_bridge(stage: Stage, ports: Sequence[str]) -> None:
    stage.host, _ = make_machines(stage.stack)
    _start_engine(stage)
    supervisor = stage.supervise(stage.host)
    stage.server = stage.join(stage.stack, Spec(profile=supervisor.profile(ports)), 2)
    stage.probed = bool(ports) and stage.network.name in ("baseline", "host-listeners")
    client = Spec(profile=supervisor.profile((), all_traps=stage.network.name == "host-listeners"))
    stage.clients, stage.address = [stage.join(stage.stack, client, 3)], "10.88.0.2"


def bridged(stage: Stage) -> None:
    """A container dials another on its bridge, at that one's own address and a published port."""
    if stage.network.carrier == "host":
        return published(stage)
    _on_bridge(stage, stage.ports)


def unpublished(stage: Stage) -> None:
    """The same, at a port that is not published. The floor is on the bridge too."""
    _on_bridge(stage, ())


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
        # Without the traps for ports, a container's connections to others are not switched.
        spec = Spec(profile=supervisor.profile(ports, all_traps=True))
        return stage.adopt(node.run(spec, Shell.ARGV))

    stage.host, stage.server, stage.clients = near, join(far, stage.ports), [join(near, ())]
    stage.address, stage.probed = far.container_address(), True
