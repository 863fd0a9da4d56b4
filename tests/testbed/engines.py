"""The real rootless engines, each with its own home and an image that borrows the host's /usr."""

import contextlib
import hashlib
import io
import json
import os
import platform
import re
import signal
import subprocess
import tarfile
import tempfile
import unittest
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from . import networks, world

IMAGE = "localhost/testbed:1"
VOLUMES = ("/usr:/usr:ro", f"{world.ROOT}/inside:{world.ROOT}/inside:ro")
Result = subprocess.CompletedProcess[str]


def write(path: Path, content: str | bytes) -> None:
    """Make a file of the user's, and any folders for it."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            os.chown(folder, world.UID, world.UID)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.chown(path, world.UID, world.UID)


def _pack(entries: dict[str, bytes | str | None]) -> bytes:
    """A tar archive of files (bytes), links (str) and folders (None)."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            if content is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            elif isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content) if isinstance(content, bytes) else None)
    return packed.getvalue()


def make_image(name: str, annotations: dict[str, str]) -> bytes:
    """An archive that is both an OCI layout and what "docker load" reads."""
    files: dict[str, bytes | str | None] = {"blobs": None, "blobs/sha256": None}

    def blob(kind: str, content: Any) -> dict[str, Any]:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)}

    def path(entry: dict[str, Any]) -> str:
        return "blobs/" + str(entry["digest"]).replace(":", "/")

    links = {link: f"usr/{link}" for link in ("bin", "sbin", "lib", "lib64")}
    layer = blob("layer.v1.tar", _pack({"usr": None, "etc": None, "tmp": None, **links}))
    settings = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Env": ["PATH=/usr/sbin:/usr/bin"], "Labels": {"name": name}},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    config = blob("config.v1+json", settings)
    parts = {"schemaVersion": 2, "config": config, "layers": [layer], "annotations": annotations}
    manifest = blob("manifest.v1+json", parts)
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "manifests": [manifest | {"annotations": names}]},
        "manifest.json": [{"Config": path(config), "RepoTags": [name], "Layers": [path(layer)]}],
    }
    return _pack(
        files | {file: json.dumps(content).encode() for file, content in documents.items()}
    )


