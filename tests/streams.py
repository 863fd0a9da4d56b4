"""Runs main.py several times side by side, since the tests mostly wait.

Usage: streams.py COUNT BUILD [PYTEST ARGUMENTS]

Each stream has a sealed network of its own, and takes the next tests that no other has claimed.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

MAIN = Path(__file__).with_name("main.py")


def count_outcomes(shared):
    """conftest.py adds a word for each test."""
    return Counter((shared / "outcomes").read_text().split())


def summarize(count):
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    return f"{count['passed']} passed, {count['failed']} failed{skipped}"


def main(count, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        shared = Path(folder)
        (shared / "outcomes").touch()
        logs = [shared / f"log-{number}" for number in range(int(count))]
        argv = [sys.executable, "-B", MAIN, *arguments, "-q", f"--shared={shared}"]
        streams = [subprocess.Popen(argv, stdout=log.open("w")) for log in logs]
        began = time.monotonic()
        for stream in streams:
            while stream.returncode is None:
                try:
                    stream.wait(15)
                except subprocess.TimeoutExpired:
                    seconds = time.monotonic() - began
                    print(f"  {seconds:4.0f} s: {count_outcomes(shared).total()} done", flush=True)
        for log in logs:
            print(log.read_text(errors="replace"), end="")
        print(summarize(count_outcomes(shared)))
        return max(abs(stream.returncode) for stream in streams)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
