"""The README's first steps as they are typed, with a package that is built and installed here."""

import json
import os
import re
import subprocess

import pytest
from support import SOURCE, need
from testbed import world
from testbed.engines import IMAGE, VOLUMES, Podman, write

from engines import FAST, SERVER, visit

SYSTEM_PATH = "/usr/sbin:/usr/bin"


@pytest.fixture
def scratch_system(folder):
    """What is installed meanwhile is gone afterwards."""
    places = "usr", "var/lib", "var/log", "var/cache", "etc"
    for place in places:
        layer = folder / place
        world.sh(f"""mkdir -p {layer}/upper {layer}/work; mount -t overlay scratch /{place} \
            -o lowerdir=/{place},upperdir={layer}/upper,workdir={layer}/work""")
    yield
    world.sh(f"cd /; umount -l {' '.join(places)}")


@pytest.mark.usefixtures("scratch_system")
def test_the_first_steps(folder, scale):
    need("podman", "dh")
    block = re.search(r"(?s)```sh\n(.*?)```", (SOURCE / "README.md").read_text())[1]
    install, *steps = (line for line in block.splitlines() if line and "dnf" not in line)
    world.sh(
        f"mkdir {folder}/clone; cd {SOURCE}; cp -r [A-Zm]* include lib src tools {folder}/clone"
    )
    env = {"PATH": SYSTEM_PATH, "DEB_BUILD_OPTIONS": scale("noopt", "")}
    script = f'sudo() {{ "$@"; }}; {install}'
    subprocess.run(["bash", "-ec", script], cwd=folder / "clone", env=env, input=b"y\n", check=True)
    assert os.path.exists("/usr/bin/b4nsctl")
    with Podman() as podman:
        # There is no registry here, so "nginx" is the tests' server.
        podman.env["PATH"] = SYSTEM_PATH
        podman.load()
        write(podman.home / "app/Containerfile", f"FROM {IMAGE}\nCMD {json.dumps(SERVER)}\n")
        podman("build", "--tag=nginx", podman.home / "app")
        mounts = f"[containers]\nvolumes = {json.dumps(VOLUMES)}"
        write(podman.settings, podman.settings.read_text().replace("[containers]", mounts))
        for step in steps:
            said = podman.call("sh", "-c", step).stdout
            if step.startswith("podman run"):
                assert visit() == FAST
        assert "80/tcp, switched" in said
        assert {os.readlink(f"/proc/{pid}/exe") for pid in podman.daemons()} == {
            "/usr/bin/bypass4netns"
        }
        assert "FAIL" not in podman.call("b4nsctl", "doctor").stdout
        podman.clear()
