"""A real etcd, each member on a machine of its own."""

import base64
import contextlib
import http.client
import json
import os
import ssl
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import world
from .nodes import Lan, Machine

PEERS, SERVICES = "bypass4netns/multinode/", "bypass4netns/services/"
CLIENT_PORT, PEER_PORT = 2379, 2380
NAME = "etcd.test"  # the first member's, in /etc/hosts and in the certificate


def encode(text: str | bytes) -> str:
    return base64.b64encode(text.encode() if isinstance(text, str) else text).decode()


def under(prefix: str) -> dict[str, str]:
    return {"key": encode(prefix), "range_end": encode(prefix[:-1] + chr(ord(prefix[-1]) + 1))}


def make_certificates(folder: Path, addresses: list[str]) -> None:
    """ca, server, client and other-ca, each as .pem and .key."""
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    names = ",".join([f"DNS:{NAME}", *(f"IP:{address}" for address in addresses)])
    kinds = {
        "ca": "-subj /CN=ca",
        "other-ca": "-subj /CN=other-ca",
        "server": f"-subj /O=server {leaf} -addext subjectAltName={names}",
        "client": f"-subj /O=client {leaf}",  # with passwords on, the gateway refuses a CN
    }
    for name, flags in kinds.items():
        world.sh(f"cd {folder}; {new} {flags} -keyout {name}.key -out {name}.pem 2>/dev/null")
    world.sh(f"chown {world.UID} {folder}/*")


