"""Podman's own ways to run a container."""

import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kit
import pytest
from engines import (
    DIAL,
    FAST,
    IDLE,
    SERVER,
    SPEC_ALLOW,
    WAIT_KILLABLE,
    dials,
    echoes_datagrams,
    is_free,
    knock,
    lend,
    started,
    visit,
)
from support import need, python
from testbed import engines, world
from testbed.daemon import Daemon

ON = "--annotation=bypass4netns=true"


@pytest.fixture(scope="module")
def running():
    with started("podman-crun") as engine:
        yield engine


@pytest.fixture
def podman(running):
    yield from lend(running)


@pytest.fixture
def always(podman):
    with podman.always():
        yield


@pytest.mark.parametrize(
    "flags",
    [
        "--userns=keep-id --user=0",
        "--userns=auto --network=podman",
        "--userns=keep-id --user=0 --security-opt=no-new-privileges --runtime=runc",
        "--network=slirp4netns --ulimit=core=-1:-1",
    ],
)
def test_ports_and_exec(podman, flags):
    if podman.version >= (6,):
        flags = flags.replace("slirp4netns", "pasta")
    ports = ["-p", "8080:80", "--annotation=bypass4netns.publish=8081:81"]
    podman.run(["-d", "--name=web", *ports, *flags.split()], SERVER)
    assert visit() == visit(8081) == FAST
    assert podman("exec", "web", *DIAL).stdout == "True\n"


def test_a_port_in_use_with_a_user_namespace(podman):
    with kit.listen(("::", 8080)):
        result = podman.run([ON, "--userns=keep-id", "-p", "8080:80"], IDLE, check=False)
    assert result.returncode
    assert "8080/tcp: the port is in use" in result.stderr


def test_a_port_given_both_ways(podman):
    podman.run(["-d", "-p", "8080:80", "--annotation=bypass4netns.publish=8080:80"], SERVER)
    assert visit() == FAST
    podman.clear()
    world.wait_until(lambda: not list(podman.runtime_dir.rglob("tmp/rootlessport*")), "clean-up")


def test_a_port_that_podman_picks_and_a_network_joined_later(podman):
    podman("network", "create", "later")
    podman.run(["-d", "--name=web", ON, "--network=podman", "-p", "80"], SERVER)
    port = int(podman("port", "web").stdout.rpartition(":")[2])
    assert visit(port) == FAST
    podman("network", "connect", "later", "web")
    podman("network", "disconnect", "later", "web")
    assert visit(port) == FAST


@pytest.mark.parametrize("place", ["alone", "userns", "pod"])
def test_a_client_on_the_hosts_loopback_appears_as_the_container(podman, place):
    flags = ["--network=podman", "--ip=10.88.0.77", "-p", "8080:80"]
    if place == "pod":
        podman("pod", "create", "--name=pod", *flags)
        flags = ["--pod=pod"]
    flags += ["--userns=keep-id", "--user=0"] if place == "userns" else []
    podman.run(["-d", ON, *flags], SERVER)
    assert visit(8080, "127.0.0.1") == [True, "10.88.0.77"]
    assert visit() == FAST


def test_a_container_that_is_disconnected_is_cut_off(podman):
    podman.run(["-d", "--name=web", ON, "--network=podman", "-p", "8080:80"], SERVER)
    assert visit() == FAST
    code = python(
        "sock = echoes(dial()); print(on_host(sock)); sock.settimeout(60)\n"
        "print(attempt(sock.recv, 1) or 'ended', attempt(dial))"
    )
    with podman.spawn("podman", "exec", "web", *code, stdout=subprocess.PIPE, text=True) as caller:
        assert caller.stdout.readline() == "True\n"
        podman("network", "disconnect", "podman", "web")
        ending, again = caller.stdout.readline().split()
    assert ending in ("ended", "ECONNRESET", "ECONNABORTED") and again == "ENETUNREACH"
    with world.remote():
        world.wait_until(lambda: knock(8080) is None, "the port to fall silent")
    assert knock(8080, "127.0.0.1") is None
    podman("network", "connect", "podman", "web")
    assert visit() == FAST


