"""A site under real rootless Podman: five containers on one network, which meet by name."""

import http.client
import time

from testbed import engines, world

from . import servers
from .places import SHARED, Failure, keep, make_machines
from .stages import PORT, Stage, start_shell

START_SECONDS = 60
_FASTCGI = {
    "SCRIPT_FILENAME": SHARED / "page.php",
    "REQUEST_METHOD": "$request_method",
}
_PHP = f"""echo '[global]\nerror_log = /proc/self/fd/2\n[www]\nuser = root\nlisten = {PORT}
pm = static\npm.max_children = 8' >/tmp/fpm.conf
    exec /usr/sbin/php-fpm* -FRny /tmp/fpm.conf -d zend_extension=opcache -d display_errors=0 \
        -d extension=pgsql -d extension=igbinary -d extension=redis"""
_NGINX = "".join(f"fastcgi_param {name} {value}; " for name, value in _FASTCGI.items())
CONTAINERS = {  # each after those that it needs
    "postgres": servers.POSTGRESQL.start,
    "redis": servers.REDIS.start,
    "php": _PHP,
    "nginx": servers.nginx(f"location / {{ {_NGINX} fastcgi_pass php:{PORT}; }}"),
    "caddy": f"HOME=/tmp exec caddy reverse-proxy --from :{PORT} --to nginx:{PORT}",
}
SITE = servers.Server(
    start="",
    ready="",
    packages="aardvark-dns caddy iptables netavark nginx-light php-fpm php-pgsql php-redis podman "
    "postgresql redis-server",
    prepare=servers.POSTGRESQL.prepare,
)


def _start(podman: engines.Podman, stage: Stage) -> None:
    flags = ["--detach", "--network=site"]
    flags += [f"--volume={path}:{path}:ro" for path in (SHARED, "/etc/passwd", "/etc/group")]
    if stage.network.supervisor:
        podman.env["PATH"] = f"{stage.network.supervisor.parent}:{world.PATH}"
        podman.call("b4nsctl", "setup", "podman")
        flags += podman.opt_in
    podman.load()
    podman("network", "create", "site")
    for name, script in CONTAINERS.items():
        ports = [f"--publish={port}" for port in stage.ports if name == "caddy"]
        podman.run([*flags, *ports, f"--name={name}"], ["sh", "-ec", script])


def _visit() -> str:
    """The page, or nothing if the site is not up."""
    link = http.client.HTTPConnection(world.HOST, PORT, timeout=5)
    try:
        link.request("GET", "/")
        page = link.getresponse().read().decode()
    except (OSError, http.client.HTTPException):
        return ""
    finally:
        link.close()
    return page if "<p>Account" in page else ""


def under_podman(stage: Stage) -> None:
    """Another machine dials Caddy's published port."""
    stage.host, remote = make_machines(stage.stack)
    stage.clients, stage.address = [start_shell(stage.stack, remote)], world.HOST
    podman = keep(stage.stack, stage.host, engines.Podman)

    def clear() -> None:
        with stage.host.inside():
            podman.clear()

    stage.stack.callback(clear)
    with stage.host.inside():
        _start(podman, stage)
    deadline = time.monotonic() + START_SECONDS
    with remote.inside():
        while not (page := _visit()) and time.monotonic() < deadline:
            time.sleep(0.1)
    if not page:
        with stage.host.inside():
            logs = {name: podman("logs", "--tail=1", name, check=False) for name in CONTAINERS}
        words = [f"{name}: {(log.stdout + log.stderr)[-70:]}" for name, log in logs.items()]
        raise Failure("failed", " ".join(words))
    # Podman's own forwarder hides the client's address.
    if stage.network.must_switch and f"from {world.REMOTE}<" not in page:
        raise Failure("unswitched", page.partition("\n")[0])
