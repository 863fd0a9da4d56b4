"""Connecting out."""

import ctypes
import fcntl
import itertools
import os
import select
import signal
import socket
import struct
import subprocess
import time
from socket import AF_INET6, AF_UNIX, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

import kernel
from kit import *

WEB = {"publish": ["8080:80"]}


@case()
def both_families_and_mapped():
    for address in ECHO, ECHO6, ("::ffff:" + REMOTE, ECHO[1]), FAR_ECHO:
        sock = switched(dial(address))
        assert os.get_blocking(sock.fileno())
        same(echoes(sock).getpeername()[:2], address)
    same(dial().getsockname()[0], SELF)
    same(dial(("::ffff:" + REMOTE, ECHO[1])).getsockname()[0], "::ffff:" + SELF)
    assert dial(ECHO6).getsockname()[0] != HOST6 or SELF == HOST


@case()
def without_blocking():
    sock = socket.socket()
    sock.setblocking(False)
    fails("EINPROGRESS", sock.connect, SILENT)
    fails("EALREADY", switched(sock).connect, SILENT)
    assert not os.get_blocking(sock.fileno())
    sock = socket.socket()
    sock.setblocking(False)
    fails("EINPROGRESS", sock.connect, REFUSED)
    select.select([], [sock], [], 10)
    fails("ECONNREFUSED", sock.connect, REFUSED)
    serve(listen(("127.0.0.1", 9000)))
    fails("EINPROGRESS", sock.connect, ("127.0.0.1", 9000))
    echoes(kept(sock))


def check_errors():
    sock, address = socket.socket(), sockaddr(ECHO)
    fails("EFAULT", raw, "connect", sock.fileno(), ctypes.c_void_p(8), 16)
    for length in 0, 1, 15, 129, -1:
        fails("EINVAL", raw, "connect", sock.fileno(), address, length)
    fails("EAFNOSUPPORT", raw, "connect", sock.fileno(), sockaddr(ECHO6), 28)
    for call, args in ("connect", (address, 16)), ("bind", (address, 16)), ("listen", (1,)):
        fails("EBADF", raw, call, 999, *args)
        fails("EBADF", raw, call, -1, *args)
        fails("ENOTSOCK", raw, call, 0, *args)
    fails("EBADF", raw, "connect", 999, ctypes.c_void_p(8), 16)
    fails("EFAULT", raw, "connect", 0, ctypes.c_void_p(8), 16)
    fails("ECONNREFUSED", sock.connect, REFUSED)
    sock.connect(ECHO)
    fails("EISCONN", switched(sock).connect, ECHO)
    fails("EINVAL", sock.listen)
    fails("EINVAL", sock.bind, ("0.0.0.0", 9000))
    room, size = ctypes.create_string_buffer(16), ctypes.c_int(-1)
    fails("EINVAL", raw, "getsockname", sock.fileno(), room, ctypes.byref(size))
    fails("EFAULT", raw, "getsockname", sock.fileno(), room, ctypes.c_void_p(8))
    size.value = 16
    fails("EFAULT", raw, "getsockname", sock.fileno(), ctypes.c_void_p(8), ctypes.byref(size))
    room, size = ctypes.create_string_buffer(b"\xaa" * 16, 16), ctypes.c_int(4)
    raw("getsockname", sock.fileno(), room, ctypes.byref(size))
    same((size.value, room.raw[4:]), (16, b"\xaa" * 12))


@case()
def bad_arguments_get_the_kernels_errors():
    check_errors()


@case(**WEB)
def bad_arguments_when_strict():
    with_company()
    check_errors()


