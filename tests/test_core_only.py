"""A build with core_only refuses the settings of the features that it lacks. Others have them."""

import json

import kit
import pytest
from support import BUILD, python, run, supervised

OPTIONS = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
CORE_ONLY = next(option["value"] for option in OPTIONS if option["name"] == "core_only")


@pytest.mark.parametrize(
    "flag",
    [
        "--udp",
        "--standalone",
        f"--service=10.96.0.1:80={kit.REMOTE}:80",
        "--redirect=10.9.9.9:1=unix:/x",
    ],
)
def test_an_optional_setting(flag):
    result = run("bypass4netns", "--check", flag)
    assert (result.returncode != 0, "core_only" in result.stderr) == (CORE_ONLY,) * 2, result


def test_the_core_switches_and_refuses():
    script = python("print(on_host(echoes(dial())), attempt(dial, FAR_ECHO))")
    with supervised(script, f"--deny={kit.FAR_ECHO[0]}") as box:
        assert box.readline() == "True EACCES"
