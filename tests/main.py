"""Runs pytest on the sealed network. Usage: main.py BUILD [PYTEST ARGUMENTS]"""

import compileall
import os
import shutil
import sys
from pathlib import Path

OUTPUT = ["--no-header", "-o", "console_output_style=count", "-rs", "--tb=short"]
HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "inside"))

import pytest  # noqa: E402
from testbed import world  # noqa: E402

world.enter()
os.environ["B4NS_BUILD"] = str(Path(sys.argv[1]).resolve())
world.install(Path(sys.argv[1]))
shutil.copytree(HERE / "inside", world.ROOT / "inside")
compileall.compile_dir(world.ROOT / "inside", quiet=1)  # or each container would do it again
world.sh(f"chmod -R a+rX {world.ROOT}/inside")
os.chdir(HERE)
sys.exit(pytest.main(["-p", "no:cacheprovider", *OUTPUT, *sys.argv[2:]]))
