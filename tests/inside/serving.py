"""Servers of each style behind a published port, whose listener stays in the container."""

import select
import signal
from collections import Counter

from accepting import call_and_stay, clients, gateway, hang_up
from kit import *
from published import relayed_listener

WEB = {"publish": ["8080:80"], "but": "host-listeners"}


def is_ready(sock, seconds=10):
    return bool(select.select([sock], [], [], seconds)[0])


@case(**WEB)
def the_listed_listener_is_the_programs_own():
    server = switched(listen())
    with open("/proc/net/tcp") as table:
        inodes = [line.split()[9] for line in table if ":0050 00000000:0000 0A" in line]
    same(inodes, [str(os.fstat(server.fileno()).st_ino)])


@case(**WEB)
def every_way_of_waiting_gets_a_host_socket():
    def by_epoll(flags):
        with select.epoll() as poll:
            poll.register(server, select.EPOLLIN | flags)
            assert poll.poll(10)

    def accept(wait, named):
        wait()
        fd = server._accept()[0] if named else raw("accept", server.fileno(), None, None)
        with socket.socket(fileno=fd) as sock:
            seen.append((on_host(sock), sock.getpeername()[0], sock.getsockname()))
            sock.send(sock.recv(5))

    server = listen()
    waits = [int, lambda: is_ready(server), lambda: by_epoll(0), lambda: by_epoll(select.EPOLLET)]
    for wait in waits:
        for named in True, False:
            for place, host, name in ("remote", HOST, REMOTE), ("host", "127.0.0.1", gateway()):
                seen = []
                background(accept, wait, named), time.sleep(0.01), reachable(host, place=place)
                same(seen, [(SUPERVISED, name, (SELF, 80))])


def count_queued(server):
    return struct.unpack_from("I", server.getsockopt(6, socket.TCP_INFO, 104), 24)[0]


@case(**WEB)
def clients_wait_in_order_and_leave_nothing_behind():
    server = listen()
    ports = [outside("remote", call_and_stay, HOST, 8080) for _ in range(40)]
    eventually(lambda: count_queued(server), 40)
    inside = dial((SELF, 80))
    same([server.accept()[1][1] for _ in range(41)], [*ports, inside.getsockname()[1]])
    server.setblocking(False)
    assert not is_ready(server, 0.05)
    fails("EAGAIN", server.accept), outside("remote", hang_up)


@step
def call_in_parallel(count, times):
    """Each client says its number, and must hear it again."""

    def call(number):
        for _ in range(times):
            with socket.create_connection((HOST, 8080), 10) as sock:
                sock.sendall(b"%5d" % number)
                answers.append(sock.recv(5) == b"%5d" % number)

    answers = []
    for thread in [background(call, number) for number in range(count)]:
        thread.join()
    return answers.count(True)


def answer_by_select(server, sides):
    """A spurious wake-up would leave this blocked in accept, with clients to answer."""
    waiting = [server]
    while True:
        for sock in select.select(waiting, [], [])[0]:
            if sock is server:
                waiting.append(server.accept()[0]), sides.add(on_host(waiting[-1]))
            else:
                sock.send(sock.recv(5)), waiting.remove(sock), sock.close()


@case(**WEB)
def a_burst_is_served_and_a_caller_inside_gets_its_turn():
    sides, inside = set(), []
    background(answer_by_select, listen(), sides)
    caller = background(lambda: inside.extend(visit(SELF, 80) for _ in range(100)))
    same(outside("remote", call_in_parallel, 16, 50), 800)
    caller.join(), same((inside, sides), (["hello"] * 100, {SUPERVISED, False}))


@case(on="ours", **WEB)
def a_tiny_backlog_stalls_nobody():
    background(answer_by_select, listen(backlog=1), set())
    same(outside("remote", call_in_parallel, 16, 5), 80)
    same(shell("nstat -asz TcpExtListenOverflows").split()[2], "0")


@case(**WEB)
def each_client_wakes_a_worker_that_waits_exclusively():
    """Each worker takes one client and is then busy for good."""

    def work():
        with select.epoll() as poll:
            poll.register(server, select.EPOLLIN | select.EPOLLEXCLUSIVE)
            while isinstance(taken := poll.poll() and attempt(server.accept), str):
                pass
        served.append(taken[0])

    server, served = listen(), []
    server.setblocking(False)
    [background(work) for _ in range(8)], time.sleep(0.1)
    outside("remote", call_at_once, 8)
    eventually(lambda: len(served), 8), outside("remote", hang_up)


@step
def call_at_once(count):
    for _ in range(count):
        call_and_stay(HOST, 8080)


@case(**WEB)
def a_listener_that_waits_for_data_gets_its_clients():
    server = listen()
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 30)
    for _ in range(3):
        outside("remote", call_and_stay, HOST, 8080)
        assert is_ready(server)
        same(switched(server.accept()[0]).recv(9), b"hello")
    outside("remote", knock_silently)
    assert not is_ready(server, 0.2)
    outside("remote", hang_up)


