"""What is installed around the programs: the packages, and bash completion."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import SANITIZED, SOURCE, need, python, run, supervised
from testbed import world

PROGRAMS = sorted(
    path.name for path in world.BIN.iterdir() if re.match("b4ns(?!-load)|bypass4netns", path.name)
)


def files_of(prefix):
    found = (path for path in prefix.rglob("*") if not path.is_dir())
    return {path.name.removesuffix(".gz") for path in found if path.parent != world.BIN}


def snapshot():
    folders = [path for path in SOURCE.iterdir() if not path.name.startswith(("build", "."))]
    paths = [*SOURCE.iterdir(), *(path for folder in folders for path in folder.rglob("*"))]
    return {path: path.is_file() and path.stat().st_mtime_ns for path in paths}


@pytest.mark.rebuilds
@pytest.mark.skipif(SANITIZED, reason="makes a build of its own, so once is enough")
def test_the_debian_package(folder, scale):
    need("dpkg-buildpackage", "dh")
    before = snapshot()
    env = os.environ | {"DEB_BUILD_OPTIONS": scale("noopt", "")}
    package = subprocess.check_output([SOURCE / "tools/make-deb", folder], env=env, text=True)[:-1]
    assert snapshot() == before
    world.sh(f"dpkg-deb --extract {package} {folder}/root")
    prefix = folder / "root/usr"
    assert sorted(os.listdir(prefix / "bin")) == PROGRAMS
    assert files_of(world.PREFIX) <= files_of(prefix)

    depends = world.sh(f"dpkg-deb --field {package} Depends")
    for library in "libglib2.0", "libjson-glib", "libseccomp2", "libmnl0", "libcap2":
        assert re.search(rf"\b{library}\S* \(>= ", depends)
    assert "bypass4netns" not in depends
    world.sh(f"apt-get --simulate --no-install-recommends install {package}")

    # Neither an upgrade nor a removal may end a daemon that containers depend on.
    world.sh(f"dpkg-deb --control {package} {folder}/control")
    for script in (folder / "control").glob("p*"):
        assert not re.search(r"(?m)^[^#\n]*\b(stop|restart|kill)\b", script.read_text()), script

    libraries = next(prefix.rglob("libbypass4netns.so.0")).parent
    env = {"LD_LIBRARY_PATH": str(libraries)}
    assert str(libraries) in run("ldd", prefix / "bin/b4ns-run", env=env).stdout
    for launcher in "b4ns-run", "b4ns-trace":
        result = run(prefix / "bin" / launcher, *python("print(on_host(echoes(dial())))"), env=env)
        assert result.stdout == "True\n", result.stderr


@pytest.mark.rebuilds
@pytest.mark.skipif(SANITIZED, reason="makes a build of its own, so once is enough")
def test_the_rpm(folder, scale):
    if scale(True, False):
        pytest.skip("only with --full")
    need("rpmbuild", "rpm2cpio", "cpio")
    before = snapshot()
    env = os.environ | {"RPM_OPT_FLAGS": "-O0"}
    package = subprocess.check_output([SOURCE / "tools/make-rpm", folder], env=env, text=True)[:-1]
    assert snapshot() == before
    world.sh(f"cd {folder}; rpm2cpio {package} | cpio --quiet -id; chmod -R a+rX usr")
    assert sorted(os.listdir(folder / "usr/bin")) == PROGRAMS
    assert files_of(world.PREFIX) <= files_of(folder / "usr")
    needs = world.sh(f"rpm -qp --requires {package}")
    for name in "glib2 >= 2.68", "json-glib >= 1.6", "libseccomp.so.2", "libmnl.so.0":
        assert name in needs
    assert not world.sh(f"rpm -qp --scripts {package}")

    env = {"LD_LIBRARY_PATH": str(next(folder.rglob("libbypass4netns.so.0")).parent)}
    result = run(folder / "usr/bin/b4ns-run", *python("print(on_host(echoes(dial())))"), env=env)
    assert result.stdout == "True\n", result.stderr


@pytest.mark.rebuilds
@pytest.mark.skipif(SANITIZED, reason="makes a build of its own, so once is enough")
def test_it_compiles_and_links_with_musl(folder, scale):
    """Debian has the other libraries for glibc only, so the programs cannot be run."""
    if scale(True, False):
        pytest.skip("only with --full")
    need("musl-gcc")
    multiarch = world.sh("gcc -print-multiarch").strip()
    (folder / "sys").mkdir()
    (folder / "sys/capability.h").symlink_to("/usr/include/sys/capability.h")
    for name in "linux", "asm-generic", "libmnl", "seccomp.h", "seccomp-syscalls.h":
        (folder / name).symlink_to(f"/usr/include/{name}")
    for name in "asm", "curl":
        (folder / name).symlink_to(f"/usr/include/{multiarch}/{name}")
    world.sh(f"""export CC=musl-gcc CFLAGS='-idirafter {folder}' LDFLAGS=-Wl,--allow-shlib-undefined
        export PKG_CONFIG_SYSTEM_INCLUDE_PATH=/usr/include:/usr/include/{multiarch}
        meson setup --buildtype=plain -Dwerror=true -Dtests=false {folder}/build {SOURCE} >&2
        meson compile -C {folder}/build >&2""")
    assert "ld-musl" in world.sh(f"readelf -l {folder}/build/src/bypass4netns")


def test_the_apparmor_profile_is_put_only_where_apparmor_can_read_it():
    """/etc is the testbed's own copy."""
    scripts, link = SOURCE / "tools/debian", Path("/etc/apparmor.d/bypass4netns")
    configure = f"PATH=/usr/bin; aa-enabled() {{ false; }}; . {scripts}/postinst"
    world.sh("rm -rf /etc/apparmor.d; mkdir -p /etc/apparmor.d/abi")
    for version in "3.0", "4.0", "4.0":
        world.sh(f"touch /etc/apparmor.d/abi/{version}; bash -c '{configure}'")
        assert link.is_symlink() == (version == "4.0")
    assert (world.PREFIX / link.readlink().relative_to("/usr")).exists()
    world.sh(f"sh {scripts}/postrm upgrade; test -L {link}; sh {scripts}/postrm remove")
    assert not link.is_symlink()