@case()
def options_carry_over():
    options = [
        (SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        (SOL_SOCKET, socket.SO_REUSEADDR, 1),
        (SOL_SOCKET, socket.SO_REUSEPORT, 1),
        (SOL_SOCKET, socket.SO_RCVBUF, 40000),
        (SOL_SOCKET, socket.SO_SNDBUF, 70000),
        (SOL_SOCKET, socket.SO_RCVLOWAT, 3),
        (SOL_SOCKET, socket.SO_OOBINLINE, 1),
        (SOL_SOCKET, socket.SO_PRIORITY, 3),
        (SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 9)),
        (SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 30, 0)),
        (SOL_SOCKET, 60, 1),  # SO_ZEROCOPY
        (IPPROTO_IP, socket.IP_TOS, 0x10),
        (IPPROTO_IP, socket.IP_TTL, 17),
        (IPPROTO_IPV6, socket.IPV6_TCLASS, 0x20),
        (IPPROTO_IPV6, socket.IPV6_V6ONLY, 1),
        (IPPROTO_TCP, socket.TCP_NODELAY, 1),
        (IPPROTO_TCP, socket.TCP_KEEPCNT, 4),
        (IPPROTO_TCP, socket.TCP_SYNCNT, 3),
        (IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 8000),
        (IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 4096),
        (IPPROTO_TCP, socket.TCP_CONGESTION, b"reno"),
    ]
    for level, name, value in options:  # one at a time, and at a pace where rare ones go unread
        dial().close()
        sock = socket.socket(AF_INET6)
        sock.setsockopt(level, name, value)
        before = sock.getsockopt(level, name, 16)
        sock.connect(ECHO6)
        same((level, name, switched(sock).getsockopt(level, name, 16)), (level, name, before))
    same(switched(dial()).getsockopt(SOL_SOCKET, 72), 0)  # SO_BUF_LOCK: still tuned by the kernel


@case()
def the_containers_sysctls_carry_over():
    outside("sidecar", shell, "sysctl -qw net.ipv4.tcp_keepalive_time=77 net.ipv4.ip_default_ttl=9")
    for _ in range(3):
        sock = switched(dial())
        same(sock.getsockopt(IPPROTO_TCP, socket.TCP_KEEPIDLE), 77)
        same(sock.getsockopt(IPPROTO_IP, socket.IP_TTL), 9)


@case(caps=["NET_ADMIN"])
def each_sysctl_that_shows_in_an_option_carries_over_at_once():
    settings = {
        "ipv4/ip_default_ttl": (9, IPPROTO_IP, socket.IP_TTL),
        "ipv4/ip_no_pmtu_disc": (1, IPPROTO_IP, 10),  # IP_MTU_DISCOVER
        "ipv4/tcp_fin_timeout": (7, IPPROTO_TCP, socket.TCP_LINGER2),
        "ipv4/tcp_congestion_control": ("reno", IPPROTO_TCP, socket.TCP_CONGESTION),
        "ipv6/bindv6only": (1, socket.IPPROTO_IPV6, socket.IPV6_V6ONLY),
        "ipv6/auto_flowlabels": (2, socket.IPPROTO_IPV6, 70),  # IPV6_AUTOFLOWLABEL
    }
    switched(dial(ECHO6))
    for name, (value, level, option) in settings.items():
        with open(f"/proc/sys/net/{name}", "w") as file:
            file.write(str(value))
        want = socket.socket(socket.AF_INET6).getsockopt(level, option)
        same((name, switched(dial(ECHO6)).getsockopt(level, option)), (name, want))


@case()
def what_cannot_be_copied_stays():
    key = sockaddr(("203.0.113.9", 0)).raw.ljust(128, b"\0") + struct.pack("xxHi80s", 3, 0, b"key")
    device = socket.if_indextoname(2).encode()
    for option in (IPPROTO_TCP, 14, key), (SOL_SOCKET, socket.SO_BINDTODEVICE, device):
        dial().close()
        sock = socket.socket()
        if attempt(sock.setsockopt, *option) is None:  # a kernel may lack TCP_MD5SIG
            sock.connect(ECHO)
            echoes(kept(sock))


