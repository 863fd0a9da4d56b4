"""b4nsctl setup: what it does to a user's files. No engine is needed."""

import json
import os
import random
import subprocess
import tomllib

import pytest
from support import assert_one_line, run
from testbed import world
from testbed.engines import Engine, write

DEFAULTS = [f"/usr{local}/{lib}/podman" for local in ("/local", "") for lib in ("libexec", "lib")]


@pytest.fixture
def user(folder):
    with Engine() as home:
        home.config = home.home / ".config"
        home.setup = lambda *words, **more: home.call("b4nsctl", "setup", *words, **more)
        home.nix = folder / "nix"
        pretend_podman(home, "4.3.1")
        yield home


def pretend_podman(user, version, **host):
    """One that only answers "info". test_engines_podman.py has the real one."""
    host = {"ociRuntime": {"name": "crun", "path": "/usr/bin/crun"}} | host
    info = json.dumps({"version": {"Version": version}, "host": host | {"conmon": {"path": "%s"}}})
    script = f"""#!/bin/sh
        conmon=/its/conmon; cd ${{XDG_CONFIG_HOME:-~/.config}}/containers 2>/dev/null &&
            test -e containers.conf.d/zz-* && conmon=$PWD/bypass4netns/helpers/conmon
        case $* in *info*json) printf '{info}' "$conmon";; *) exit 125;; esac
    """
    write(program := user.nix / "bin/podman", script)
    write(user.nix / "libexec/podman/rootlessport", "")
    program.chmod(0o755)
    user.env["PATH"] = f"{program.parent}:{world.PATH}"


def snapshot(user):
    paths = [path for path in user.home.rglob("*") if not path.is_relative_to(user.runtime_dir)]
    return {path: describe(path) for path in paths}


def describe(path):
    status = path.lstat()
    content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
    return status.st_mode, status.st_uid, status.st_gid, content


def folders(user):
    drop_in = user.config / "containers/containers.conf.d/zz-bypass4netns.conf"
    ours, *others = tomllib.loads(drop_in.read_text())["engine"]["helper_binaries_dir"]
    assert ours.startswith(f"{user.config}/containers/bypass4netns/")
    return others


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_undo_leaves_an_empty_home_empty(user, engine):
    for flags in [], ["--always"], []:
        user.setup(engine, *flags)
    assert snapshot(user)
    user.setup(engine, "--undo")
    assert not snapshot(user)
    assert "was not set up" in user.setup(engine, "--undo").stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", DEFAULTS),
        (
            '[engine]\n# helper_binaries_dir = ["/no"]\n[machine]\nhelper_binaries_dir = ["/no"]',
            DEFAULTS,
        ),
        ("[engine]\nhelper_binaries_dir = []", []),
        (
            "\ufeff[engine]  # mine\r\nhelper_binaries_dir = [\r\n \"/a\",  # ]\r\n '/b\\',\r\n]",
            ["/a", "/b\\"],
        ),
        ('engine."helper_binaries_dir" = ["/a \\"#\\u00e9"]', ['/a "#é']),
        ('engine = {env = ["x"], helper_binaries_dir = ["/a"]}', ["/a"]),
        ('[engine]\nhelper_binaries_dir = ["/a", {append = true}]', [*DEFAULTS, "/a"]),
        ('[engine]\nx = """\nhelper_binaries_dir = ["/no"]\n""""\n[[y]]\nz = 1979-05-27', DEFAULTS),
    ],
)
def test_podman_keeps_the_users_folders(user, text, expected):
    write(user.config / "containers/containers.conf", text)
    before = snapshot(user)
    user.setup("podman")
    user.setup("podman", "--always")
    assert folders(user) == expected
    assert before.items() <= snapshot(user).items()
    user.setup("podman", "--undo")
    assert snapshot(user) == before


def test_podman_reads_drop_ins_in_order(user):
    for name in "b.conf", "a.conf", "c.conf.bak":
        write(
            user.config / "containers/containers.conf.d" / name,
            f'engine.helper_binaries_dir=["/{name}"]',
        )
    user.setup("podman")
    assert folders(user) == ["/b.conf"]


