"""What the daemon costs while a container only holds switched connections open."""

import time

from testbed import world

from . import meters, readers
from .places import Failure, read
from .results import Sample
from .stages import PORT, Stage

HELD = 10000  # as CROWD in load.c
# A new link gets its IPv6 addresses and routes in this time, and each change makes the daemon check
# all connections.
SETTLING_SECONDS = 5


def _hold(stage: Stage, workload: str) -> None:
    packets, holder = meters.Packets(stage), stage.contained[0]
    holder.serve(f"exec b4ns-load {workload} {stage.address} {PORT} 0")
    world.wait_until(lambda: read(holder.log), "the connections to be made", 60)
    if read(holder.log) != "ready\n":
        raise Failure("failed", read(holder.log))
    packets.were_switched(must=True)


def many(stage: Stage, seconds: float) -> Sample:
    _hold(stage, "hold-crowd")
    time.sleep(SETTLING_SECONDS)
    return meters.idle_cost(stage.daemon.processes(), seconds)


def hosts_rate(stage: Stage, seconds: float) -> Sample:
    """As an experiment, so that its daemon has ended when the host is measured alone."""
    if stage.contained:
        _hold(stage, "hold")
    stage.clients[0].begin(f"b4ns-load churn {stage.address} {PORT} {seconds}")
    cores = meters.busy_cores(seconds)
    rate = readers.own(stage.clients[0].finish(60)).rate
    return {"rate": rate, "cpu_us": cores * 1e6 / rate}
