"""Debian's newest pasta and Debian 13's Go implementation, unpacked in the build folder."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from testbed import world

from .networks import GO_PROGRAM

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
PACKAGES = {"passt": "sid", "libc6": "sid", "bypass4netns": "trixie"}  # that pasta needs that libc
FRESH_SECONDS = 24 * 3600


def _run(*argv: object, folder: Path | None = None) -> str:
    done = subprocess.run(list(map(str, argv)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{argv[0]}: {' '.join(done.stderr.split())[-400:]}")
    return done.stdout


def _download(work: Path) -> None:
    """From the machine's own mirror, with lists of packages that its apt never sees."""
    mirrors = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise OSError("apt knows no mirror of Debian")
    lines = {f"deb [signed-by={KEYRING}] {mirrors[0]} {s} main\n" for s in PACKAGES.values()}
    (work / "sources.list").write_text("".join(lines))
    (work / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": work / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": work,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    _run(*apt, "update", "--error-on=any", "-oAcquire::Languages=none")
    _run(*apt, "download", *(f"{name}/{suite}" for name, suite in PACKAGES.items()), folder=work)


def is_fresh(folder: Path) -> bool:
    return folder.exists() and time.time() - folder.stat().st_mtime < FRESH_SECONDS


def fetch(folder: Path) -> None:
    """The folder exists only once it is whole. Raises OSError."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        work = Path(name).resolve()
        _download(work)
        for archive in work.glob("*.deb"):
            _run("dpkg-deb", "--extract", archive, work / "root")
            version = _run("dpkg-deb", "--field", archive, "Version")
            (work / "root" / f"{archive.name.partition('_')[0]}.version").write_text(version)
        shutil.rmtree(folder, ignore_errors=True)
        (work / "root").rename(folder)


def install(folder: Path, networks: Collection[str]) -> dict[str, str]:
    """Where the unprivileged user finds them first. Gives the version of each package."""
    names = []
    if "pasta" in networks:
        names.append("passt")
        libraries = world.ROOT / "pasta"
        loader = next(folder.glob("usr/lib/*-linux-*/ld-*.so*"))
        shutil.copytree(loader.parent, libraries, ignore=shutil.ignore_patterns("gconv"))
        # A wrapper would not do: pasta finds its build for AVX2 beside /proc/self/exe.
        for program in folder.glob("usr/bin/pasta*"):
            copy = shutil.copy(program, world.BIN)
            _run("patchelf", "--set-interpreter", libraries / loader.name, copy)
            _run("patchelf", "--set-rpath", libraries, copy)
    if "go" in networks and not GO_PROGRAM.exists():
        names.append("bypass4netns")
        GO_PROGRAM.parent.mkdir()
        shutil.copy(folder / "usr/bin/bypass4netns", GO_PROGRAM)
    return {name: (folder / f"{name}.version").read_text().strip() for name in names}
