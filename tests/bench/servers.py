"""The servers, as shell scripts. Each keeps its state in its container's /tmp, which is memory."""

from dataclasses import dataclass, replace

from testbed import world

from .places import SHARED
from .stages import PORT


@dataclass(frozen=True)
class Server:
    start: str  # empty if the layout starts it
    ready: str  # succeeds in the client's container once it serves; has $ADDRESS and $LOG
    packages: str = ""
    prepare: str = ""  # makes its data set in SHARED, once for all networks
    protocol: str = "tcp"
    upstream: str = ""  # starts the server behind it, on the client's machine


def _logs(phrase: str) -> str:
    return f"grep -q '{phrase}' $LOG"


ECHO = Server(f"exec b4ns-load serve 0.0.0.0 {PORT} 0", _logs("ready"))
DATAGRAMS = Server(f"exec probe-datagrams serve 0.0.0.0 {PORT} 0", _logs("ready"), protocol="udp")
IPERF3 = Server(f"exec iperf3 -4sp {PORT} -i0 --forceflush", _logs("listening"))

REDIS = Server(
    f"exec redis-server --port {PORT} --bind 0.0.0.0 --protected-mode no --save ''",
    _logs("Ready to accept"),
    "redis-server",
)

MEMCACHED = Server(
    f"exec memcached -u root -l 0.0.0.0 -p {PORT} -t $(nproc) -m 256",
    f"memcping --servers=$ADDRESS:{PORT}",
    "memcached libmemcached-tools",
)

_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def nginx(site: str, listen: str = "") -> str:
    return f"""echo 'daemon off; user root; pid /tmp/pid; error_log stderr notice;
        worker_processes auto; events {{ worker_connections 512; }}
        http {{ access_log off; sendfile on; keepalive_requests 1000000000;
            {" ".join(f"{kind}_temp_path /tmp;" for kind in _TEMPORARY)}
            server {{ listen {PORT} {listen}; {site} }} }}' >/tmp/nginx.conf
        exec nginx -e stderr -c /tmp/nginx.conf"""


NGINX = Server(
    nginx(f"root {SHARED}/www;"),
    _logs("start worker process "),
    "nginx-light",
    f"""mkdir -p {SHARED}/www; cd {SHARED}/www
    head -c 1K /dev/urandom >small; head -c 1M /dev/urandom >large""",
)
# By default, nginx makes a new connection to its upstream for each request.
PROXY = replace(
    NGINX,
    start=nginx(f"location / {{ proxy_pass http://{world.REMOTE}:{PORT}; }}"),
    ready=f"{NGINX.ready} && ss -Htln | grep -q :{PORT}",
    upstream=NGINX.start,
)
CERTIFICATE = SHARED / "certificate.pem"
_TLS = f"ssl_protocols TLSv1.3; ssl_certificate {CERTIFICATE}; ssl_certificate_key {SHARED}/key;"
HTTPS = Server(
    nginx(f"{_TLS} root {SHARED}/tls;", "ssl"),
    NGINX.ready,
    "nginx-light openssl",
    f"""mkdir {SHARED}/tls; head -c 1K /dev/urandom >{SHARED}/tls/small
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench \
        -addext subjectAltName=IP:{world.REMOTE} -keyout {SHARED}/key -out {CERTIFICATE}""",
)

ETCD = Server(
    f"""exec etcd --data-dir /tmp/etcd --heartbeat-interval 20 --election-timeout 200 \
        --listen-client-urls http://0.0.0.0:{PORT} --advertise-client-urls http://localhost:{PORT} \
        --enable-grpc-gateway=false""",
    _logs("serving .*client"),
    "etcd-server",
)

RABBITMQ = Server(
    f"""echo 'loopback_users = none\nlisteners.tcp.1 = 0.0.0.0:{PORT}' >/tmp/rabbitmq.conf
    export RABBITMQ_CONFIG_FILE=/tmp/rabbitmq.conf RABBITMQ_NODENAME=rabbit@localhost \
        RABBITMQ_MNESIA_BASE=/tmp RABBITMQ_LOG_BASE=/tmp RABBITMQ_LOGS=- \
        RABBITMQ_ENABLED_PLUGINS_FILE=/tmp/plugins
    exec /usr/lib/rabbitmq/bin/rabbitmq-server""",
    _logs("startup complete"),
    "rabbitmq-server",
)

# PostgreSQL refuses to run as root, even a container's.
FIND_POSTGRES = "PATH=$(ls -dv /usr/lib/postgresql/*/bin | tail -1):$PATH"
_AS_USER = f"setpriv --reuid={world.UID} --regid={world.UID} --clear-groups"
POSTGRESQL = Server(
    f"""{FIND_POSTGRES}; {_AS_USER} cp -a {SHARED}/postgres /tmp
    exec {_AS_USER} postgres -D /tmp/postgres -h 0.0.0.0 -p {PORT} -k ''""",
    _logs("ready to accept"),
    "postgresql",
    f"""{FIND_POSTGRES}; {_AS_USER} sh -ec 'cd {SHARED}; initdb -NA trust -U bench postgres
        echo host all all all trust >>postgres/pg_hba.conf
        pg_ctl -D postgres -wo "-k /tmp" start; pgbench -h /tmp -U bench -iqs 4 postgres
        pg_ctl -D postgres -w stop'""",
)

SYSBENCH = "sysbench oltp_read_write --mysql-user=root --mysql-db=test --table-size=10000"
_MARIADB = "--no-defaults --user=root --innodb-log-file-size=32M"
_MARIADBD = f"mariadbd {_MARIADB} --skip-grant-tables --skip-name-resolve --socket=/tmp/socket"
MARIADB = Server(
    f"""cp -a {SHARED}/mariadb /tmp
    exec {_MARIADBD} --datadir=/tmp/mariadb --bind-address=0.0.0.0 --port={PORT}""",
    _logs("ready for connections"),
    "mariadb-server-core mariadb-client sysbench",
    f"""mariadb-install-db {_MARIADB} --datadir={SHARED}/mariadb --force
    {_MARIADBD} --datadir={SHARED}/mariadb --skip-networking &
    until [ -S /tmp/socket ]; do kill -0 $!; sleep 0.1; done
    {SYSBENCH} --mysql-socket=/tmp/socket prepare; kill $!; wait""",
)
