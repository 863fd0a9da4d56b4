"""libbypass4netns-oci: its settings and hand-overs, and the starter example that is built on it."""

import contextlib
import ctypes
import errno
import json
import os
import random
import re
import socket
import subprocess

import kit
import pytest
from starter import LIBRARY, Example
from support import SANITIZED, SOURCE, converse, need, python, run
from testbed import world
from testbed.container import Container
from testbed.pods import Member

FAR = kit.FAR_ECHO[0]
TRY_BOTH = """def way(address):
    sock = attempt(dial, address)
    return "refused" if isinstance(sock, str) else "host" if on_host(echoes(sock)) else "slow"
print(way(ECHO), way(FAR_ECHO), way(ECHO6)); sys.stdin.readline()"""


@pytest.fixture(scope="module")
def lib():
    if SANITIZED:
        pytest.skip("Python cannot load a sanitized library")
    library = ctypes.CDLL(str(LIBRARY))
    library.b4ns_oci_settings_new.restype = type("Settings", (ctypes.c_void_p,), {})
    library.b4ns_oci_settings_list.restype = ctypes.POINTER(ctypes.c_char_p)
    library.b4ns_oci_settings_opt_out.restype = ctypes.c_bool
    library.b4ns_oci_handover_get_id.restype = ctypes.c_char_p
    return library


def read_config(lib, config):
    """Gives the words or the error, and whether the container may go unsupervised."""
    settings, error, text = lib.b4ns_oci_settings_new(), ctypes.c_char_p(), json.dumps(config)
    size = ctypes.c_size_t(len(text))
    result = lib.b4ns_oci_settings_add_config(settings, text.encode(), size, ctypes.byref(error))
    assert lib.b4ns_oci_settings_check(settings, None, None) == result
    words, array = [], lib.b4ns_oci_settings_list(settings)
    while word := array[len(words)]:
        words.append(word.decode())
    opts_out = lib.b4ns_oci_settings_opt_out(settings)
    lib.b4ns_oci_settings_free(settings)
    return error.value.decode() if result else words, opts_out


def read(lib, annotations=None, metadata=""):
    profile = {"listenerMetadata": metadata}
    return read_config(lib, {"annotations": annotations, "linux": {"seccomp": profile}})


@pytest.mark.parametrize("name", ["bypass4netns", "bypass4netns.switch"])
def test_every_spelling_of_on_and_off(lib, name):
    for value in "false", "False", "FALSE", "0", "no", "No", "off", "OFF", "f", "F", " off\r\n":
        assert read(lib, {name: value}) == (["switch", "false"], True)
    for value in "true", "TRUE", "1", "yes", "On", "t":
        assert read(lib, {name: value}) == (["switch", "true"], False)
    for value in "", "flase", "2", "disabled", "all", None:
        error, opts_out = read(lib, {name: value})
        assert "expected true or false" in error and not opts_out


@pytest.mark.parametrize(
    ("annotations", "metadata"),
    [
        ({"bypass4netns.deny": FAR}, ""),
        ({"bypass4netns.default-deny": "yes"}, ""),
        ({}, f"deny={FAR}"),
        ({}, "redirect=10.0.0.1:80=unix:/s"),
        ({}, "service=10.0.0.1:80=10.0.0.2:80"),
        ({}, "denny=10.0.0.1"),
    ],
)
def test_a_container_with_a_rule_cannot_opt_out(lib, annotations, metadata):
    assert not read(lib, {"bypass4netns": "false", **annotations}, metadata)[1]


def test_metadata_is_read_alike_however_it_is_written(lib):
    pairs = [("publish", "8080:80"), ("deny", FAR), ("udp", "true"), ("strict", "always")]
    for seed in range(200):
        rng = random.Random(seed)
        chosen, text = rng.choices(pairs, k=rng.randrange(6)), ""
        for key, value in chosen:
            gap, quote = "=" if key == "udp" else rng.choice("= "), rng.choice(["", "'", '"'])
            text += rng.choice(["", "-", "--"]) + key + gap + quote + value + quote
            text += rng.choice([" ", "\t", "\n", " \\\n", " # it's a note\n", "\n\n# note\n"])
        expected = [word for pair in chosen for word in pair]
        for end in "\n", "\r\n", "\r":
            assert read(lib, None, text.replace("\n", end))[0] == expected, (text, end)


