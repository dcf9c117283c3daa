"""Runs the `pyoffload` command as a user would."""

import os
import subprocess
import sys

PYOFFLOAD = [sys.executable, "-m", "pyoffload"]


def pyoffload(*arguments, env=None, timeout=120, **options):
    """Run the command with `env` added to the environment, and return the finished process."""
    return subprocess.run(
        [*PYOFFLOAD, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
