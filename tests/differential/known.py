"""The differences that cannot be removed. Each name is a row of the table in bypass4netns(7).

A kind explains a mismatch that has been shrunk. It names the past that the very socket must have,
and the call and the two results that can follow from that.
"""

import select
from collections import namedtuple

from kit import HOST, HOST6

Step = namedtuple("Step", "manner name arguments socket state on_host port")
USES = ("bind", "listen", "connect", "fast_open")


def is_error(result):
    return isinstance(result, str) and result.startswith("E")


class Facts:
    def __init__(self, mismatch):
        self.kernel, self.ours = mismatch.kernel, mismatch.ours
        self.steps, sockets = [], {}  # a socket is known by the number of the call that made it
        for number, call in enumerate(mismatch.calls):
            manner, name, slot, *arguments = call
            before = mismatch.history[number][1].get(str(slot), [None] * 3)
            self.steps.append(Step(manner, name, arguments, sockets.get(slot), *before))
            if name == "socket":
                sockets[slot] = number
            elif name in ("dup", "pass_on", "accept") and slot in sockets:
                sockets[arguments[0]] = number if name == "accept" else sockets[slot]
        self.last = self.steps[-1]
        states = [
            each for _, table in mismatch.history[: len(self.steps)] for each in table.values()
        ]
        self.has_listened = any(state[0] == "listening" for state in states)
        self.name, concerned = self.last.name, {self.last.socket}
        if self.name == "wait":
            differing = set(map(tuple, self.kernel)) ^ set(map(tuple, self.ours))
            concerned = {sockets.get(slot) for slot, _ in differing}
        self.past = [step for step in self.steps[:-1] if step.socket in concerned - {None}]

    def had(self, *names, **values):
        """Whether the socket has had one of these calls, in a step with these values."""
        return any(
            step.name in names and all(getattr(step, key) == values[key] for key in values)
            for step in self.past
        )

    def results(self, kernel, ours):
        return self.kernel in kernel and self.ours in ours


def reuse_flags(facts):
    if facts.name == "get":
        is_flag = facts.last.arguments[0] in ("reuseaddr", "reuseport")
        is_served = facts.last.on_host and facts.last.port == "published"
        return is_flag and is_served and facts.results(["00000000"], ["01000000"])
    set_late = any(
        step.name == "set" and "reuse" in step.arguments[0] and step.on_host for step in facts.steps
    )
    return (
        set_late and facts.name in ("bind", "listen") and "EADDRINUSE" in (facts.kernel, facts.ours)
    )


def forwarded(facts):
    """The client came just after its listener had ended, or the server looked just after it came."""
    if facts.name == "knock":
        return facts.has_listened and facts.results(["ECONNREFUSED"], [None, "ECONNRESET"])
    if not any(step.name == "knock" for step in facts.steps):
        return False
    if facts.name == "get":  # of an option that was set while the client waited
        accepted_by = facts.steps[facts.last.socket]
        return accepted_by.name == "accept" and any(
            step[1:4] == ("set", facts.last.arguments, accepted_by.socket) for step in facts.steps
        )
    missed = facts.name == "wait" and len(facts.ours) < len(facts.kernel) and facts.had("listen")
    return missed or (facts.name == "accept" and facts.results(["outsider"], ["nobody"]))


def early_shutdown(facts):
    """The kernel shows the mark, and we do not."""
    if not facts.had("shutdown", state="closed"):
        return False
    if facts.name == "wait":
        return any(events & select.EPOLLHUP for _, events in facts.kernel)
    return facts.name in ("echo", "fast_open") and facts.kernel in ("EPIPE", "")


def second_life(facts):
    """A closed, switched socket has returned to the container."""
    if not facts.had(*USES, state="closed", on_host=True):
        return False
    next_error = facts.name in (*USES, "error") and (is_error(facts.kernel) or is_error(facts.ours))
    return next_error or facts.name in ("local_name", "error", "wait")


def left_behind(facts):
    """Another process has put a socket back, so ours is now a socket of its own."""
    return facts.had(*USES, "disconnect", manner="child", on_host=True) and facts.last.on_host


def port_not_taken(facts):
    """The kernel finds a port taken by a connection that for us is on the host."""
    connected = any(step.name in ("connect", "fast_open", "knock") for step in facts.steps[:-1])
    return (
        connected and facts.name in ("bind", "listen") and facts.results(["EADDRINUSE"], [0, None])
    )


def listener_on_host(facts):
    """A caller inside reaches it by the host's address, or with the hop limit that marks it."""
    if facts.name == "get":
        is_marked = facts.last.arguments == ["ttl"] and facts.ours == "d5000000"
        return is_marked and facts.last.on_host and facts.had("connect", "fast_open")
    if facts.name not in ("accept", "peer_name") or not facts.last.on_host:
        return False
    named = isinstance(facts.kernel, list) and isinstance(facts.ours, list)
    return named and "self" in facts.kernel[0] and facts.ours[0].endswith((HOST, HOST6))


KNOWN = {
    "host-socket": port_not_taken,
    "second-life": second_life,
    "left-behind": left_behind,
    "reuse-flags": reuse_flags,
    "forwarded": forwarded,
    "early-shutdown": early_shutdown,
    "host-listeners": listener_on_host,
}


def udp_second_life(facts):
    """The socket was dissolved, and its port or address is then another than the kernel's."""
    if not facts.had("disconnect") or not any(step.on_host for step in [*facts.past, facts.last]):
        return False
    unheard = facts.name in ("ask", "say", "knock") and "EAGAIN" in (facts.kernel, facts.ours)
    return unheard or facts.name in ("local_name", "bind")


def udp_reuse_flags(facts):
    asked = (facts.name, facts.last.arguments) == ("get", ["reuseaddr"])
    return asked and facts.last.on_host and facts.results(["01000000"], ["00000000"])


KNOWN_UDP = {
    "udp-second-life": udp_second_life,
    "left-behind": left_behind,
    "reuse-flags": udp_reuse_flags,
}


def explain(mismatch, known):
    facts = Facts(mismatch)
    return next((name for name, applies in known.items() if applies(facts)), None)
