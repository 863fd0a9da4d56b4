"""Runs each case of inside/ in a real container. A plain veth container is the reference."""

import contextlib
import importlib
from pathlib import Path

import kit
import pytest
from support import converse, need, python
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

for path in sorted((Path(__file__).parent / "inside").glob("*.py")):
    if "@case(" in path.read_text():
        importlib.import_module(path.stem)

SETUPS = {  # network and runtime
    "reference": ("veth", "crun"),
    "slirp4netns": ("slirp4netns", "crun"),
    "pasta": ("pasta", "runc"),
    "our-veth": ("veth", "runc"),
    "host-listeners": ("slirp4netns", "crun"),
}


def applies(options, setup):
    only = options.get("on")
    has_tcp_port = any("/udp" not in port for port in options.get("publish", []))
    if setup == options.get("but") or (setup == "host-listeners" and not has_tcp_port):
        return False
    return only in (None, setup) or (only == "ours" and setup != "reference")


@pytest.mark.parametrize(
    ("name", "setup"),
    [(name, s) for name, (_, options) in kit.CASES.items() for s in SETUPS if applies(options, s)],
)
def test_case(name, setup):
    options = kit.CASES[name][1]
    if options.get("skip"):
        pytest.skip(options["skip"])
    network, runtime = SETUPS[setup]
    need(network if network != "veth" else "nft", runtime, options.get("needs", "sh"))
    ports = options.get("publish", [])
    spec = Spec(network, runtime, user=options.get("user", 0), caps=options.get("caps", ()))
    # Outside an engine's user namespace, runc 1.1 cannot fetch a filter that was loaded after
    # the change of user. Without no_new_privs it loads the filter before.
    spec.no_new_privileges = options.get("no_new_privileges", not (spec.user and runtime == "runc"))
    spec.env = {"REFERENCE": str(int(setup == "reference"))}
    spec.env["HOST_LISTENERS"] = str(int(setup == "host-listeners"))
    if network == "pasta":
        spec.env["SELF"] = world.HOST
    with contextlib.ExitStack() as stack:
        if setup == "reference":
            spec.forwards = ports
        else:
            flags = [*options.get("flags", []), *(f"--publish={port}" for port in ports)]
            flags += ["--host-listeners"] * (setup == "host-listeners")
            daemon = stack.enter_context(Daemon(*flags))
            spec.profile = daemon.profile(*options.get("profile", []))
        script = f"import {name.partition('.')[0]}; run_case('{name}')"
        container = stack.enter_context(Container(spec, python(script)))
        failure = converse(container)
        assert not failure, failure + container.errors
        if setup != "reference":
            assert daemon.process.poll() is None, daemon.log
            assert options.get("log", "attached") in daemon.log
