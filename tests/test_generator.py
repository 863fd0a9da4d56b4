"""b4ns-seccomp-gen. Profiles are judged by the filter that libseccomp makes of them."""

import fcntl
import json
import os
import platform
import random
import re
import signal
import socket
from pathlib import Path

import bpf
import kit
import pytest
from support import assert_one_line, need, python, run
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

ENGINE_DEFAULT = Path("/usr/share/containers/seccomp.json")
ALWAYS = ["connect", "listen", "bind", "getsockname", "getpeername", "setns"]
ALWAYS += ["epoll_create", "epoll_create1", "landlock_restrict_self"]
SOMETIMES = ["epoll_ctl", "sendto", "sendmsg", "sendmmsg", "clone", "unshare", "setsockopt"]
SOMETIMES += ["accept", "accept4"]
NAMES = [*ALWAYS, *SOMETIMES, "clone3", "io_uring_setup", "mount", "getpid"]
MINIMUMS = {"epoll_ctl": (0, 2), "accept": (1,), "accept4": (1,)}
VALUES = [0, 1, 2, 3, 6, 41, 0x400, 0x10400, 0x20000000, 0x40000000, 0x10000400, 1 << 32 | 1]
DIRECT_X86 = {"bind": 361, "connect": 362, "listen": 363, "setsockopt": 366, "getsockname": 367}
DIRECT_X86 |= {
    "accept4": 364,
    "getpeername": 368,
    "sendto": 369,
    "sendmsg": 370,
    "sendmmsg": 345,
    "socketcall": 102,
}
ARCHITECTURES = ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"]
PASSES = bpf.ALLOW, bpf.ACTIONS["LOG"]
NOT = {"op": "SCMP_CMP_NE"}
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="knows x86's call numbers")


def generate(folder, base, *flags):
    (folder / "base").write_bytes(base if isinstance(base, bytes) else json.dumps(base).encode())
    return run("b4ns-seccomp-gen", "--listener=/run/s", f"--base={folder}/base", *flags)


def test_metadata_may_be_a_word_that_looks_like_a_flag():
    flags = "--listener=/run/s", "--base=none", "--metadata", "-p 8080:80", "--udp"
    profile = json.loads(run("b4ns-seccomp-gen", *flags).stdout)
    assert profile["listenerMetadata"] == "-p 8080:80 --udp=true"


def must_trap(name, args):
    """What safety rests on, stated apart from the library's table."""
    low = [arg & 0xFFFFFFFF for arg in args]
    return {
        "epoll_ctl": low[1] & 1 == 1 and (low[0] >= 32 or low[2] >= 128),
        "accept": low[1],
        "accept4": low[1],
        "sendto": low[3] & 0x20000000,
        "sendmmsg": low[3] & 0x20000000,
        "sendmsg": low[2] & 0x20000000,
        "clone": low[0] & 0x10400 == 0x400,
        "unshare": low[0] & 0x40000000,
        "socketcall": low[0] in (2, 3, 4, 5, 6, 7, 11, 14, 16, 18, 20),
    }.get(name, name in ALWAYS)


def random_args(rng):
    return [
        rng.choice([rng.choice(VALUES), rng.randrange(70), rng.randrange(260), rng.getrandbits(64)])
        for _ in range(6)
    ]


def has_conditions(base, name):
    return any(name in rule["names"] and rule.get("args") for rule in base["syscalls"])


def may_widen(base, name):
    return has_conditions(base, "socket" if name == "socketcall" else name)


