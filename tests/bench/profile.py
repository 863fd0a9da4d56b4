"""Where a supervisor's CPU time goes, by system call, as perf sees it.

Tracing a call costs more than most calls do. So one run counts the calls, and another finds their
shares of the time from samples of the kernel's stack.
"""

import ctypes
import re
import subprocess
from collections import Counter
from collections.abc import Callable

from testbed import world

from .places import SHARED, Failure

TRACEFS = "/sys/kernel/tracing"
SWITCHES, ENTRY, USER = "task switches", "kernel entry and exit", "user space"
Load = Callable[[], float]  # returns how much work it did


def _record(load: Load, events: str, fields: str) -> tuple[str, float]:
    trace = SHARED / "perf.data"
    argv = ["perf", "record", "-qBN", "--no-bpf-event", "-m", "64M", *events.split()]
    argv += ["-o", str(trace)]
    argv += ["--", "sh", "-c", "echo; read -r _ || :"]  # it records for as long as this runs
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env={"PATH": world.PATH}, stdin=pipe, stdout=pipe) as perf:
        if not (perf.stdout and perf.stdout.readline()):
            raise Failure("failed", f"perf cannot record {events} here")
        work = load()
        perf.communicate()
    script = world.sh(f"perf script --show-lost-events {fields} -i {trace}; rm {trace}")
    if "PERF_RECORD_LOST" in script or not script:
        raise Failure("failed", f"perf lost events of {events}")
    return script, work


def count_calls(script: str) -> Counter[str]:
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_num_arch
    resolve.restype = ctypes.c_char_p
    numbers = Counter(re.findall(r"NR (\d+) ", script))
    return Counter({(resolve(0, int(n)) or n.encode()).decode(): numbers[n] for n in numbers})


def count_samples(script: str) -> Counter[str]:
    """Each sample has a line for each of the kernel's functions that is on the stack."""

    def place(stack: str) -> str:
        if "finish_task_switch" in stack:
            return SWITCHES
        if entry := re.search(r" __\w+_sys_(\w+)", stack):
            return entry[1]
        return ENTRY if stack.strip() else USER

    return Counter(map(place, script.split("cpu-clock:")[1:]))


def take(pids: list[int], load: Load) -> dict[str, list[float]]:
    """For each system call, how often it is made for a unit of work, and its share of the time."""
    world.sh(f"mountpoint -q {TRACEFS} || mount -t tracefs none {TRACEFS}")
    ours = "--pid=" + ",".join(map(str, pids))
    script, work = _record(load, f"-e raw_syscalls:sys_enter {ours}", "-F trace:trace")
    calls = count_calls(script)
    # Every 0.1 ms on each CPU. A timer that followed a task would be set at each of its switches.
    sampling = "-a -e cpu-clock -c 100003 -g --kernel-callchains"
    samples = count_samples(_record(load, sampling, f"-F event,ip,sym {ours}")[0])
    if set(samples) <= {ENTRY, USER}:
        raise Failure("failed", "perf cannot name the kernel's functions here")
    return {name: [calls[name] / work, samples[name] / samples.total()] for name in calls | samples}
