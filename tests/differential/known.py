"""The differences that cannot be removed. Each name is a row of the table in bypass4netns(7)."""

STATE, ON_HOST, PORT = range(3)


class Facts:
    def __init__(self, mismatch):
        self.calls, self.kernel, self.ours = mismatch.calls, mismatch.kernel, mismatch.ours
        _, self.name, slot, *self.arguments = mismatch.calls[-1]
        self.steps = [
            (call[1], result, before.get(str(call[2])), before)
            for call, (result, before) in zip(mismatch.calls, mismatch.history, strict=True)
        ]
        self.socket = self.steps[-1][2]


def reuse_flags(facts):
    """A switched listener, and what it accepts, has SO_REUSEADDR and SO_REUSEPORT."""
    return (
        facts.name == "get"
        and facts.arguments[0] in ("reuseaddr", "reuseport")
        and facts.ours == "01000000"
        and any(
            s[ON_HOST] and s[STATE] == "listening" for *_, all in facts.steps for s in all.values()
        )
    )


def relayed(facts):
    """A listener on a published port stayed in the container."""
    stayed = any(
        s == ["listening", False, "published"]
        for *_, sockets in facts.steps
        for s in sockets.values()
    )
    return stayed and facts.name in ("knock", "accept")


def early_shutdown(facts):
    return any(
        name == "shutdown" and sock and sock[STATE] == "closed"
        for name, _, sock, _ in facts.steps[:-1]
    )


def is_closed_on_host(sock):
    return bool(sock) and sock[:2] == ["closed", True]


def second_life(facts):
    """A closed, switched socket has returned to the container."""
    returns = [(name, sock) for name, _, sock, _ in facts.steps[:-1] if is_closed_on_host(sock)]
    bound = any(name in ("bind", "listen") and sock[PORT] == "ephemeral" for name, sock in returns)
    connected = any(name in ("bind", "listen", "connect", "fast_open") for name, _ in returns)
    return bound or (connected and facts.name == "wait")


def left_behind(facts):
    """A closed, switched socket was used again while another process had a copy."""
    shared = False
    for call, (name, _, sock, _) in zip(facts.calls[:-1], facts.steps, strict=False):
        shared |= name == "fork"
        reused = name in ("bind", "listen", "connect", "fast_open") and is_closed_on_host(sock)
        if reused and (shared or call[0] == "child"):
            return True
    return False


def late_reuse(facts):
    """One of those two was set on a listener that was switched already."""
    return facts.name in ("bind", "listen", "get") and any(
        call[1] == "set"
        and call[3].startswith("reuse")
        and sock
        and sock[1:] == [True, "published"]
        for call, (_, _, sock, _) in zip(facts.calls, facts.steps, strict=True)
    )


def port_not_taken(facts):
    """The kernel finds a port taken by a connection that for us is on the host."""
    sockets = [s for *_, before in facts.steps for s in before.values()]  # closed ones linger
    connections = [s for s in sockets if s[ON_HOST] and s[STATE] != "listening"]
    return facts.kernel == "EADDRINUSE" and any(s[PORT] == "published" for s in connections)


def caller_gone(facts):
    """A client that we had switched was reset before its connection was accepted."""
    return facts.name == "accept" and any(
        name == "disconnect" and sock and sock[ON_HOST] and sock[STATE] != "listening"
        for name, _, sock, _ in facts.steps
    )


KNOWN = {
    "host-socket": port_not_taken,
    "second-life": second_life,
    "left-behind": left_behind,
    "reuse-flags": lambda facts: reuse_flags(facts) or late_reuse(facts),
    "relayed": relayed,
    "caller-gone": caller_gone,
    "early-shutdown": early_shutdown,
}


def udp_second_life(facts):
    """A socket that had been connected or switched was dissolved, and then used again."""
    used = set()
    for call, (name, _, sock, _) in zip(facts.calls[:-1], facts.steps, strict=False):
        if sock and (sock[ON_HOST] or sock[STATE] == "connected"):
            used.add(call[2])
        if name == "disconnect" and used:
            return True
    return False


def udp_left_behind(facts):
    """A switched socket returned to the container in another process."""
    return any(
        call[:2] in (["child", "connect"], ["child", "disconnect"]) and sock and sock[ON_HOST]
        for call, (_, _, sock, _) in zip(facts.calls[:-1], facts.steps, strict=False)
    )


def udp_reuse_flags(facts):
    return (
        [facts.name, *facts.arguments] == ["get", "reuseaddr"]
        and facts.socket[ON_HOST]
        and facts.ours == "00000000"
    )


KNOWN_UDP = {
    "udp-second-life": udp_second_life,
    "left-behind": udp_left_behind,
    "reuse-flags": udp_reuse_flags,
}


def explain_tcp(mismatch, known=KNOWN):
    facts = Facts(mismatch)
    return next((name for name, applies in known.items() if applies(facts)), None)


def explain_udp(mismatch):
    return explain_tcp(mismatch, KNOWN_UDP)
