"""A container that runs the expressions it is sent, for tests that change its network."""

import contextlib
import json

import kit
from support import python
from testbed.container import Container, Spec
from testbed.daemon import Daemon

SCRIPT = """
held = {}

def side(address):
    with socket.socket(family_of(address)) as sock:
        sock.setblocking(False)
        sock.connect_ex(address)
        return "host" if on_host(sock) else "container"

def call(address, patience=10):
    with socket.create_connection(address, patience) as sock:
        return "host" if on_host(echoes(sock)) else "container"

def hold(address):
    held[address] = switched(echoes(dial(address)))

def is_alive(address):
    return attempt(lambda: held[address].send(b"x") and held[address].recv(1)) == b"x"

for line in sys.stdin:
    print(json.dumps(attempt(eval, line, globals()), default=repr))
"""


class Puppet(contextlib.ExitStack):
    def __init__(self, *flags, engine=None, **spec):
        super().__init__()
        self.daemon = self.enter_context(Daemon(*flags))
        made = Spec(profile=self.daemon.profile(), **spec)
        try:
            box = (
                engine.run(made, python(SCRIPT), 1, 2)
                if engine
                else Container(made, python(SCRIPT))
            )
        except BaseException:
            self.close()
            raise
        self.box = self.enter_context(box)

    def do(self, expression):
        self.box.say(expression)
        return json.loads(self.box.readline())

    def sh(self, script):
        """Run a script in its network namespace."""
        with self.box.inside():
            return kit.shell(script)

    def side(self, address=kit.ECHO):
        return self.do(f"side({address})")

    def becomes(self, side, address=kit.ECHO):
        kit.eventually(lambda: self.side(address), side)

    def keeps(self, address, reason):
        """The connection stays in the container, and status gives this reason."""
        self.becomes("container", address)
        before = self.count_kept(reason)
        assert self.side(address) == "container"
        assert self.count_kept(reason) == before + 1

    def count_kept(self, reason):
        kept = self.daemon.ask("GET", "status")[1]["containers"][0]["kept"]
        return sum(entry["count"] for entry in kept if reason in entry["reason"])

    def loses(self, address):
        kit.eventually(lambda: self.do(f"is_alive({address})"), False)
