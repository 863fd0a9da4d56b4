"""The library inside other programs: crun's plugin, GLib, Go and meson, and the ABI that they need."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import kit
import pytest
from abi import guard
from support import BUILD, COMPILER_ENV, SANITIZED, SOURCE, converse, need, python, run
from testbed import world
from testbed.container import Container, Spec

PLUGIN = next(world.PREFIX.rglob("crun.so"))
LIBRARY = PLUGIN.parent.parent / "libbypass4netns.so"
# A program that is not sanitized itself must load the sanitizer first.
HOSTING = {}
if SANITIZED:
    HOSTING["LD_PRELOAD"] = re.search(r"/\S*libasan\S*", world.sh(f"ldd {PLUGIN}"))[0]
    # crun has leaks of its own. With one caller to a stack, the plugin's are not taken for those.
    (known := world.ROOT / "crun-leaks").write_text("leak:memfd:crun\nleak:/usr/bin/crun\n")
    HOSTING["LSAN_OPTIONS"] = f"suppressions={known}:print_suppressions=0:malloc_context_size=2"

# A blocking connect is held and a sidecar is relayed, so both need the context dispatched.
EVERYTHING = """
server = switched(serve(listen()))
switched(echoes(dial())), switched(echoes(dial(ECHO6)))
reachable(), reachable("127.0.0.1", 80, "sidecar")
fails("ECONNREFUSED", dial, REFUSED), fails("ECONNREFUSED", dial, ("127.0.0.1", PRIVATE_PORT))

slow = socket.socket(); slow.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 200000))
fails("EINPROGRESS", slow.connect, SILENT), switched(slow)

with_company()  # now a credential helper makes the calls on UNIX sockets
local = socket.socket(socket.AF_UNIX); local.bind("/tmp/s"); local.listen(); serve(local)
client = socket.socket(socket.AF_UNIX); client.connect("/tmp/s"); echoes(client)

import select
for _ in range(20):  # descriptor numbers that the supervisor uses too
    early, waiter = socket.socket(), select.epoll(); waiter.register(early, select.EPOLLIN)
    early.connect(ECHO); switched(early).send(b"x"); same(len(waiter.poll(30)), 1)
    waiter.unregister(early); early.detach()
finish("done"); input()
"""


def generate(*flags):
    return json.loads(run("b4ns-seccomp-gen", "--base=none", *flags).stdout)


def plugged(*flags, **settings):
    annotations = {f"bypass4netns.{key}": value for key, value in settings.items()}
    annotations["run.oci.seccomp.plugins"] = str(PLUGIN)
    return Spec(profile=generate("--listener=none", *flags), annotations=annotations)


class Foreground(Container):
    """A container under "crun run", which is both of the usual steps."""

    def command(self, *argv):
        return ["crun", "run", *argv]

    def _must(self, verb, *argv, **options):
        if verb == "create":
            self.crun = world.spawn(self.command(*argv), HOSTING, **options)
            self._cleanup.callback(self._finish)
            pid_file = self.bundle / "pid"
            world.wait_until(lambda: kit.attempt(pid_file.read_text).isdigit(), "crun run", 60)

    def _finish(self):
        if self.crun.poll() is None:
            kit.attempt(os.kill, self.pid, signal.SIGKILL)
        self.crun.wait(60)


def test_the_plugin_switches_holds_and_relays():
    with Foreground(plugged(publish="8080:80"), python(EVERYTHING + "sys.exit(7)")) as box:
        assert converse(box) == "done"
        box.say("")
        assert (box.crun.wait(60), box.errors) == (7, "")


def is_at_rest(pid):
    """Whether every thread has the plugin's alarm blocked."""
    statuses = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    masks = [int(re.search(r"SigBlk:\s*(\w+)", status)[1], 16) for status in statuses]
    return all(mask >> (signal.SIGRTMAX - 1) for mask in masks)


def test_the_plugin_reads_metadata_and_leaves_crun_its_calls_and_signals():
    spec = plugged(f"--metadata=--ignore={kit.FAR_ECHO[0]}/32")
    spec.profile["syscalls"].append({"names": ["swapoff"], "action": "SCMP_ACT_NOTIFY"})
    script = """import signal
switched(echoes(dial())), kept(echoes(dial(FAR_ECHO))), fails("ENOTSUP", raw, "swapoff", None)
signals = signal.SIGUSR1, signal.SIGALRM, signal.SIGRTMAX
signal.pthread_sigmask(signal.SIG_BLOCK, signals); print(signal.sigpending())
for _ in signals: print(int(signal.sigwait(signals)))"""
    with Foreground(spec, python(script)) as box:
        assert box.readline() == "set()"
        for number in signal.SIGUSR1, signal.SIGALRM, signal.SIGRTMAX:
            world.wait_until(lambda: is_at_rest(box.crun.pid), "crun to rest")
            box.crun.send_signal(number)
            assert box.readline() == str(int(number))
        assert box.crun.wait(60) == 0


