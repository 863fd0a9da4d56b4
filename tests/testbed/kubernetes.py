"""A real Kubernetes cluster of the unprivileged user's, on a Lan of its own.

Each node is a machine with RootlessKit and slirp4netns, as under "k3s --rootless". In it run
containerd, the kubelet, kube-proxy and kube-router's controller of network policy. The VXLAN link,
its tables and the masquerading are those that Flannel would make. The control plane has a machine
of its own and no scheduler, so every pod names its node.
"""

import contextlib
import hashlib
import http.client
import io
import json
import os
import shutil
import ssl
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import daemon, networks, world
from .nodes import Lan, Machine

TOOLS = world.ROOT / "kubernetes"
PODS, SERVICES, DNS = "10.244.0.0/16", "10.96.0.0/16", "10.96.0.10"
IMAGE, TOKEN = "testbed.invalid/empty:1", "testbed"
API_PORT, KUBELET_PORT, VXLAN_PORT = 6443, 10250, 8472
CRI = 'plugins."io.containerd.grpc.v1.cri"'
Json = dict[str, Any]


def _pack(files: dict[str, bytes | str]) -> bytes:
    """A tar archive, in which text stands for a link."""
    with io.BytesIO() as stream:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.mode = 0o755
                if isinstance(content, str):
                    entry.type, entry.linkname = tarfile.SYMTYPE, content
                    archive.addfile(entry)
                else:
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
        return stream.getvalue()


