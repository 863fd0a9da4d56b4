"""The library by itself: unit tests, the fuzzers' corpus, its symbols, and an installed copy."""

import re
import shutil
import subprocess

import pytest
from starter import Example
from support import SANITIZED, SOURCE, need, python, run
from testbed import world
from testbed.container import Container

CORPUS = SOURCE / "tests/fuzz/corpus"
SEED = "--seed=R02S0123456789abcdef0123456789abcdef"


def test_address_logic():
    result = run("probe-policy", SEED)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("name", ["tracking", "manual", "changes", "reloads", "policy", "options"])
def test_api(name):
    result = run("unshare", "-Ur", "probe-api", "-p", f"/api/{name}")
    assert result.returncode == 0 and f"ok 1 /api/{name}" in result.stdout, result


LIVES = [f"detach/{name}" for name in ("log", "event", "policy", "store", "listing", "request")]
LIVES += [f"resume/{name}" for name in ("callback", "callback-again", "middle-rules")]


@pytest.mark.parametrize("name", [*LIVES, "thread", "name"])
def test_a_containers_life(name):
    result = run("unshare", "-Ur", "probe-life", "-p", f"/{name}")
    assert result.returncode == 0 and f"ok 1 /{name}" in result.stdout, result


@pytest.mark.parametrize("name", sorted(path.name for path in CORPUS.iterdir()))
def test_corpus(name):
    samples = list((CORPUS / name).iterdir())
    result = run(f"probe-fuzz-{name}", CORPUS / name, env={"G_DEBUG": "fatal-warnings"}, user=0)
    assert result.stdout == f"{len(samples)}\n", result.stderr


def test_the_libraries_export_the_header_and_the_manual_covers_it():
    header = re.sub(r"/\*.*?\*/", "", (SOURCE / "include/bypass4netns.h").read_text(), flags=re.S)
    declared = set(re.findall(r"\b(b4ns_\w+)\(", header))
    for name, flag in ("libbypass4netns.so", "-D"), ("libbypass4netns.a", "-g"):
        listing = world.sh(f"nm {flag} --defined-only {next(world.PREFIX.rglob(name))}")
        assert set(re.findall(r" [B-Z] (?!__odr_asan)(\w+)", listing)) == declared
    needed = world.sh(f"objdump -p {next(world.PREFIX.rglob('libbypass4netns.so'))}")
    assert "libglib" in needed and not re.search("libjson|libgio|libcurl", needed)
    manual = next(world.PREFIX.rglob("libbypass4netns.3")).read_text()
    assert declared <= set(re.findall(r"^\w.*?(b4ns_\w+)\(", manual, re.M))


@pytest.mark.rebuilds
@pytest.mark.skipif(SANITIZED, reason="makes a build of its own, so once is enough")
def test_an_installed_copy_stands_alone(folder):
    """It is built from a clone's release tarball, which has no file that the clone lacks."""
    need("git")
    if not (SOURCE / ".git").exists():
        pytest.skip("this is not a git checkout")
    subprocess.run(
        [
            "sh",
            "-ec",
            f"""git -c safe.directory='*' clone -q {SOURCE} clone
        meson setup dist clone; meson dist -C dist --no-tests
        mkdir source; tar -C source --strip-components=1 -xf dist/meson-dist/*.tar.xz
        meson setup build source --prefix={folder}/prefix -Dtests=false --buildtype=plain
        meson install -C build
        rm -rf source clone dist build
        export PKG_CONFIG_PATH=$(dirname $(find {folder}/prefix -name bypass4netns.pc))
        example=prefix/share/doc/bypass4netns/supervise.c; test $(wc -l < $example) -le 110
        cc $example -o shared $(pkg-config --cflags --libs bypass4netns-oci)
        rest=$(pkg-config --static --cflags --libs bypass4netns-oci | sed 's/-lbypass4netns[-a-z]*//g')
        cc $example -o static -l:libbypass4netns-oci.a -l:libbypass4netns.a $rest""",
        ],
        cwd=folder,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    program = python("print(on_host(echoes(dial())))")
    result = run(folder / "prefix/bin/b4ns-run", *program)
    assert result.stdout == "True\n", result.stderr
    library = next(folder.rglob("libbypass4netns-oci.so"))
    for name in "shared", "static":
        with (
            Example(folder, program=folder / name, library=library) as example,
            Container(example.spec(), program) as container,
        ):
            assert container.readline() == "True"
        example.socket.unlink(missing_ok=True)


def test_the_reference_refuses_a_function_without_a_comment(folder):
    (folder / "h").write_text("/* Does this. */\nint b4ns_a(void);\nint b4ns_b(void);\n")
    argv = [SOURCE / "man/reference.py", folder / "h", SOURCE / "man/libbypass4netns.3.in"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 1 and "b4ns_b" in result.stderr


@pytest.mark.parametrize(
    ("source", "header", "fault"),
    [
        ("lib/sys/loop.c", "model/config.h", "not of a lower layer"),
        ("lib/sys/sock.c", "sys/sock.h", None),
        ("lib/policy/address.c", "policy/rules.h", "include cycle: lib/policy/"),
        ("tools/ctl/main.c", "model/config.h", "not public"),
        ("lib/etcd/mirror.c", "common/cli.h", "not the library's"),
    ],
)
def test_the_check_of_includes(source, header, fault, folder):
    for name in "lib", "src", "tools":
        shutil.copytree(SOURCE / name, folder / name)
    with (folder / source).open("a") as file:
        file.write(f'#include "{header}"\n')
    result = subprocess.run([SOURCE / ".ci/layers", folder], capture_output=True, text=True)
    assert fault in result.stderr if fault else result.returncode == 0, result.stderr