@pytest.mark.parametrize(
    ("annotations", "metadata", "cause"),
    [
        ({}, "--udpp --default-deny", "unknown setting 'udpp'"),
        ({}, "--ignore --default-deny", "ignore has no value"),
        ({}, "default-deny --deny", "deny has no value"),
        ({}, "--udp false", "unknown setting 'false'"),
        ({}, "default-deny allow='10.0.0.1", "a quote is not closed"),
        ({}, "multinode", "unknown setting 'multinode' for a container"),
        ({"Bypass4netns.deny": FAR}, "", "annotation 'Bypass4netns.deny'"),
        ({"bypass4netns/deny": FAR}, "", "annotation 'bypass4netns/deny'"),
        ({"bypass4netns.deny": 1}, "", "must be a string"),
        ({"bypass4netns.allow": FAR}, "deny=lan", "not taken from an annotation"),
        ({"bypass4netns.strict": "never"}, "", "not taken from an annotation"),
        ({"bypass4netns.default-deny": "Off"}, "", "not taken from an annotation"),
        ({"bypass4netns.skip-tunnels": "true"}, "", "not taken from an annotation"),
        ({"bypass4netns.reservation": "x"}, "", "not taken from an annotation"),
    ],
)
def test_one_wrong_word_makes_all_the_settings_wrong(lib, annotations, metadata, cause):
    assert cause in read(lib, annotations, metadata)[0]


def test_every_setting_of_the_core_library_can_be_given_in_metadata(lib):
    lib.b4ns_config_new.restype = type("Config", (ctypes.c_void_p,), {})
    lib.b4ns_config_get_error.restype = ctypes.c_char_p
    context = ctypes.c_void_p()
    assert lib.b4ns_context_new(ctypes.byref(context)) == 0
    config = lib.b4ns_config_new(context, None)
    lib.b4ns_config_set(config, b"?", b"")
    keys = lib.b4ns_config_get_error(config).decode().partition("one of ")[2].split(", ")
    lib.b4ns_config_unref(config)
    lib.b4ns_context_free(context)
    assert "deny" in keys
    for key in keys:
        assert read(lib, None, f"{key}=true")[0] == [key, "true"]


def test_metadata_has_the_last_word_and_ignore_bind_the_first(lib):
    config = {
        "Annotations": {"bypass4netns.publish": "1:1", "bypass4netns.udp": "1", "other": "x"},
        "LINUX": {"Seccomp": {"listenermetadata": "udp=no ignore-bind reservation=x"}},
    }
    words = "ignore-bind true publish 1:1 udp true udp false"
    assert read_config(lib, config)[0] == words.split()


def hand_over(lib, *pieces):
    """Each piece is its text and a number of descriptors. Gives the errno's name, or the id."""
    before, handover, result = os.listdir("/proc/self/fd"), ctypes.c_void_p(), 0
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert lib.b4ns_oci_handover_new(ours.fileno(), ctypes.byref(handover), None) == 0
        assert lib.b4ns_oci_handover_receive(handover, None) == 0
        for text, count in [*pieces, (b"", 0)]:
            if result == 0:
                socket.send_fds(theirs, [text], [2] * count) if text else theirs.close()
                result = lib.b4ns_oci_handover_receive(handover, None)
        outcome = errno.errorcode.get(-result) or lib.b4ns_oci_handover_get_id(handover).decode()
        lib.b4ns_oci_handover_free(handover)
    assert os.listdir("/proc/self/fd") == before
    return outcome


def test_a_hand_over_is_bounded_and_leaks_no_descriptor(lib):
    def message(name="c"):
        return json.dumps({"fds": ["other", "seccompFd"], "state": {"id": name}}).encode()

    text = message()
    assert hand_over(lib, (text[:9], 1), (text[9:], 1)) == "c"
    assert hand_over(lib, (message("é" * 200), 2)) == "é" * 127
    assert hand_over(lib) == "ENODATA"
    assert hand_over(lib, (text, 1)) == hand_over(lib, (text[:-1], 2)) == "EINVAL"
    assert hand_over(lib, (text[:9], 16), (text[9:], 1)) == "EMFILE"
    assert hand_over(lib, (b"{", 2), *[(b" " * 16384, 0)] * 256) == "EMSGSIZE"


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_the_starter_example_switches_publishes_and_serves_execs(runtime, folder):
    need(runtime)
    script = """server = switched(serve(listen())); switched(echoes(dial())); reachable()
fails("ECONNREFUSED", dial, ("127.0.0.1", PRIVATE_PORT)); finish("done"); input()"""
    with Example(folder, "deny", FAR) as example:
        spec = example.spec(runtime=runtime, annotations={"bypass4netns.publish": "8080:80"})
        with Container(spec, python(script)) as box:
            assert converse(box) == "done"
            options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
            output = box.exec(*python(TRY_BOTH), **options).communicate(timeout=60)[0]
            assert output == "host refused host\n"
        assert example.log.read_text() == ""


