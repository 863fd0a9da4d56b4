"""Deny rules, which the kernel enforces for whatever stays in the container."""

from kit import *

DENY_FAR = {"on": "ours", "flags": ["--deny=198.51.100.0/24,[2001:db8::/32]:7000"]}


def exchanges(address, sock=None):
    sock = sock or datagram(family=family_of(address))
    sock.sendto(b"hello", address)
    same(sock.recv(9), b"hello")


def is_dropped(address):
    fails("EPERM", datagram(family=family_of(address)).sendto, b"x", address)


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xFFFF
    return struct.pack("!H", 0xFFFF - total)


def udp_packet(source, destination):
    ends = socket.inet_aton(source[0]) + socket.inet_aton(destination[0])
    start = struct.pack("!BBHIBB", 0x45, 0, 30, 0, 64, socket.IPPROTO_UDP)
    udp = struct.pack("!HHHH", source[1], destination[1], 10, 0) + b"hi"
    return start + checksum(start + ends) + ends + udp


@case(**DENY_FAR)
def rules_hold_for_udp_from_the_first_datagram():
    is_dropped(FAR_ECHO), is_dropped(ECHO6), is_dropped(("::ffff:" + FAR_ECHO[0], 7000))
    exchanges(ECHO)
    sock = datagram()
    sock.connect(FAR_ECHO)
    fails("EPERM", sock.send, b"x")
    switched(echoes(dial()))


@case(**DENY_FAR, caps=["NET_RAW"])
def raw_and_packet_sockets_do_not_get_round_the_rules():
    answers = datagram(("0.0.0.0", 4000))
    forger = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    forger.sendto(udp_packet((SELF, 4000), ECHO), ECHO)
    same(answers.recv(9), b"hi")
    fails("EPERM", forger.sendto, udp_packet((SELF, 4000), FAR_ECHO), ECHO)
    ping = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    fails("EPERM", ping.sendto, b"\x08\0\xf7\xff\0\0\0\0", FAR_ECHO)
    # A packet that seems to come from there must not open the way for a "reply".
    fails("EPERM", forger.sendto, udp_packet(FAR_ECHO, (SELF, 4000)), (SELF, 0))
    frames = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    for _, link in socket.if_nameindex():
        for packet in udp_packet((SELF, 4000), FAR_ECHO), udp_packet(FAR_ECHO, (SELF, 4000)):
            assert attempt(frames.sendto, packet, (link, 0x800, 0, 0, b"\xff" * 6)) != len(packet)
    fails("EPERM", answers.sendto, b"x", FAR_ECHO)
    xdp = libc.socket(44, socket.SOCK_RAW, 0)
    if xdp >= 0:
        fails("EPERM", raw, "bind", xdp, struct.pack("=HHIII", 44, 0, 1, 0, 0), 16)


@case(**DENY_FAR, caps=["NET_ADMIN"], needs="nft")
def flushing_the_firewall_leaves_the_rules():
    shell("nft flush ruleset")
    is_dropped(FAR_ECHO)
    switched(echoes(dial()))


def unix_peer_pid():
    with_company()
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    (
        echoes(dial()),
        server.bind("\0a name of sixteen bytes"),
        server.listen(),
        client.connect("\0a name of sixteen bytes"),
    )
    return server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4]


@case(**DENY_FAR)
def rules_do_not_make_a_container_strict():
    same(unix_peer_pid(), struct.pack("i", os.getpid()))


@case(**DENY_FAR, caps=["NET_ADMIN"])
def a_container_that_may_change_its_network_stays_strict():
    same(unix_peer_pid(), struct.pack("i", 0))


@case(on="ours", flags=["--deny=lan"])
def lan_is_the_private_ranges_and_the_host_but_not_the_container():
    for host in "10.9.9.9", "172.31.0.1", "192.168.1.1", "169.254.1.2", "100.64.0.1", "fd12::1":
        fails("EACCES", dial, (host, 80)), is_dropped((host, 80))
    for host in {HOST, HOST6} - {SELF, *own_addresses()}:
        fails("EACCES", dial, (host, 80)), is_dropped((host, 80))
    serve(listen()), serve_datagrams(datagram(("0.0.0.0", 80)))
    for host in "127.0.0.1", SELF:
        echoes(dial((host, 80))), exchanges((host, 80))
    switched(echoes(dial())), switched(echoes(dial(ECHO6))), exchanges(ECHO)


def own_addresses():
    with open("/proc/net/if_inet6") as lines:
        return [socket.inet_ntop(socket.AF_INET6, bytes.fromhex(line[:32])) for line in lines]


@case(on="ours", flags=["--deny=0.0.0.0/0"], publish=["8080:80", "8080:80/udp"])
def the_clients_of_a_port_are_answered_though_they_are_denied():
    serve(switched(listen())), serve_datagrams(datagram(("0.0.0.0", 80)))
    reachable(), same(outside("remote", ask, HOST, 8080), "hello")
    is_dropped(ECHO)


@step
def ask(host, port):
    with datagram() as sock:
        sock.sendto(b"hello", (host, port))
        return sock.recv(9).decode()


VIP = ("10.96.0.1", 443)


@case(on="ours", flags=[f"--deny={REMOTE}", f"--service={VIP[0]}:443={REMOTE}:7000"])
def a_service_reaches_a_back_end_that_is_denied_by_its_own_name():
    switched(echoes(dial(VIP)))
    bound = socket.socket()
    bound.bind(("0.0.0.0", 4000)), bound.connect(VIP)
    kept(echoes(bound))
    same(bound.getsockopt(socket.SOL_SOCKET, socket.SO_MARK), 0)
    fails("EACCES", dial), is_dropped(ECHO)
