"""The steps of "podman build" and of Buildah."""

import json

import pytest
from engines import DIAL, started
from support import need
from testbed.engines import IMAGE, VOLUMES, write

MOUNTS = [f"--volume={one}" for one in VOLUMES]


@pytest.fixture(scope="module")
def running():
    with started("podman-crun") as engine:
        write(engine.home / "app/Containerfile", f"FROM {IMAGE}\nRUN {json.dumps(DIAL)}\n")
        yield engine


@pytest.fixture
def podman(running):
    running.call("b4nsctl", "setup", "podman")
    yield running
    print(running.log)


def build(podman, *flags, program="podman"):
    need(program)
    return podman.call(program, "build", "--no-cache", *MOUNTS, *flags, podman.home / "app")


def says(result):
    return [line for line in result.stdout.splitlines() if line in ("True", "False")]


@pytest.mark.parametrize("command", ["podman", "podman --runtime=runc", "buildah"])
def test_a_step_is_switched(podman, command):
    program, *flags = command.split()
    assert says(build(podman, *flags, program=program)) == ["True"]


def test_buildah_run(podman):
    need("buildah")
    working = podman.call("buildah", "from", IMAGE).stdout.strip()
    assert podman.call("buildah", "run", *MOUNTS, working, *DIAL).stdout == "True\n"
    podman.call("buildah", "rm", working)


def test_a_step_without_a_network_stays_offline(podman):
    assert "ENETUNREACH" in build(podman, "--network=none").stdout.splitlines()


def test_the_real_runtime_by_its_path_is_not_switched(podman):
    assert says(build(podman, "--runtime=/usr/bin/crun")) == ["False"]


def test_without_a_daemon_a_step_takes_the_slow_path_and_says_so(podman):
    podman.stop_daemon()
    result = build(podman)
    assert says(result) == ["False"] and not podman.daemons()
    assert "slow path" in result.stderr and "b4nsctl setup" in result.stderr


def test_an_image_that_is_built_with_the_annotation_runs(podman):
    build(podman, "--annotation=bypass4netns=true", "--tag=built")
    assert podman.run(["--rm"], ["echo", "ran"], image="built").stdout == "ran\n"
    assert podman.run(["--rm", *podman.opt_in], DIAL, image="built").stdout == "True\n"
