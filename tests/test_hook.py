"""b4ns-hook as a runtime's wrapper: what it makes of a config.json. No engine is needed."""

import json
import signal
import socket

import kit
import pytest
from engines import SPEC_ALLOW, WAIT_KILLABLE
from support import assert_one_line, run
from testbed.daemon import Daemon
from testbed.engines import write

BASE = {"ociVersion": "1.0.2", "linux": {"namespaces": [{"type": "network"}]}}


@pytest.fixture
def daemon(folder, request):
    with Daemon(*getattr(request, "param", ()), listener=folder / "bypass4netns.sock") as made:
        yield made


def wrap(folder, annotations, runtime="true", key="annotations", always=False, caps=(), **profile):
    """The hook's result, and the profile that the runtime would find; None if nothing changed."""
    config = BASE | {key: annotations, "process": {"capabilities": {"bounding": list(caps)}}}
    if profile:
        config["linux"] = BASE["linux"] | {"seccomp": {"defaultAction": "SCMP_ACT_ALLOW"} | profile}
    write(path := folder / "bundle/config.json", text := json.dumps(config))
    argv = ["b4ns-hook", *["--always"] * always, "runtime", runtime]
    argv += ["create", "--bundle", path.parent, "web"]
    result = run(*argv, env={"XDG_RUNTIME_DIR": str(folder), "XDG_CONFIG_HOME": str(folder)})
    changed = path.read_text() != text
    return result, json.loads(path.read_text())["linux"]["seccomp"] if changed else None


def is_supervised(folder, annotations, **more):
    result, profile = wrap(folder, annotations, **more)
    assert result.returncode == 0, result.stderr
    return profile is not None and profile["listenerPath"] == f"{folder}/bypass4netns.sock"


@pytest.mark.usefixtures("daemon")
def test_every_spelling_of_true_and_false(folder):
    for value in "false", "False", "0", "no", "OFF", "f", " false\r\n":
        assert not is_supervised(folder, {"bypass4netns": value}), value
    for value in "true", "TRUE", "1", "yes", "on", "t":
        assert is_supervised(folder, {"bypass4netns": value}), value
    assert not is_supervised(folder, {"bypass4netns": "off"}, key="Annotations")


@pytest.mark.usefixtures("daemon")
def test_a_rule_beside_false_keeps_the_supervisor(folder):
    off = {"bypass4netns": "no"}
    assert is_supervised(folder, off | {"bypass4netns.deny": "10.0.0.0/8"})
    assert is_supervised(folder, off | {"bypass4netns.default-deny": "yes"})
    assert is_supervised(folder, off, listenerMetadata="deny=10.0.0.0/8")
    assert not is_supervised(folder, off, listenerPath="/another", listenerMetadata="its own")


@pytest.mark.parametrize("daemon", [["--deny=10.0.0.0/8"], ["--default-deny"]], indirect=True)
@pytest.mark.usefixtures("daemon")
def test_no_container_opts_out_of_the_daemons_rules(folder):
    assert is_supervised(folder, {"bypass4netns": "false"})


@pytest.mark.usefixtures("daemon")
@pytest.mark.parametrize(
    ("name", "value", "metadata", "words"),
    [
        ("bypass4netns.dney", "10.0.0.0/8", "", "dney"),
        ("Bypass4netns.deny", "10.0.0.0/8", "", "Bypass4netns.deny"),
        ("bypass4netns.deny", "10.0.0.0/88", "", "10.0.0.0/88"),
        ("bypass4netns.allow", "10.0.0.0/8", "deny=lan", "an image could set"),
        ("other", "", "deny='10.0.0.0/8", "quote"),
    ],
)
def test_a_mistake_beside_false_stops_the_start(folder, name, value, metadata, words):
    annotations = {"bypass4netns": "false", name: value}
    result, profile = wrap(folder, annotations, listenerMetadata=metadata)
    assert_one_line(result, 1, words)
    assert profile is None


@pytest.mark.usefixtures("daemon")
def test_a_comment_in_the_metadata_swallows_nothing_of_ours(folder):
    metadata = wrap(folder, {}, listenerMetadata="deny=10.0.0.0/8 # mine")[1]["listenerMetadata"]
    assert metadata.startswith("reservation=") and metadata.endswith(" deny=10.0.0.0/8 # mine")