def test_a_default_route_to_a_sibling_on_a_second_network_is_not_skipped(podman):
    podman("network", "create", "--subnet=10.77.0.0/24", "second")
    podman.run(["-d", "--name=web", ON, "--network=podman", "--cap-add=NET_ADMIN"], IDLE)
    assert podman("exec", "web", *DIAL).stdout == "True\n"
    podman("network", "connect", "--ip=10.77.0.5", "second", "web")
    code = python("s = socket.socket(); s.settimeout(.3); attempt(s.connect, ECHO); kept(s)")
    route = "ip route flush default; ip route add default via 10.77.0.{}"
    podman("exec", "web", "sh", "-ec", route.format(99))
    podman("exec", "web", *code)
    podman("exec", "web", "sh", "-ec", route.format(1))
    assert podman("exec", "web", *DIAL).stdout == "True\n"


def test_the_hook_corrects_a_wrong_guess(podman):
    podman.run(["-d", "-p", "8081:80"], [*SERVER, ON])  # an argument of the program's
    podman.run(["-d", "-p", "8082:80", "--userns=keep-id", "--user=0"], [*SERVER, ON])
    assert visit(8081)[0] is visit(8082)[0] is False


@pytest.mark.parametrize(
    "flag", ["--hooks-dir=/none", "--conmon=/usr/bin/conmon", "--runtime=/usr/bin/crun", "--tty"]
)
def test_flags_that_take_one_of_our_ways_in(podman, flag):
    podman.run(["-d", "--name=web", ON, flag, "-p", "8080:80"], SERVER)
    assert visit() == FAST
    assert podman("exec", "web", *DIAL).stdout == "True\n"
    result = podman.run(["--annotation=bypass4netns=ture", flag], ["true"], check=False)
    assert result.returncode and "'ture'" in result.stderr


def test_a_descriptor_that_is_passed_in_arrives(podman):
    flags = ["--rm", ON, "--preserve-fds=1", *(f"--volume={one}" for one in engines.VOLUMES)]
    argv = ["podman", "run", *flags, engines.IMAGE, "sh", "-c", "echo here >&3"]
    assert podman.call("sh", "-c", '"$@" 3>&1', "sh", *argv).stdout == "here\n"


def test_the_precreate_hook_by_itself(podman):
    hook = {"path": f"{world.BIN}/b4ns-hook", "args": ["b4ns-hook", "precreate"]}
    hook = {"version": "1.0.0", "stages": ["precreate"], "when": {"always": True}, "hook": hook}
    engines.write(podman.home / "hooks/ours.json", json.dumps(hook))
    with podman.without_us():
        assert dials(podman, ON, f"--hooks-dir={podman.home}/hooks") == "True"
        flags = ["--annotation=bypass4netns=ture", f"--hooks-dir={podman.home}/hooks"]
        assert "'ture'" in podman.run(flags, ["true"], check=False).stderr


@pytest.mark.parametrize(("runtime", "takes"), [("crun", True), ("runc", False)])
def test_the_flag_against_signals_goes_to_a_runtime_that_takes_it(podman, runtime, takes):
    takes = takes or WAIT_KILLABLE in podman.call(runtime, "features").stdout
    for name, flags in ("plain", []), ("switched", [ON]):
        podman.run([f"--name={name}", f"--runtime={runtime}", *flags], DIAL)
        # Now nothing but Podman's database names the runtime.
        assert podman("start", "-a", name).stdout == f"{bool(flags)}\n"
        config = Path(podman("inspect", "-f", "{{.OCIConfigPath}}", name).stdout.strip())
        given = json.loads(config.read_text())["linux"]["seccomp"].get("flags")
        assert given == ([SPEC_ALLOW, WAIT_KILLABLE] if takes and flags else None)


