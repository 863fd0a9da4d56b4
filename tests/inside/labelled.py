"""Cases for SELinux, which hosts/selinux.py runs in a guest."""

from datagrams import asks, connected
from kit import *
from policy import REDIRECTS, UNIX, VIP, dial_without_blocking, serve_once

WEB = {"on": "selinux", "publish": ["8080:80"]}
CLOSED_VIP = (VIP[0], 444)
SERVICES = [f"--service={ip}:{port}={REMOTE}:7000" for ip, port in (VIP, CLOSED_VIP)]


def own(sock):
    with socket.socket() as fresh:
        same(*(os.getxattr(one.fileno(), "security.selinux") for one in (sock, fresh)))
    return sock


@case(profile=["--udp=all"], **WEB)
def each_socket_has_the_programs_label():
    sock = own(switched(echoes(dial())))
    disconnect(sock), fails("ECONNREFUSED", sock.connect, ("127.0.0.1", 9))
    own(kept(sock))

    sock = own(switched(echoes(connected())))
    sock.connect(("127.0.0.1", 9))
    own(kept(sock)), own(switched(asks(datagram(), ECHO)))

    accepted = []
    own(serve(listen(), lambda sock: accepted.append(switched(own(sock)))))
    reachable(), same(len(accepted), 1)


def check_rules():
    for connect in dial, dial_without_blocking:
        own(switched(echoes(connect(ECHO)))), own(switched(echoes(connect(VIP))))
    for address in LOAD, CLOSED_VIP, ("127.0.0.1", 81):
        fails("EACCES", dial, address)
        sock = socket.socket()
        sock.setblocking(False)
        fails("EACCES", sock.connect, address)
    # With a timeout it is we who wait for the handshake, and collect its result.
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 10, 0))
    sock.connect(ECHO), switched(echoes(sock)), fails("EISCONN", sock.connect, ECHO)
    fails("ECONNREFUSED", dial, REFUSED)
    fails("EACCES", listen, ("0.0.0.0", 9000))
    fails("EACCES", socket.socket(socket.AF_UNIX).bind, "/tmp/a-long-enough-name")
    # The policy does not give this program the host's port, 8080.
    serve(listen()), reachable()


@case(flags=SERVICES, **WEB)
def the_policys_rules_hold():
    check_rules()


@case(flags=[*SERVICES, "--strict=always"], **WEB)
def the_policys_rules_hold_where_we_make_the_calls():
    with_company(), check_rules()


@case(on="selinux", flags=REDIRECTS, profile=["--tcp-traps"])
def a_redirect_has_the_programs_label():
    outside("host", serve_once, UNIX)
    own(echoes(dial(VIP)))


def bind_with_company():
    with_company(), serve(listen()), echoes(dial(("127.0.0.1", 80)))
    socket.socket(socket.AF_UNIX).bind("/tmp/a-long-enough-name")


@case(flags=["--udp"], log="SELinux", **WEB)
def all_works_on_the_slow_path():
    own(kept(echoes(dial()))), own(kept(echoes(connected())))
    bind_with_company(), reachable()


@case(on="selinux")
def a_program_that_we_may_not_trace_works():
    kept(echoes(dial())), bind_with_company()


@case(on="selinux")
def a_threaded_program_binds():
    own(switched(echoes(dial()))), bind_with_company()
