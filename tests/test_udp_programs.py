"""Real programs on UDP, and in standalone mode. With no stack at all, only switching gets out."""

import contextlib
import json
import subprocess

import kit
import pytest
from support import COMPILER_ENV, QUIET, assert_one_line, need, python, run, supervised
from testbed import world
from testbed.networks import running

NAME = "far.test"
STANDALONE = ["b4ns-run", "--standalone", "--"]
WITH_MUSL = """#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
int main(int argc, char **argv) {
    struct addrinfo hints = { AI_ADDRCONFIG, AF_INET }, *found;
    if (argc < 2 || getaddrinfo(argv[1], 0, &hints, &found)) return 1;
    puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr));
}"""
WITH_GO = """package main
import ("fmt"; "net"; "os")
func main() { found, err := net.LookupHost(os.Args[1]); fmt.Println(found, err) }"""


def dnsmasq(*flags):
    usual = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/test/".split()
    return ["dnsmasq", *usual, f"--host-record={NAME},{kit.REMOTE}", *flags]


def dig(server, port=53, *flags):
    return ["dig", "+short", "+time=1", "+tries=10", *flags, f"@{server}", "-p", port, NAME]


@contextlib.contextmanager
def server(argv, listing):
    """listing is for ss, to see that it is up."""
    with running(world.spawn(argv, **QUIET, user=0)):
        world.wait_until(lambda: world.sh(f"ss -Hn {listing}"), argv[0])
        yield


@pytest.fixture
def resolver():
    """As systemd-resolved is, on the host's loopback."""
    need("dnsmasq")
    with server(dnsmasq("--listen-address=127.0.0.53", "--bind-interfaces"), "-tl sport = :53"):
        yield


def build_resolver(kind, folder):
    if kind == "glibc":
        return ["getent", "ahostsv4"]  # with AI_ADDRCONFIG
    if kind == "dig":
        return ["dig", "+short"]
    if kind == "dig-tcp":
        return ["dig", "+short", "+tcp"]
    source, text = {"musl": ("r.c", WITH_MUSL), "go": ("r.go", WITH_GO)}[kind]
    compiler = {"musl": ["musl-gcc", "-static"], "go": ["go", "build"]}[kind]
    need(compiler[0])
    (folder / source).write_text(text)
    subprocess.run([*compiler, "-o", "r", source], cwd=folder, env=COMPILER_ENV, check=True)
    return [folder / "r"]


@pytest.mark.parametrize("kind", ["glibc", "musl", "go", "dig", "dig-tcp"])
def test_resolvers_reach_the_hosts_loopback_with_no_stack(kind, resolver, folder):
    need("dig")
    result = run(*STANDALONE, *build_resolver(kind, folder), NAME)
    assert kit.REMOTE in result.stdout, result


def test_curl_needs_no_stack_on_the_path(resolver, folder):
    need("curl")
    (folder / "index.html").write_text("hello")
    curl = [world.BIN / "b4ns-run", "--standalone", "/usr/bin/curl", "-sS", f"http://{NAME}/"]
    with (
        world.remote(),
        server(["python3", "-m", "http.server", "-d", folder, 80], "-tl sport = :80"),
    ):
        with world.namespace("/proc/1/ns/net"):
            result = run(*curl, env={"PATH": "/nonexistent"})
            refusal = run(curl[0], *curl[2:], env={"PATH": "/nonexistent"})
    assert result.stdout == "hello", result
    assert_one_line(refusal, 125, "--standalone")


def test_standalone_opens_only_the_resolver_on_the_hosts_loopback(resolver):
    script = """for address in ("127.0.0.53", 7100), ("127.0.0.1", 53), ("127.0.0.1", 7100):
    fails("ECONNREFUSED", dial, address)
    datagram().sendto(b"x", address)
sock = datagram(); sock.sendto(b"x", ECHO); sock.sendto(b"x", ("127.0.0.1", 7100))
print(on_host(echoes(dial())), on_host(echoes(dial(ECHO6))))"""
    result = run(*STANDALONE, *python(script))
    assert result.stdout == "True True\n", result