def test_the_users_own_programs_and_hooks_are_still_run():
    need("podman", "crun")
    with engines.Podman() as podman:
        podman.env["XDG_CONFIG_HOME"] = str(config := podman.home / "elsewhere")
        own, used = podman.home / "it's mine", podman.home / "used"
        for name, real in ("crun", "/usr/bin/crun"), ("conmon", "/usr/bin/conmon"), ("hook", "cat"):
            engines.write(own / name, f'#!/bin/sh\necho {name} "$*" >>{used}\nexec {real} "$@"\n')
            (own / name).chmod(0o755)
        hook = {"version": "1.0.0", "stages": ["precreate"], "when": {"always": True}}
        engines.write(own / "hook.json", json.dumps(hook | {"hook": {"path": f"{own}/hook"}}))
        mine = f'hooks_dir=["{own}"]\nconmon_path=["{own}/conmon"]\n'
        mine += f'[engine.runtimes]\ncrun=["{own}/crun"]\n'
        engines.write(podman.settings, podman.settings.read_text() + mine)
        (podman.home / ".config").rename(config)
        podman.start()
        assert dials(podman, ON) == "True"
        assert all(words in used.read_text() for words in (" create ", " -b ", "hook \n"))
        assert "FAIL  podman" not in podman.call("b4nsctl", "doctor", check=False).stdout
        settings = config / "containers/containers.conf"
        settings.write_text(settings.read_text().replace(f"{own}/crun", "/usr/bin/crun"))
        assert "hides a change" in podman.call("b4nsctl", "doctor", check=False).stdout


@pytest.mark.parametrize("hidden", [False, True])
def test_a_forwarder_that_is_a_script(hidden):
    """One whose process we cannot find keeps its ports."""
    need("podman", "crun")
    with engines.Podman() as podman:
        name = "pasta" if podman.version >= (5,) else "rootlessport"
        if hidden and name != "pasta":
            pytest.skip("rootlessport is our own process")
        words = '$(echo "$@" | sed "s/--netns /--netns=/")' if hidden else '"$@"'
        real = "/usr/bin/pasta" if name == "pasta" else "/usr/lib/podman/rootlessport"
        engines.write(script := podman.home / "own" / name, f"#!/bin/sh\nexec {real} {words}\n")
        script.chmod(0o755)
        mine = f'helper_binaries_dir=["{script.parent}", "/usr/lib/podman"]'
        engines.write(podman.settings, podman.settings.read_text() + mine)
        podman.start()
        create(podman, "web", ON, "-p", "8080:80")
        podman("start", "web")
        assert visit()[0] is not hidden
        assert ("slow path" in podman.call("b4nsctl", "status").stdout) is hidden
        podman.clear()
    world.wait_until(lambda: is_free(8080), "the port to be given back")


def test_the_doctor_finds_nothing_amiss(podman):
    said = podman.call("b4nsctl", "doctor", check=False).stdout
    assert "FAIL  podman" not in said and "slow path" not in said


def test_a_later_file_that_takes_our_conmon_away(podman):
    later = podman.settings.with_name("containers.conf.d") / "zzz.conf"
    engines.write(later, '[engine]\nconmon_path = ["/usr/bin/conmon"]')
    try:
        assert "is overridden" in podman.call("b4nsctl", "setup", "podman", check=False).stderr
        assert "is overridden" in podman.call("b4nsctl", "doctor", check=False).stdout
        podman.run(["-d", ON, "-p", "8080:80"], SERVER)
        assert visit() == FAST
    finally:
        later.unlink()


def test_status_names_the_ports_of_a_forwarder_that_we_do_not_know(podman):
    if podman.version >= (6,):
        pytest.skip("slirp4netns went with Podman 6")
    flags = ["--network=slirp4netns:port_handler=slirp4netns", "-p", "8080-8081:80-81"]
    podman.run(["-d", ON, *flags], SERVER)
    assert visit(8081)[0] is False
    lines = podman.call("b4nsctl", "status").stdout.splitlines()
    assert [line.split()[5] for line in lines if "engine's own" in line] == ["[::]:80", "[::]:81"]


def test_ports_that_pesto_forwards_are_slow_and_the_doctor_says_so(podman):
    if podman.version < (6,):
        pytest.skip("pesto came with Podman 6")
    choice = podman.settings.with_name("containers.conf.d") / "pesto.conf"
    engines.write(choice, '[network]\nrootless_port_forwarder = "pasta"')
    try:
        ports = ["-p", "8080:80", "--annotation=bypass4netns.publish=8081:81"]
        podman.run(["-d", "--name=web", "--network=podman", *ports], SERVER)
        assert visit()[0] is False and visit(8081) == FAST
        assert podman("exec", "web", *DIAL).stdout == "True\n"
        assert "rootless_port_forwarder" in podman.call("b4nsctl", "doctor", check=False).stdout
        assert "[::]:80 is behind the engine's own" in podman.call("b4nsctl", "status").stdout
        podman.clear()
    finally:
        choice.unlink()


