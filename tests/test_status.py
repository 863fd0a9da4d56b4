"""b4nsctl status answers "is it working?" in the names that the engine uses."""

import json

import kit
import pytest
from engines import IDLE, SERVER, kinds, lend, started, visit
from support import assert_one_line, python, run, supervised
from testbed import world
from testbed.engines import NerdctlByAnnotation


@pytest.fixture(scope="module", params=[kind for kind in kinds() if kind != "podman-runc"])
def running(request):
    with started(request.param) as engine:
        yield engine


@pytest.fixture
def engine(running):
    yield from lend(running)


def status(engine, *words):
    return engine.call("b4nsctl", "status", *words).stdout


def test_names_and_containers_that_are_not_switched(engine):
    web = engine.run(["-d", "--name=old", "-p", "8080:80", *engine.opt_in], SERVER).stdout.strip()
    plain = engine.run(["-d", "--name=plain"], IDLE).stdout.strip()
    engine("rename", "old", "web")
    visit()
    assert status(engine, "web").startswith(f"{web} web\n")
    assert "plain" not in status(engine, "web")
    for text in status(engine), status(engine, "plain"), status(engine, plain[:8]):
        assert f"{plain} plain\n  unswitched" in text
        assert "create it again with --" in text
        assert ("b4nsctl setup" in text) == isinstance(engine, NerdctlByAnnotation)
    listed = json.loads(status(engine, "--json"))
    assert [one["members"][0]["name"] for one in listed["containers"]] == ["web"]
    assert [(one["id"], one["name"]) for one in listed["unswitched"]] == [(plain, "plain")]

    engine.call("b4nsctl", "publish", "web", "8081:81")
    # nerdctl's own profile does not show us a listener on a port that was not published.
    assert isinstance(engine, NerdctlByAnnotation) or visit(8081)
    refused = engine.call("b4nsctl", "publish", "plain", "8082:82", check=False)
    assert_one_line(refused, 1, "does not serve 'plain'")
    assert_one_line(engine.call("b4nsctl", "status", "nix", check=False), 1, "'nix'")


def test_the_advice_fits_the_container(engine):
    if engine.program != "podman":
        pytest.skip("only Podman takes up a container that was made before the set-up")
    with engine.without_us():
        engine.run(["-d", "--name=old"], IDLE)
        engine.run(["-d", "--name=asked", *engine.opt_in], IDLE)
        assert "run 'b4nsctl setup podman', and restart it" in status(engine, "asked")
    assert "to switch it, restart it" in status(engine, "asked")
    assert "create it again with --annotation" in status(engine, "old")
    with engine.always():
        assert "to switch it, restart it" in status(engine, "old")
        engine("restart", "old")
        assert "unswitched" not in status(engine, "old")
        engine.run(["-d", "--name=out", "--annotation=bypass4netns=false"], IDLE)
        assert "without bypass4netns=false" in status(engine, "out")
        local = python("server = listen(('127.0.0.1', 80)); time.sleep(1000)")
        engine.run(["-d", "--name=dev", "-p", "8080:80"], local)
        world.wait_until(lambda: "listen on 0.0.0.0" in status(engine, "dev"), "the advice")
        both = "six = socket.socket(10); six.setsockopt(41, socket.IPV6_V6ONLY, 1); six.bind(('::', 80))"
        both += "; six.listen(); four = listen(('0.0.0.0', 80)); time.sleep(1000)"
        engine.run(["-d", "--name=db", "-p", "127.0.0.1:8081:80"], python(both))
        world.wait_until(lambda: "switched: " in status(engine, "db"), "the listeners")
        assert "slow path" not in status(engine, "db")


def test_pods_and_a_healthy_group_that_is_not_called_slow(engine):
    if engine.program != "podman":
        pytest.skip("only Podman has pods")
    engine("network", "create", "shop")
    on = ["-d", *engine.opt_in]
    engine("pod", "create", "--name=back", "--network=shop")
    engine.run([*on, "--pod=back", "--name=db"], SERVER)
    engine.run([*on, "--pod=back", "--name=backup"], IDLE)
    engine.run([*on, "--network=shop", "--name=app"], IDLE)
    engine.run(["-d", "--network=host", "--name=monitor"], IDLE)
    address = engine("inspect", "-f", "{{.NetworkSettings.Networks.shop.IPAddress}}", "db")
    address = address.stdout.strip()
    call = f"eventually(lambda: attempt(lambda: dial(('{address}', 80)).close()), None)"
    engine("exec", "app", *python(call))

    text = status(engine, "back")
    assert text.splitlines()[0].endswith(" in pod back") and " db\n" in text and " backup\n" in text
    assert "the listener on [::]:80 serves the container's own network" in text
    assert f"most recently for {address}:80" in status(engine, "app")
    text = status(engine, "back", "app")
    assert "slow" not in text and "unswitched" not in text
    assert "has the host's speed already" in status(engine, "monitor")


def test_the_destinations_that_are_not_switched_and_the_way_out():
    ports = [7011, 7012, 7013, 7014, 7015, 7013]
    script = f"[attempt(dial, (REMOTE, port)) for port in {ports}]; print(); input()"
    with supervised(python(script), f"--ignore={kit.REMOTE}") as box:
        box.readline()
        (kept,) = box.daemon.ask("GET", f"containers/{box.name}")[1]["kept"]
        text = run("b4nsctl", "status", f"--listener={box.daemon.listener}").stdout
    latest = [f"{kit.REMOTE}:{port}" for port in (7013, 7015, 7014, 7012)]
    assert (kept["count"], kept["addresses"]) == (6, latest)
    assert f"6 sockets, most recently for {', '.join(latest)}: the configuration says so" in text
    assert "take the address out of the setting ignore" in text


def test_an_engine_that_fails_is_named(folder):
    world.sh(f"""cd {folder}; mkdir libpod; echo 'exit 1' >podman; chmod +x podman""")
    env = {"XDG_RUNTIME_DIR": str(folder), "PATH": f"{folder}:{world.PATH}"}
    assert "'podman ps' fails" in run("b4nsctl", "status", env=env).stderr
