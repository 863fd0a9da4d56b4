"""What must hold with every engine. B4NS_ENGINES names those to try."""

import json
import shutil

import kit
import pytest
from engines import (
    DIAL,
    FAST,
    IDLE,
    KINDS,
    SERVER,
    dials,
    echoes_datagrams,
    kinds,
    knock,
    lend,
    started,
    visit,
)
from support import need, python
from testbed import world
from testbed.engines import NerdctlByAnnotation


@pytest.fixture(scope="module", params=kinds())
def running(request):
    with started(request.param) as engine:
        yield engine


@pytest.fixture
def engine(running):
    yield from lend(running)


def test_outbound_is_switched_only_when_asked(engine):
    assert dials(engine, *engine.opt_in) == "True"
    assert dials(engine) == "False"


def test_plain_p_with_exec_and_restart(engine):
    ports = ["-p", "8080:80", "-p", "8080:80/udp", "-p", "127.0.0.1:8090-8091:81-82"]
    engine.run(["-d", "--name=web", *engine.opt_in, *ports], SERVER)
    for again in True, False:
        assert visit() == FAST
        assert visit(host=kit.HOST6) == [True, kit.REMOTE6]
        assert visit(8091, "127.0.0.1")[0]
        assert knock(8091) is None
        world.wait_until(lambda: echoes_datagrams(8080), "the UDP port")
        assert engine("exec", "web", *DIAL).stdout == "True\n"
        if again:
            engine("restart", "-t0", "web")


def test_a_client_on_the_hosts_loopback_appears_as_through_the_engine(engine):
    engine.run(["-d", "-p", "8081:80"], SERVER)
    engine.run(["-d", "-p", "8080:80", *engine.opt_in], SERVER)
    switched, address = visit(8081, "127.0.0.1")
    assert not switched and not address.startswith("127.")
    if isinstance(engine, NerdctlByAnnotation):
        address = kit.HOST  # its profile does not trap accept
    assert visit(8080, "127.0.0.1") == [True, address]


def test_plain_p_of_another_container_stays_with_the_engine(engine):
    engine.run(["-d", "-p", "8081:80"], SERVER)
    engine.run(["-d", "-p", "8080:80", *engine.opt_in], SERVER)
    assert visit() == FAST
    assert visit(8081)[0] is False


def test_the_ports_of_a_container_that_can_write_rules_stay_with_the_engine(engine):
    if isinstance(engine, NerdctlByAnnotation):
        pytest.skip("nerdctl has given us the ports")
    flags = ["-d", *engine.opt_in, "--cap-add=NET_ADMIN"]
    engine.run([*flags, "--name=wall", "-p", "8080:80"], SERVER)
    assert visit()[0] is False and engine("exec", "wall", *DIAL).stdout == "True\n"
    said = engine.call("b4nsctl", "status", "wall").stdout
    assert "CAP_NET_ADMIN" in said and "bypass4netns.take-ports=true" in said
    engine.run([*flags, "--annotation=bypass4netns.take-ports=true", "-p", "8081:80"], SERVER)
    assert visit(8081) == FAST
    # Only Podman does not give every container this one.
    engine.run(["-d", *engine.opt_in, "--cap-add=NET_RAW", "-p", "8082:80"], SERVER)
    assert visit(8082)[0] is (engine.program != "podman")


def test_the_doctor_runs_a_container_of_this_engine_and_leaves_nothing(engine):
    if isinstance(engine, NerdctlByAnnotation):
        pytest.skip("it has no set-up")
    said = engine.call("b4nsctl", "doctor", check=False).stdout
    assert f"ok    switching: with {engine.program}, a blocking connection" in said, (
        said + engine.log
    )
    assert "trial" not in engine("images").stdout + engine("ps", "-a").stdout


def test_offline_stays_offline(engine):
    # nerdctl's own way never asks for a listener for such a container, which then cannot start.
    if not isinstance(engine, NerdctlByAnnotation):
        assert dials(engine, *engine.opt_in, "--network=none") == "ENETUNREACH"
    if engine.program == "nerdctl":
        # 2.0 has no --internal, which leaves out the routes.
        engine("network", "create", "closed")
        path = next(engine.home.rglob("nerdctl-closed.conflist"))
        network = json.loads(path.read_text())
        del network["plugins"][0]["ipam"]["routes"]
        path.write_text(json.dumps(network))
    else:
        engine("network", "create", "--internal", "closed")
    failure = dials(engine, "--network=closed")  # Docker 20 has a route, and drops the packets
    assert dials(engine, *engine.opt_in, "--network=closed") == failure
    assert failure in ("ENETUNREACH", "timeout")