def test_a_restart_policy(podman):
    podman.run(["-d", "--name=web", ON, "--restart=always", "-p", "8080:80"], SERVER)
    assert visit() == FAST
    pid = int(podman("inspect", "-f", "{{.State.Pid}}", "web").stdout)
    os.kill(pid, signal.SIGKILL)
    world.wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "the first life to end")
    assert visit() == FAST


def test_a_pods_port_outlives_its_members(podman):
    podman("pod", "create", "--name=pod", "-p", "8080:80")
    podman.run(["-d", "--pod=pod", "--name=web", ON], SERVER)
    assert visit() == FAST
    podman("rm", "-ft0", "web")
    podman.run(["-d", "--pod=pod"], SERVER)  # it has not opted in, but only we have the port
    assert visit() == FAST
    podman("rm", "-flt0")
    podman.run(["-d", "--pod=pod", "--annotation=bypass4netns=false"], SERVER)
    assert visit()


def test_a_pod_with_an_unswitched_member_is_slow_and_says_so(podman):
    podman("pod", "create", "--name=pod", "-p", "8080:80")
    podman.run(["-d", "--pod=pod"], SERVER)
    podman.run(["-d", "--pod=pod", "--name=late", ON], IDLE)
    assert visit()[0] is False
    assert podman("exec", "late", *DIAL).stdout == "True\n"
    assert "restart the container or its pod" in podman.call("b4nsctl", "status").stdout
    assert "slow path" in podman.log
    # "pod restart" can find the port still with the last pasta: Podman's issue 23737.
    podman("pod", "stop", "pod")
    world.wait_until(lambda: is_free(8080), "the engine's forwarder to end")
    podman("pod", "start", "pod")
    assert visit() == FAST
    podman("rm", "-ft0", "late")
    podman("pod", "stop", "pod")
    podman("pod", "start", "pod")
    assert visit()[0] is False


def test_a_switched_pod_does_not_start_on_a_port_that_another_program_has(podman):
    podman("pod", "create", "--name=pod", "-p", "8080:80")
    podman.run(["-d", "--pod=pod", ON], SERVER)
    assert visit() == FAST
    podman("pod", "stop", "pod")
    world.wait_until(lambda: is_free(8080), "the port to be given back")
    with kit.listen(("::", 8080)):
        result = podman("pod", "start", "pod", check=False)
    assert result.returncode and "in use" in result.stderr


def test_a_container_that_joins_a_switched_one(podman):
    podman.run(["-d", "--name=first", ON, "-p", "8080:80"], IDLE)
    podman.run(["-d", "--name=second", "--network=container:first"], SERVER)
    assert visit() == FAST
    podman("rm", "-ft0", "second")


@pytest.mark.usefixtures("always")
def test_always(podman):
    podman("pod", "create", "--name=pod", "-p", "8080:80")
    podman.run(["-d", "--pod=pod"], SERVER)
    assert visit() == FAST
    assert dials(podman) == "True"
    assert dials(podman, "--annotation=bypass4netns=false") == "False"
    assert dials(podman, "--network=host") == "False"  # its own network is the host's