def test_with_dnf_what_is_missing_is_installed_by_its_fedora_name(folder):
    """dnf and rpm are stand-ins here."""
    (folder / "dnf").write_text('#!/bin/sh\necho "dnf $*"')
    (folder / "rpm").write_text('#!/bin/sh\n[ "$4" = gcc ]')
    for name in "dnf", "rpm":
        (folder / name).chmod(0o755)
    for name in "dirname", "grep":
        (folder / name).symlink_to(shutil.which(name))
    script = f'source {SOURCE}/tools/setup.sh; install_packages "${{BUILD_PACKAGES[@]}}" iproute2'
    said = world.sh(f"PATH={folder} /bin/bash -ec '{script}' 2>&1").splitlines()[-1].split()
    assert said[:2] == ["dnf", "install"] and "gcc" not in said
    assert {"glib2-devel", "libmnl-devel", "meson", "iproute-tc"} <= set(said)
    assert not [name for name in said if name.endswith("-dev")]


def complete(line, cwd="/"):
    """What a real interactive bash offers at the end of the line."""
    if not Path(script := "/usr/share/bash-completion/bash_completion").exists():
        need("bash-completion")
    # The keys insert all completions, and then put echo before the line.
    keys = f"source {script}\n{line}\x1b*\x01echo \n"
    env = {"XDG_DATA_DIRS": f"{world.PREFIX}/share:/usr/share", "TERM": "dumb", "HISTFILE": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    bash = world.spawn(["bash", "--norc", "-i"], env, cwd=cwd, start_new_session=True, **pipes)
    output, errors = bash.communicate(keys.encode(), 60)
    assert not re.search(rb"bash: (?!cannot set terminal|no job control)", errors), errors
    typed = re.sub(r"[^ =]*$", "", line)
    return sorted(output.decode().strip().removeprefix(typed.strip()).split())


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_programs_flags_are_completed(program):
    listed = re.findall(
        r"^  (?:-., )?(--[\w-]+(?:=(?![a-z]+ ))?)", run(program, "--help").stdout, re.M
    )
    assert "--version" in listed and complete(f"{program} --") == sorted(listed)


@pytest.mark.parametrize(
    "line, offered",
    [
        ("b4ns-run --network=", "auto none pasta slirp4netns"),
        ("b4ns-run --network p", "pasta"),
        ("b4ns-run -p ", ""),
        ("b4ns-run -p 8080:80 --network=pasta -- b4ns-seccomp-gen --format=d", "docker"),
        ("b4ns-trace --json b4ns-sec", "b4ns-seccomp-gen"),
        ("b4ns-trace -o no", "notes"),
        ("b4ns-seccomp-gen --base=no", "none notes"),
        ("bypass4netns --udp=", "all"),
        ("bypass4netns --strict=a", "always auto"),
        ("b4nsctl s", "setup stats status"),
        ("b4nsctl setup ", "docker kubernetes nerdctl podman"),
        ("b4nsctl setup podman --al", "--always"),
        ("b4nsctl status --j", "--json"),
    ],
)
def test_values_and_commands_are_completed(line, offered, folder):
    (folder / "notes").touch()
    assert complete(line, folder) == offered.split()


def test_running_containers_are_completed():
    with supervised(["sleep", "1000"]) as box:
        line = f"b4nsctl publish --listener={box.daemon.listener} "
        assert complete(line) == [box.name]
