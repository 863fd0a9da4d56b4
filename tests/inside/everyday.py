"""What most programs do, in one container: guests start containers slowly."""

import select

from kit import *


@case(publish=["8080:80"])
def a_client_and_a_server():
    echoes(switched(dial()))
    polled = socket.socket()
    polled.setblocking(False)
    polled.connect_ex(ECHO), select.select([], [polled], [], 10)
    assert polled.connect_ex(ECHO) in (0, errno.EISCONN)
    echoes(switched(polled))

    sides = []
    serve(listen(), lambda sock: sides.append(on_host(sock))).listen(512)
    reachable(), same(sides, [SUPERVISED])

    again = socket.socket()
    fails("ECONNREFUSED", again.connect, REFUSED)
    again.connect(("127.0.0.1", 80))
    echoes(again)
    fails("ECONNREFUSED", dial, ("127.0.0.1", PRIVATE_PORT))