def _make_image() -> bytes:
    """It can only pause. Pods mount the machine's /usr."""
    links = {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")}
    layer = _pack({"pause": Path("/usr/bin/catatonit").read_bytes(), **links})
    config = {
        "architecture": world.sh("dpkg --print-architecture").strip(),
        "os": "linux",
        "config": {
            "Entrypoint": ["/pause", "-P"],
            "Env": [f"PATH={world.PATH}", "TMPDIR=/dev/shm"],
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    texts = {"config.json": config, "manifest.json": manifest}
    return _pack({"layer.tar": layer, **{k: json.dumps(v).encode() for k, v in texts.items()}})


def write(path: Path, content: str | bytes | Json) -> Path:
    """A file of the user's, in folders of the user's."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            os.chown(folder, world.UID, world.UID)
    text = json.dumps(content) if isinstance(content, dict) else content
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    os.chown(path, world.UID, world.UID)
    return path


class Node(Machine):
    """With rootless false, its link is on the Lan itself, so its packets go as a rootful node's."""

    def __init__(self, cluster: "Cluster", index: int, forwards: Sequence[int]) -> None:
        super().__init__(cluster)
        self.cluster, self.index, self.hostname = cluster, index, f"node{index}"
        self.subnet = f"10.244.{index}"
        self.home = cluster.folder / self.hostname
        self.env = {"HOME": str(self.home), "XDG_RUNTIME_DIR": str(self.home / "run")}
        self.env["PATH"] = f"{world.PATH}:{TOOLS}/bin"
        self.config = self.home / "containerd.toml"
        self.listener = self.home / "run/bypass4netns.sock"
        self.programs: dict[str, int] = {}
        write(self.home / "run/made", "")
        world.sh(f"sed -i '/ {self.hostname}$/d' /etc/hosts")
        world.sh(f"echo {self.address} {self.hostname} >> /etc/hosts")
        self._make_namespaces(forwards)
        self._write_settings()

    def _make_namespaces(self, forwards: Sequence[int]) -> None:
        state = self.home / "run/rootlesskit"
        argv = ["rootlesskit", f"--state-dir={state}", "--pidns", "--cgroupns", "--utsns"]
        argv += ["--ipcns", "--copy-up=/etc", "--copy-up=/run"]
        if self.cluster.rootless:
            argv += ["--net=slirp4netns", "--mtu=65520", "--disable-host-loopback"]
            argv += [f"--cidr=10.100.{self.index}.0/24"]
            argv += ["--port-driver=slirp4netns", f"-p=0.0.0.0:{VXLAN_PORT}:{VXLAN_PORT}/udp"]
            argv += [f"-p=0.0.0.0:{port}:{port}/tcp" for port in (KUBELET_PORT, *forwards)]
        else:
            argv += ["unshare", "--net"]
        script = f"""
            hostname {self.hostname}; ip link set lo up
            for folder in /var/lib /var/log /usr/libexec /opt; do mount -t tmpfs node $folder; done
            rm -f /run/containerd /run/netns /run/xtables.lock /etc/cni; mount --make-rshared /
            echo; exec sleep infinity"""
        with self.inside():
            holder = world.spawn([*argv, "sh", "-ec", script], self.env, stdout=subprocess.PIPE)
        self.lan.enter_context(networks.running(holder))
        assert holder.stdout and holder.stdout.readline()
        self.pid = int((state / "child_pid").read_text())
        self.lan.callback(self._end, self.pid)
        if not self.cluster.rootless:
            self.pid = int(world.sh(f"pgrep -P {self.pid} sleep"))
            self.sh(f"ip link set eth0 netns {self.pid}")
            self.run(f"""ip addr add {self.address}/24 dev eth0; ip link set eth0 up
                ip route add default via 203.0.113.254""")

    def _end(self, init: int) -> None:
        os.kill(init, 9)  # and with it, all of the PID namespace
        with contextlib.suppress(OSError):
            os.kill(self.daemon_pid, 15)

    def _write_settings(self) -> None:
        write(
            self.config,
            f"""version = 2
[{CRI}]
  sandbox_image = "{IMAGE}"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
[{CRI}.containerd]
  snapshotter = "native"
[{CRI}.containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[{CRI}.containerd.runtimes.runc.options]
  NoNewKeyring = true  # a user may have only 200
[{CRI}.cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "{self.home}/cni"
""",
        )
        ipam = {"type": "host-local", "subnet": f"{self.subnet}.0/24"}
        bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True}
        portmap = {"type": "portmap", "capabilities": {"portMappings": True}}
        plugins = [bridge | {"mtu": 1450, "ipam": ipam}, portmap]
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}
        write(self.home / "cni/10-pods.conflist", network)
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "featureGates": {"KubeletInUserNamespace": True},
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs",
            "enforceNodeAllocatable": [],
            "clusterDNS": [DNS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            "cgroupsPerQOS": False,
            "failSwapOn": False,
            "failCgroupV1": False,
            "localStorageCapacityIsolation": False,
        }
        write(self.home / "kubelet.json", kubelet)

    def command(self, *argv: object) -> list[object]:
        """What runs a program in the node."""
        kinds = ["--user", "--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup"]
        return ["nsenter", f"--target={self.pid}", "--preserve-credentials", *kinds, *argv]

    def run(self, script: str) -> str:
        """Run a script in the node."""
        return self.call(*self.command("sh", "-ec", script))

    def call(self, *argv: object) -> str:
        """Run a program as the node's owner, on the node's host."""
        pipe = subprocess.PIPE
        with self.inside():
            process = world.spawn(argv, self.env, stdout=pipe, stderr=pipe, text=True)
        output, errors = process.communicate(timeout=120)
        if process.returncode:
            raise RuntimeError(f"{argv} failed: {output}{errors}")
        return str(output)

    def start(self, name: str) -> None:
        common = f"--kubeconfig={self.cluster.kubeconfig} --hostname-override={self.hostname}"
        flags = {
            "containerd": f"--config {self.config}",
            "kubelet": f"{common} --config={self.home}/kubelet.json",
            "kube-proxy": f"""{common} --proxy-mode={self.cluster.proxy_mode} --cluster-cidr={PODS}
                --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0
                --conntrack-tcp-timeout-close-wait=0""",
            "kube-router": f"""{common} --run-router=false --run-service-proxy=false
                --enable-cni=false --service-cluster-ip-range={SERVICES}""",
        }
        line = " ".join([name, *flags[name].split()])
        self.programs[name] = int(self.run(f"{line} >>{self.home}/{name}.log 2>&1 & echo $!"))
        if name == "containerd":
            self.run("until ctr version >/dev/null 2>&1; do sleep 0.05; done")

    def restart(self, name: str) -> None:
        pid = self.programs[name]
        self.run(f"kill {pid}; while kill -0 {pid} 2>/dev/null; do sleep 0.05; done")
        self.start(name)

    def boot(self, others: Sequence["Node"]) -> None:
        self.run(f"""
            sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
            ip link add flannel.1 address 02:00:00:03:00:{self.index:02x} mtu 1450 up type vxlan \
                id 1 dstport {VXLAN_PORT} srcport {VXLAN_PORT + 1} {VXLAN_PORT + 2} nolearning
            ip addr add {self.subnet}.0/32 dev flannel.1
            iptables -t nat -N FLANNEL-POSTRTG; iptables -t nat -A POSTROUTING -j FLANNEL-POSTRTG
            iptables -t nat -A FLANNEL-POSTRTG -m mark --mark 0x4000/0x4000 -j RETURN
            iptables -t nat -A FLANNEL-POSTRTG -s {PODS} -d {PODS} -j RETURN
            iptables -t nat -A FLANNEL-POSTRTG ! -s {PODS} -d {self.subnet}.0/24 -j RETURN
            iptables -t nat -A FLANNEL-POSTRTG -s {PODS} ! -d 224.0.0.0/4 -j MASQUERADE
            iptables -t nat -A FLANNEL-POSTRTG ! -s {PODS} -d {PODS} -j MASQUERADE""")
        for other in others:
            hardware, gateway = f"02:00:00:03:00:{other.index:02x}", f"{other.subnet}.0"
            self.run(f"""
                ip neighbour add {gateway} lladdr {hardware} dev flannel.1 nud permanent
                bridge fdb add {hardware} dev flannel.1 dst {other.address} self permanent
                ip route add {gateway}/24 via {gateway} dev flannel.1 onlink""")
        self.start("containerd")
        self.run(f"ctr -n k8s.io images import --snapshotter=native {self.cluster.image}")
        self.start("kubelet")

    def set_up(self, *flags: str, settings: str = "") -> str:
        """Do as the manual says."""
        write(self.home / ".config/bypass4netns/bypass4netns.conf", settings)
        return self.call(
            "b4nsctl", "setup", "kubernetes", f"--containerd-config={self.config}", *flags
        )

    def make_key(self) -> str:
        """Returns the daemon's setting for it. Every node has the same."""
        path = write(self.home / "multinode.key", f"{self.cluster.folder.name:=>32}\n")
        path.chmod(0o600)
        return f"multinode-key-file = {path}\n"

    def status(self) -> Json:
        return dict(daemon.ask(self.listener, "GET", "status")[1])

    @property
    def daemon_pid(self) -> int:
        return int(self.status()["pid"])

    def log(self, name: str) -> str:
        path = self.home / ("run/bypass4netns.log" if name == "daemon" else f"{name}.log")
        return path.read_text(errors="replace") if path.exists() else ""


class Cluster(Lan):
    """forwards are the TCP ports that slirp4netns forwards to each node."""

    def __init__(
        self,
        tools: Path,
        proxy_mode: str = "iptables",
        forwards: Sequence[int] = (),
        rootless: bool = True,
    ) -> None:
        super().__init__()
        self.proxy_mode, self.rootless = proxy_mode, rootless
        try:
            if not TOOLS.exists():
                world.sh(f"mkdir {TOOLS}; mount --bind -o ro {tools} {TOOLS}")
            self.folder = Path(tempfile.mkdtemp(dir=world.ROOT, prefix="k"))
            self.callback(shutil.rmtree, self.folder, ignore_errors=True)
            world.sh(f"chown {world.UID}:{world.UID} {self.folder}; chmod 755 {self.folder}")
            self.image = write(self.folder / "image.tar", _make_image())
            self.control, self.outside = Machine(self), Machine(self)
            self._start_control_plane()
            self.workers = [Node(self, index, forwards) for index in (1, 2)]
        except BaseException:
            self.close()
            raise

    def _serve(self, program: object, flags: str) -> None:
        log = self.folder / f"{Path(str(program)).name}.log"
        with self.control.inside(), log.open("w") as output:
            process = world.spawn([program, *flags.split()], stdout=output, stderr=output)
        self.enter_context(networks.running(process))

    def _start_control_plane(self) -> None:
        folder, address = self.folder, self.control.address
        key = write(folder / "accounts.key", world.sh("openssl genrsa 2048 2>/dev/null"))
        tokens = write(folder / "tokens.csv", f'{TOKEN},testbed,1,"system:masters"\n')
        server = {"server": f"https://{address}:{API_PORT}", "insecure-skip-tls-verify": True}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "it", "cluster": server}],
            "users": [{"name": "it", "user": {"token": TOKEN}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
        self.kubeconfig = write(folder / "kubeconfig", kubeconfig)
        self._serve(
            "etcd", f"--data-dir={folder}/etcd --heartbeat-interval=20 --election-timeout=100"
        )
        self._serve(
            TOOLS / "bin/kube-apiserver",
            f"""--etcd-servers=http://127.0.0.1:2379 --cert-dir={folder}/certificates
            --advertise-address={address} --token-auth-file={tokens} --allow-privileged
            --service-account-key-file={key} --service-account-signing-key-file={key}
            --service-account-issuer=https://testbed.invalid --service-cluster-ip-range={SERVICES}
            --disable-admission-plugins=ServiceAccount --kubelet-preferred-address-types=Hostname""",
        )

    def boot(self) -> None:
        self.until(lambda: self.get("namespaces/default"), "the API server")
        self._serve(
            TOOLS / "bin/kube-controller-manager",
            f"""--kubeconfig={self.kubeconfig} --leader-elect=false --secure-port=0
            --controllers=endpointslice-controller,endpoints-controller""",
        )
        for node in self.workers:
            node.boot([other for other in self.workers if other is not node])
        for node in self.workers:
            self._await_node(node)
            node.start("kube-proxy")
            node.start("kube-router")

    def _await_node(self, node: Node) -> None:
        self.until(lambda: is_ready(self.get(f"nodes/{node.hostname}")), node.hostname)

    def until(self, condition: Any, what: str, seconds: float = 120) -> None:
        def poll() -> bool:
            with contextlib.suppress(OSError):
                if condition():
                    return True
            time.sleep(0.1)
            return False

        world.wait_until(poll, what, seconds)

    def ask(self, method: str, path: str, body: Json | None = None) -> Json | None:
        """None if there is no such object. A short path is of the core group."""
        link = http.client.HTTPSConnection(
            self.control.address, API_PORT, timeout=30, context=ssl._create_unverified_context()
        )
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"application/{kind}"}
        with contextlib.closing(link), self.inside():
            whole = path if path.startswith("/") else f"/api/v1/{path}"
            link.request(method, whole, json.dumps(body) if body else None, headers)
            response = link.getresponse()
            text = response.read()
        if response.status >= 300 and response.status != 404:
            raise ConnectionError(f"{method} {path}: {text!r}")
        return None if response.status == 404 else dict(json.loads(text))

    def get(self, path: str) -> Json | None:
        return self.ask("GET", path)

    def kubectl(self, *argv: object) -> world.Process:
        with self.control.inside():
            command = [TOOLS / "bin/kubectl", f"--kubeconfig={self.kubeconfig}", *argv]
            return world.spawn(command, stdout=subprocess.PIPE, text=True)


def is_ready(thing: Json | None) -> bool:
    """For a node or a pod."""
    conditions = (thing or {}).get("status", {}).get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