@case()
def file_flags_and_owner_carry_over():
    signals = []
    signal.signal(signal.SIGIO, lambda *_: signals.append(1))
    for inheritable in True, False:
        sock = socket.socket()
        sock.set_inheritable(inheritable)
        fcntl.fcntl(sock, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(sock, fcntl.F_SETFL, os.O_ASYNC)
        sock.connect(ECHO)
        same(switched(sock).get_inheritable(), inheritable)
        same(fcntl.fcntl(sock, fcntl.F_GETFL), os.O_RDWR | os.O_ASYNC)
        same(fcntl.fcntl(sock, fcntl.F_GETOWN), os.getpid())
        signals.clear()
        sock.send(b"x")
        eventually(lambda: bool(signals), True)
        sock.close()


def register_and_connect(poll, then=lambda _: None):
    sock = socket.socket()
    sock.setblocking(False)
    poll.register(sock, select.EPOLLIN | select.EPOLLET)
    then(sock)
    sock.connect_ex(ECHO)
    return switched(sock)


@case()
def epoll_registrations_carry_over():
    first, second = select.epoll(), select.epoll()
    sock = register_and_connect(first, lambda s: second.register(s, select.EPOLLOUT))
    same(second.poll(10), [(sock.fileno(), select.EPOLLOUT)])
    sock.send(b"x")
    same(first.poll(10), [(sock.fileno(), select.EPOLLIN)])
    first.unregister(sock)
    sock = register_and_connect(first, lambda s: first.modify(s, select.EPOLLOUT))
    same(first.poll(10), [(sock.fileno(), select.EPOLLOUT)])
    sock = register_and_connect(first, first.unregister)
    fails("ENOENT", first.unregister, sock)


@case()
def epoll_registrations_carry_over_under_any_numbers():
    """Whether an ADD is trapped depends on both numbers, and what we read on the set's size."""

    def moved(fd, lowest):
        copy = fcntl.fcntl(fd, fcntl.F_DUPFD, lowest)
        os.close(fd)
        return copy

    crowd, idle = select.epoll(), os.pipe()[0]
    for size in 0, 100:
        for _ in range(size):
            crowd.register(fcntl.fcntl(idle, fcntl.F_DUPFD, 500))
        for instance, number, twin in itertools.product((0, 31, 32), (0, 127, 128), (None, 0, 200)):
            switched(dial()).close()
            poll = select.epoll.fromfd(moved(raw("epoll_create1", 0), instance))
            sock = socket.socket(fileno=moved(socket.socket().detach(), number))
            watched = sock.fileno() if twin is None else fcntl.fcntl(sock, fcntl.F_DUPFD, twin)
            poll.register(watched, select.EPOLLIN)
            sock.connect(ECHO), switched(sock).send(b"x")
            same(poll.poll(10), [(watched, select.EPOLLIN)])
            poll.unregister(watched), poll.close()
            watched == sock.fileno() or os.close(watched)
            sock.close()


@case()
def a_registration_outlasts_the_numbers_that_made_it():
    poll, first = select.epoll(), socket.socket()
    switched(dial()), time.sleep(0.11), switched(dial())
    poll.register(first, select.EPOLLIN)
    number, sock, elsewhere = (
        first.fileno(),
        first.dup(),
        select.epoll.fromfd(os.dup(poll.fileno())),
    )
    first.close(), poll.close()
    sock.connect(ECHO), switched(sock).send(b"x")
    same(elsewhere.poll(10), [(number, select.EPOLLIN)])


@case()
def a_replaced_socket_that_is_still_open_somewhere_reports_nothing():
    poll, (courier, _) = select.epoll(), socket.socketpair()
    sock = register_and_connect(poll, lambda s: socket.send_fds(courier, [b"x"], [s.fileno()]))
    select.select([], [sock], [], 10), sock.send(b"x")
    select.select([sock], [], [], 10)
    same(poll.poll(0), [(sock.fileno(), select.EPOLLIN)])


@case()
def a_search_of_many_descriptors_outlasts_a_fast_timer():
    sock, _ = socket.socket(), [os.dup(0) for _ in range(900)]
    fails("ECONNREFUSED", sock.connect, REFUSED)
    server = listen(("127.0.0.1", 9000))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    sock.connect(server.getsockname())
    signal.setitimer(signal.ITIMER_REAL, 0)
    same(kept(sock).getpeername(), ("127.0.0.1", 9000))


@case()
def epoll_with_many_entries():
    poll = select.epoll()
    crowd = [register_and_connect(poll) for _ in range(300)]
    dropped = register_and_connect(poll, poll.unregister)
    fails("ENOENT", poll.unregister, dropped)
    for sock in crowd:
        select.select([], [sock], [], 10)
        sock.send(b"x")
    ready = set()
    eventually(lambda: ready.update(fd for fd, _ in poll.poll(0)) or len(ready), len(crowd))


@case()
def a_rare_change_before_connect_is_kept_in_a_large_set():
    poll = select.epoll()
    crowd = [register_and_connect(poll) for _ in range(300)]
    for _ in range(5):
        crowd.append(register_and_connect(poll))
        sock = register_and_connect(poll, lambda s: poll.modify(s, select.EPOLLOUT))
        eventually(lambda: poll.poll(0), [(switched(sock).fileno(), select.EPOLLOUT)])
        sock.close()


@case(caps=["NET_ADMIN"])
def a_sysctl_reaches_the_very_next_connection():
    for tries in 61, 62, 63:
        with open("/proc/sys/net/ipv4/tcp_syn_retries", "w") as file:
            file.write(str(tries))
        same(switched(dial()).getsockopt(IPPROTO_TCP, socket.TCP_SYNCNT), tries)


@case()
def duplicates_follow():
    sock = socket.socket()
    twins = [sock.dup(), sock.dup()]
    twins[0].set_inheritable(True)
    sock.connect(ECHO)
    same([echoes(switched(twin)).get_inheritable() for twin in twins], [True, False])


@case()
def a_copy_in_another_process_keeps_it_inside():
    sock, poll = socket.socket(), select.epoll()
    poll.register(sock, select.EPOLLOUT)
    in_child(lambda: sock.connect(ECHO))
    assert os.get_blocking(sock.fileno())
    same(poll.poll(10), [(sock.fileno(), select.EPOLLOUT)])
    echoes(kept(sock))


@case()
def bound_sources():
    sock = socket.socket()
    sock.bind((SELF, 0))
    name = sock.getsockname()
    sock.connect(ECHO)
    same(echoes(switched(sock)).getsockname(), name)
    sock = socket.socket()
    sock.bind(("0.0.0.0", 40000))
    sock.connect(ECHO)
    fails("EADDRINUSE", socket.socket().bind, ("0.0.0.0", 40000))
    sock = socket.socket()
    sock.bind(("127.0.0.1", 0))
    fails("EINVAL", sock.connect, ECHO)


@case()
def a_former_listener_connects_only_if_the_kernel_lets_it():
    def former_listener():
        sock = socket.socket()
        sock.setsockopt(IPPROTO_IP, 24, 1)  # IP_BIND_ADDRESS_NO_PORT
        sock.listen(), sock.shutdown(socket.SHUT_RDWR), sock.bind((SELF, 0))
        return sock

    with listen(("0.0.0.0", 9000)):
        same(
            attempt(former_listener().connect, ECHO),
            attempt(former_listener().connect, (SELF, 9000)),
        )


@case()
def a_refused_socket_with_a_mapped_source_listens_only_if_the_kernel_lets_it():
    def listen_after_refusal(host):
        sock = socket.socket(socket.AF_INET6)
        sock.bind((f"::ffff:{SELF}", 0))
        fails("ECONNREFUSED", sock.connect, (f"::ffff:{host}", REFUSED[1]))
        (kept if host == SELF else switched)(sock)
        return attempt(sock.listen)

    same(listen_after_refusal(REMOTE), listen_after_refusal(SELF))


@case()
def close_reaches_the_peer():
    def peers():
        table = outside("remote", shell, f"ss -Htn state established src {FAR_ECHO[0]}")
        return {line.split()[-1] for line in table.splitlines()}

    others = peers()
    sock = echoes(switched(dial(FAR_ECHO)))
    (ours,) = peers() - others
    sock.close()
    eventually(lambda: ours in peers(), False)


class Alarm(Exception):
    pass


def check_waiting():
    def interrupt(*_):
        raise Alarm

    sock = socket.socket()
    sock.setsockopt(SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 100000))
    fails("EINPROGRESS", raw, "connect", sock.fileno(), sockaddr(SILENT), 16)
    fails("EALREADY", raw, "connect", sock.fileno(), sockaddr(SILENT), 16)
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    sock = socket.socket()
    try:
        sock.connect(SILENT)
    except Alarm:
        assert os.get_blocking(switched(sock).fileno())
    for _ in range(30):
        background(dial, SILENT)
    echoes(switched(dial()))


