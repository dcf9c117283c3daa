"""Runs programs and Python scripts on this runtime."""

import itertools
import platform
import signal
import statistics
from pathlib import Path

from tests.support.cli import pyoffload

SCENES = Path(__file__).parent / "scenes"
ABORTED = -signal.SIGABRT
CPU = platform.machine()


def run(*command, options=(), **more):
    return pyoffload("run", *options, "--", *command, **more)


def fatal_message(done):
    assert done.returncode == ABORTED, done.stderr
    assert "pyoffload: error: " in done.stderr
    return done.stderr


ALL_IN_MALLOC = {"PYTHONMALLOC": "malloc", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
"""Lets the C library's count of allocated bytes cover Python's objects too, and no freed block."""


def assert_flat(pages, descriptors, mappings, allocated):
    """Judge samples of a process that were taken a hundred rounds apart."""
    assert len(set(descriptors)) == 1
    assert mappings[-1] - mappings[0] <= 2
    assert pages[-1] - pages[0] < 500, pages
    # Python's tables and code caches grow in steps. A leak of one block shows every time.
    growth = [after - before for before, after in itertools.pairwise(allocated)]
    assert statistics.quantiles(growth)[0] < 100 * 32, growth