def test_standalone_serves_sockets_on_ports_of_their_choice():
    script = """sock = datagram(("0.0.0.0", 4000))
for address in ECHO, FAR_ECHO:
    sock.sendto(b"x", address); same(sock.recvfrom(1), (b"x", address))
sock = socket.socket(); sock.bind(("0.0.0.0", 4000)); sock.connect(ECHO)
print(echoes(sock).getsockname()[1])"""
    result = run(*STANDALONE, *python(script))
    assert result.stdout == "4000\n", result


@pytest.mark.parametrize("asked", [True, False])
def test_a_container_with_no_network_is_offline_unless_asked(asked):
    script = python("serve(listen()); print(attempt(lambda: on_host(echoes(dial())))); input()")
    flags = ["--standalone"] * asked
    with supervised(script, "-p8080:80", profile_flags=flags, network="none") as container:
        assert container.readline() == ("True" if asked else "ENETUNREACH")
        assert kit.attempt(kit.visit, kit.HOST, 8080) == ("hello" if asked else "ECONNREFUSED")


def test_standalone_leaves_an_internal_network_offline():
    script = python("print(); input(); print(attempt(dial)); input()")
    with supervised(
        ["sh", "-c", 'read -r _; exec "$@"', "sh", *script],
        profile_flags=["--standalone"],
        network="none",
    ) as container:
        world.sh(f"ip link add inner type veth peer eth0 netns {container.pid}")
        container.say(""), container.readline(), container.say("")
        assert container.readline() == "ENETUNREACH"
        world.sh("ip link del inner")


@contextlib.contextmanager
def published(port, *argv):
    """A server under b4ns-run, with its port on 8053 for TCP and UDP."""
    command = ["b4ns-run", "--standalone", "--debug", f"-p8053:{port}/udp,8053:{port}", "--", *argv]
    log = world.RUNTIME_DIR / "published.log"
    with log.open("w") as errors, running(world.spawn(command, stdout=errors, stderr=errors)):
        world.wait_until(lambda: "switched a listener" in log.read_text(), "the server")
        yield log
    world.wait_until(
        lambda: not world.sh("ss -Htuan sport = :8053 | grep -v WAIT || true"), "its end"
    )


def test_dnsmasq_as_a_published_server_sees_its_client():
    need("dnsmasq", "dig")
    with published(53, *dnsmasq("--log-queries")) as log, world.remote():
        for host, client in (kit.HOST, kit.REMOTE), (kit.HOST6, kit.REMOTE6):
            assert run(*dig(host, 8053)).stdout == f"{kit.REMOTE}\n", log.read_text()
            assert f"{NAME} from {client}" in log.read_text()


@pytest.mark.parametrize("direction", [[], ["-R"]])
def test_iperf3_at_both_ends(direction):
    client = ["iperf3", "-Juc", kit.HOST, "-p", 8053, "-b10M", "-n200K", *direction]
    with published(5201, "iperf3", "-s"):
        result = run(*STANDALONE, *client)
    assert json.loads(result.stdout)["end"]["sum"]["packets"] > 0, result


def test_quic_at_both_ends(folder):
    need("gtlsserver", "gtlsclient", "openssl")
    page = bytes(range(256)) * 4000
    (folder / "page").write_bytes(page)
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -keyout key -out cert"
    assert run("sh", "-c", f"mkdir got; openssl {make}", cwd=folder).returncode == 0
    with published(
        443, "gtlsserver", "-qd", folder, "0.0.0.0", 443, folder / "key", folder / "cert"
    ):
        flags = ["-q", "--exit-on-all-streams-close", f"--download={folder}/got"]
        result = run(*STANDALONE, "gtlsclient", *flags, kit.HOST, 8053, "https://t/page")
    assert (folder / "got/page").read_bytes() == page, result