@case()
def a_waiting_connect_times_out_hears_signals_and_holds_up_nobody():
    check_waiting()


@case(**WEB)
def the_same_when_strict():
    with_company()
    check_waiting()


@case(flags=["--strict=always"])
def a_connect_hears_signals_on_a_socket_that_always_polls_as_hung_up():
    with_company()
    sock = socket.socket()
    sock.bind(("0.0.0.0", 40000))
    fails("ENOTCONN", sock.shutdown, socket.SHUT_RDWR)
    sock.setsockopt(SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 10, 0))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    fails("EINTR", raw, "connect", sock.fileno(), sockaddr(SILENT), 16)
    kept(sock)


def check_one_connection_each(*more):
    def accepted():
        return int(outside("remote", shell, "nstat -asz TcpPassiveOpens").split()[2])

    before = accepted()
    made = subprocess.check_output(["b4ns-load", "signals", *map(str, LOAD), "1", *more]).split()[1]
    same(accepted() - before, int(made))


@case(on="ours")
def restarted_calls_connect_once():
    check_one_connection_each()


@case(on="ours", **WEB)
def restarted_calls_connect_once_when_strict():
    check_one_connection_each("threaded")


@case()
def local_traffic_stays():
    serve(listen(("::", 9000)))
    switched(dial())
    for host in "127.0.0.1", "127.3.2.1", "0.0.0.0", SELF, "::1", "::", "::ffff:127.0.0.1":
        echoes(kept(dial((host, 9000))))
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.connect(ECHO)
    kept(datagrams)


