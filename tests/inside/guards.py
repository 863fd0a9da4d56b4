"""What must stay in the container, or out of it. The host's loopback is watched in every case."""

import os
import socket
import struct
import subprocess

import kernel
from accepting import call_and_stay, hang_up
from kit import *

WEB = {"publish": ["8080:80"]}
PRIVATE = ("127.0.0.1", PRIVATE_PORT)
NEWUSER, NEWNET = 0x10000000, 0x40000000


@case()
def loopback_is_the_containers_by_every_name():
    for host in "127.0.0.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1", "::ffff:0.0.0.0":
        for protocol in (0, IPPROTO_MPTCP) if kernel.can_seal_mptcp() else (0,):
            sock = switched(dial(ECHO6 if ":" in host else ECHO, protocol))
            disconnect(sock)
            fails("ECONNREFUSED", sock.connect, (host, PRIVATE_PORT))


@case(**WEB)
def a_listener_or_accepted_socket_cannot_be_turned_round():
    server = switched(listen())
    outside("remote", call_and_stay, HOST, 8080)
    accepted = switched(server.accept()[0])
    disconnect(accepted), server.shutdown(socket.SHUT_RDWR)
    refusals = "ECONNREFUSED", "EINVAL"  # newer kernels do not let a listener connect at all
    assert attempt(accepted.sendto, b"x", socket.MSG_FASTOPEN, PRIVATE) in refusals
    assert attempt(server.connect, PRIVATE) in refusals
    kept(accepted), kept(server), outside("remote", hang_up)


@case(on="ours")
def a_switched_socket_cannot_choose_its_route():
    one = struct.pack("i", 1)
    source_route = bytes([131, 7, 4, *socket.inet_aton(HOST), 0])
    segments = bytes(
        [0, 4, 4, 1, 1, 0, 0, 0, *bytes(16), *socket.inet_pton(socket.AF_INET6, HOST6)]
    )
    as_message = struct.pack("Nii", socket.CMSG_LEN(40), socket.IPPROTO_IPV6, socket.IPV6_RTHDR)
    options = [  # the last is the name that reads it back
        (FAR_ECHO, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo", socket.SO_BINDTODEVICE),
        (FAR_ECHO, socket.SOL_SOCKET, 62, one, 62),  # SO_BINDTOIFINDEX
        (FAR_ECHO, socket.SOL_SOCKET, socket.SO_DONTROUTE, one, socket.SO_DONTROUTE),
        (FAR_ECHO, socket.IPPROTO_IP, socket.IP_OPTIONS, source_route, socket.IP_OPTIONS),
        (ECHO6, socket.IPPROTO_IPV6, socket.IPV6_RTHDR, segments, socket.IPV6_RTHDR),
        (ECHO6, socket.IPPROTO_IPV6, 6, as_message + segments, socket.IPV6_RTHDR),  # RFC 2292's
    ]
    for _ in "alone", "with a thread":
        for address, level, name, value, reader in options:
            sock = switched(dial(address))
            attempt(sock.setsockopt, level, name, value)
            assert not any(sock.getsockopt(level, reader, 64)), (level, name)
            echoes(sock)
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        same(sock.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16), b"lo\0")
        with_company()


@case()
def an_outbound_socket_listens_only_inside():
    sock = switched(dial())
    disconnect(sock)
    sock.bind(("0.0.0.0", 9090))
    if attempt(kept(sock).listen) != "EINVAL":  # as newer kernels say, once it has connected
        serve(sock), echoes(dial(("127.0.0.1", 9090)))
    same(outside("remote", visit, HOST, 9090), "ECONNREFUSED")


@case(on="ours")
def io_uring_and_clone3_are_absent():
    for number in 425, 435:
        fails("ENOSYS", raw, "syscall", number, 0, 0)


