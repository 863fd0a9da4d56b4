"""Pods, Services and policies for a Cluster."""

import contextlib
import json
import socket
from collections.abc import Iterator, Sequence
from typing import Any

from . import world
from .kubernetes import DNS, IMAGE, TOOLS, Cluster, Json, Node, is_ready, write

PODS, SERVICES = "namespaces/default/pods", "namespaces/default/services"
POLICIES = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"
OPT_IN = {"bypass4netns": "true"}
MOUNTS = {"usr": "/usr", "testbed": str(world.ROOT)}


def container(name: str, *argv: object, **more: Any) -> Json:
    return {
        "name": name,
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "command": [str(word) for word in argv],
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in MOUNTS.items()],
        **more,
    }


def agent(node: Node, pod: str, name: str, *ports: int, **more: Any) -> Json:
    """A container with inside/agent.py."""
    program = world.ROOT / "inside/agent.py"
    return container(name, "python3", "-SBu", program, node.home / f"{pod}.{name}", *ports, **more)


class Pod:
    """By default it has one agent, which serves port 80. spec and main add to the manifest."""

    def __init__(
        self,
        node: Node,
        name: str,
        annotations: dict[str, str] | None = None,
        labels: dict[str, str] | None = None,
        main: Json | None = None,
        **spec: Any,
    ) -> None:
        self.node, self.cluster, self.name, self.path = node, node.cluster, name, f"{PODS}/{name}"
        metadata = {"name": name, "labels": {"name": name, **(labels or {})}}
        volumes = [{"name": volume, "hostPath": {"path": p}} for volume, p in MOUNTS.items()]
        defaults = {
            "nodeName": node.hostname,
            "terminationGracePeriodSeconds": 1,
            "enableServiceLinks": False,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": volumes,
            "containers": [agent(node, name, "main", 80) | (main or {})],
        }
        manifest = {"metadata": metadata | {"annotations": annotations}, "spec": defaults | spec}
        self.has_agent = "containers" not in spec and "command" not in (main or {})
        self.cluster.ask("POST", PODS, manifest)

    @property
    def status(self) -> Json:
        return dict((self.cluster.get(self.path) or {}).get("status", {}))

    def wait(self, seconds: float = 60) -> "Pod":
        try:
            self.cluster.until(
                lambda: is_ready({"status": self.status}), f"pod {self.name}", seconds
            )
            self.ip: str = self.status["podIP"]
            self.cluster.until(lambda: not self.has_agent or self.do("True"), "its agent", 30)
        except TimeoutError as error:
            log = self.cluster.kubectl("logs", self.name).communicate()[0]
            raise TimeoutError(f"{error}: {self.status}\n{log}") from None
        return self

    def do(self, expression: str, name: str = "main") -> Any:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(120)
            link.connect(str(self.node.home / f"{self.name}.{name}"))
            link.sendall(expression.encode() + b"\n")
            return json.loads(link.makefile().readline())

    def call(self, host: str, port: int = 80, patience: float = 5, keep: str = "") -> Any:
        return self.do(f"call({host!r}, {port}, {patience}, {keep!r})")

    def delete(self) -> None:
        self.cluster.ask("DELETE", self.path)

    def wait_until_gone(self) -> None:
        self.cluster.until(lambda: not self.cluster.get(self.path), f"the end of {self.name}")

    def __enter__(self) -> "Pod":
        return self.wait()

    def __exit__(self, *_: object) -> None:
        self.delete()
        self.wait_until_gone()


def add_service(cluster: Cluster, name: str, selector: dict[str, str], **spec: Any) -> str:
    """Returns its ClusterIP. By default its port 8000 leads to port 80."""
    whole = {"selector": selector, "ports": [{"port": 8000, "targetPort": 80}], **spec}
    made = cluster.ask("POST", SERVICES, {"metadata": {"name": name}, "spec": whole})
    return str((made or {})["spec"]["clusterIP"])


@contextlib.contextmanager
def policy(cluster: Cluster, pod: Pod, kind: str, rules: Sequence[Json]) -> Iterator[None]:
    """kind is Ingress or Egress."""
    spec = {"podSelector": {"matchLabels": {"name": pod.name}}, "policyTypes": [kind]}
    manifest = {"metadata": {"name": pod.name}, "spec": spec | {kind.lower(): list(rules)}}
    cluster.ask("POST", POLICIES, manifest)
    try:
        yield
    finally:
        cluster.ask("DELETE", f"{POLICIES}/{pod.name}")


def add_dns(node: Node, annotations: dict[str, str] | None = None) -> Pod:
    settings = f""".:53 {{
        kubernetes cluster.local {{
            kubeconfig {node.cluster.kubeconfig} it
            ttl 0
        }}
    }}"""
    corefile = write(node.cluster.folder / "Corefile", settings)
    main = container("main", TOOLS / "bin/coredns", "-conf", corefile)
    ports = [{"name": kind.lower(), "port": 53, "protocol": kind} for kind in ("UDP", "TCP")]
    add_service(node.cluster, "dns", {"name": "dns"}, clusterIP=DNS, ports=ports)
    return Pod(node, "dns", annotations, containers=[main])