class Member:
    def __init__(self, etcd: "Etcd", machine: Machine) -> None:
        self.etcd, self.machine = etcd, machine
        self.url = f"{'https' if etcd.tls else 'http'}://{machine.address}:{CLIENT_PORT}"
        self.peer_url = f"http://{machine.address}:{PEER_PORT}"
        self.data = etcd.folder / machine.name
        self.process: world.Process | None = None

    def start(self) -> None:
        etcd, files = self.etcd, self.etcd.folder
        everyone = ",".join(f"{member.machine.name}={member.peer_url}" for member in etcd.members)
        argv = [etcd.program, f"--name={self.machine.name}", f"--data-dir={self.data}", *etcd.flags]
        argv += [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        argv += [f"--listen-peer-urls={self.peer_url}", f"--initial-cluster={everyone}"]
        argv += [f"--initial-advertise-peer-urls={self.peer_url}", "--bcrypt-cost=4", "--pre-vote"]
        if len(etcd.members) == 1:  # it waits out an election even so
            argv += ["--heartbeat-interval=20", "--election-timeout=100"]
        if etcd.tls:
            argv += [f"--cert-file={files}/server.pem", f"--key-file={files}/server.key"]
            argv += ["--client-cert-auth", f"--trusted-ca-file={files}/ca.pem"]
        with self.machine.inside(), self.data.with_suffix(".log").open("a") as log:
            self.process = world.spawn(argv, stdout=log, stderr=log)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def cut_off(self) -> contextlib.AbstractContextManager[None]:
        """From the other members, but not from its clients."""
        return self.machine.dropping(f"tcp dport {PEER_PORT}", f"tcp sport {PEER_PORT}")

    def call(self, path: str, body: Mapping[str, object], timeout: float = 20) -> Any:
        files, address = self.etcd.folder, self.machine.address
        link = http.client.HTTPConnection(address, CLIENT_PORT, timeout)
        if self.etcd.tls:
            context = ssl.create_default_context(cafile=files / "ca.pem")
            context.load_cert_chain(files / "client.pem", files / "client.key")
            link = http.client.HTTPSConnection(
                address, CLIENT_PORT, timeout=timeout, context=context
            )
        headers = {}
        if self.etcd.root and path != "auth/authenticate":
            headers["Authorization"] = self.call("auth/authenticate", self.etcd.root)["token"]
        with contextlib.closing(link), self.etcd.lan.inside():
            link.request("POST", f"/v3/{path}", json.dumps(body), headers)
            response = link.getresponse()
            text = response.read()
        if response.status != 200:
            raise ConnectionError(f"{self.url}: {path}: {text!r}")
        return json.loads(text)

    def has_quorum(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.call("kv/range", {"key": encode("any")}, timeout=1))
        return False


class Etcd:
    """With tls, it wants a client certificate too. flags are etcd's own."""

    def __init__(
        self, lan: Lan, *flags: str, members: int = 1, tls: bool = False, program: str = "etcd"
    ) -> None:
        self.lan, self.flags, self.tls, self.program = lan, flags, tls, program
        self.root: dict[str, str] = {}
        self.folder = Path(lan.enter_context(tempfile.TemporaryDirectory(dir=world.ROOT)))
        os.chown(self.folder, world.UID, world.UID)
        self.members = [Member(self, Machine(lan)) for _ in range(members)]
        addresses = [member.machine.address for member in self.members]
        world.sh(f"sed -i '/ {NAME}$/d' /etc/hosts; echo {addresses[0]} {NAME} >> /etc/hosts")
        if tls:
            make_certificates(self.folder, addresses)
        for member in self.members:
            lan.callback(member.kill)
            member.start()
        self.wait()

    def wait(self) -> None:
        for member in self.members:
            if member.process:
                world.wait_until(member.has_quorum, f"etcd at {member.url}", 60)

    @property
    def client_flags(self) -> list[str]:
        """What a daemon needs to reach it, short of a password."""
        settings = {"address": ",".join(member.url for member in self.members)}
        if self.tls:
            files = {"cacert": "ca.pem", "cert": "client.pem", "key": "client.key"}
            settings |= {key: str(self.folder / name) for key, name in files.items()}
        return [f"--multinode-etcd-{key}={value}" for key, value in settings.items()]

    def call(self, path: str, **body: object) -> Any:
        """Ask whichever member has a quorum, through any election."""
        answers = []

        def ask() -> bool:
            for member in self.members:
                with contextlib.suppress(OSError):
                    if member.process and (len(self.members) == 1 or member.has_quorum()):
                        answers.append(member.call(path, body))
                        return True
            return False

        world.wait_until(ask, f"etcd to answer {path}", 60)
        return answers[0]

    def leader(self) -> Member:
        self.wait()
        for member in self.members:
            status = member.call("maintenance/status", {}) if member.process else None
            if status and status.get("leader") == status["header"]["member_id"]:
                return member
        return self.leader()

    def put(self, records: Mapping[Any, str | bytes], lease: str = "0") -> None:
        puts = [
            {"request_put": {"key": encode(key), "value": encode(value), "lease": lease}}
            for key, value in records.items()
        ]
        for first in range(0, len(puts), 128):
            self.call("kv/txn", success=puts[first : first + 128])

    def delete(self, prefix: str) -> None:
        self.call("kv/deleterange", **under(prefix))

    def pairs(self, prefix: str) -> dict[str, dict[str, str]]:
        """etcd's own account of each key that begins so, by the rest of the key."""
        found = self.call("kv/range", **under(prefix)).get("kvs", [])
        return {base64.b64decode(kv["key"]).decode().removeprefix(prefix): kv for kv in found}

    def records(self, prefix: str = PEERS) -> dict[str, str]:
        pairs = self.pairs(prefix)
        return {key: base64.b64decode(kv["value"]).decode() for key, kv in pairs.items()}

    def compact(self) -> None:
        revision = self.call("kv/put", key=encode("compacted"))["header"]["revision"]
        self.call("kv/compaction", revision=revision)

    def add_user(self, name: str, password: str, rights: str = "READWRITE") -> None:
        """With rights to our keys alone. The first one turns passwords on."""
        self.call("auth/role/add", name=name)
        self.call("auth/role/grant", name=name, perm={"permType": rights, **under("bypass4netns/")})
        self._add_account(name, password)
        if not self.root:
            self._add_account("root", "root")
            self.call("auth/enable")
            self.root = {"name": "root", "password": "root"}

    def _add_account(self, name: str, password: str) -> None:
        self.call("auth/user/add", name=name, password=password)
        self.call("auth/user/grant", user=name, role=name)

    @contextlib.contextmanager
    def under_load(self) -> Iterator[list[int]]:
        """Rewrite other nodes' records without end. Gives a list of one: the writes so far."""
        done, writes = threading.Event(), [0]

        def write(member: Member) -> None:
            while not done.wait(0.02):
                value = encode(f"198.51.100.9:{writes[0] % 60000 + 1}")
                keys = [encode(f"{PEERS}10.200.0.{i}:80") for i in range(1, 11)]
                puts = [{"request_put": {"key": key, "value": value}} for key in keys]
                with contextlib.suppress(OSError, http.client.HTTPException):
                    member.call("kv/txn", {"success": puts}, timeout=1)
                    writes[0] += len(puts)

        threads = [threading.Thread(target=write, args=[member]) for member in self.members]
        for thread in threads:
            thread.start()
        try:
            yield writes
        finally:
            done.set()
            for thread in threads:
                thread.join()