@pytest.mark.usefixtures("always")
def test_always_takes_nothing_away(podman):
    rule = {"names": ["getpgid"], "action": "SCMP_ACT_ERRNO"}
    profile = podman.home / "ring.json"
    engines.write(profile, json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    # With no entries, the kernel's own io_uring_setup fails with another error than ours.
    code = python("print(attempt(raw, 'syscall', 425, 0, 0) == 'ENOSYS', on_host(dial()))")
    for flag in "--privileged", "--cap-add=NET_RAW", f"--security-opt=seccomp={profile}":
        with podman.without_us():
            plain = podman.run(["--rm", flag], code).stdout
        assert podman.run(["--rm", flag], code).stdout == plain
    assert podman.run(["--rm", "--privileged", ON], code).stdout == "True True\n"
    create(podman, "vpn", "--cap-add=NET_ADMIN", "-p", "8080:80")
    podman("start", "vpn")
    assert visit()[0] is False
    assert "--always does not switch it" in podman.call("b4nsctl", "status", "vpn").stdout


@pytest.mark.usefixtures("always")
def test_a_pod_with_a_member_that_can_write_rules_leaves_its_ports_to_the_engine(podman):
    podman("pod", "create", "--name=first", "-p", "8081:80")
    podman.run(["-d", "--pod=first", "--cap-add=NET_ADMIN"], SERVER)
    assert visit(8081)[0] is False
    podman("pod", "create", "--name=later", "-p", "8080:80")
    podman.run(["-d", "--pod=later", "--name=web"], SERVER)
    podman.run(["-d", "--pod=later", "--cap-add=NET_ADMIN"], IDLE)
    assert visit() == FAST
    podman("pod", "stop", "later")
    podman("start", "web")
    assert visit()[0] is False
    assert "a container in its network" in podman.call("b4nsctl", "status", "later").stdout


def under_a_filter(podman, how, *argv):
    """Run a command under a filter that has a listener, or that refuses signals to a pidfd."""
    script = f"""
refusal = [(0x20, 0, 0, 0), (0x15, 0, 1, 424), (6, 0, 0, 0x50000 | errno.EACCES)]
code = [*refusal * ({how!r} == "signals"), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in code))
number = {{"x86_64": 317, "aarch64": 277}}[os.uname().machine]
program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
raw("syscall", number, 1, 8 * ({how!r} == "listener"), program)
os.setgroups([]), os.setgid({world.UID}), os.setuid({world.UID})
if os.fork() == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
os._exit(os.waitstatus_to_exitcode(os.wait()[1]))"""
    script = (
        f"import sys; sys.path[0] = {os.path.dirname(kit.__file__)!r}\nfrom kit import *{script}"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with podman.spawn("python3", "-SBc", script, *argv, user=0, **pipes) as process:
        said = process.communicate(timeout=120)[0]
    return process.returncode, said


def create(podman, name, *flags):
    volumes = [f"--volume={one}" for one in engines.VOLUMES]
    podman("create", f"--name={name}", *flags, *volumes, engines.IMAGE, *SERVER)


def test_under_another_seccomp_listener_a_container_starts_on_the_slow_path(podman):
    assert dials(podman, ON) == "True"
    create(podman, "web", ON, "-p", "8080:80")
    assert under_a_filter(podman, "listener", "podman", "start", "web") == (0, "web\n")
    assert visit()[0] is False
    assert "under a seccomp listener" in podman.call("b4nsctl", "status", "web").stdout
    assert "FAIL  kernel" in under_a_filter(podman, "listener", "b4nsctl", "doctor")[1]
    create(podman, "guarded", "--annotation=bypass4netns.deny=::/0")
    status, said = under_a_filter(podman, "listener", "podman", "start", "guarded")
    assert status and "cannot be enforced" in said


def test_the_forwarder_gives_up_its_ports_without_a_signal(podman):
    """AppArmor lets none of Podman's reach pasta on Ubuntu."""
    assert dials(podman, ON) == "True"
    create(podman, "web", ON, "-p", "8080:80", "-p", "8080:80/udp")
    assert under_a_filter(podman, "signals", "podman", "start", "web") == (0, "web\n")
    assert visit() == FAST
    world.wait_until(lambda: echoes_datagrams(8080), "the UDP port")
    podman("rm", "-ft0", "web")
    udp = socket.socket(type=socket.SOCK_DGRAM)
    with udp:
        world.wait_until(lambda: kit.attempt(udp.bind, ("", 8080)) is None, "the forwarder to end")


def test_the_doctor_says_why_a_real_container_is_not_switched(podman):
    def says(*flags):
        podman.stop_daemon()
        with Daemon(*flags, listener=podman.runtime_dir / "bypass4netns.sock"):
            return podman.call("b4nsctl", "doctor", check=False).stdout.partition("switching:")

    before, _, finding = says(f"--ignore={kit.HOST}")
    assert before.endswith("FAIL  ") and "take the address out of the setting ignore" in finding
    before, _, finding = says(f"--deny={kit.HOST}")
    assert before.endswith("ok    ") and "outbound was not tried" in finding


def test_an_image_cannot_open_a_port(podman):
    image = "localhost/greedy:1"
    podman.load(image, {"bypass4netns.publish": "8080:80"})
    result = podman.run(["-d"], IDLE, check=False, image=image)
    assert is_free(8080)
    assert not result.returncode or "the image has the annotation" in result.stderr
    flags = ["--annotation=bypass4netns=0", f"--annotation=bypass4netns.deny={kit.REMOTE}"]
    podman.run(["-d", "--name=greedy", *flags], IDLE, image=image)
    assert is_free(8080) and podman("exec", "greedy", *DIAL).stdout == "EACCES\n"


def test_a_new_user_namespace_gets_a_new_daemon(podman):
    podman.stop_daemon()
    assert dials(podman, ON) == "True"
    podman("system", "migrate")
    assert dials(podman, ON) == "True"


def test_no_container_opts_out_of_the_daemons_rules():
    with started("podman-crun") as podman:
        podman.call("b4nsctl", "setup", "podman", "--always")
        podman.stop_daemon()
        with Daemon(f"--deny={kit.REMOTE}", listener=podman.runtime_dir / "bypass4netns.sock"):
            assert dials(podman, "--annotation=bypass4netns=false") == "EACCES"


def test_containers_that_start_at_once_share_one_daemon():
    with started("podman-crun") as podman, ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: dials(podman, ON), range(3))) == ["True"] * 3