def check_against(base, ours, rng, samples):
    theirs, mine = bpf.build(base), bpf.build(ours)
    everything = bpf.build(
        json.loads(run("b4ns-seccomp-gen", "--listener=/s", "--base=none").stdout)
    )
    calls = [(bpf.X86_64, name) for name in NAMES]
    calls += [(bpf.X86, name) for name in [*NAMES, *["socketcall"] * 8] if "architectures" in base]
    calls = [call for call in calls if call != (bpf.X86, "accept")]  # only by socketcall
    for arch, name in calls * samples:
        args = random_args(rng)
        if name == "socketcall":
            args[0] = rng.randint(1, 20)
        number = (
            DIRECT_X86[name]
            if arch == bpf.X86 and name in DIRECT_X86
            else bpf.number_of(name, arch)
        )
        before, after, full = (
            bpf.decide(p, arch, number, args) for p in (theirs, mine, everything)
        )
        assert full == bpf.NOTIFY or not must_trap(name, args), (arch, name, args)
        if before == bpf.ALLOW:
            # Beside conditions of the base's, a trap loses its minimum.
            large = [1 << 20 if i in MINIMUMS.get(name, ()) else arg for i, arg in enumerate(args)]
            widened = bpf.decide(everything, arch, number, large)
            expected = widened if has_conditions(base, name) else full
            # Where a rule cannot be split, all of it is trapped.
            assert after == expected or (
                after == bpf.NOTIFY and expected == bpf.ALLOW and may_widen(base, name)
            ), (arch, name, args)
        else:
            assert after == before, (arch, name, args)


def engine_default(folder, *flags):
    need("crun")
    if not ENGINE_DEFAULT.exists():
        need("golang-github-containers-common")
    return generate(folder, ENGINE_DEFAULT.read_bytes(), *flags)


@x86_only
@pytest.mark.parametrize("caps", [[], ["CAP_SYS_ADMIN", "CAP_SYS_CHROOT"]])
def test_the_engines_default_gains_our_traps_and_nothing_else(folder, caps):
    def applies(rule):
        includes, excludes = rule.get("includes", {}), rule.get("excludes", {})
        arches = includes.get("arches", ["amd64"])
        return (
            "amd64" in arches
            and set(includes.get("caps", [])) <= set(caps)
            and not set(excludes.get("caps", [])) & set(caps)
        )

    ours = json.loads(engine_default(folder, *(f"--cap={cap.lower()[4:]}" for cap in caps)).stdout)
    base = json.loads(ENGINE_DEFAULT.read_text())
    base |= {"architectures": ARCHITECTURES, "syscalls": list(filter(applies, base["syscalls"]))}
    check_against(base, ours, random.Random(1), 60)
    theirs, mine = bpf.build(base), bpf.build(ours)
    for number in set(range(460)) - {bpf.number_of(name) for name in NAMES}:
        assert len({bpf.decide(p, bpf.X86_64, number, [0] * 6) for p in (theirs, mine)}) == 1
    assert not {"archMap", "defaultErrno"} & set(ours)
    assert not any({"includes", "excludes", "errno"} & set(rule) for rule in ours["syscalls"])


@x86_only
def test_the_order_of_the_bases_rules_does_not_matter(folder):
    for seed in range(4):
        rng, names = random.Random(seed), [*NAMES, "socketcall", "socket", "shutdown"]
        rules = [
            {"names": [name], "action": "SCMP_ACT_ALLOW"} for name in rng.sample(names, len(names))
        ]
        base = {
            "defaultAction": "SCMP_ACT_ERRNO",
            "architectures": ARCHITECTURES,
            "syscalls": rules,
        }
        check_against(base, json.loads(generate(folder, base).stdout), rng, 10)


def random_base(rng):
    """One rule for each call, since what libseccomp makes of overlapping ones is not defined."""
    is_open = rng.random() < 0.5
    rules = []
    for name in rng.sample(NAMES, 12):
        conditions = []
        for index in rng.sample(range(4), rng.choice([0, 0, 1, 1, 2])):
            value, operator = (
                rng.choice(VALUES[:-1]),
                rng.choice(["EQ", "MASKED_EQ", "MASKED_EQ", "NE"]),
            )
            masked = {"value": value | 2, "valueTwo": value & rng.getrandbits(32)}
            conditions.append({"index": index, "op": f"SCMP_CMP_{operator}", "value": value})
            conditions[-1] |= masked if operator == "MASKED_EQ" else {}
        action = rng.choice(["ERRNO", "KILL"]) if is_open or rng.random() < 0.2 else "ALLOW"
        rules.append({"names": [name], "action": f"SCMP_ACT_{action}", "args": conditions})
    return {"defaultAction": "SCMP_ACT_ALLOW" if is_open else "SCMP_ACT_TRAP", "syscalls": rules}


