"""Who a server takes its clients for, and how accept behaves while we make it for the program."""

import contextlib
import resource
import select
import signal

from kit import *

WEB = {"publish": ["8080:80"]}
NAMED = {**WEB, "but": "host-listeners"}  # there the kernel names each client, as the host sees it
clients = []


@step
def call_and_stay(host, port):
    clients.append(socket.create_connection((host, port), 10))
    clients[-1].sendall(b"hello")
    return clients[-1].getsockname()[1]


@step
def hang_up():
    while clients:
        clients.pop().close()


def gateway():
    words = subprocess.check_output(["ip", "route", "show", "default"], text=True).split()
    return words[words.index("via") + 1]


def accept_peer(server):
    sock, peer = server.accept()
    same(sock.getpeername(), peer)
    same(on_host(sock), SUPERVISED and peer[0] != "127.0.0.1")
    return peer[:2]


def host_client_is_the_gateway():
    server = switched(listen())
    port = outside("host", call_and_stay, "127.0.0.1", 8080)
    same(accept_peer(server), (gateway(), port))
    outside("host", call_and_stay, "127.0.0.1", 8080)
    unnamed = socket.socket(fileno=raw("accept", server.fileno(), None, None))
    same((switched(unnamed).getpeername()[0], unnamed.getsockname()), (gateway(), (SELF, 80)))
    outside("host", hang_up)


@case(**NAMED)
def a_client_on_the_hosts_loopback_is_the_gateway():
    host_client_is_the_gateway()


@case(on="ours", but="host-listeners", publish=["127.0.0.1:8080:80"])
def so_it_is_on_a_port_that_only_the_host_can_reach():
    host_client_is_the_gateway()


@case(on="ours", flags=["--host-clients=container"], **NAMED)
def or_the_container_itself_if_the_engine_shows_that():
    server = switched(listen())
    outside("host", call_and_stay, "127.0.0.1", 8080)
    same(accept_peer(server)[0], SELF), outside("host", hang_up)


@case(on="ours", **NAMED)
def no_family_makes_a_host_client_localhost():
    server = switched(listen(("::", 80)))
    outside("host", call_and_stay, "127.0.0.9", 8080)
    same(accept_peer(server)[0], "::ffff:" + gateway())
    outside("host", call_and_stay, "::1", 8080)
    assert accept_peer(server)[0] not in ("::1", "::") and not outside("host", hang_up)


@case(**NAMED)
def a_caller_inside_is_local_even_after_it_has_gone():
    server = switched(listen())
    for address in "127.0.0.1", SELF:
        with dial((address, 80)) as client:
            name = client.getsockname()
        same(name[0], address)
        sock, peer = server.accept()
        same((peer, sock.getpeername(), sock.getsockname()), (name, name, (address, 80)))


@step
def call_from(port):
    clients.append(socket.create_connection(("127.0.0.1", 8080), 10, ("127.0.0.1", port)))


@case(on="ours", **NAMED)
def a_stranger_on_a_former_callers_port_is_not_local():
    server, client = switched(listen()), dial(("127.0.0.1", 80))
    port = accept_peer(server)[1]
    disconnect(client), outside("host", call_from, port)
    same(accept_peer(server), (gateway(), port)), outside("host", hang_up)


@case(on="host-listeners", **WEB)
def a_listener_on_the_host_sees_the_hosts_loopback_as_the_hosts_address():
    server = switched(listen())
    outside("host", call_and_stay, "127.0.0.1", 8080)
    same(accept_peer(server)[0], HOST), outside("host", hang_up)
    with switched(dial(("127.0.0.1", 80))) as client:
        sock, peer = server.accept()
        same((peer, sock.getsockname()), (client.getsockname(), ("127.0.0.1", 80)))


@case(**WEB)
def accept_keeps_the_kernels_flags_lengths_and_errors():
    server, name = switched(listen()), ctypes.create_string_buffer(b"\xaa" * 16, 16)
    length = ctypes.c_int(4)
    outside("remote", call_and_stay, HOST, 8080)
    fails("EINVAL", raw, "accept4", server.fileno(), name, ctypes.byref(length), 1)
    fd = raw("accept4", server.fileno(), name, ctypes.byref(length), socket.SOCK_NONBLOCK)
    same((length.value, name.raw[4:]), (16, b"\xaa" * 12))
    same((os.get_blocking(fd), os.get_inheritable(fd)), (False, True))
    outside("remote", call_and_stay, HOST, 8080)
    fd = raw("accept4", server.fileno(), name, ctypes.byref(length), socket.SOCK_CLOEXEC)
    same((os.get_blocking(fd), os.get_inheritable(fd)), (True, False))
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 50000))
    fails("EAGAIN", raw, "accept", server.fileno(), name, ctypes.byref(length))
    server.shutdown(socket.SHUT_RDWR), fails("EINVAL", server.accept), outside("remote", hang_up)


