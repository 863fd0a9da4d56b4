"""Compiles an OCI profile with the real libseccomp, as the runtimes do, and runs the result."""

import ctypes
import os
import struct

lib = ctypes.CDLL("libseccomp.so.2")
lib.seccomp_init.restype = ctypes.c_void_p
ALLOW, NOTIFY, ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
ACTIONS = {"ALLOW": ALLOW, "LOG": 0x7FFC0000, "NOTIFY": NOTIFY, "TRAP": 0x30000, "KILL": 0}
OPERATORS = ["", "NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"]
X86_64, X86 = 0xC000003E, 0x40000003


def number_of(name, arch=X86_64):
    return lib.seccomp_syscall_resolve_name_arch(ctypes.c_uint32(arch), name.encode())


def action_of(name, error):
    name = name.removeprefix("SCMP_ACT_")
    return ctypes.c_uint32(ERRNO | error if name == "ERRNO" else ACTIONS[name])


def pack(condition):
    operator = OPERATORS.index(condition["op"].removeprefix("SCMP_CMP_"))
    return struct.pack(
        "IIQQ", condition["index"], operator, condition["value"], condition.get("valueTwo", 0)
    )


def build(profile):
    default = action_of(profile["defaultAction"], profile.get("defaultErrnoRet", 1))
    context = ctypes.c_void_p(lib.seccomp_init(default))
    if "SCMP_ARCH_X86" in profile.get("architectures", []):
        lib.seccomp_arch_add(context, X86)
    for rule in profile["syscalls"]:
        action, conditions = (
            action_of(rule["action"], rule.get("errnoRet", 1)),
            rule.get("args") or [],
        )
        repeats = len({condition["index"] for condition in conditions}) < len(conditions)
        for name in rule["names"]:
            if action.value == default.value or number_of(name) == -1:
                continue
            for group in [[condition] for condition in conditions] if repeats else [conditions]:
                packed = b"".join(map(pack, group))
                result = lib.seccomp_rule_add_array(
                    context, action, number_of(name), len(group), packed
                )
                assert result == 0, (result, name, group)
    with open(os.memfd_create("bpf"), "rb") as file:
        assert lib.seccomp_export_bpf(context, file.fileno()) == 0
        lib.seccomp_release(context)
        file.seek(0)
        return list(struct.iter_unpack("HBBI", file.read()))


def decide(program, arch, number, args):
    data, at, value = struct.pack("IIQ6Q", number, arch, 0, *args), 0, 0
    while True:
        code, true, false, constant = program[at]
        at += 1
        if code == 0x06:
            return constant
        if code == 0x20:
            value = struct.unpack_from("I", data, constant)[0]
        elif code == 0x54:
            value &= constant
        elif code == 0x05:
            at += constant
        else:
            holds = {0x15: value == constant, 0x25: value > constant, 0x35: value >= constant}[code]
            at += true if holds else false