def test_a_podman_that_can_append_keeps_its_own_lists(user):
    write(user.config / "containers/containers.conf", "this is for Podman to read")
    pretend_podman(user, "4.10.0", pasta={"executable": "/its/pasta"})
    user.setup("podman")
    drop_in = user.config / "containers/containers.conf.d/zz-bypass4netns.conf"
    own, append = user.config / "containers/bypass4netns", {"append": True}
    assert tomllib.loads(drop_in.read_text())["engine"] == {
        "conmon_path": [f"{own}/helpers/conmon", "/its/conmon"],
        "env": [f"CONTAINERS_HELPER_BINARY_DIR={own}/helpers", append],
        "runtimes": {"crun": [f"{own}/helpers/crun", "/usr/bin/crun"]},
    }
    assert {link.name: str(link.readlink()) for link in (own / "helpers/wrapped").iterdir()} == {
        "conmon": "/its/conmon",
        "crun": "/usr/bin/crun",
        "pasta": "/its/pasta",
        "rootlessport": f"{user.nix}/libexec/podman/rootlessport",
    }


def test_a_home_that_executes_nothing_is_refused(user):
    world.sh(f"mkdir {user.config}; mount -t tmpfs -o noexec,uid={world.UID} none {user.config}")
    assert_one_line(user.setup("podman", check=False), 1, "noexec")
    assert not os.listdir(user.config)


@pytest.mark.parametrize("again", [False, True])
def test_podmans_set_up_of_the_first_release_is_undone(user, again):
    own = user.config / "containers/bypass4netns"
    made = [own.parent / "containers.conf.d", own / "helpers", own / "hooks", own, own.parent]
    write(own / "folders", "".join(f"{folder}\n" for folder in [*made, user.config]))
    write(own / "hooks/bypass4netns.json", '{"args": ["--always"]}')
    write(made[0] / "zz-bypass4netns.conf", "[engine]\n")
    user.call("mkdir", own / "helpers")
    for name in "rootlessport", "pasta":
        (own / "helpers" / name).symlink_to(world.BIN / "b4ns-hook")
    user.call(own / "helpers/pasta", "--version")  # it finds the real one without a link
    assert "fix: b4nsctl setup podman\n" in user.call("b4nsctl", "doctor", check=False).stdout
    if again:
        assert "--annotation" not in user.setup("podman").stdout
        assert not (own / "helpers/pasta").is_symlink() and not list(own.rglob("*.json"))
    user.setup("podman", "--undo")
    assert not snapshot(user)


def test_doctor_sees_a_setting_that_the_drop_in_hides(user):
    def says(words):
        return words in user.call("b4nsctl", "doctor", check=False).stdout

    assert says("podman: it is not set up")
    user.setup("podman")
    assert says("podman: set up, for --annotation")
    write(user.config / "containers/containers.conf", 'engine.helper_binaries_dir = ["/new"]')
    assert says("hides a change") and says("fix: b4nsctl setup podman\n")


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_always_stays_until_it_is_taken_back(user, engine):
    steps = [[], ["--always"], [], ["--no-always"], []]
    need_a_flag = [
        "bypass4netns" in user.setup(engine, *one).stdout.split(" run ")[1] for one in steps
    ]
    assert need_a_flag == [True, False, False, True, True]


