"""System tools that tests need. A missing one skips the test and is named."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "tests" / "samples"
TOOLS = Path(os.environ.get("PYOFFLOAD_TEST_TOOLS", "/opt/pyoffload-tools"))
"""Where .ci/run puts the tools that do not come from Debian, each in a folder of its own."""


def missing(tool):
    """Skip for want of `tool`, or fail where every tool is meant to be installed."""
    if os.environ.get("PYOFFLOAD_TEST_REQUIRE_TOOLS"):
        pytest.fail(f"needs {tool}, which .ci/run should have installed", pytrace=False)
    pytest.skip(f"needs {tool}")


def require(program):
    """Return the path of `program`, from PATH or from a bin folder under TOOLS."""
    folders = [os.environ.get("PATH", ""), *map(str, sorted(TOOLS.glob("*/bin")))]
    return shutil.which(program, path=os.pathsep.join(folders)) or missing(program)


def require_library(soname):
    """Skip unless the loader finds `soname`. Another process tries, so that this one is spared."""
    load = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", soname]
    if subprocess.run(load, capture_output=True).returncode:
        missing(soname)


def require_machine(machine, tool):
    """Skip where the processor rules `tool` out."""
    if platform.machine() != machine:
        pytest.skip(f"needs {tool}, which exists only for {machine}")
