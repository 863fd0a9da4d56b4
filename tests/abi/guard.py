"""Compares the library's ABI with baseline.xml, by abidiff. Additions pass.

After an addition, or a break that comes with a new soname, refresh the baseline:

    python3 tests/abi/guard.py build/lib/libbypass4netns.so

What is compared is a stand-in with the library's soname and symbols, and the header's types and
constants. The library's own debug information would drag in what is behind the opaque types, and
leave out macros and the enums that are returned as int.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
BASELINE = HERE / "baseline.xml"
HEADER = HERE.parent.parent / "include/bypass4netns.h"


def read_exports(library):
    """The soname, and each function's symbol version."""
    listing = subprocess.check_output(["objdump", "-pT", library], text=True)
    functions = re.findall(r"DF \.text\s+\w+\s+(\S+)\s+(\w+)$", listing, re.M)
    return re.search(r"SONAME\s+(\S+)", listing)[1], {name: version for version, name in functions}


def build_stand_in(header, soname, versions, folder):
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    lines, symbols = [header], {"CONSTANTS": []}
    for prototype, name in re.findall(r"^(\w[^;(]*\b(b4ns_\w+)\([^;]*\));", header, re.M):
        if name in versions:
            lines.append(prototype + " { __builtin_trap(); }")
            symbols.setdefault(versions[name], []).append(name)
    for name in re.findall(r"^enum (\w+) \{", header, re.M):
        lines.append(f"enum {name} enum_{name};")
    for name in re.findall(r"^#define (B4NS_\w+) +\S", header, re.M):
        lines.append(f"enum of_{name} {{ value_of_{name} = {name} }} macro_{name};")
    symbols["CONSTANTS"] = ["enum_*", "macro_*"]
    nodes = [f"{version} {{ {'; '.join(names)}; }};" for version, names in symbols.items()]
    (folder / "abi.c").write_text("\n".join(lines))
    (folder / "abi.map").write_text("\n".join(nodes))
    flags = ["-g", "-shared", "-fPIC", f"-Wl,-soname={soname},--version-script=abi.map"]
    subprocess.run(["gcc", *flags, "abi.c", "-o", "abi.so"], cwd=folder, check=True)
    return folder / "abi.so"


def find_breaks(header, soname, versions):
    """abidiff's report, or "" if programs built for the baseline go on working."""
    with tempfile.TemporaryDirectory() as folder:
        stand_in = build_stand_in(header, soname, versions, Path(folder))
        argv = ["abidiff", "--no-default-suppression", "--no-added-syms", BASELINE, stand_in]
        result = subprocess.run(argv, capture_output=True, text=True)
    return (
        f"status {result.returncode}: {result.stdout}{result.stderr}" if result.returncode else ""
    )


def refresh(library):
    omitted = "corpus-path comp-dir-path show-locs elf-needed parameter-names write-default-sizes"
    flags = ["--type-id-style", "hash", *(f"--no-{what}" for what in omitted.split())]
    with tempfile.TemporaryDirectory() as folder:
        stand_in = build_stand_in(HEADER.read_text(), *read_exports(library), Path(folder))
        BASELINE.write_bytes(subprocess.check_output(["abidw", *flags, stand_in]))


if __name__ == "__main__":
    refresh(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
