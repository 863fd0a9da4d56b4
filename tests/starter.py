"""Runs tools/examples/supervise.c, or a build of it."""

import json
import shutil
import subprocess
from pathlib import Path

from support import BUILD, run
from testbed import world
from testbed.container import Spec

LIBRARY = next(world.PREFIX.rglob("libbypass4netns-oci.so"))


class Example:
    """The starter example, running as the user."""

    def __init__(
        self, folder, *settings, program=BUILD / "tools/examples/supervise", library=LIBRARY
    ):
        self.socket, self.log = folder / "socket", folder / "log"
        copy = Path(shutil.copy(program, folder / "supervisor"))
        copy.chmod(0o755)
        env = {"LD_LIBRARY_PATH": str(library.parent)}
        with self.log.open("w") as log:
            argv = [copy, self.socket, *settings]
            self.process = world.spawn(argv, env, stdout=subprocess.PIPE, stderr=log, text=True)
        assert self.process.stdout.readline() == "listening\n", self.log.read_text()

    def spec(self, metadata="", **options):
        made = run("b4ns-seccomp-gen", "--base=none", f"--listener={self.socket}")
        return Spec(profile=json.loads(made.stdout) | {"listenerMetadata": metadata}, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            assert self.process.wait(60) == 0, self.log.read_text()
        finally:
            self.process.kill()