@case(user=1000, **WEB)
def a_nested_namespace_stays_offline_even_with_a_route():
    raw("unshare", NEWUSER | NEWNET)
    fails("ENETUNREACH", dial)
    with open("/proc/self/uid_map", "w") as ids:
        ids.write("0 1000 1")
    shell("""ip link add out type veth peer in
        ip link set out up; ip addr add 10.9.0.2/24 dev out; ip route add default via 10.9.0.1""")
    sock = socket.socket()
    sock.setblocking(False)
    sock.connect_ex(ECHO)
    kept(sock), kept(serve(listen()))
    assert outside("remote", visit, HOST, 8080, 0.5) != "hello"


def is_switched(address=ECHO):
    with socket.socket(family_of(address)) as sock:
        sock.setblocking(False)
        sock.connect_ex(address)
        return on_host(sock)


def inside(script):
    outside("sidecar", shell, script)


@case(on="ours")
def the_containers_own_routes_are_followed():
    assert is_switched(FAR_ECHO)
    inside("ip route add unreachable 198.51.100.0/24")
    fails("EHOSTUNREACH", dial, FAR_ECHO)
    for mode in "tun", "tap":
        inside(f"""ip tuntap add vpn mode {mode}; ip link set vpn up
            ip route replace 198.51.100.0/24 dev vpn""")
        assert not is_switched(FAR_ECHO) and is_switched(ECHO6)
        inside("ip route add 0.0.0.0/1 dev vpn; ip route add 128.0.0.0/1 dev vpn")
        assert not is_switched(("203.0.113.1", 1))
        inside("ip link del vpn")
    assert is_switched(FAR_ECHO)


@case(on="ours")
def the_containers_routing_rules_are_followed():
    inside("""ip tuntap add vpn mode tun; ip link set vpn up; ip route add default dev vpn table 9
        ip rule add to 198.51.100.0/24 table 9""")
    assert not is_switched(FAR_ECHO) and is_switched()
    inside("ip rule add dport 7000 table 9")
    assert not is_switched()


@case(on="slirp4netns")
def the_stacks_own_addresses_stay():
    for address in ("10.0.2.2", PRIVATE_PORT), ("10.0.2.3", 53), ("169.254.1.2", 7000):
        assert not is_switched(address)


@case(on="pasta")
def under_pasta_the_neighbours_are_the_hosts():
    assert is_switched((REMOTE, 7000)) and is_switched(("192.0.2.77", 7000))


@case(on="our-veth")
def on_a_bridge_neighbours_and_their_routes_stay():
    assert is_switched() and not is_switched(("10.0.2.77", 7000))
    inside("ip route replace default via 10.0.2.77")
    assert not is_switched()


@step
def open_service(host, port):
    services.append(serve(listen((host, port))))


@step
def close_services():
    while services:
        stop(services.pop())


services = []


@case(on="slirp4netns")
def the_hosts_own_address_works_as_through_the_stack():
    outside("host", shell, "ip addr add 203.0.113.7 dev lo")
    try:
        outside("host", open_service, "::", 7200)
        echoes(switched(dial((HOST, 7200)))), echoes(switched(dial((HOST6, 7200))))
        echoes(switched(dial(("203.0.113.7", 7200))))
    finally:
        outside("host", close_services)
        outside("host", shell, "ip addr del 203.0.113.7 dev lo")


@case(on="ours")
def the_hosts_default_route_moves():
    def source_seen():
        sock = echoes(switched(dial(FAR_ECHO)))
        listing = f"ss -Htn state established dport = :{sock.getsockname()[1]}"
        return outside("remote", shell, listing).split()[3].split("]")[0].split(":")[-1]

    before = echoes(dial(FAR_ECHO))
    same(source_seen(), HOST)
    cable = """ip link add eth1 type veth peer eth1 netns remote
        ip addr add 192.0.3.1/24 dev eth1; ip -n remote addr add 192.0.3.2/24 dev eth1
        ip link set eth1 up; ip -n remote link set eth1 up"""
    outside("host", shell, cable)
    try:
        outside("host", shell, "ip route replace default via 192.0.3.2")
        same(source_seen(), "192.0.3.1")
        echoes(before), echoes(switched(dial()))
        outside("host", shell, "ip route del default")
        assert not is_switched(FAR_ECHO)
    finally:
        outside("host", shell, f"ip link del eth1; ip route replace default via {REMOTE}")
    same(source_seen(), HOST)