class Engine:
    program = ""
    opt_in: Sequence[str] = ()  # the flags that have a container switched

    def __init__(self) -> None:
        # Not under /run, which RootlessKit turns into links, and runc refuses a root behind one.
        self.home = Path(tempfile.mkdtemp(prefix="b4ns-", dir="/tmp"))
        self.runtime_dir = self.home / "run"
        self.env = {"HOME": str(self.home), "XDG_RUNTIME_DIR": str(self.runtime_dir)}
        world.sh(f"""
            mount -t tmpfs -o mode=755,uid={world.UID},gid={world.UID} testbed {self.home}
            install -d -m 700 -o {world.UID} -g {world.UID} {self.runtime_dir}
            mkdir -p {world.ROOT}/inside
        """)

    def spawn(self, *argv: object, **options: Any) -> world.Process:
        return world.spawn(argv, self.env, **options)

    def call(self, *argv: object, check: bool = True) -> Result:
        """Run any program in this home."""
        pipe = subprocess.PIPE
        process = self.spawn(*argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True)
        try:
            output, errors = process.communicate(timeout=180)
        finally:
            process.kill()
        if check and process.returncode:
            raise RuntimeError(f"{argv[:2]} gave {process.returncode}: {output}{errors}{self.log}")
        return subprocess.CompletedProcess(list(map(str, argv)), process.returncode, output, errors)

    def __call__(self, *words: object, check: bool = True) -> Result:
        return self.call(self.program, *words, check=check)

    def run(
        self,
        flags: Sequence[object],
        argv: Sequence[object],
        check: bool = True,
        image: str = IMAGE,
    ) -> Result:
        common = ["--pull=never", "--stop-timeout=0", *(f"--volume={one}" for one in VOLUMES)]
        return self("run", *common, *flags, image, *argv, check=check)

    @property
    def log(self) -> str:
        logs = sorted(self.runtime_dir.glob("*.log"))
        return "".join(path.read_text(errors="replace")[-1500:] for path in logs)

    def serve(self, *argv: object) -> world.Process:
        """Start one of the engine's daemons."""
        with (self.runtime_dir / f"{Path(str(argv[0])).name}.log").open("a") as log:
            return self.spawn(*argv, stdout=log, stderr=log, start_new_session=True)

    @contextlib.contextmanager
    def under_systemd(self) -> Iterator[None]:
        """Have a user manager that knows our units, and has started none."""
        for unit in (world.PREFIX / "share/systemd/user").iterdir():
            text = re.sub(r"(?m)^ExecStart=\S*/", f"ExecStart={world.BIN}/", unit.read_text())
            write(self.home / ".config/systemd/user" / unit.name, text)
        group = Path("/sys/fs/cgroup") / self.home.name
        world.sh(f"mkdir -p /run/systemd/system {group}; chown -R {world.UID} {group}")
        ids = f"--reuid={world.UID} --regid={world.UID} --clear-groups"
        script = f"echo 0 >{group}/cgroup.procs; exec setpriv {ids} /lib/systemd/systemd --user"
        manager = self.spawn("sh", "-c", f"{script} --unit=paths.target", user=0, **networks.QUIET)
        try:
            world.wait_until((self.runtime_dir / "systemd/private").exists, "systemd")
            yield
        finally:
            manager.terminate()
            manager.wait(60)
            (self.runtime_dir / "systemd/private").unlink(missing_ok=True)
            world.sh(f"rm -r /run/systemd; find {group} -depth -type d -exec rmdir {{}} +")

    def processes(self) -> list[int]:
        """All that were started in this home, which engines leave far from their parents."""
        mark = f"XDG_RUNTIME_DIR={self.runtime_dir}".encode()
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (entry / "environ").read_bytes().split(b"\0"):
                    found.append(int(entry.name))
        return found

    def daemons(self) -> list[int]:
        """The processes of the bypass4netns that serves this home."""
        found = []
        for pid in self.processes():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/exe").readlink().name == "bypass4netns":
                    found.append(pid)
        return found

    def stop_daemon(self) -> None:
        for pid in self.daemons():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        world.wait_until(lambda: not self.daemons(), "the daemon to end")

    def load(self, name: str = IMAGE, annotations: dict[str, str] | None = None) -> None:
        write(self.home / "image.tar", make_image(name, annotations or {}))
        self("load", "-i", self.home / "image.tar")

    def start(self) -> None:
        """Set it up for bypass4netns, as a user would, and load the image."""
        self.call("b4nsctl", "setup", self.program)
        self.load()

    @property
    def compose(self) -> Sequence[str]:
        return self.program, "compose"

    @contextlib.contextmanager
    def without_us(self) -> Iterator[None]:
        """Have it run nothing of ours for a container that does not opt in."""
        yield

    @contextlib.contextmanager
    def in_cgroup(self) -> Iterator[list[str]]:
        """Run commands in a cgroup of the user's. Gives the flags that put a container there."""
        group = Path("/sys/fs/cgroup") / f"{self.home.name}-own"
        home = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
        enter = f"echo {os.getpid()} >"
        world.sh(f"mkdir {group}; chown -R {world.UID} {group}; {enter}{group}/cgroup.procs")
        try:
            yield [f"--cgroup-parent=/{group.name}"]
        finally:
            self.clear()
            while "populated 1" in (group / "cgroup.events").read_text():
                for members in group.rglob("cgroup.procs"):
                    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                        for pid in members.read_text().split():
                            Path(f"/sys/fs/cgroup{home}/cgroup.procs").write_text(pid)
            world.sh(f"find {group} -depth -type d -exec rmdir {{}} +")

    @contextlib.contextmanager
    def always(self) -> Iterator[None]:
        self.call("b4nsctl", "setup", self.program, "--always")
        try:
            yield
        finally:
            self.call("b4nsctl", "setup", self.program, "--no-always")

    def clear(self) -> None:
        if containers := self("ps", "-aq").stdout.split():
            self("rm", "-f", *containers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ask first, so that a sanitizer gets to report leaks."""
        for number in signal.SIGTERM, signal.SIGKILL:
            for pid in self.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            with contextlib.suppress(TimeoutError):
                world.wait_until(lambda: not self.processes(), "the engine to end", 5)
        world.sh(f"umount -l {self.home}; rmdir {self.home}")


class Podman(Engine):
    program = "podman"
    opt_in = ("--annotation=bypass4netns=true",)

    def __init__(self, runtime: str = "crun") -> None:
        super().__init__()
        self.runtime = runtime
        self.settings = self.home / ".config/containers/containers.conf"
        write(self.settings.with_name("storage.conf"), '[storage]\ndriver = "vfs"\n')
        write(
            self.settings,
            f"""[containers]
keyring = false  # a user may have only 200
log_driver = "k8s-file"
default_ulimits = []
[network]
network_backend = "netavark"
[engine]
runtime = "{runtime}"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
""",
        )

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self("--version").stdout)))

    def start(self) -> None:
        """As after a reboot, no daemon runs."""
        super().start()
        self.stop_daemon()

    @property
    def compose(self) -> Sequence[str]:
        return ("podman-compose",)

    @contextlib.contextmanager
    def without_us(self) -> Iterator[None]:
        drop_in = self.settings.with_name("containers.conf.d") / "zz-bypass4netns.conf"
        aside = drop_in.rename(drop_in.with_suffix(".off"))
        try:
            yield
        finally:
            aside.rename(drop_in)

    def clear(self) -> None:
        self("pod", "rm", "-aft0")
        self("rm", "-aft0")


class UnderRootlessKit(Engine):
    @contextlib.contextmanager
    def in_cgroup(self) -> Iterator[list[str]]:
        """Without systemd these name no cgroup, and runc then makes one beside its own."""
        with super().in_cgroup():
            group = Path("/sys/fs/cgroup") / f"{self.home.name}-own"
            (group / "engine").mkdir()
            move = f"echo $pid >{group}/engine/cgroup.procs || true"
            world.sh(f"for pid in {' '.join(map(str, self.processes()))}; do {move}; done")
            try:
                yield []
            finally:
                self.clear()
                move = move.replace("/engine/", "/")
                world.sh(f"for pid in $(cat {group}/engine/cgroup.procs); do {move}; done")


class Docker(UnderRootlessKit):
    program = "docker"
    opt_in = ("--runtime=bypass4netns",)

    def __init__(self) -> None:
        super().__init__()
        self.settings = self.home / ".config/docker/daemon.json"
        self.env["DOCKER_HOST"] = f"unix://{self.runtime_dir}/docker.sock"
        write(self.settings, '{\n  "storage-driver": "vfs"\n}\n')

    @property
    def compose(self) -> Sequence[str]:
        return ("docker-compose",)

    def __call__(self, *words: object, check: bool = True) -> Result:
        annotates = any(str(word).startswith("--annotation") for word in words)
        if annotates and "--annotation" not in self("run", "--help").stdout:
            raise unittest.SkipTest("annotations came with Docker 24")
        return super().__call__(*words, check=check)

    def start_dockerd(self) -> None:
        """A new install of Docker 29.5 or later has neither slirp4netns nor pasta."""
        if "gvisor" in self.call("rootlesskit", "--help").stdout:
            self.env.setdefault("DOCKERD_ROOTLESS_ROOTLESSKIT_NET", "gvisor-tap-vsock")
        self.rootlesskit = self.serve("/usr/share/docker.io/contrib/dockerd-rootless.sh")
        world.wait_until(lambda: not self("version", check=False).returncode, "dockerd", 120)

    def stop_dockerd(self) -> None:
        os.kill(int((self.runtime_dir / "docker.pid").read_text()), signal.SIGTERM)
        self.rootlesskit.wait(60)

    def start(self) -> None:
        self.start_dockerd()
        super().start()


class Nerdctl(UnderRootlessKit):
    program = "nerdctl"

    def __init__(self) -> None:
        super().__init__()
        self.opt_in = (f"--runtime={self.home}/.local/bin/b4ns-runc",)
        settings = 'cgroup_manager = "none"\ncni_path = "/usr/lib/cni"\n'
        write(self.home / ".config/nerdctl/nerdctl.toml", settings)

    def start(self) -> None:
        self.start_containerd()
        super().start()

    def start_containerd(self) -> None:
        script = f"""
            mkdir -p {self.runtime_dir}/containerd {self.home}/containerd {self.home}/cni
            rm -f /run/containerd /run/xtables.lock /var/lib/containerd /var/lib/cni /etc/containerd
            mkdir /run/containerd /var/lib/containerd /var/lib/cni
            mount --bind {self.runtime_dir}/containerd /run/containerd
            mount --bind {self.home}/containerd /var/lib/containerd
            mount --bind {self.home}/cni /var/lib/cni
            exec containerd"""
        flags = [f"--state-dir={self.runtime_dir}/containerd-rootless", "--detach-netns"]
        flags += ["--net=slirp4netns", "--disable-host-loopback", "--port-driver=builtin"]
        flags += ["--copy-up=/etc", "--copy-up=/run", "--copy-up=/var/lib", "--propagation=rslave"]
        self.serve("rootlesskit", *flags, "sh", "-ec", script)
        world.wait_until(lambda: not self("images", check=False).returncode, "containerd", 120)


class NerdctlByAnnotation(Nerdctl):
    """With nerdctl's own support, which needs bypass4netnsd and no set-up."""

    def __init__(self) -> None:
        super().__init__()
        self.opt_in = ("--annotation=nerdctl/bypass4netns=true",)

    def start(self) -> None:
        self.serve("bypass4netnsd")
        world.wait_until((self.runtime_dir / "bypass4netnsd.sock").exists, "bypass4netnsd", 60)
        self.start_containerd()
        self.load()
