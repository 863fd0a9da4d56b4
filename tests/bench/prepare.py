"""What is done once, before any round: programs, data sets, and a note of the machine."""

import contextlib
import datetime
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from testbed import world
from testbed.nodes import Namespace

from . import baseline
from .networks import GO_PROGRAM
from .places import SHARED
from .results import Json
from .stages import start_shell
from .workloads import Workload

CLIENTS = Path(__file__).parent / "clients"
# The ends of the names of packages whose versions say little about the figures.
UNNAMED = ("-dev", "-perf", "-dns", "-pgsql", "-redis", "iptables", "netavark", "patchelf")


def packages(workloads: Sequence[Workload]) -> list[str]:
    words = [f"{w.packages} {w.server.packages} {'linux-perf' * w.profiled}" for w in workloads]
    words += ["patchelf" for w in workloads if "pasta" in w.networks and shutil.which("apt-get")]
    return sorted(set(" ".join(words).split()))


def is_go_implementation(program: Path) -> bool:
    """It has our name, so ours may be installed in its place."""
    return program.is_file() and b"rootless-containers/bypass4netns/pkg" in program.read_bytes()


def make_shared_folder() -> None:
    SHARED.mkdir(exist_ok=True)
    SHARED.chmod(0o1777)
    shutil.copyfile(CLIENTS / "page.php", SHARED / "page.php")
    shutil.copyfile(CLIENTS / "trouble.py", world.BIN / "trouble")
    (world.BIN / "trouble").chmod(0o755)


def install(build: Path, other: Path | None, go_program: Path | None) -> None:
    if other:
        baseline.install(other)
    world.install(build)
    make_shared_folder()
    if go_program:
        GO_PROGRAM.parent.mkdir()
        shutil.copy(go_program, GO_PROGRAM)


def make_inputs(workloads: Sequence[Workload], progress: Callable[[str], None]) -> None:
    go = {"CGO_ENABLED": "0", "GO111MODULE": "off", "GOPATH": "/usr/share/gocode"}
    for name in sorted({workload.go_client for workload in workloads} - {""}):
        progress(f"building the Go client for {name}")
        argv = ["go", "build", "-o", str(world.BIN / f"go-{name}"), "drive.go", f"{name}.go"]
        env = {"PATH": world.PATH, "HOME": str(Path.home()), **go}
        subprocess.run(argv, cwd=CLIENTS, env=env, check=True)
    for script, name in {w.server.prepare: w.name for w in workloads}.items():
        if script:
            progress(f"preparing the data for {name}")
            with contextlib.ExitStack() as stack:
                start_shell(stack, Namespace(stack)).run(script, 300)


def describe_machine(workloads: Sequence[Workload], fetched: dict[str, str]) -> Json:
    names = ["iperf3", "slirp4netns", *packages(workloads)]
    # The installed pasta must not take the name of a newer one that an earlier run has measured.
    names += ["passt"] * any("pasta" in workload.networks for workload in workloads)
    names = [name for name in names if not name.endswith(UNNAMED)]
    versions = {}
    if shutil.which("dpkg-query"):
        argv = ["dpkg-query", "-Wf", "${Package} ${Version}\n", *names]
        listing = subprocess.run(argv, capture_output=True, text=True).stdout
        versions = dict(re.findall(r"(?m)^(\S+) (?:\d+:)?([\d.]+(?:~git\d+)?)", listing))
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": cpu[1] if cpu else os.uname().machine,
        "cores": os.cpu_count(),
        "kernel": os.uname().release.partition("-")[0],
        "congestion": Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip(),
        "packages": versions | fetched,
    }
