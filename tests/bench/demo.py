"""Runs iperf3 under b4ns-run without and with switching, and prints both rates."""

import subprocess
import sys
from pathlib import Path

from testbed import world
from testbed.networks import QUIET, running

from . import readers

SECONDS = 3


def measure(*flags: str) -> float:
    argv = ["b4ns-run", *flags, "--", "iperf3", "-Jc", world.REMOTE, "-t", SECONDS]
    with running(world.spawn(argv, stdout=subprocess.PIPE, text=True)) as client:
        return readers.iperf3(client.communicate(timeout=SECONDS + 20)[0]).rate


def main() -> None:
    world.enter()
    world.install(Path(sys.argv[1]))
    with world.remote():
        world.spawn(["iperf3", "-s"], **QUIET)
        world.wait_until(lambda: world.sh("ss -Htln"), "the server")
    print("iperf3 in a rootless container, to a server on a private network:", flush=True)
    slow = measure("--no-switch")
    print(f"  without switching  {slow:5.1f} Gbit/s", flush=True)
    fast = measure()
    print(f"  with switching     {fast:5.1f} Gbit/s  ({fast / slow:.1f} times as fast)")


if __name__ == "__main__":
    main()