def test_doctor_names_an_unknown_forwarder(user):
    pretend_podman(user, "6.0.0", rootlessPortForwarder="pasta")
    user.setup("podman")
    said = user.call("b4nsctl", "doctor", check=False).stdout
    assert 'slow path, since rootless_port_forwarder is "pasta"' in said


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{ }",
        '\ufeff{\r\n\t"max": 18446744073709551615,\r\n\t"a": ["}\\"", {"runtimes": 1}]\r\n}\r\n',
        '{"runtimes": null}',
        '{"default-runtime":"c","runtimes":{"c":{"path":"/c","runtimeArgs":["-x"]}}}',
    ],
)
def test_docker_keeps_the_users_settings(user, text):
    write(user.config / "dotfiles/daemon.json", text)
    write(user.config / "docker/other", "")
    settings = user.config / "docker/daemon.json"
    settings.symlink_to("../dotfiles/daemon.json")
    settings.chmod(0o600)
    before, theirs = snapshot(user), json.loads(text.encode() or "{}")
    for flag in "--always", "--no-always":
        user.setup("docker", flag)
        now = json.loads(settings.read_bytes())
        ours = now["runtimes"].pop("bypass4netns")
        assert ours["runtimeArgs"][3:] == (["/c", "-x"] if "/c" in text else ["runc"])
        default = {"default-runtime": "bypass4netns"} if flag == "--always" else {}
        assert now == theirs | {"runtimes": theirs.get("runtimes") or {}} | default
    user.setup("docker", "--undo")
    assert snapshot(user) == before


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_only_the_user_can_read_what_is_made(user, engine):
    write(user.config / "docker/daemon.json", '{"proxies": {"https-proxy": "http://me:pw@proxy"}}')
    before = snapshot(user)
    user.setup(engine)
    made = [path for path in snapshot(user) if path not in before and not path.is_symlink()]
    assert made and not [path for path in made if path.stat().st_mode & 0o077]


def test_docker_keeps_the_owner_and_other_names_of_its_file(user):
    write(settings := user.config / "docker/daemon.json", "{}")
    os.chown(settings, 0, world.UID), settings.chmod(0o660)
    os.link(settings, other := user.home / "other.json")
    before = snapshot(user)
    user.setup("docker")
    assert "bypass4netns" in other.read_text() and describe(settings)[:3] == before[settings][:3]
    user.setup("docker", "--undo")
    assert snapshot(user) == before


def test_docker_keeps_a_link_to_a_file_yet_to_be_made(user):
    write(user.config / "docker/other", "")
    (user.config / "docker/daemon.json").symlink_to(target := user.home / "daemon.json")
    before = snapshot(user)
    user.setup("docker")
    assert "bypass4netns" in target.read_text()
    user.setup("docker", "--undo")
    assert snapshot(user) == before


def test_podman_writes_through_a_linked_folder(user):
    write(user.config / "dotfiles/containers.conf", 'engine.helper_binaries_dir = ["/a"]')
    (user.config / "containers").symlink_to("dotfiles")
    before = snapshot(user)
    user.setup("podman")
    assert folders(user) == ["/a"]
    user.setup("podman", "--undo")
    assert snapshot(user) == before


@pytest.mark.parametrize(
    ("engine", "obstacle", "words"),
    [
        ("podman", "chmod 500 containers/containers.conf.d", "Permission denied"),
        ("podman", "sed -i '2i echo broken >&2; exit 1' $(command -v podman)", "fails: broken"),
        ("podman", "mkdir ../run/bypass4netns.log", "did not start"),
        ("docker", "chmod 400 docker/daemon.json", "Permission denied"),
        ("docker", "ln -sf /nowhere/daemon.json docker", "No such file"),
        ("docker", "mkdir ../run/bypass4netns.log", "did not start"),
    ],
)
def test_a_refused_set_up_leaves_nothing_behind(user, engine, obstacle, words):
    write(user.config / "containers/containers.conf.d/mine.conf", "")
    write(user.config / "docker/daemon.json", "{ }")
    user.call("sh", "-ec", f"cd {user.config}; {obstacle}")
    before = snapshot(user)
    assert_one_line(user.setup(engine, check=False), 1, words)
    assert snapshot(user) == before
    assert not user.processes()


def test_a_full_disk_leaves_the_settings_whole(user):
    write(user.config / "docker/daemon.json", json.dumps({"labels": ["x" * 4000]}))
    for name in "folders", "before.json":  # so that daemon.json is the first to need more room
        write(own := user.config / "docker/bypass4netns" / name, "\n")
        own.chmod(0o600)
    world.sh(f"mount -o remount,size=12k {user.home}")
    before = snapshot(user)
    assert_one_line(user.setup("docker", check=False), 1, "daemon.json: No space left")
    assert snapshot(user) == before


