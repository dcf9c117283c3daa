"""Runs the `pyoffload` command as a user would."""

import sys

from tests.support.processes import execute

PYOFFLOAD = [sys.executable, "-m", "pyoffload"]


def pyoffload(*arguments, **options):
    return execute(*PYOFFLOAD, *arguments, **options)