def test_the_guard_against_blocking_calls_works_with_every_signal_blocked():
    result = run("probe-alarm", timeout=60)
    assert result.returncode == 0, result.stderr


def test_an_exec_under_the_plugin_is_switched_and_leaves_the_ports_to_crun_run():
    script = """switched(echoes(dial())), echoes(dial(("127.0.0.1", 80)))
with_company(); local = socket.socket(socket.AF_UNIX); local.bind("/tmp/s"); local.listen()
client = socket.socket(socket.AF_UNIX); client.connect("/tmp/s")
peer = struct.unpack("3i", local.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
print(peer[0] == os.getpid())"""
    server = python("server = switched(serve(listen())); print(); input()")
    with Foreground(plugged(publish="8080:80"), server) as box:
        box.readline()
        result = run("crun", "exec", box.name, *python(script), env=HOSTING)
        assert (result.stdout, result.stderr) == ("True\n", "")


@pytest.mark.parametrize(
    "settings, words",
    [
        # Not a bad number: glib translates that error, and gettext hangs under a preloaded ASan.
        ({"switch": "maybe"}, "maybe"),
        ({"strict": "never"}, "not taken from an annotation"),
        ({"pubilsh": "8080:80"}, "pubilsh"),
        ({"publish": f"127.0.0.1:{kit.PRIVATE_PORT}:80"}, "in use"),
    ],
)
def test_a_bad_setting_ends_crun_run(settings, words):
    class Refused(Foreground):
        def readline(self):
            status = self.crun.wait(60)
            world.wait_until(lambda: not Path(f"/proc/{self.pid}").exists(), "the container's end")
            raise ChildProcessError(f"{status} {self.errors}")

    with pytest.raises(ChildProcessError, match=f"^1 bypass4netns: error: .*{words}"):
        Refused(plugged(**settings), ["sleep", "1000"])


def test_a_context_is_in_one_cluster_at_a_time():
    code = f"""
lib, context = ctypes.CDLL("{LIBRARY}"), ctypes.c_void_p()
lib.b4ns_cluster_new.restype = type("Cluster", (ctypes.c_void_p,), {{}})
lib.b4ns_context_new(ctypes.byref(context))
first, second = (lib.b4ns_cluster_new(context) for _ in range(2))
for cluster in first, second:
    lib.b4ns_cluster_set(cluster, b"multinode-etcd-address", REMOTE.encode())
    lib.b4ns_cluster_set(cluster, b"multinode-host-address", HOST.encode())
same([lib.b4ns_cluster_start(cluster) for cluster in (first, second)], [0, -errno.EBUSY])
lib.b4ns_cluster_free(first)
same(lib.b4ns_cluster_start(second), 0)
os._exit(0)
"""
    result = run(*python(code), env=HOSTING)
    assert result.returncode == 0, result.stderr


def test_the_plugin_exports_only_what_crun_looks_up():
    listing = world.sh(f"nm -D --defined-only {PLUGIN}")
    assert sorted(line.split()[-1] for line in listing.splitlines()) == [
        f"run_oci_seccomp_notify_{name}" for name in ("handle_request", "start", "stop", "version")
    ]


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_the_glib_example(runtime, folder):
    need(runtime)
    program = shutil.copy(BUILD / "tools/examples/glib-monitor", folder)
    Path(program).chmod(0o755)
    argv = [program, folder / "socket", "publish", "8080:80"]
    env = {"LD_LIBRARY_PATH": str(LIBRARY.parent)}
    monitor = world.spawn(argv, env, stdout=subprocess.PIPE, text=True)
    try:
        assert monitor.stdout.readline() == "listening\n"
        spec = Spec(runtime=runtime, profile=generate(f"--listener={folder}/socket"))
        with Container(spec, python(EVERYTHING)) as box:
            assert converse(box) == "done"
            assert box.exec(*python("switched(echoes(dial()))")).wait(60) == 0
        assert monitor.communicate(timeout=60)[0] == "switched 25 connections\n"
        assert monitor.returncode == 0
    finally:
        monitor.kill()