@pytest.mark.usefixtures("daemon")
@pytest.mark.parametrize(
    ("version", "listed", "given", "flags"),
    [
        ("crun version 1.8.1", [], None, [SPEC_ALLOW, WAIT_KILLABLE]),
        (
            "crun version 1.21",
            [],
            ["SECCOMP_FILTER_FLAG_LOG"],
            ["SECCOMP_FILTER_FLAG_LOG", WAIT_KILLABLE],
        ),
        ("crun version 1.4.5", [], None, None),
        ("runc version 1.2.0", [SPEC_ALLOW], None, None),
        ("runc version 1.5.0", [SPEC_ALLOW, WAIT_KILLABLE], None, [SPEC_ALLOW, WAIT_KILLABLE]),
    ],
)
def test_the_flag_against_signals_follows_the_runtime(folder, version, listed, given, flags):
    features = json.dumps({"linux": {"seccomp": {"supportedFlags": listed}}})
    script = f"case $1 in --version) echo {version};; features) echo '{features}';; esac"
    write(runtime := folder / version.split()[0], f"#!/bin/sh\n{script}\n")
    runtime.chmod(0o755)
    profile = wrap(folder, {}, runtime, **({"flags": given} if given else {}))[1]
    assert profile.get("flags") == flags


def explanation(folder):
    return run("b4nsctl", "status", "web", env={"XDG_RUNTIME_DIR": str(folder)}).stderr


CONFINED = {"always": True, "defaultAction": "SCMP_ACT_ERRNO"}


@pytest.mark.usefixtures("daemon")
@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"always": True}, "no seccomp profile"),
        (CONFINED | {"caps": ["CAP_NET_ADMIN"]}, "CAP_NET_ADMIN"),
        (CONFINED | {"caps": ["CAP_SYS_ADMIN"]}, "CAP_SYS_ADMIN"),
        (CONFINED | {"listenerPath": "/another", "listenerMetadata": "its own"}, "/another"),
    ],
)
def test_always_takes_nothing_away(folder, given, words):
    assert not is_supervised(folder, {}, **given)
    assert words in explanation(folder)
    assert is_supervised(folder, {}, caps=["CAP_NET_RAW"], **CONFINED)
    assert words not in explanation(folder)
    assert is_supervised(folder, {"bypass4netns": "true"}, **given) == (words != "/another")


@pytest.mark.parametrize("daemon", [["--deny=10.0.0.0/8"]], indirect=True)
@pytest.mark.usefixtures("daemon")
def test_the_daemons_rules_hold_for_a_container_that_always_leaves_alone(folder):
    assert "switch=false" in wrap(folder, {}, always=True)[1]["listenerMetadata"]
    assert_one_line(wrap(folder, {}, listenerPath="/another")[0], 1, "cannot be enforced")


@pytest.mark.usefixtures("daemon")
def test_the_annotation_for_ports_is_checked_and_is_not_the_daemons(folder):
    assert is_supervised(folder, {"bypass4netns.take-ports": "yes"}, always=True)
    assert "take-ports" not in (folder / "bundle/config.json").read_text()
    assert_one_line(wrap(folder, {"bypass4netns.take-ports": "ture"})[0], 1, "take-ports", "'ture'")


def test_without_a_daemon_only_a_rule_stops_the_start(folder):
    assert not is_supervised(folder, {})
    assert "no daemon is listening" in explanation(folder)
    assert_one_line(wrap(folder, {"bypass4netns.deny": "::/0"})[0], 1, "no daemon is listening")
    assert_one_line(wrap(folder, {}, listenerMetadata="default-deny")[0], 1, "cannot be enforced")
    write(settings := folder / "bypass4netns/bypass4netns.conf", "# deny = ::/0\nudp = true\n")
    assert not is_supervised(folder, {})
    write(settings, "udp = true\r\n  deny = 10.0.0.0/8\r\n")
    assert_one_line(wrap(folder, {})[0], 1, "cannot be enforced")
    write(settings, "dney = 10.0.0.0/8\n")
    assert_one_line(wrap(folder, {})[0], 1, "bypass4netns.conf:1")


@pytest.mark.parametrize(
    ("flags", "has_answered", "starts"),
    [([], True, True), ([], False, False), (["--default-deny"], True, False)],
)
def test_a_daemon_that_does_not_answer_may_have_rules(folder, flags, has_answered, starts):
    with Daemon(*flags, listener=(path := folder / "bypass4netns.sock")):
        assert not has_answered or is_supervised(folder, {})
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(str(path)), path.chmod(0o777), mute.listen()
        kit.background(lambda: [mute.accept()[0].close() for _ in range(2)])
        result, profile = wrap(folder, {})
    assert (result.returncode == 0, profile) == (starts, None), result.stderr


def test_with_a_silent_daemon_the_container_starts(folder, daemon):
    assert is_supervised(folder, {})
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        assert not is_supervised(folder, {})
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert "has been silent" in explanation(folder)
