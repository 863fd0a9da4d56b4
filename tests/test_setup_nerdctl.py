"""b4nsctl setup nerdctl, and the script that it makes. No engine is needed."""

import json

import pytest
from support import assert_one_line
from testbed import world
from testbed.engines import Engine, write


@pytest.fixture
def user():
    with Engine() as home:
        home.env["HOME"] = str(home.home / "it's my\nhome")
        home.env["XDG_CONFIG_HOME"] = str(home.home / "config")
        home.env["PATH"] = f"{home.home}/bin:{world.PATH}"
        home.script = home.home / "it's my\nhome/.local/bin/b4ns-runc"
        home.setup = lambda *words: home.call("b4nsctl", "setup", "nerdctl", *words, check=False)
        for name in "runc", "nerdctl":
            write(home.home / "bin" / name, '#!/bin/sh\necho "$@"\n')
            (home.home / "bin" / name).chmod(0o755)
        yield home


def create(user, **annotations):
    """The script's result, and whether runc would find a listener in the profile."""
    write(config := user.home / "bundle/config.json", json.dumps({"annotations": annotations}))
    flags = ["--log", user.home / "log.json", "create", "--bundle", config.parent, "web"]
    return user.call(user.script, *flags, check=False), "listenerPath" in config.read_text()


def finding(user):
    lines = user.call("b4nsctl", "doctor", check=False).stdout.splitlines()
    return next(line for line in lines if "nerdctl: " in line)


def test_the_script_runs_us_until_the_undo_and_then_only_runc(user):
    assert "not set up" in user.setup("--undo").stdout
    assert "not set up" in finding(user)
    for _ in range(2):
        assert "nerdctl run --runtime " in user.setup().stdout
        assert "set up, for --runtime" in finding(user)
        result, supervised = create(user)
        assert supervised and result.stdout.endswith("/bundle web\n")
        assert "only runs runc" in user.setup("--undo").stdout
        assert "not set up" in finding(user)
        result, supervised = create(user)
        assert not supervised and result.stdout.endswith("/bundle web\n")
    assert create(user, **{"bypass4netns.deny": "10.0.0.0/8"})[0].returncode


def test_doctor_misses_the_daemon(user):
    user.setup()
    user.stop_daemon()
    assert "no daemon is running" in finding(user)


@pytest.mark.parametrize("flags", [[], ["--undo"]])
def test_another_file_of_that_name_is_left_alone(user, flags):
    write(user.script, "mine")
    assert "is not the script that we made" in user.setup(*flags).stderr
    assert user.script.read_text() == "mine"


def test_always_is_refused(user):
    assert_one_line(user.setup("--always"), 1, "no setting for a default runtime")
    assert not user.script.exists()
