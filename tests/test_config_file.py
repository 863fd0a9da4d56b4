"""The config file, and reloading it."""

import os
import re
import signal

import kit
import pytest
from support import assert_one_line, run
from test_daemon import SERVE, TRY, attempt, is_free, visit
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon


def reload(daemon, path, text):
    """Returns what the daemon had to say to it."""
    path.write_text(text)
    known = len(daemon.log)
    os.kill(daemon.worker, signal.SIGHUP)
    world.wait_until(
        lambda: re.search("reloaded|old settings stay", daemon.log[known:]), "a reload"
    )
    return daemon.log[known:]


@pytest.mark.parametrize(
    "text",
    [
        b"publish = 8080:80\npublish = 8081:80\nudp = true\n",
        b"\xef\xbb\xbfpublish=8080:80,\xc2\xa08081:80\r\n\r\nudp\r\n",
        b"# caf\xe9\r\t-p 8080:80  # web\r--publish=8081:80\r--udp=Yes",
        b"publish = \"8080:80\" # it's web\npublish\t'8081:80'\nudp = false\nudp = on \n",
    ],
)
def test_it_is_read_as_people_write_it(text, folder):
    (folder / "bypass4netns").mkdir()
    (folder / "bypass4netns/bypass4netns.conf").write_bytes(text)
    with Daemon(env={"XDG_CONFIG_HOME": str(folder)}) as daemon:
        assert not is_free(8080) and not is_free(8081)
        assert daemon.ask("POST", "reservations", {"id": "x"})[1]["udp"] == "true"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"udp\r\n\r\ndney = 10.0.0.0/8", "conf:3: unknown setting 'dney'"),
        (b"#\ndeny = 10.0.0.0/88\nignore-bind", "conf:2: bad deny rule '10.0.0.0/88'"),
        (b"debug\nmultinode-host-address = here", "conf:2: bad multinode-host-address 'here'"),
        (b"debug = 2", "conf:1: bad value '2'"),
        (b"deny", "conf:1: deny has no value"),
        (b"deny = '10.0.0.0/8", "conf:1: the quotes"),
        (b"address = 10.0.0.1", "conf:1: address is a setting of a container"),
        ("udp".encode("utf-16"), "conf:1: it has a NUL byte; save the file as UTF-8"),
        (b"#" * (2 << 20), "larger than 1 MiB"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_its_line(text, cause, folder):
    (folder / "conf").write_bytes(text)
    result = run("bypass4netns", f"--listener={folder}/s", f"--config={folder}/conf")
    assert_one_line(result, 2, cause)
    assert not (folder / "s").exists()
    assert_one_line(run("bypass4netns", "--check", f"--config={folder}/conf"), 2, cause)


def test_a_check_takes_no_port_and_no_listener(folder):
    (folder / "conf").write_text("publish = 8080:80")
    with Daemon(f"--config={folder}/conf"):
        result = run(
            "bypass4netns", "--check", f"--config={folder}/conf", env={"XDG_RUNTIME_DIR": ""}
        )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert_one_line(run("bypass4netns", "--keep-going", "--deny=nowhere"), 2, "'nowhere'")


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("udp = maybe", "True"),
        ("publish = 8080", "True"),
        ("publish = 127.0.0.1:%d:80" % kit.PRIVATE_PORT, "True"),  # noqa: UP031
        ("ignore = 192.0.2.0/42", "False"),
        ("deny = 192.168.0.0/166", "EACCES"),
        ("dney = 192.168.0.0/16", "EACCES"),
        ("\0", "EACCES"),
    ],
)
def test_at_boot_only_a_mistake_in_a_rule_stops_containers(line, outcome, folder):
    path = folder / "conf"
    path.write_text(f"deny = 198.51.100.2\n{line}\nallow = 192.0.2.2\n")
    with (
        Daemon("--keep-going", f"--config={path}") as daemon,
        Container(Spec(profile=daemon.profile()), TRY) as box,
    ):
        for _ in range(2):
            assert [attempt(box, kit.ECHO), attempt(box, kit.FAR_ECHO)] == [outcome, "EACCES"]
            assert f"{path}:2: " in daemon.ask("GET", "status")[1]["problem"]
            status, answer = daemon.ask("POST", "reservations", {"id": "x"})
            assert (status == 400 and f"{path}:2: " in answer["message"]) == (outcome == "EACCES")
            daemon.crash()
        assert "reloaded" in reload(daemon, path, "")
        assert attempt(box, kit.ECHO) == "True" and "problem" not in daemon.ask("GET", "status")[1]
        assert daemon.ask("POST", "reservations", {"id": "x"})[0] == 201


def test_a_daemon_that_takes_over_with_a_bad_file_has_the_last_good_one(folder):
    (path := folder / "conf").write_text("deny = 198.51.100.2")
    with Daemon(f"--config={path}") as old, Container(Spec(profile=old.profile()), TRY) as box:
        assert attempt(box, kit.ECHO) == "True"
        path.write_text("deny = oops")
        old.process.terminate(), old.process.wait()
        with Daemon("--keep-going", f"--config={path}", listener=old.listener) as new:
            assert [attempt(box, kit.ECHO), attempt(box, kit.FAR_ECHO)] == ["True", "EACCES"]
            assert "oops" in new.ask("GET", "status")[1]["problem"]


