"""A program's own Landlock rules, and the calls that we make for a threaded program."""

import stat

from datagrams import asks, connected
from kit import *

BIND_TCP, CONNECT_TCP, BIND_UDP, SEND_UDP, MAKE_SOCK = 1, 2, 4, 8, 1 << 9
VERSION = libc.syscall(444, None, ctypes.c_size_t(0), 1)
TCP = {"skip": VERSION < 4 and "Landlock has rules for TCP from Linux 6.7 on"}
UDP = {"skip": VERSION < 10 and "Landlock has rules for UDP from Linux 7.2 on"}
WEB = {"publish": ["8080:80"], **TCP}


def confine(handled, *allowed, files=0):
    rules = raw("syscall", 444, struct.pack("QQ", files, handled), ctypes.c_size_t(16), 0)
    for access, port in allowed:
        raw("syscall", 445, rules, 2, struct.pack("QQ", access, port), 0)
    raw("syscall", 446, rules, 0), os.close(rules)


def only_the_echo_port():
    confine(CONNECT_TCP, (CONNECT_TCP, ECHO[1]))
    echoes(dial()), fails("EACCES", dial, LOAD), fails("EACCES", dial, ("127.0.0.1", 80))
    in_child(lambda: (echoes(dial()), fails("EACCES", dial, LOAD)))


@case(**WEB)
def landlock_holds_for_connect_and_spares_the_parent():
    switched(serve(listen())), time.sleep(0.05)
    in_child(only_the_echo_port)
    echoes(switched(dial(LOAD)))


@case(flags=["--deny=198.51.100.0/24"], **WEB)
def landlock_holds_where_we_connect_for_the_program():
    switched(serve(listen())), only_the_echo_port()


@case(on="ours", flags=["--service=10.96.0.1:443=192.0.2.2:7000"], **TCP)
def landlock_judges_the_port_that_was_dialled():
    in_child(lambda: (confine(CONNECT_TCP, (CONNECT_TCP, 443)), echoes(dial(("10.96.0.1", 443)))))
    confine(CONNECT_TCP, (CONNECT_TCP, 7000)), fails("EACCES", dial, ("10.96.0.1", 443))


@case(**WEB)
def landlock_holds_for_a_threaded_programs_bind():
    with_company(), switched(dial()), confine(BIND_TCP, (BIND_TCP, 80), files=MAKE_SOCK)
    fails("EACCES", listen, ("0.0.0.0", 9000))
    fails("EACCES", socket.socket(socket.AF_UNIX).bind, "/tmp/a-long-enough-name")
    switched(serve(listen())), reachable()


def only_the_echo_port_for_udp():
    with_company(), confine(SEND_UDP, (SEND_UDP, ECHO[1]))
    echoes(connected()), asks(datagram(), ECHO)
    for address in LOAD, ("127.0.0.1", 9):
        fails("EACCES", connected, address), fails("EACCES", datagram().sendto, b"x", address)


@case(flags=["--deny=198.51.100.0/24", "--strict=always"], **UDP)
def landlock_holds_for_udp_where_we_connect_for_the_program():
    only_the_echo_port_for_udp()


@case(profile=["--udp=all"], **UDP)
def landlock_holds_for_switched_udp():
    earlier, proxied = switched(connected()), switched(asks(datagram(), ECHO))
    proxied.sendto(b"x", ("127.0.0.1", 9))
    in_child(lambda: (confine(BIND_UDP), fails("EACCES", connected)))
    only_the_echo_port_for_udp()
    for sock in earlier, proxied:
        fails("EACCES", sock.connect, LOAD), fails("EACCES", sock.sendto, b"x", LOAD)
    earlier.connect(FAR_ECHO), echoes(switched(earlier))


@case(user=1000)
def a_threaded_programs_bind_has_its_own_rights_and_umask():
    with_company(), switched(dial()), os.umask(0o027), os.mkdir("folder"), os.chdir("folder")
    fails("EACCES", listen), same(listen(("0.0.0.0", 9000)).getsockname(), ("0.0.0.0", 9000))
    sock = socket.socket(socket.AF_UNIX)
    sock.bind("a-long-enough-name")
    made = os.stat("a-long-enough-name")
    same((stat.S_IMODE(made.st_mode), made.st_uid), (0o750, 1000))
    same(sock.getsockname(), "a-long-enough-name")
    fails("EACCES", socket.socket(socket.AF_UNIX).bind, "/usr/a-long-enough-name")
