"""nerdctl with our runtime. Only tests/run-engines has a nerdctl, and names this file."""

import pytest
from support import python

from engines import FAST, SERVER, dials, kinds, lend, started, visit


@pytest.fixture(scope="module", params=[kind for kind in kinds() if kind == "nerdctl"])
def running(request):
    with started(request.param) as engine:
        yield engine


@pytest.fixture
def nerdctl(running):
    yield from lend(running)


def test_the_profile_is_ours(nerdctl):
    """nerdctl's own traps neither getsockname nor clone3."""
    code = """
sock = switched(dial())
print(sock.getsockname()[0].startswith("10.4."), attempt(raw, "syscall", 435, 0, 0))"""
    result = nerdctl.run(["--rm", "--cap-add=SYS_ADMIN", *nerdctl.opt_in], python(code))
    assert result.stdout == "True ENOSYS\n"


def test_the_hosts_network_and_another_containers(nerdctl):
    nerdctl.run(["-d", "--name=first", *nerdctl.opt_in, "-p", "8080:80"], ["sleep", "1000"])
    nerdctl.run(["-d", *nerdctl.opt_in, "--network=container:first"], SERVER)
    assert visit() == FAST
    assert dials(nerdctl, *nerdctl.opt_in, "--network=host") == dials(nerdctl, "--network=host")


def test_both_ways_at_once_are_refused(nerdctl):
    flags = [*nerdctl.opt_in, "--annotation=nerdctl/bypass4netns=true"]
    assert "leave out the annotation" in nerdctl.run(flags, ["true"], check=False).stderr
