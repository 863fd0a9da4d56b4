"""Real programs, as server in one container and as client in another.

The containers' own links drop everything, so whatever gets through was switched.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import kit
import pytest
from support import COMPILER_ENV, SOURCE, need, run
from testbed import world
from testbed.container import Container, Spec
from testbed.daemon import Daemon

HOST = kit.HOST


class Stage:
    def __init__(self, stack):
        self.stack = stack
        self.daemon = stack.enter_context(Daemon())
        world.sh("""nft 'table inet cut { chain in { type filter hook prerouting priority -300;
            iifname { ctr2, ctr3 } drop; }; }'""")
        stack.callback(world.sh, "nft delete table inet cut")

    def count(self, container, counter):
        return self.daemon.ask("GET", f"containers/{container.name}")[1]["counters"][counter]

    def server(self, script, port=80, user=0):
        spec = Spec("veth", profile=self.daemon.profile(f"--metadata=-p 8080:{port}"), user=user)
        container = self.stack.enter_context(Container(spec, ["sh", "-ec", script]))
        try:
            world.wait_until(lambda: self.count(container, "listeners"), "the server", 120)
        except (TimeoutError, KeyError):
            pytest.fail(container.errors + self.daemon.log)
        return container

    def start_client(self, script, user=0):
        spec = Spec("second-veth", profile=self.daemon.profile(), user=user)
        return self.stack.enter_context(Container(spec, ["sh", "-ec", f"{script}\nread -r _"]))

    def client(self, script, user=0):
        container = self.start_client(script, user)
        answer = container.readline(300)
        assert self.count(container, "connects")
        return answer


@pytest.fixture
def stage():
    with contextlib.ExitStack() as stack:
        yield Stage(stack)


@pytest.fixture(scope="module")
def go_program():
    need("go")
    target = world.BIN / "go-http"
    subprocess.run(
        ["go", "build", "-o", target, SOURCE / "tests/apps/client.go"], env=COMPILER_ENV, check=True
    )
    return target


def test_go_with_a_thousand_goroutines(stage, go_program):
    stage.server(f"exec {go_program} serve")
    assert stage.client(f"ulimit -n 8192; {go_program} http://{HOST}:8080/ 1000 5") == "5000"


