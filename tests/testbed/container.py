"""A rootless container, started by a real OCI runtime on the host's own /usr."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import networks, world

ENGINE_CAPS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "NET_BIND_SERVICE", "SETGID", "SETUID")
_serial = itertools.count(1)


@dataclass
class Spec:
    network: str = "slirp4netns"  # or pasta, veth, host, none
    runtime: str = "crun"
    profile: dict[str, Any] | None = None
    forwards: Sequence[str] = ()  # ports for the network to publish, in place of a daemon
    stack_options: Sequence[str] = ()  # more words for slirp4netns or pasta
    user: int = 0
    caps: Sequence[str] = ()
    no_new_privileges: bool = True
    annotations: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


def _configure(spec: Spec, argv: Sequence[object]) -> dict[str, Any]:
    ids = [
        {"containerID": 0, "hostID": world.UID, "size": 1},
        {"containerID": 1, "hostID": world.FIRST_SUBUID, "size": 65535},
    ]
    kinds = ["user", "mount", "pid", "ipc", "uts", *([] if spec.network == "host" else ["network"])]
    caps = [f"CAP_{name}" for name in (*ENGINE_CAPS, *spec.caps)]
    held = [] if spec.user else caps
    env = {"PATH": world.PATH, "HOME": "/tmp", **spec.env}
    shared = ["/usr", "/etc", str(world.ROOT)]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "annotations": spec.annotations,
        "process": {
            # The runtime's own process cannot be given a network, so a shell waits for it.
            "args": ["sh", "-c", 'echo; read -r _; exec "$@"', "sh", *map(str, argv)],
            "cwd": "/tmp",
            "user": {"uid": spec.user, "gid": spec.user},
            "noNewPrivileges": spec.no_new_privileges,
            "env": [f"{name}={value}" for name, value in env.items()],
            "capabilities": {"bounding": caps, "effective": held, "permitted": held},
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            *(
                {"destination": path, "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]}
                for path in ("/tmp", "/dev/shm")
            ),
            *(
                {"destination": p, "type": "bind", "source": p, "options": ["rbind"]}
                for p in shared
            ),
        ],
        "linux": {
            "uidMappings": ids,
            "gidMappings": ids,
            "namespaces": [{"type": kind} for kind in kinds],
            **({"seccomp": spec.profile} if spec.profile else {}),
        },
    }


class Container:
    """Runs argv, with pipes on its stdin and stdout."""

    def __init__(
        self,
        spec: Spec,
        argv: Sequence[object],
        join: Callable[["Container"], networks.Attached] | None = None,
    ) -> None:
        """join, if given, attaches a network in place of the spec's."""
        self.spec, self.name = spec, f"c{os.getpid()}-{next(_serial)}"
        self.bundle = world.ROOT / self.name
        self._cleanup = contextlib.ExitStack()
        try:
            self._create(argv)
            self._must("start", self.name)
            self.readline()
            if join:
                self._cleanup.enter_context(join(self))
            else:
                self.connect(spec.network)
            self.say("")
        except BaseException:
            self._cleanup.close()
            raise

    def _create(self, argv: Sequence[object]) -> None:
        rootfs = self.bundle / "rootfs"
        rootfs.mkdir(parents=True)
        self._cleanup.callback(shutil.rmtree, self.bundle, ignore_errors=True)
        for name in "bin", "sbin", "lib", "lib64":
            (rootfs / name).symlink_to(f"usr/{name}")
        (self.bundle / "config.json").write_text(json.dumps(_configure(self.spec, argv)))
        their_in, our_in = os.pipe()
        our_out, their_out = os.pipe()
        self.stdin = self._cleanup.enter_context(open(our_in, "wb", 0))
        self.stdout = self._cleanup.enter_context(open(our_out, "rb", 0))
        their_errors = os.open(self.bundle / "stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        theirs: list[Path | int] = [self.bundle, rootfs, their_in, their_out, their_errors]
        for owned in theirs:
            os.chown(owned, world.UID, world.UID)
        self._cleanup.callback(self._delete)
        try:
            flags = [f"--bundle={self.bundle}", f"--pid-file={self.bundle}/pid"]
            flags.append("--no-new-keyring")  # a user may have only 200
            self._must(
                "create", *flags, self.name, stdin=their_in, stdout=their_out, stderr=their_errors
            )
        finally:
            for fd in their_in, their_out, their_errors:
                os.close(fd)
        self.pid = int((self.bundle / "pid").read_text())

    def _must(self, *argv: str, **options: Any) -> None:
        if world.spawn([self.spec.runtime, *argv], **options).wait(60):
            raise RuntimeError(f"{self.spec.runtime} {argv[0]} failed: {self.errors}")

    def _delete(self) -> None:
        world.spawn(
            [self.spec.runtime, "delete", "--force", self.name], stderr=subprocess.DEVNULL
        ).wait()
        if hasattr(self, "pid"):
            world.wait_until(lambda: not Path(f"/proc/{self.pid}").exists(), "the container to end")

    def connect(self, network: str) -> None:
        """Attach a network, which for one that began with "none" may be done later."""
        self._cleanup.enter_context(
            networks.attach(
                network, self.pid, self.bundle, self.spec.forwards, self.spec.stack_options
            )
        )

    def exec(self, *argv: object, **options: Any) -> world.Process:
        command: list[object] = [self.spec.runtime, "exec", self.name, *argv]
        if self.spec.runtime != "runc":
            return world.spawn(command, **options)
        # runc must be allowed to trace its child, as it is within an engine's user namespace.
        ids = [f"--reuid={world.UID}", f"--regid={world.UID}", "--clear-groups"]
        caps = ["--inh-caps=+sys_ptrace", "--ambient-caps=+sys_ptrace"]
        return world.spawn(["setpriv", *ids, *caps, *command], user=0, **options)

    def inside(self) -> contextlib.AbstractContextManager[None]:
        """Be an unsupervised process in its network namespace, as a sidecar is."""
        return world.namespace(f"/proc/{self.pid}/ns/net")

    @property
    def errors(self) -> str:
        return (self.bundle / "stderr").read_text(errors="replace")[-4000:]

    def say(self, line: str) -> None:
        self.stdin.write(line.encode() + b"\n")

    def readline(self, timeout: float = 60) -> str:
        if not world.readable(self.stdout.fileno(), timeout):
            raise TimeoutError(f"{self.name} said nothing for {timeout} s: {self.errors}")
        line = self.stdout.readline()
        if not line:
            raise EOFError(f"{self.name} has ended: {self.errors}")
        return line.decode().rstrip("\n")

    def __enter__(self) -> "Container":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
