"""The version that ours is compared with: a commit, which is built once, or an install."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

from testbed import world

from .networks import BASELINE_BIN

SOURCE = Path(__file__).resolve().parents[2]
CACHE = SOURCE / "build-baseline"
RELEASED = "655b96f"


def _run(*argv: object, data: bytes | None = None) -> bytes:
    words = [str(word) for word in argv]
    done = subprocess.run(words, cwd=SOURCE, input=data, capture_output=True)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise ValueError(f"cannot build the baseline: {' '.join(words)}: {output[-2000:]}")
    return done.stdout


def find(name: str) -> Path:
    """A prefix or a build folder. That of a commit may be still to be built."""
    if any((Path(name) / mark).is_file() for mark in ("bin/b4ns-seccomp-gen", "build.ninja")):
        return Path(name).resolve()
    try:
        commit = _run("git", "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except (ValueError, OSError):
        raise ValueError(
            f"bad --baseline '{name}': it is no commit of this clone, prefix or build folder; "
            "name another, or leave it out of --networks"
        ) from None
    return CACHE / commit.decode().strip()


def build(prefix: Path) -> None:
    """Of the commit that the prefix is named after. It exists only once it is whole."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test runs go side by side
        if prefix.exists():
            return
        print(f"Building the baseline in {prefix}", file=sys.stderr)
        draft = prefix.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        _run("tar", "-xC", draft, data=_run("git", "archive", prefix.name))
        _run("meson", "setup", "-Dtests=false", f"--prefix={draft}/prefix", draft / "build", draft)
        _run("meson", "install", "-C", draft / "build")
        (draft / "prefix").rename(prefix)
        shutil.rmtree(draft)


def install(folder: Path) -> None:
    """Where the unprivileged user can run it. This must come before our own install."""
    if (folder / "build.ninja").exists():
        world.install(folder)
        world.PREFIX.rename(BASELINE_BIN.parent)
    else:
        BASELINE_BIN.parent.mkdir()
        _run("mount", "--bind", folder, BASELINE_BIN.parent)