@step
def knock_silently():
    clients.append(dial((HOST, 8080)))


@case(**WEB)
def a_client_inherits_what_was_set_after_listen():
    server = listen(("::", 80), v6only=True)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 5)
    options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY), (socket.SOL_SOCKET, socket.SO_KEEPALIVE)]
    for value in 0, 1, 0:
        for option in options:
            server.setsockopt(*option, value)
        outside("remote", call_and_stay, HOST6, 8080)
        sock = switched(server.accept()[0])
        same([sock.getsockopt(*option) for option in options], [value] * 2)
    outside("remote", hang_up)


@case(caps=["NET_RAW"], **WEB)
def a_listener_that_is_bound_to_loopback_gets_no_client():
    server, seen = socket.socket(), []
    server.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    server.bind(("0.0.0.0", 80)), server.listen(), serve(server, seen.append), time.sleep(0.05)
    for _ in range(2):
        assert outside("remote", visit, HOST, 8080, 1) != "hello"
    same(seen, []), echoes(dial(("127.0.0.1", 80)))


def fork_worker(server):
    """It tells each client its process id, and exits on SIGTERM as soon as it can."""
    if pid := os.fork():
        return pid
    libc.signal(signal.SIGTERM, libc._exit)
    while True:
        with server.accept()[0] as sock:
            sock.recv(5), sock.send(b"%5d" % os.getpid())


def wait_until_blocked(pid):
    with open(f"/proc/{pid}/stat", "rb", 0) as stat:
        eventually(lambda: os.pread(stat.fileno(), 99, 0).split()[2], b"S")
    time.sleep(0.02)


@case(**WEB)
def a_worker_that_was_told_to_exit_gets_no_client():
    server = listen()
    for pause in 0, 0.02, 0.3:
        workers = []
        for _ in range(2):
            workers.append(fork_worker(server)), wait_until_blocked(workers[-1])
        time.sleep(pause), os.kill(workers[0], signal.SIGTERM), time.sleep(0.02)
        same(int(outside("remote", visit, HOST, 8080)), workers[1])
        os.kill(workers[1], signal.SIGKILL), os.wait(), os.wait()


@step
def count_workers(times):
    return Counter(visit(HOST, 8080) for _ in range(times))


@case(on="ours", **WEB)
def many_workers_get_equal_shares():
    server = listen()
    for pid in [fork_worker(server) for _ in range(40)]:
        wait_until_blocked(pid)
    shares = outside("remote", count_workers, 200).values()
    assert len(shares) == 40 and max(shares) <= 7, shares


@case(on="ours", **WEB)
def a_listener_that_is_replaced_passes_its_clients_on():
    old = listen(reuse_port=True)
    outside("remote", call_at_once, 20)
    new = listen(reuse_port=True)
    old.close(), new.settimeout(10)
    same([switched(new.accept()[0]).recv(9) for _ in range(20)], [b"hello"] * 20)
    outside("remote", hang_up)


@step
def hear_waiting_client():
    return clients[-1].recv(1).decode()


@case(**WEB)
def a_waiting_client_is_reset_when_the_server_ends():
    server = listen()
    outside("remote", call_and_stay, HOST, 8080)
    assert is_ready(server)
    server.close()
    same(outside("remote", hear_waiting_client), "ECONNRESET"), outside("remote", hang_up)


@step
def interrupt():
    with socket.create_connection((HOST, 8080), 10) as sock:
        sock.sendall(b"before"), sock.send(b"!", socket.MSG_OOB), sock.sendall(b"after")
        return read_around_urgent_byte(sock)


def read_around_urgent_byte(sock):
    sock.setblocking(True)
    assert select.select([], [], [sock], 10)[2]
    urgent = sock.recv(1, socket.MSG_OOB)
    return b" ".join([sock.recv(99), urgent, sock.recv(5, socket.MSG_WAITALL)]).decode()


@case(**WEB)
def urgent_data_passes_a_relay_both_ways():
    def answer():
        heard.append(read_around_urgent_byte(sock := kept(server.accept()[0])))
        sock.sendall(b"one"), sock.send(b"?", socket.MSG_OOB), sock.sendall(b"three")
        heard.append(sock)

    server, heard = relayed_listener(), []
    background(answer)
    same((outside("remote", interrupt), heard[0]), ("one ? three", "before ! after"))


@step
def find_mss():
    with dial((HOST, 8080)) as sock:
        return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)


@case(caps=["NET_ADMIN"], publish=["8080:80"])
def a_lowered_mtu_reaches_the_client():
    shell(f"ip link set {shell('ip route show default').split()[4]} mtu 1300")
    switched(serve(listen())), reachable()
    assert outside("remote", find_mss) <= 1260