def test_the_default_profile_still_refuses(engine):
    code = python("print(attempt(raw, 'personality', 0x400000), on_host(dial()))")
    refused = engine.run(["--rm"], code).stdout.split()[0]
    assert refused in ("EPERM", "ENOSYS")
    assert engine.run(["--rm", *engine.opt_in], code).stdout.split() == [refused, "True"]
    if not isinstance(engine, NerdctlByAnnotation):  # which adds its traps to a profile only
        unconfined = engine.run(["--rm", "--privileged", *engine.opt_in], code)
        assert unconfined.stdout.split() == ["0", "True"]


def test_named_network_and_its_names(engine):
    engine("network", "create", "named")
    flags = ["--network=named", *engine.opt_in]
    engine.run(["-d", "--name=web", "-p", "8080:80", *flags], SERVER)
    assert visit() == FAST
    code = "print(len(json.loads(socket.create_connection(('web', 80)).recv(99))), on_host(dial()))"
    assert engine.run(["--rm", *flags], python(code)).stdout == "2 True\n"

    # From another bridge, the engine routes it or refuses it. The host would send it outside.
    address = engine("exec", "web", "ip", "-4", "-br", "address").stdout.split()[-1].split("/")[0]
    code = f"s = socket.socket(); s.settimeout(1); attempt(s.connect, ('{address}', 80)); kept(s)"
    engine.run(["--rm", "--network=bridge", *engine.opt_in], python(code))


def test_a_rule_holds_beside_false(engine):
    if isinstance(engine, NerdctlByAnnotation):
        pytest.skip("nerdctl runs no hook of ours")
    flags = [
        *(engine.opt_in if engine.program != "podman" else ()),
        "--annotation=bypass4netns=off",
    ]
    assert dials(engine, *flags) == "False"
    assert dials(engine, *flags, f"--annotation=bypass4netns.deny={kit.REMOTE}") == "EACCES"
    engine.run(
        ["-d", *flags, f"--annotation=bypass4netns.deny={world.FAR}", "-p", "8080:80"], SERVER
    )
    assert visit()[0] is False


def test_a_port_in_use_fails_the_start(engine):
    publish = "--annotation=bypass4netns.publish="
    if isinstance(engine, NerdctlByAnnotation):
        publish = "-p="
    flags = [*engine.opt_in, publish + "8080:80"]
    with kit.listen(("::", 8080)):
        result = engine.run(flags, IDLE, check=False)
    assert result.returncode
    assert "8080" in result.stderr
    assert "in use" in result.stderr or "already allocated" in result.stderr
    engine.run(["-d", *flags], SERVER)
    assert visit() == FAST


@pytest.mark.parametrize(
    ("annotation", "words"),
    [
        ("bypass4netns=ture", "'ture'"),
        ("bypass4netns.publish=8080:eighty", "8080:eighty"),
        ("bypass4netns.pubish=8080:80", "pubish"),
        ("bypass4netns/publish=8080:80", "annotation 'bypass4netns/publish'"),
    ],
)
def test_a_mistyped_annotation_fails_the_start(running, annotation, words):
    if isinstance(running, NerdctlByAnnotation):
        annotation, words = "nerdctl/bypass4netns=ture", "ture"
    flags = ["--rm", *running.opt_in, f"--annotation={annotation}"]
    result = running.run(flags, ["echo", "started"], check=False)
    assert result.returncode
    assert not result.stdout
    assert words in result.stderr


@pytest.mark.parametrize(
    "kind", [k for k in kinds() if k not in ("podman-runc", "nerdctl-annotation")]
)
def test_the_engine_and_its_containers_outlive_our_removal(kind, folder):
    make, tools = KINDS[kind]
    need(*tools)
    shutil.copytree(world.PREFIX, prefix := folder / "it's here", symlinks=True)
    with make() as engine:
        engine.start()
        engine.stop_daemon()
        always = ["--always"] if kind != "nerdctl" else []
        engine.call(prefix / "bin/b4nsctl", "setup", engine.program, *always)
        engine.run(["-d", "--name=web", *engine.opt_in, "-p", "8080:80"], SERVER)
        shutil.rmtree(prefix)
        assert visit() == FAST
        assert engine("exec", "web", *DIAL).stdout == "True\n"
        assert dials(engine, *engine.opt_in, "-p", "8081:80") == "False"
        flags = [*engine.opt_in, "--annotation=bypass4netns.deny=192.0.2.2"]
        result = engine.run(flags, ["true"], check=False)
        assert result.returncode and "bypass4netns is not installed" in result.stderr
        engine.clear()