@x86_only
def test_random_profiles_are_never_loosened(folder):
    merged = 0
    for seed in range(80):
        rng = random.Random(seed)
        result = generate(folder, base := random_base(rng))
        if result.returncode:
            assert_one_line(result, 2, "cannot be combined exactly")
            assert base["defaultAction"] == "SCMP_ACT_ALLOW"
        else:
            check_against(base, json.loads(result.stdout), rng, 15)
            merged += 1
    assert merged >= 40


TANGLED = ["socket", "socketcall", "shutdown", "bind", "connect", "setsockopt", "sendto"]
TANGLED += ["clone", "epoll_ctl", "unshare"]


def tangled_base(rng):
    """Rules that overlap, for two ABIs, of which one has socketcall."""
    actions = [{"action": "SCMP_ACT_ALLOW"}] * 3 + [{"action": "SCMP_ACT_LOG"}]
    actions += [{"action": "SCMP_ACT_ERRNO", "errnoRet": number} for number in (1, 22)]
    rules = []
    for _ in range(rng.randint(1, 9)):
        names, conditions = rng.sample(TANGLED, rng.choice([1, 1, 3])), []
        indexes = rng.sample(range(4), rng.choice([0, 0, 1, 1, 1, 2]))
        for index in {0} & set(indexes) if "socketcall" in names else indexes:
            operator, value = rng.choice(["EQ", "EQ", "NE", "MASKED_EQ"]), rng.choice(VALUES[:-1])
            conditions.append({"index": index, "op": f"SCMP_CMP_{operator}", "value": value})
            if operator == "MASKED_EQ":
                conditions[-1] |= {"value": value | 2, "valueTwo": value & rng.getrandbits(32)}
        rules.append({"names": names, "args": conditions} | rng.choice(actions))
    default = {"defaultAction": f"SCMP_ACT_{rng.choice(['ALLOW', 'TRAP', 'TRAP'])}"}
    return default | {"architectures": ARCHITECTURES, "syscalls": rules}


@x86_only
def test_what_libseccomp_takes_as_a_base_it_takes_with_our_traps(folder, scale, monkeypatch):
    # libseccomp leaks a rule that it refuses.
    monkeypatch.setitem(world.ENV, "LSAN_OPTIONS", "detect_leaks=0")
    merged = 0
    for seed in range(count := scale(120, 3000)):
        rng = random.Random(seed)
        try:
            theirs = bpf.build(base := tangled_base(rng))
        except AssertionError:
            continue
        if (result := generate(folder, base)).returncode:
            assert_one_line(result, 2, "cannot be combined exactly")
            assert base["defaultAction"] == "SCMP_ACT_ALLOW" or has_conditions(base, "socketcall")
            continue
        merged += 1
        mine = bpf.build(json.loads(result.stdout))
        for name in TANGLED * 10:
            args, call = random_args(rng), (bpf.X86_64, bpf.number_of(name))
            if name == "socketcall":  # its second argument is a pointer
                args[:2], call = (rng.randint(1, 20), 4096), (bpf.X86, DIRECT_X86[name])
            before, after = (bpf.decide(program, *call, args) for program in (theirs, mine))
            assert after not in PASSES or not must_trap(name, args), (seed, name, args)
            # A condition that libseccomp derives for socketcall is on a register that it ignores.
            may_pass = PASSES if name == "socketcall" else (*PASSES, bpf.NOTIFY)
            assert before in PASSES or after not in may_pass, (seed, name, args)
    assert merged > 0.7 * count