@case(on="ours", flags=["--ignore=198.51.100.0/24,auto", "--ignore=2001:db8::/32"])
def ignored_subnets_stay():
    for address in FAR_ECHO, ("::ffff:" + FAR_ECHO[0], 7000):
        echoes(kept(dial(address)))
    sock = socket.socket(AF_INET6)
    sock.setblocking(False)
    sock.connect_ex(ECHO6)
    kept(sock), switched(dial())


def check_fast_open():
    flag = socket.MSG_FASTOPEN
    for send in (
        lambda sock: sock.sendto(b"hello", flag, ECHO),
        lambda sock: sock.sendmsg([b"he", b"llo"], [], flag, ECHO),
    ):
        sock = socket.socket()
        same(send(sock), 5)
        same(switched(sock).recv(5), b"hello")
        fails("EISCONN", send, sock)
    fails("ECONNREFUSED", socket.socket().sendto, b"x", flag, REFUSED)
    serve(listen(("127.0.0.1", 9000)))
    sock = socket.socket()
    same(sock.sendto(b"hello", flag, ("127.0.0.1", 9000)), 5)
    same(kept(sock).recv(5), b"hello")
    sock = socket.socket()
    sock.setsockopt(IPPROTO_TCP, 30, 1)  # TCP_FASTOPEN_CONNECT
    sock.connect(ECHO)
    echoes((kept if kernel.seals_by_filter() else switched)(sock))


@case()
def fast_open():
    check_fast_open()


@case(**WEB)
def fast_open_when_strict():
    with_company()
    check_fast_open()


@case(**WEB)
def multipath():
    client, listener = (switched if kernel.can_seal_mptcp(side) else kept for side in (False, True))
    for address in ECHO, ECHO6:
        sock = echoes(client(dial(address, IPPROTO_MPTCP)))
        same(sock.getsockopt(SOL_SOCKET, socket.SO_PROTOCOL), IPPROTO_MPTCP)
    server = listener(serve(listen(("::", 80), protocol=IPPROTO_MPTCP)))
    same(server.getsockopt(SOL_SOCKET, socket.SO_PROTOCOL), IPPROTO_MPTCP)
    reachable(), reachable(HOST6)