@case(**WEB)
def a_client_waits_while_the_server_is_out_of_descriptors():
    server, files = switched(listen()), []
    port = outside("remote", call_and_stay, HOST, 8080)
    resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
    with contextlib.suppress(OSError):
        while True:
            files.append(os.dup(0))
    for _ in range(5):
        assert select.select([server], [], [], 10)[0]
        fails("EMFILE", server.accept)
    os.close(files.pop())
    sock, peer = server.accept()
    same((peer, sock.recv(5)), ((REMOTE, port), b"hello")), outside("remote", hang_up)


@case(**WEB)
def a_killed_server_frees_its_port_at_once():
    for _ in range(3):
        ready, tell = os.pipe()
        if not (child := os.fork()):
            server = switched(listen())
            os.write(tell, b"x"), server.accept()
        os.close(tell), same(os.read(ready, 1), b"x"), time.sleep(0.3)
        os.kill(child, signal.SIGKILL), os.waitpid(child, 0)


def blocked_accept(server):
    return attempt(raw, "accept", server.fileno(), sockaddr(ECHO), ctypes.byref(ctypes.c_int(16)))


@case(**WEB)
def a_signal_interrupts_or_restarts_a_blocked_accept():
    server, handled = switched(listen()), []
    signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    same((blocked_accept(server), handled), ("EINTR", [1]))
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    background(lambda: time.sleep(0.4) or clients.append(dial(("127.0.0.1", 80))))
    assert isinstance(blocked_accept(server), int)


@case(**WEB)
def only_the_thread_that_takes_the_signal_is_interrupted():
    server, results = switched(listen()), []
    signal.signal(signal.SIGUSR1, lambda *_: None)
    threads = [background(lambda: results.append(blocked_accept(server))) for _ in range(3)]
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    time.sleep(0.5), os.kill(os.getpid(), signal.SIGUSR1)
    eventually(lambda: results, ["EINTR"]), time.sleep(0.3)
    clients.extend(dial(("127.0.0.1", 80)) for _ in range(2))
    [thread.join() for thread in threads]
    same([type(result) for result in results], [str, int, int])


@case(flags=["--deny=198.51.100.0/24"])
def a_signal_interrupts_a_connect_that_we_hold():
    with_company(), signal.signal(signal.SIGALRM, lambda *_: None)
    sock = socket.socket()
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    fails("EINTR", raw, "connect", sock.fileno(), sockaddr(SILENT), 16)
    assert os.get_blocking(switched(sock).fileno())


@case(on="slirp4netns")
def no_signal_cancels_a_call_that_we_have_received():
    """The signal comes after the swap, while we search a large table for the socket's duplicate."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    sock, _ = socket.socket(), [os.dup(0) for _ in range(1000)]
    twin, main, old = sock.dup(), threading.get_ident(), os.fstat(sock.fileno()).st_ino
    sock.setblocking(False)

    def interrupt():
        while os.fstat(sock.fileno()).st_ino == old:
            pass
        signal.pthread_kill(main, signal.SIGUSR1)

    background(interrupt)
    fails("EINPROGRESS", raw, "connect", sock.fileno(), sockaddr(ECHO), 16)
    echoes(switched(twin))


@step
def hand_over_a_listener(path):
    with socket.socket(socket.AF_UNIX) as post, listen(("127.0.0.1", 8090), backlog=5) as server:
        post.connect(path), socket.send_fds(post, [b"x"], [server.fileno()])


@case(on="slirp4netns")
def an_inherited_listener_takes_a_new_backlog_and_keeps_its_names():
    path = f"/run/testbed/home/post-{time.monotonic_ns()}"
    post = socket.create_server(path, family=socket.AF_UNIX)
    outside("host", hand_over_a_listener, path), os.unlink(path)
    server = socket.socket(fileno=socket.recv_fds(post.accept()[0], 1, 1)[1][0])
    server.listen(511), switched(dial())
    same(struct.unpack_from("I", server.getsockopt(6, socket.TCP_INFO, 104), 28), (511,))
    same(server.getsockname(), ("127.0.0.1", 8090))