@pytest.mark.parametrize("again", [False, True])
def test_dockers_undo_record_of_the_first_release_still_opens(user, again):
    write(settings := user.config / "docker/daemon.json", original := '{ "debug": true }')
    before, own = snapshot(user), user.config / "docker/bypass4netns"
    ours = {"path": f"{world.BIN}/b4ns-hook", "runtimeArgs": ["runtime", "runc"]}
    write(settings, after := json.dumps({"debug": True, "runtimes": {"bypass4netns": ours}}))
    for name, text in ("before.json", original), ("after.json", after), ("folders", f"{own}\n"):
        write(own / name, text)
    if again:
        user.setup("docker")
        assert [path.stat().st_mode & 0o077 for path in own.glob("*.json")] == [0, 0]
    user.setup("docker", "--undo")
    assert snapshot(user) == before


def random_object(chance, depth=0):
    def value():
        if depth < 2 and chance.random() < 0.3:
            return random_object(chance, depth + 1)
        return chance.choice([1.5, None, True, '\\"},{', [[], {"runtimes": {}}], "é"])

    names = ["a", "bypass4netns2", "runtimes2", '"', "default"]
    return {name: value() for name in chance.sample(names, chance.randrange(4))}


def test_docker_undo_keeps_later_edits(user):
    settings = user.config / "docker/daemon.json"
    for seed in range(25):
        chance = random.Random(seed)
        theirs = random_object(chance) | chance.choice([{}, {"runtimes": random_object(chance)}])
        theirs |= chance.choice([{}, {"default-runtime": "runc"}]) | {"debug": False}
        text = json.dumps(theirs, indent=chance.choice([None, 2, "\t"]), sort_keys=seed % 2)
        write(settings, text)
        user.setup("docker", "--always")
        write(settings, settings.read_text().replace('"debug": false', '"debug": true'))
        user.setup("docker", "--undo")
        assert settings.read_text() == text.replace('"debug": false', '"debug": true')


def test_damaged_toml_never_crashes(user):
    sample = 'a.b = {c = [1, """x"""]}\n[engine]\nhelper_binaries_dir = ["/\\u00e9", \'/b\', {append = true}]\n'
    for seed in range(60):
        chance, text = random.Random(seed), list(sample)
        for _ in range(3):
            text[chance.randrange(len(text))] = chance.choice(["", *"[]{}\"'\\#=.,\n", "[" * 9999])
        write(user.config / "containers/containers.conf", "".join(text)[: chance.randrange(200)])
        if (result := user.setup("podman", check=False)).returncode:
            assert_one_line(result, 1, "containers.conf: line ")


@pytest.mark.parametrize(
    ("engine", "file", "text", "words"),
    [
        (
            "podman",
            "containers/containers.conf",
            '[engine]\nhelper_binaries_dir = ["/a\n',
            "line 2",
        ),
        ("docker", "docker/daemon.json", "{\n// mine\n}", "line 2"),
        ("docker", "docker/daemon.json", "{}".encode("utf-16"), "UTF-8"),
        ("docker", "docker/daemon.json", '{"runtimes": []}', "must be an object"),
        ("docker", "docker/daemon.json", '{"default-runtime": "io.kata.v2"}', "io.kata.v2"),
    ],
)
def test_a_bad_file_is_left_alone(user, engine, file, text, words):
    write(user.config / file, text)
    before = snapshot(user)
    assert_one_line(user.setup(engine, check=False), 1, file, words)
    assert snapshot(user) == before


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        ("b4nsctl setup", "podman, docker"),
        ("b4nsctl setup lxc", "'lxc'"),
        ("b4nsctl setup podman --always --undo", "only one of"),
        ("b4ns-hook poststop", "'poststop'"),
        ("b4ns-hook precreate", "it is empty"),
    ],
)
def test_bad_commands(argv, words):
    assert_one_line(run(*argv.split(), stdin=subprocess.DEVNULL), 2, words)


def test_the_refusing_hook_reads_what_the_runtime_sends():
    hook = world.spawn(["b4ns-hook", "refuse", "cause"], stdin=subprocess.PIPE)
    with hook.stdin:
        hook.stdin.write(b" " * 1_000_000)  # more than a pipe holds
    assert hook.wait(60) == 0
