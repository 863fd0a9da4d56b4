"""What the tests in guests share: the proof that the guest's policy is in force."""

import functools
import os
from pathlib import Path

import pytest
import support
import test_cases
from testbed import container, world

MODULES = Path("/proc/cmdline").read_text().rpartition("lsm=")[2].split()[0].split(",")
# Each container runs this first. A policy that is not in force fails the test.
PROOFS = {
    "selinux": """
CONTEXT = open("/proc/self/attr/current").read().strip("\\0")
assert CONTEXT.split(":")[2] != "user_t", CONTEXT
if ":spc_t:" not in CONTEXT:
    with open("/proc/thread-self/attr/sockcreate", "wb", 0) as choice:
        choice.write(b"system_u:system_r:user_t:s0")
        fails("EACCES", socket.socket), os.write(choice.fileno(), b"")
""",
    "apparmor": """
assert open("/proc/self/attr/apparmor/current").read().split()[0] in ("crun", "runc", "podman")
""",
}


def python(code):
    return support.python("".join(PROOFS.get(module, "") for module in MODULES) + code)


def under_restriction(*argv, **options):
    """Run a program of the user's under the AppArmor profile "restricted"."""
    enter = 'printf "exec restricted" >/proc/self/attr/apparmor/exec; exec env "$@"'
    return support.run("sh", "-ec", enter, "sh", *argv, **options)


@functools.cache
def prove_yama_and_apparmor():
    assert "Permission denied" in under_restriction("cat", "/etc/passwd").stderr
    # One child of a shell may not open the memory of another, but for Yama.
    tried = support.run("sh", "-c", "sleep 60 >&- 2>&- & head -c0 /proc/$!/mem; kill $!")
    assert "Permission denied" in tried.stderr


@pytest.fixture(autouse=True)
def confine(monkeypatch):
    """Confines each container as an engine would. Call it to choose their SELinux type."""
    configure, chosen = container._configure, {"type": "container_t", "category": 1}

    def with_label(*arguments):
        config = configure(*arguments)
        chosen["category"] += 1
        label = "system_u:system_r:{type}:s0:c0,c{category}".format(**chosen)
        config["process"]["selinuxLabel"] = label
        return config

    if "selinux" in MODULES:
        monkeypatch.setattr(container, "_configure", with_label)
        os.makedirs("/etc/selinux/model/contexts", exist_ok=True)
        Path("/etc/selinux/config").write_text("SELINUX=enforcing\nSELINUXTYPE=model\n")
        Path("/etc/selinux/model/contexts/lxc_contexts").write_text(
            'process = "system_u:system_r:container_t:s0"\n'
            'file = "system_u:object_r:container_file_t:s0"\n'
        )
    if "apparmor" in MODULES:
        assert world.sh("cat /proc/sys/kernel/yama/ptrace_scope") == "1\n"
        prove_yama_and_apparmor()
    monkeypatch.setattr(test_cases, "python", python)
    return lambda name: chosen.update(type=name)