def test_nginx_proxies_and_reloads_under_load(stage, go_program, folder):
    need("nginx", "curl")
    paths = " ".join(
        f"{kind}_temp_path /tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; pid /tmp/pid; error_log stderr notice; worker_processes 2;
        events {{ worker_connections 2048; }}
        http {{ access_log off; {paths}
            server {{ listen 80 backlog=2048; location / {{ proxy_pass http://{HOST}:8080/origin; }}
                      location /origin {{ return 200 hello; }} }} }}""")
    nginx = stage.server(f"ulimit -n 8192; exec nginx -e stderr -c {folder}/nginx.conf")
    load = stage.start_client(
        f"curl -s http://{HOST}:8080/; echo; {go_program} http://{HOST}:8080/ 20 150"
    )
    assert load.readline() == "hello"
    log = nginx.bundle / "stderr"
    for reloads in 1, 2:
        os.kill(nginx.pid, 1)
        world.wait_until(
            lambda n=reloads: log.read_text().count("exited with code 0") == 2 * n, "a reload", 120
        )
    assert load.readline(300) == "3000"
    assert stage.count(nginx, "connects") == 3001


def test_redis(stage):
    need("redis-server")
    stage.server("exec redis-server --port 80 --protected-mode no --save ''")
    where = f"-h {HOST} -p 8080"
    script = f"redis-benchmark {where} -n 2000 -k 0 -t incr >/dev/null; redis-cli {where} get counter:__rand_int__"
    assert stage.client(script) == "2000"


def test_memcached(stage):
    need("memcached", "socat")
    stage.server("exec memcached -u nobody -p 11211", 11211)
    talk = r"printf 'set k 0 0 5\r\nhello\r\nget k\r\nquit\r\n'"
    assert stage.client(f"{talk} | socat -t 30 - tcp:{HOST}:8080 | grep -o hello") == "hello"


def test_postgres_and_its_peer_authentication(stage):
    binaries = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("initdb")).parent
    need(f"{binaries}/initdb")
    server = stage.server(
        f"""PATH={binaries}:$PATH; initdb -N --auth-local=peer /tmp/db >/dev/null
        echo 'host all all all trust' >> /tmp/db/pg_hba.conf
        pg_ctl -D /tmp/db -w -o '-h 0.0.0.0 -k /tmp' start >&2
        psql -h /tmp -Atc 'select current_user' postgres
        echo 'select 1' > /tmp/one; pgbench -h /tmp -n -C -c 2 -j 2 -t 5 -f /tmp/one postgres | grep actually
        read -r _""",
        5432,
        world.UID,
    )
    assert server.readline(120) == "testbed"
    assert server.readline(120).endswith("10/10")  # its threads connect through a credential helper
    query = "select inet_server_addr(), inet_server_port(), inet_client_addr()"
    script = f"{binaries}/psql -h {HOST} -p 8080 -U testbed -Atc '{query}' postgres"
    assert stage.client(script) == f"10.0.2.100|5432|{HOST}"


def test_ssh(stage, folder):
    need("sshd", "ssh")
    assert run("ssh-keygen", "-qN", "", "-t", "ed25519", "-f", folder / "key").returncode == 0
    (folder / "key").chmod(0o644)
    own_key = f"install -m 600 {folder}/key /tmp/key"
    options = f"-o AuthorizedKeysFile={folder}/key.pub -o StrictModes=no -o PidFile=none"
    stage.server(
        f"{own_key}; exec /usr/sbin/sshd -De -f /dev/null -p 2222 -h /tmp/key {options}",
        2222,
        world.UID,
    )
    options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    script = (
        f"{own_key}; ssh -n -F none -i /tmp/key {options} -p 8080 {HOST} 'echo $SSH_CONNECTION'"
    )
    client, _, *server = stage.client(script, world.UID).split()
    assert (client, server) == (HOST, ["10.0.2.100", "2222"])


# Each serves its own port's number without arguments, and with them prints what it is served.
RUNTIMES = {
    "python3": (
        "main.py",
        """import asyncio, sys
async def tell(_, out):
    out.write(b"%d\\n" % out.get_extra_info("sockname")[1]); out.close()
async def ask():
    reader, _writer = await asyncio.open_connection(*sys.argv[1:])
    return (await reader.readline()).decode().strip()
async def main():
    if sys.argv[1:]:
        print(*set(await asyncio.gather(*(ask() for _ in range(50)))))
    else:
        await (await asyncio.start_server(tell, "0.0.0.0", 80)).serve_forever()
asyncio.run(main())""",
    ),
    "node": (
        "main.js",
        """const net = require("net"), [host, port] = process.argv.slice(2);
const ask = () => new Promise(done => net.connect(port, host).on("data", data => done(`${data}`)));
if (host) Promise.all(Array.from({length: 50}, ask)).then(all => console.log(...new Set(all)));
else net.createServer(client => client.end(`${client.localPort}`)).listen(80);""",
    ),
    "java": (
        "Main.java",
        """import java.net.*; import java.nio.channels.*;
class Main { public static void main(String[] args) throws Exception {
    if (args.length == 0) for (var server = new ServerSocket(80);;)
        try (var client = server.accept()) { client.getOutputStream().write(client.getLocalPort()); }
    var where = new InetSocketAddress(args[0], Integer.parseInt(args[1]));
    var selector = Selector.open(); var channel = SocketChannel.open();
    channel.configureBlocking(false).register(selector, SelectionKey.OP_CONNECT);
    selector.selectNow(); channel.connect(where);
    while (!channel.finishConnect()) selector.select();
    System.out.println(new Socket(args[0], where.getPort()).getInputStream().read()); } }""",
    ),
}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_language_runtime(runtime, stage, folder):
    need(runtime)
    name, source = RUNTIMES[runtime]
    (folder / name).write_text(source)
    stage.server(f"exec {runtime} {folder / name}")
    assert stage.client(f"{runtime} {folder / name} {HOST} 8080") == "80"
    assert "is not switched" not in stage.daemon.log