@x86_only
@pytest.mark.parametrize("first", [True, False])
def test_a_refusal_of_one_address_family(folder, first):
    """As Podman's profile has had for AF_VSOCK since 5.8."""
    vsock = {"index": 0, "value": socket.AF_VSOCK, "op": "SCMP_CMP_EQ"}
    rules = [{"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [vsock]}]
    rules += [{"names": ["socket"], "action": "SCMP_ACT_ALLOW", "args": [vsock | NOT]}]
    rules.insert(0 if first else 1, {"names": [*NAMES, "socketcall"], "action": "SCMP_ACT_ALLOW"})
    base = {"defaultAction": "SCMP_ACT_TRAP", "architectures": ARCHITECTURES, "syscalls": rules}
    check_against(base, ours := json.loads(generate(folder, base).stdout), random.Random(1), 10)
    call = bpf.build(ours), bpf.X86_64, bpf.number_of("socket")
    assert bpf.decide(*call, [socket.AF_VSOCK] * 6) == bpf.ERRNO | 1
    assert bpf.decide(*call, [socket.AF_INET] * 6) == bpf.ALLOW


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_the_engines_default_runs_and_still_refuses(runtime, folder):
    script = """import outbound, published
outbound.fast_open(); outbound.epoll_registrations_carry_over(); outbound.options_carry_over()
if os.path.exists(i386 := "/run/testbed/prefix/bin/probe-i386"):
    subprocess.run([i386, "socketcall", "published"], check=True)
print(on_host(listen()), attempt(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW, 9))"""
    engine_default(folder)
    with Daemon("-p8080:80", "--host-listeners") as daemon:
        spec = Spec(runtime=runtime, profile=daemon.profile("--base=auto"))
        with Container(spec, python(script)) as container:
            assert container.readline() == "True EINVAL"


def test_the_docker_dialect_keeps_what_is_the_engines_to_decide(folder):
    clone = {"index": 0, "value": 0x7E020000, "op": "SCMP_CMP_MASKED_EQ"}
    huge = {"index": 0, "value": 2**64 - 1, "op": "SCMP_CMP_EQ"}
    base = {
        "defaultAction": "SCMP_ACT_ERRNO",
        "archMap": [{"architecture": "SCMP_ARCH_S390X", "subArchitectures": None}],
        "flags": ["SECCOMP_FILTER_FLAG_LOG", "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"],
        "ours": "unknown",
        "syscalls": [
            {
                "name": "clone",
                "action": "SCMP_ACT_ALLOW",
                "args": [clone],
                "excludes": {"caps": ["CAP_SYS_ADMIN"]},
            },
            {"names": ["personality"], "action": "SCMP_ACT_ALLOW", "args": [huge]},
        ],
    }
    assert generate(folder, base, "--format=docker", "-o", f"{folder}/out").stdout == ""
    ours = json.loads((folder / "out").read_text())
    *clones, other = ours["syscalls"]
    assert other == base["syscalls"][1] and ours["flags"] == base["flags"]
    assert (ours["archMap"], ours["ours"], ours["listenerPath"]) == (
        base["archMap"],
        "unknown",
        "/run/s",
    )
    assert all(rule["excludes"] == {"caps": ["CAP_SYS_ADMIN"]} for rule in clones)
    trapped = [rule["args"] for rule in clones if rule["action"] == "SCMP_ACT_NOTIFY"]
    assert trapped == [[clone | {"value": 0x7E030400, "valueTwo": 0x400}]]
    assert json.loads(generate(folder, ours, "--format=docker").stdout) == ours


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_profile_as_windows_saves_it(folder, encoding):
    base = {
        "defaultAction": "SCMP_ACT_ERRNO",
        "syscalls": [{"names": ["bind"], "action": "SCMP_ACT_ALLOW"}],
    }
    saved = (json.dumps(base, indent=2) + "\n").replace("\n", "\r\n").encode(encoding)
    assert generate(folder, saved).stdout == generate(folder, base).stdout != ""


def with_rule(**rule):
    rule = {"names": ["bind"], "action": "SCMP_ACT_ALLOW"} | rule
    return {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [rule]}


@pytest.mark.parametrize(
    ("base", "cause"),
    [
        (b"", "empty"),
        ('{"defaultAction": "SCMP_ACT_ALLOW"}'.encode("utf-16"), "UTF-8"),
        (with_rule(Action="SCMP_ACT_ERRNO"), '"action" is given twice, once as "Action"'),
        (with_rule(args=[{"index": 0, "op": "SCMP_CMP_EQ", "value": 2**64}]), "64 bits"),
        (b"[]", "not a JSON object"),
        (b'{\n"a": 1,\n"b" 2}', "line 3"),
        (b'{"defaultAction": "SCMP_ACT_ALLOW"', "ends before"),
        (b'{"defaultAction": "SCMP_ACT_ALLOW"} {}', "more after"),
        ({}, '"defaultAction" is missing'),
        ({"ociVersion": "1"}, "linux.seccomp"),
        (
            with_rule(action="SCMP_ACT_ALOW"),
            'rule 1 of "syscalls": "action" is the unknown action \'SCMP_ACT_ALOW\'',
        ),
        (with_rule(names="bind"), '"names" must be a list, not "bind"'),
        (with_rule(args=[{"index": 6, "op": "SCMP_CMP_EQ"}]), '"index" 6'),
        (with_rule(args=[{"index": 0, "op": "=="}]), "unknown comparison '=='"),
        (with_rule(action="SCMP_ACT_ERRNO", errno="EWHAT"), "unknown errno 'EWHAT'"),
        (with_rule(names=["mount"], action="SCMP_ACT_NOTIFY"), "another listener of mount"),
        (
            with_rule(
                names=["setsockopt"],
                action="SCMP_ACT_ERRNO",
                args=[{"index": i, "op": "SCMP_CMP_EQ", "value": 1 << 30} for i in (1, 2)],
            )
            | {"defaultAction": "SCMP_ACT_ALLOW"},
            "setsockopt cannot be combined exactly",
        ),
        (with_rule() | {"listenerPath": "/theirs"}, "/theirs"),
    ],
)
def test_a_bad_profile_is_named_and_nothing_is_lost(folder, base, cause):
    (folder / "out").write_text("earlier")
    assert_one_line(generate(folder, base, "-o", f"{folder}/out"), 2, f"{folder}/base", cause)
    assert (folder / "out").read_text() == "earlier"


@pytest.mark.parametrize(
    ("flag", "status", "cause"),
    [
        ("--format=yaml", 2, "oci or docker"),
        ("--wait-killable=maybe", 2, "auto, always or never"),
        ("--config=/nowhere", 2, "No such file"),
        ("--cap=flying", 2, "no such capability"),
        ("--base=/nowhere", 2, "No such file"),
        ("--output=/nowhere/out", 1, "No such file"),
        ("--output=/dev/full", 1, "No space"),
    ],
)
def test_a_bad_flag(flag, status, cause):
    assert_one_line(
        run("b4ns-seccomp-gen", "--base=none", flag), status, flag.partition("=")[2], cause
    )


def test_without_an_engine_the_choices_are_named():
    hide = "for d in /usr/share/containers /etc/containers; do mount -t tmpfs none $d 2>/dev/null; done"
    result = run("unshare", "-Urm", "sh", "-c", f"{hide}; {world.BIN}/b4ns-seccomp-gen")
    assert_one_line(result, 1, "--base=FILE", "--base=none")


def respell(value, spell):
    if isinstance(value, dict):
        return {spell(key): respell(item, spell) for key, item in value.items()}
    return [respell(item, spell) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("dialect", ["oci", "docker"])
@pytest.mark.parametrize(
    "spell",
    [str.capitalize, str.upper, lambda key: key.replace("s", "\N{LATIN SMALL LETTER LONG S}")],
)
def test_keys_are_read_in_any_case_as_the_engines_do(folder, dialect, spell):
    expected = json.loads(engine_default(folder, f"--format={dialect}").stdout)
    base = respell(json.loads(ENGINE_DEFAULT.read_text()), spell)
    assert json.loads(generate(folder, base, f"--format={dialect}").stdout) == expected


@pytest.mark.parametrize("base", ["auto", "none"])
def test_merging_twice_changes_no_verdict(folder, base):
    engine_default(folder)
    once = json.loads(run("b4ns-seccomp-gen", "--listener=/run/s", f"--base={base}").stdout)
    twice = json.loads(generate(folder, once).stdout)
    for profile in once, twice:
        profile["syscalls"].sort(key=json.dumps)
    assert twice == once


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_output_keeps_its_mode_owner_and_links(folder, link):
    real, alias = folder / "real", folder / "alias"
    real.write_text("x" * 100_000)
    os.chown(real, 0, world.UID)
    real.chmod(0o660)
    link(real, alias)
    expected = generate(folder, with_rule()).stdout
    assert generate(folder, with_rule(), "-o", alias).returncode == 0
    status = real.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (0, world.UID, 0o660)
    assert real.read_text() == alias.read_text() == expected
    assert alias.is_symlink() == (link is os.symlink)


def test_a_full_disk_leaves_the_output_as_it_was(folder):
    generator = f"{world.BIN}/b4ns-seccomp-gen --base=none -o"
    script = f"""mount -t tmpfs -o size=4k none {folder}; cd {folder}; echo earlier > old
        {generator} old; {generator} new; ls; cat old"""
    result = run("unshare", "-Urm", "sh", "-c", script)
    assert (result.stdout, result.stderr.count("No space")) == ("old\nearlier\n", 2)


def edit_config(folder, text, *flags):
    path = folder / "config.json"
    path.write_text(text)
    os.chown(path, world.UID, world.UID)
    return run(
        "b4ns-seccomp-gen", "--listener=/run/s", f"--config={path}", *flags
    ), path.read_text()


def test_the_profile_goes_into_config_json_and_nothing_else_changes(folder):
    huge = {"index": 1, "value": 2**64 - 3, "valueTwo": 2**63 + 1, "op": "SCMP_CMP_MASKED_EQ"}
    base = with_rule() | {"listenerMetadata": "deny=10.0.0.0/8 # note"}
    base["syscalls"].append({"names": ["personality"], "action": "SCMP_ACT_ALLOW", "args": [huge]})
    head = '{\n\t"process": {"rlimits": [{"hard": 18446744073709551615}]},\n\t"linux": {"seccomp": '
    tail = ',\n\t\t"x": 1.50}\n}\n'
    result, text = edit_config(folder, head + json.dumps(base) + tail, "--udp")
    assert (result.returncode, result.stdout) == (0, "")
    assert text.startswith(head) and text.endswith(tail)
    ours = json.loads(text)["linux"]["seccomp"]
    assert ours == json.loads(generate(folder, base, "--udp").stdout)
    assert ours["syscalls"][-1]["args"] == [huge]
    assert ours["listenerMetadata"] == "deny=10.0.0.0/8 # note\n--udp=true"
    assert edit_config(folder, text, "--udp")[1] == text
    replaced = json.loads(edit_config(folder, text, "--base=none")[1])["linux"]["seccomp"]
    assert replaced["defaultAction"] == "SCMP_ACT_ALLOW"
    assert replaced["listenerMetadata"] == ours["listenerMetadata"]


@pytest.mark.parametrize("text", ["{}", '{"linux": {}}', '{"linux": {"seccomp": null}}'])
def test_a_config_without_a_profile_gets_the_engines_default(folder, text):
    expected = json.loads(engine_default(folder).stdout)
    assert json.loads(edit_config(folder, text)[1]) == {"linux": {"seccomp": expected}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"Linux": {}}', 'write "linux"'),
        ('{"linux": {"seccomp": null, "SECCOMP": {}}}', 'write "seccomp"'),
        ('{"linux": {}, "linux": {}}', '"linux" twice'),
        ('{"linux": {"seccomp": {}, "seccomp": null}}', '"seccomp" twice'),
        ('{"linux": {"seccomp": "unconfined"}}', "must be an object"),
        ('{"linux": {', "ends before"),
    ],
)
def test_an_unclear_config_is_refused_and_left_alone(folder, text, cause):
    result, after = edit_config(folder, text, "--base=none")
    assert_one_line(result, 2, "config.json", cause)
    assert after == text


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [("--udpp", "udpp"), ("deny=10.0.0.0/33", "10.0.0.0/33"), ("ignore='10.0.0.0/8", "quote")],
)
def test_wrong_metadata_makes_no_profile(metadata, cause):
    assert_one_line(run("b4ns-seccomp-gen", "--base=none", f"--metadata={metadata}"), 2, cause)