def test_a_reload_changes_running_containers_or_nothing(folder):
    path, vip = folder / "conf", ("203.0.113.1", 80)
    path.write_text("publish = 8080:80\ndeny = 198.51.100.0/24\n")
    with (
        Daemon(f"--config={path}", "--deny=192.0.2.2:7002") as daemon,
        Container(Spec(profile=daemon.profile()), TRY) as client,
        Container(Spec(profile=daemon.profile()), SERVE) as server,
    ):
        assert server.readline() == "True"

        def state():
            places = kit.ECHO, kit.FAR_ECHO, kit.LOAD
            return [attempt(client, place) for place in places] + [visit(8080), visit(8081)]

        assert state() == ["True", "EACCES", "EACCES", "hello", "ECONNREFUSED"]
        good = (
            "-p 8080:80,8081:80\ndeny = 192.0.2.2:7000\nservice = 203.0.113.1:80=198.51.100.2:7000"
        )
        assert "reloaded" in reload(daemon, path, good)
        wanted = ["EACCES", "True", "EACCES", "hello", "hello"]
        assert state() == wanted and attempt(client, vip) == "True"
        with kit.listen(("0.0.0.0", 8083)):
            said = reload(daemon, path, "publish = 8082:80\npublish = 8083:80")
        assert f"{path}:2: cannot publish 8083/tcp" in said and is_free(8082)
        assert f"{path}:2: bad" in reload(daemon, path, "udp\nservice = x")
        assert state() == wanted
        daemon.crash()
        assert state() == wanted and attempt(client, vip) == "True"
        assert "reloaded" in reload(daemon, path, "debug")
        assert attempt(client, kit.ECHO) == "True" and is_free(8081)
        assert "switched a connection to 192.0.2.2:7000" in daemon.log


SPOILERS = {
    "target moved": "mv dotfiles/conf dotfiles/old",
    "target closed": "chmod 700 dotfiles",
    "folder closed": "chmod 700 bypass4netns",
    "link to itself": "ln -sf bypass4netns.conf bypass4netns/bypass4netns.conf",
    "folder is a dead link": "rm -r bypass4netns; ln -s unmounted bypass4netns",
    "deleted": "rm -r bypass4netns",
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_file_that_is_out_of_reach_is_not_taken_for_none(name, folder):
    env = {"XDG_CONFIG_HOME": str(folder)}
    world.sh(f"""cd {folder}; mkdir dotfiles bypass4netns; echo publish=8080:80 > dotfiles/conf
        ln -s ../dotfiles/conf bypass4netns/bypass4netns.conf""")
    with Daemon(env=env) as daemon:
        world.sh(f"cd {folder}; {SPOILERS[name]}")
        daemon.process.send_signal(signal.SIGHUP)
        world.wait_until(lambda: "old settings stay" in daemon.log, "the refusal")
        assert "bypass4netns.conf" in daemon.log and not is_free(8080)
    if name != "deleted":
        result = run("bypass4netns", f"--listener={folder}/s", env=env)
        assert_one_line(result, 2, "cannot read", "bypass4netns.conf")


def test_flags_win_over_the_file(folder):
    (folder / "conf").write_text("udp = all\nignore-bind\npublish = 8080:80\n")
    with Daemon("--udp=false", "--ignore-bind=false", f"--config={folder}/conf") as daemon:
        assert daemon.ask("POST", "reservations", {"id": "x"})[1]["udp"] == "false"
        assert not is_free(8080)


def test_a_pipe_in_the_files_place_holds_up_nobody(folder):
    (folder / "conf").write_text("publish = 8080:80")
    with Daemon(f"--config={folder}/conf") as daemon:
        (folder / "conf").unlink(), os.mkfifo(folder / "conf")
        daemon.process.send_signal(signal.SIGHUP)
        world.wait_until(lambda: "old settings stay" in daemon.log, "the refusal")
        assert not is_free(8080)


def test_the_cluster_follows_the_file(folder):
    path = folder / "conf"
    lines = "multinode\nmultinode-host-address = 192.0.2.1\nmultinode-etcd-address = 127.0.0.1:{}\n"
    with kit.listen(("127.0.0.1", 2379)) as first, kit.listen(("127.0.0.1", 2381)) as second:
        first.settimeout(30), second.settimeout(30)
        path.write_text(lines.format(2379))
        with Daemon(f"--config={path}") as daemon:
            assert first.accept()[0].recv(9) == b"POST /v3/"
            assert "needs multinode-etcd-address" in reload(daemon, path, "multinode")
            assert "reloaded" in reload(daemon, path, lines.format(2381))
            assert second.accept()[0].recv(9) == b"POST /v3/"
    path.write_text("")
    with Daemon(f"--config={path}") as daemon:
        assert "when the daemon is restarted" in reload(daemon, path, lines.format(2379))
        assert "libcurl" not in world.sh(f"cat /proc/{daemon.worker}/maps")


def test_the_manual_has_every_setting():
    manual = next((world.PREFIX / "share/man").rglob("bypass4netns.1")).read_text()
    section = manual.split(".SH SETTINGS")[1].split("\n.SH ")[0].replace(r"\-", "-")
    helped = re.findall(
        r"--([a-z0-9-]+)", run("bypass4netns", "--help").stdout.split("--listener")[0]
    )
    assert "deny" in helped
    assert [key for key in {*helped, "address"} - {"help"} if key not in section] == []
