"""Runs programs and Python scripts on this runtime."""

import itertools
import os
import platform
import signal
import statistics
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support.cli import pyoffload

SCENES = Path(__file__).parent / "scenes"
ABORTED = -signal.SIGABRT
CPU = platform.machine()


def run(*command, options=(), **more):
    return pyoffload("run", *options, "--", *command, **more)


def python(script, *arguments, env=None):
    """Run a script in an interpreter of its own, since the C ABI is bound once for a process."""
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", textwrap.dedent(script), *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=150,
    )


def quiet_output(done):
    """Return the output of a process that must have ended well and complained of nothing."""
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def fatal_message(done):
    assert done.returncode == ABORTED, done.stderr
    assert "pyoffload: error: " in done.stderr
    return done.stderr


ALL_IN_MALLOC = {"PYTHONMALLOC": "malloc"}
"""Lets the C library's count of allocated bytes cover Python's objects too."""


def assert_flat(pages, descriptors, mappings, allocated):
    """Judge samples of a process that were taken a hundred rounds apart."""
    assert len(set(descriptors)) == 1
    assert mappings[-1] - mappings[0] <= 2
    assert pages[-1] - pages[0] < 500, pages
    # Python's tables are rebuilt now and then, in one step. A leak of one block shows every time.
    growth = [after - before for before, after in itertools.pairwise(allocated)]
    assert statistics.median(growth) < 100 * 32, growth