def test_systemd_starts_the_daemon_where_it_can():
    need("systemctl")
    with started("podman-crun") as podman, podman.under_systemd():
        assert dials(podman, ON) == "True"
        podman.call("systemctl", "--user", "is-active", "bypass4netns.service")


def test_the_annotation_for_udp_brings_its_traps(podman):
    code = python("s = socket.socket(type=2); s.sendto(b'x', ECHO); print(on_host(s))")
    assert podman.run(["--annotation=bypass4netns.udp=all"], code).stdout == "True\n"


@pytest.mark.parametrize("traps", ["false", "true"])
def test_tcp_options_are_trapped_only_for_a_daemon_that_uses_that(traps):
    code = python(
        "sock = dial(('10.96.0.1', 443)); print(sock.getsockopt(1, socket.SO_DOMAIN), flush=True)\n"
        "for _ in range(500): sock.setsockopt(6, socket.TCP_NODELAY, 1)\n"
        "print(flush=True); time.sleep(1000)"
    )
    with started("podman-crun") as podman, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{podman.home}/server.sock"), os.chmod(path, 0o777), server.listen()
        flags = f"--redirect=10.96.0.1:443=unix:{path}", f"--tcp-traps={traps}"
        with Daemon(*flags, listener=podman.runtime_dir / "bypass4netns.sock") as daemon:
            podman.run(["-d", "--name=caller", ON], code)
            world.wait_until(lambda: podman("logs", "caller").stdout.count("\n") == 2, "it", 60)
            family = int(podman("logs", "caller").stdout)
            calls = daemon.ask("GET", "containers/caller")[1]["counters"]["calls"]
            podman.clear()
    expected = (socket.AF_UNIX, True) if traps == "true" else (socket.AF_INET, False)
    assert (family, calls > 500) == expected


def test_ports_that_stay_with_the_engine(podman):
    podman.run(["-d", "--annotation=bypass4netns.ignore-bind=true", "-p", "8080:80"], SERVER)
    podman.run(["-d", ON, "-p", "[::]:8081:80"], SERVER)
    podman("network", "create", "--internal", "closed")
    podman.run(["-d", ON, "--network=closed", "-p", "8082:80"], SERVER)
    assert visit()[0] is visit(8081, kit.HOST6)[0] is visit(8082)[0] is False
    assert "publish it on IPv4 too" in podman.call("b4nsctl", "status").stdout