def test_settings_in_the_metadata_get_their_traps(folder):
    by_flag, by_word = (
        json.loads(generate(folder, with_rule(names=["sendmsg"]), flag).stdout)["syscalls"]
        for flag in ("--udp=all", "--metadata=udp=all")
    )
    assert by_word == by_flag and {rule["action"] for rule in by_word} == {"SCMP_ACT_NOTIFY"}


NOTIF_RECV, NOTIF_ID_VALID = 0xC0502100, 0x40082102


@pytest.mark.parametrize(
    ("choice", "survives"), [("auto", True), ("always", True), ("never", False)]
)
def test_under_crun_a_signal_does_not_cancel_a_received_call(folder, choice, survives):
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 19):
        pytest.skip("the flag needs Linux 5.19")
    flags = "--base=none", f"--listener={folder}/s", f"--wait-killable={choice}"
    spec = Spec(network="none", profile=json.loads(run("b4ns-seccomp-gen", *flags).stdout))
    # Nobody answers here, so this must be the program's first trapped call. The kit makes others.
    script = """import _socket, signal; signal.signal(signal.SIGUSR1, lambda *_: None)
try: _socket.socket().getsockname()
except InterruptedError: print("EINTR"); input()"""
    with socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as listener:
        (folder / "s").chmod(0o666)
        with Container(spec, ["python3", "-Suc", script]) as box, listener.accept()[0] as link:
            with open(socket.recv_fds(link, 1 << 16, 1)[1][0], "rb") as notify:
                request = fcntl.ioctl(notify, NOTIF_RECV, bytes(80))
                os.kill(box.pid, signal.SIGUSR1)
                if survives:  # the signal turns an interruptible sleep into a killable one
                    status = Path(f"/proc/{box.pid}/status")
                    world.wait_until(
                        lambda: "State:\tD" in status.read_text(), "the task to wait on"
                    )
                else:
                    assert box.readline() == "EINTR"
                waiting = kit.attempt(fcntl.ioctl, notify, NOTIF_ID_VALID, request[:8])
                assert (waiting != "ENOENT") == survives


def test_an_engine_gets_the_flag_only_on_request(folder):
    plain, asked = (
        json.loads(generate(folder, with_rule(), "--format=docker", *flags).stdout)
        for flags in ([], ["--wait-killable=always"])
    )
    assert not {"flags", "Flags"} & set(plain) and "Flags" not in asked
    assert asked["flags"] == [
        f"SECCOMP_FILTER_FLAG_{n}" for n in ("SPEC_ALLOW", "WAIT_KILLABLE_RECV")
    ]
