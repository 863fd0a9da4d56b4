"""With AppArmor and Yama, as on Ubuntu."""

import os
import subprocess
from pathlib import Path

import pytest
from support import python
from testbed import world

from hosts import confine, under_restriction  # noqa: F401


@pytest.mark.skipif(
    not Path("/sys/kernel/security/apparmor/features/namespaces/mask").exists(),
    reason="AppArmor knows user namespaces from Linux 6.7 on",
)
@pytest.mark.quick
def test_the_launcher_gets_its_user_namespace_by_the_profile_that_we_ship():
    command = ["b4ns-run", "--", *python("print(on_host(echoes(dial())))")]
    refused = under_restriction(*command)
    assert refused.returncode == 125 and "AppArmor" in refused.stderr, refused.stderr

    profiles = (world.PREFIX / "share/bypass4netns/apparmor/bypass4netns").read_text()
    profiles = profiles.replace("/usr/{,local/}bin", str(world.BIN))
    subprocess.run(os.environ["B4NS_PARSER"].split(), input=profiles, text=True, check=True)
    allowed = under_restriction(*command)
    assert allowed.stdout == "True\n", allowed.stderr