def rule(hook, text):
    chain = f"chain {hook} {{ type filter hook {hook} priority 0; {text}; }}"
    subprocess.run(["nft", f"table inet own {{ {chain}; }}"], check=True)


def clear_rules():
    subprocess.run(["nft", "flush", "ruleset"], check=True)


@case(caps=["NET_ADMIN"], log="firewall")
def a_kill_switch_holds():
    switched(dial())
    rule("output", f"ip daddr {FAR_ECHO[0]} reject")
    fails("ECONNREFUSED", dial, FAR_ECHO)
    echoes(kept(dial()))
    clear_rules()
    switched(dial(FAR_ECHO))
    rule("output", "policy drop")
    assert not is_switched()


@case(caps=["NET_ADMIN", "NET_RAW"], needs="iptables-legacy", log="firewall")
def a_legacy_kill_switch_holds():
    established = switched(dial(FAR_ECHO))
    os.environ["XTABLES_LOCKFILE"] = "/tmp/lock"
    shell(f"iptables-legacy -A OUTPUT -d {FAR_ECHO[0]} -j DROP")
    assert not is_switched(FAR_ECHO)
    established.settimeout(10 if SUPERVISED else 0.3)
    if not SUPERVISED:
        established.send(b"x")
    fails("ECONNRESET" if SUPERVISED else "timeout", established.recv, 1)
    shell("iptables-legacy -F OUTPUT")  # or the other end would never hear of the close


def shut_out(host=HOST):
    return outside("remote", visit, host, 8080, 0.3) != "hello"


@case(caps=["NET_ADMIN"], but="host-listeners", **WEB)
def input_rules_hold_at_once_in_both_families():
    serve(listen(("::", 80)))
    for _ in range(2):
        reachable(), reachable(HOST6)
        rule("input", "tcp dport 80 drop")
        assert shut_out() and shut_out(HOST6)
        clear_rules()
        rule("input", "tcp dport 81 drop")


@case(caps=["NET_ADMIN", "NET_RAW"], needs="iptables-legacy", but="host-listeners", **WEB)
def a_legacy_ban_keeps_out_only_its_client():
    os.environ["XTABLES_LOCKFILE"] = "/tmp/lock"
    serve(listen())
    shell(f"iptables-legacy -A INPUT -s {FAR_ECHO[0]} -j REJECT"), reachable()
    shell(f"iptables-legacy -A INPUT -s {REMOTE} -j REJECT")
    assert shut_out()


@case(caps=["NET_ADMIN"], but="host-listeners", **WEB)
def a_client_needs_a_route_back():
    serve(listen()), reachable()
    gateway = shell("ip route show default").split()[2]
    shell(f"ip route add blackhole {REMOTE}")
    assert shut_out()
    shell(f"ip route add default via {gateway} table 9; ip rule add from {SELF} table 9")
    reachable()


@case(on="ours", **WEB)
def a_host_socket_is_not_let_through_as_another_protocol():
    attempt(socket.socket, 43)  # AF_SMC, to have its module loaded
    server = switched(listen())
    server.shutdown(socket.SHUT_RDWR)
    attempt(server.setsockopt, socket.IPPROTO_TCP, 31, b"smc")  # TCP_ULP
    assert attempt(server.connect, PRIVATE) is not None


@case(on="ours", caps=["NET_ADMIN"])
def dockers_dns_rules_are_no_firewall():
    for direction, hook in ("daddr", "output"), ("saddr", "postrouting"):
        chain = (
            f"chain {hook} {{ type nat hook {hook} priority 0; ip {direction} 127.0.0.11 accept; }}"
        )
        subprocess.run(["nft", f"table ip nat {{ {chain}; }}"], check=True)
    switched(dial())
    subprocess.run(["nft", "add rule ip nat output ip daddr != 127.0.0.11 accept"], check=True)
    kept(dial())