def test_the_rest_of_the_configuration_is_untouched(podman):
    value = '\x1b\u2028"}\\<\U0001f600'
    rule = {"names": ["getpgid"], "action": "SCMP_ACT_ERRNO"}
    rule["args"] = [{"index": 0, "value": 2**64 - 1, "op": "SCMP_CMP_NE"}]
    profile = podman.home / "profile.json"
    engines.write(profile, json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    code = python("print(json.dumps([os.getenv('V'), attempt(os.getpgid, 0), on_host(dial())]))")
    for flags in [], [ON]:
        result = podman.run([f"--env=V={value}", f"--security-opt=seccomp={profile}", *flags], code)
        assert json.loads(result.stdout) == [value, "EPERM", bool(flags)]


TALK = """
def talk(address, rounds, size):
    with switched(dial(address)) as sock:
        for _ in range(rounds):
            sock.sendall(bytes(size)), sock.recv(size, socket.MSG_WAITALL)
"""
TALKER = """
odd = listen(("0.0.0.0", 81))
odd.setsockopt(socket.SOL_SOCKET, socket.SO_DONTROUTE, 1)  # which a host socket cannot take
serve(listen()), serve(odd), print("ready"), time.sleep(999)
"""


def test_totals_are_within_a_hundredth(podman):
    podman.run(["-d", ON, "--name=web", "-p", "8080:80", "-p", "8081:81"], python(TALKER))
    world.wait_until(lambda: "ready" in podman("logs", "web").stdout, "the servers")

    def do(line):
        podman("exec", "web", *python(TALK + line))

    def call(port):
        with world.remote(), kit.dial((kit.HOST, port)) as sock:
            for _ in range(100):
                sock.sendall(bytes(10000)), sock.recv(10000, socket.MSG_WAITALL)

    def count():
        result = podman.call("b4nsctl", "stats", "--no-stream", "--json", "web")
        return json.loads(result.stdout)["containers"][0]["counters"]

    for work, names in [
        (lambda: do("talk(ECHO, 100, 10000)"), ("sent", "received")),
        (lambda: do("[talk(ECHO, 1, 2000) for _ in range(500)]"), ("sent", "received")),
        (lambda: do("talk(ECHO6, 100, 10000)"), ("sent", "received")),
        (lambda: call(8080), ("sent", "received")),
        (lambda: call(8081), ("relaySent", "relayReceived")),
    ]:
        before = count()
        work()
        world.wait_until(lambda: count()["open"] == 0, "the connections to end")
        after = count()
        assert all(after[name] - before[name] == pytest.approx(10**6, rel=0.01) for name in names)
    assert "\nweb " in podman.call("b4nsctl", "stats", "--no-stream").stdout
    assert "web " in podman.log


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_rules_are_in_place_before_a_program_starts(podman, runtime):
    flags = ["--annotation=bypass4netns.deny=lan", f"--runtime={runtime}", f"-v={world.BIN}:/b"]
    for _ in range(2):
        assert podman.run(flags, ["/b/probe-hasty"]).stdout == "EPERM\n"


def test_the_lan_is_closed_and_the_containers_own_network_is_not(podman):
    podman.run(
        ["-d", "--network=podman", "--ip=10.88.0.77"], python("serve(listen()); time.sleep(99)")
    )
    rules = ["--annotation=bypass4netns.deny=lan", f"--annotation=bypass4netns.allow={kit.HOST}:1"]
    assert (
        podman.run(
            [*rules, "--network=podman"],
            python("""
fails("EPERM", datagram().sendto, b"x", ("192.168.1.1", 9))
fails("EACCES", dial, (HOST, 2)), fails("ECONNREFUSED", dial, (HOST, 1))
fails("EACCES", dial, (GATEWAY, 2))
eventually(lambda: attempt(visit, "10.88.0.77", 80), "hello"), switched(echoes(dial()))
print("works")"""),
        ).stdout
        == "works\n"
    )


def test_a_container_gets_only_the_traps_that_it_needs(podman):
    def list_traps(*flags):
        podman.run(["-d", "--name=web", ON, *flags], IDLE)
        path = podman("inspect", "--format={{.OCIConfigPath}}", "web").stdout.strip()
        profile = json.loads(Path(path).read_text())["linux"]["seccomp"]
        podman.clear()
        return {n for r in profile["syscalls"] if "NOTIFY" in r["action"] for n in r["names"]}

    assert list_traps("--network=none") == list_traps("--network=host") == set()
    least = list_traps()
    assert list_traps("-p", "8080:80") - least == {"accept", "accept4", "getpeername"}
    assert list_traps("--annotation=bypass4netns.deny=lan") - least == {"execve"}