@case(user=1000)
def another_user_who_is_not_dumpable():
    raw("prctl", 4, 0, 0, 0, 0)
    twin = socket.socket()
    sock = twin.dup()
    sock.connect(ECHO)
    echoes(switched(twin))


@case(no_new_privileges=False, **WEB)
def a_setuid_program():
    subprocess.run("install -m 4755 -o 1000 $(command -v probe-ways) /tmp", shell=True, check=True)
    same(subprocess.check_output(["/tmp/probe-ways", "plain"]), b"uid 1000\n")


@case(**WEB)
def a_static_program_by_every_call():
    same(subprocess.check_output(["probe-ways", "plain"]), b"uid 0\n")


@case()
def a_thread_whose_leader_has_exited():
    same(subprocess.check_output(["probe-ways", "leaderless"]), b"uid 0\n")


@case(needs="probe-i386")
def i386():
    for way in "direct", "socketcall":
        subprocess.run(["probe-i386", way], check=True)


@case(needs="probe-i386", **WEB)
def i386_with_a_port():
    for way in "direct", "socketcall":
        subprocess.run(["probe-i386", way, "published"], check=True)


def check_unix(pid):
    os.mkdir("private", 0o700)
    server = socket.socket(AF_UNIX)
    server.bind("private/socket"), server.listen()
    folder = os.open("private", os.O_PATH)
    for path in "private/socket", "/tmp/private/socket", f"/proc/self/fd/{folder}/socket":
        sock = socket.socket(AF_UNIX)
        sock.connect(path)
        for end in sock, server.accept()[0]:
            credentials = struct.unpack("3i", end.getsockopt(SOL_SOCKET, socket.SO_PEERCRED, 12))
            same(credentials, (pid, 1000, 1000))
    os.chmod("private/socket", 0)
    fails("EACCES", socket.socket(AF_UNIX).connect, "private/socket")
    fails("ENOENT", socket.socket(AF_UNIX).connect, "/run/netns/remote")  # the host has this


@case(user=1000, **WEB)
def unix_sockets_keep_their_credentials():
    check_unix(os.getpid())


@case(user=1000, publish=["8080:8000"])
def unix_sockets_keep_the_pid_of_a_threaded_server():
    switched(serve(listen(("0.0.0.0", 8000)))), switched(echoes(dial()))
    check_unix(os.getpid())


@case(user=1000, flags=["--strict=always"])
def unix_sockets_keep_uid_and_gid_when_strict():
    with_company()
    check_unix(0 if SUPERVISED else os.getpid())


@case(user=1000, flags=["--strict=never"], **WEB)
def unix_sockets_keep_the_pid_when_never_strict():
    with_company()
    check_unix(os.getpid())


@case(flags=["--strict=always"])
def a_unix_connect_waits_for_the_backlog():
    server = socket.socket(AF_UNIX)
    server.bind("\0full"), server.listen(0)
    socket.socket(AF_UNIX).connect("\0full")
    waiting = background(socket.socket(AF_UNIX).connect, "\0full")
    time.sleep(0.3)
    echoes(switched(dial()))
    assert waiting.is_alive()
    server.accept()
    waiting.join(10)
    assert not waiting.is_alive()


@case(**WEB)
def duplicates_follow_under_restarting_signals():
    serve(listen(backlog=512))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    for address in [ECHO, ("127.0.0.1", 80) if HOST_LISTENERS == "1" else FAR_ECHO] * 15:
        sock = socket.socket()
        twin = sock.dup()
        signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.002)
        raw("connect", sock.fileno(), sockaddr(address), 16)
        signal.setitimer(signal.ITIMER_REAL, 0)
        same(echoes(switched(twin)).getpeername(), address)


@case(caps=["NET_RAW"])
def a_raw_socket_for_tcp_is_not_taken_for_a_stream():
    sock = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    for _ in range(2):
        sock.connect(ECHO)
        same(kept(sock).getsockopt(socket.SOL_SOCKET, socket.SO_TYPE), socket.SOCK_RAW)
        disconnect(sock)
