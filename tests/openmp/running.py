"""Runs programs and Python scripts on this runtime."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support.cli import pyoffload

SCENES = Path(__file__).parent / "scenes"
ABORTED = -signal.SIGABRT
ONLY_HOST = {"PYOFFLOAD_PLUGINS": "host"}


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