def test_the_members_of_a_pod_share_their_rules_and_an_exec_finds_its_member(folder):
    with (
        Example(folder) as example,
        Container(example.spec(), python("input()\n" + TRY_BOTH)) as first,
        Member(first.pid, example.spec(f"deny={FAR}"), python(TRY_BOTH)) as second,
    ):
        assert second.readline() == "host refused host"
        first.say("")
        assert first.readline() == "host refused host"
        assert (
            run("crun", "exec", second.name, *python(TRY_BOTH), stdin=subprocess.DEVNULL).stdout
            == "host refused host\n"
        )
        assert example.log.read_text() == ""


def test_a_member_with_a_typo_is_killed_and_its_pod_goes_on(folder):
    with (
        Example(folder) as example,
        Container(example.spec(), python("input()\n" + TRY_BOTH)) as first,
    ):
        wrong = example.spec("deny=nowhere")
        with pytest.raises(EOFError), Member(first.pid, wrong, python(TRY_BOTH)) as second:
            second.readline()
        first.say("")
        assert first.readline() == "host host host"
        assert re.search("'nowhere'.*its processes are killed", example.log.read_text())


def test_the_starter_example_outlasts_its_containers_and_serves_one_user(folder):
    with Example(folder) as example, contextlib.ExitStack() as stack:
        with socket.socket(socket.AF_UNIX) as root:
            root.connect(str(example.socket))
            assert root.recv(1) == b""
        assert "uid 0" in example.log.read_text()
        script = python("print(on_host(dial())); input()\n" + TRY_BOTH)
        boxes = [
            stack.enter_context(Container(example.spec(m), script)) for m in ("", f"deny={FAR}")
        ]
        assert [box.readline() for box in boxes] == ["True", "True"]
        example.process.terminate()
        world.wait_until(lambda: not example.socket.exists(), "the socket to go")
        for box, expected in zip(boxes, ["host host host", "host refused host"], strict=True):
            box.say("")
            assert box.readline() == expected


@pytest.mark.parametrize(
    ("annotations", "metadata", "ways", "logged"),
    [
        ({"bypass4netns": "off", "bypass4netns.deny": FAR}, "", "slow refused slow", ""),
        ({}, f"udp=false\r\ndeny={FAR}\r\n", "host refused host", ""),
        ({}, f"-p 127.0.0.1:{kit.PRIVATE_PORT}:80 deny={FAR}", "host refused host", "in use"),
        ({}, f"-p8080:80 deny={FAR}", "refused refused refused", "p8080:80"),
        ({}, f"allow={FAR} ignore=nonsense", "refused refused refused", "nonsense"),
        ({"bypass4netns.udp": "\x1b[0m"}, "", "refused refused refused", r"\033[0m"),
    ],
)
def test_a_rule_holds_whatever_stands_beside_it(folder, annotations, metadata, ways, logged):
    with Example(folder) as example:
        with Container(example.spec(metadata, annotations=annotations), python(TRY_BOTH)) as box:
            assert box.readline() == ways
        log = example.log.read_text()
        assert logged in log and len(log.splitlines()) == bool(logged)


@pytest.mark.skipif(SANITIZED, reason="pkg-config does not name the sanitizer's library")
@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_installed_example_builds_as_it_says(folder, linking):
    need("gcc", "pkg-config")
    flags = f"PKG_CONFIG_PATH={LIBRARY.parent}/pkgconfig pkg-config --cflags --libs"
    flags += f" --define-variable=prefix={world.PREFIX}" + " --static" * (linking == "static")
    flags = world.sh(f"{flags} bypass4netns-oci").strip()
    if linking == "static":
        flags = re.sub(r"-l(bypass4netns\S*)", r"-l:lib\1.a", flags)
    world.sh(f"gcc -o {folder}/own {next(world.PREFIX.rglob('supervise.c'))} {flags}")
    assert ("libbypass4netns" in world.sh(f"objdump -p {folder}/own")) == (linking == "shared")
    with (
        Example(folder, program=folder / "own") as example,
        Container(example.spec(), python(TRY_BOTH)) as box,
    ):
        assert box.readline() == "host host host"


def test_the_library_exports_its_header_and_no_more():
    header = (SOURCE / "include/bypass4netns-oci.h").read_text()
    declared = set(re.findall(r"\b(b4ns_\w+)\(", re.sub(r"/\*.*?\*/", "", header, flags=re.S)))
    for path, flag in (LIBRARY, "-D"), (LIBRARY.with_suffix(".a"), "-g"):
        listing = world.sh(f"nm {flag} --defined-only {path}")
        assert set(re.findall(r" [B-Z] (?!__odr_asan)(\w+)", listing)) == declared