@pytest.mark.skipif(SANITIZED, reason="pkg-config does not name the sanitizer's library")
def test_a_go_program_supervises_a_container(folder):
    need("go", "gcc", "pkg-config")
    for path in (LIBRARY.parent / "pkgconfig").iterdir():
        text = re.sub(r"(?m)^prefix=.*", f"prefix={world.PREFIX}", path.read_text())
        (folder / path.name).write_text(text)
    env = COMPILER_ENV | {"CGO_ENABLED": "1", "PKG_CONFIG_PATH": str(folder)}
    source = next(world.PREFIX.rglob("supervise.go"))
    subprocess.run(["go", "build", "-o", folder / "supervise", source], env=env, check=True)
    (folder / "supervise").chmod(0o755)

    class UnderGo(Foreground):
        def command(self, bundle, *flags):
            return [folder / "supervise", self.bundle, self.name, *flags[:-1]]

    spec = Spec(annotations={"bypass4netns.publish": "8080:80"})
    with UnderGo(spec, python(EVERYTHING + "sys.exit(7)")) as box:
        assert converse(box) == "done"
        assert box.exec(*python("switched(echoes(dial()))")).wait(60) == 0
        box.say("")
        assert (box.crun.wait(60), box.errors) == (7, "")
    assert not list(world.RUNTIME_DIR.glob("bypass4netns-*"))


@pytest.mark.rebuilds
@pytest.mark.skipif(SANITIZED, reason="makes a build of its own, so once is enough")
def test_it_is_a_meson_subproject(folder):
    need("meson", "gcc")
    (folder / "subprojects").mkdir(), (folder / "subprojects/bypass4netns").symlink_to(SOURCE)
    (folder / "main.c").write_text("#include <bypass4netns.h>\nint main() { b4ns_version(); }")
    (folder / "meson.build").write_text("""project('own', 'c')
executable('own', 'main.c', dependencies: dependency('bypass4netns'))
dependency('bypass4netns-oci')""")
    world.sh(f"cd {folder} && meson setup --buildtype=plain b && ninja -C b own && b/own")


@pytest.fixture
def abi():
    need("abidiff", "gcc")
    if platform.machine() != "x86_64":
        pytest.skip("the baseline is x86-64's")
    return guard.HEADER.read_text(), *guard.read_exports(LIBRARY)


def test_the_abi_is_the_baselines(abi):
    assert not guard.find_breaks(*abi)


def test_the_abi_may_grow(abi):
    header, soname, versions = abi
    header = re.sub(r"(enum b4ns_reason \{[^}]*)", r"\1 B4NS_REASON_NEW,", header)
    header += "enum b4ns_new { B4NS_NEW };\nint b4ns_new(enum b4ns_new what);\n"
    assert not guard.find_breaks(header, soname, versions | {"b4ns_new": "NEXT"})


@pytest.mark.parametrize(
    "old, new, named",
    [
        ("int b4ns_filter_load(void)", "int b4ns_filter_load(int flags)", "b4ns_filter_load"),
        ("uint64_t b4ns_socket_get_cookie", "uint32_t b4ns_socket_get_cookie", "get_cookie"),
        ("config_unref(struct b4ns_config", "config_unref(struct b4ns_socket", "config_unref"),
        ("(*b4ns_store_fn)(const char *name,", "(*b4ns_store_fn)(", "set_store"),
        ("B4NS_REASON_LOCAL,", "B4NS_REASON_NEW, B4NS_REASON_LOCAL,", "B4NS_REASON_LOCAL"),
        ("B4NS_PORT_IDLE,", "B4NS_PORT_IDLE = 1,", "B4NS_PORT_IDLE"),
        ("B4NS_POLLFDS_MAX 16", "B4NS_POLLFDS_MAX 17", "B4NS_POLLFDS_MAX"),
    ],
)
def test_a_changed_header_is_a_break(old, new, named, abi):
    header, *rest = abi
    assert named in guard.find_breaks(header.replace(old, new), *rest)


def test_a_lost_symbol_is_a_break(abi):
    header, soname, versions = abi
    assert "b4ns_version" in guard.find_breaks(header, soname, versions | {"b4ns_version": "NEXT"})
    del versions["b4ns_version"]
    assert "b4ns_version" in guard.find_breaks(header, soname, versions)
