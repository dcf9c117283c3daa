"""Runs programs and Python in processes of their own."""

import os
import subprocess
import sys
import textwrap


def execute(*command, env=None, timeout=170, **options):
    """Run a command with `env` added to the environment, and return the finished process."""
    return subprocess.run(
        list(map(str, command)),
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


def python(script, *arguments, warnings="error", **options):
    """Run a script, which may be indented. `warnings` is the value of -W."""
    source = textwrap.dedent(script)
    return execute(sys.executable, "-W", warnings, "-c", source, *arguments, **options)


def python_module(name, *arguments, **options):
    return execute(sys.executable, "-m", name, *arguments, **options)


def pytest_session(*arguments, **options):
    return python_module("pytest", "-p", "no:cacheprovider", *arguments, **options)


def quiet_output(done):
    """Return the output of a process that must have ended well and complained of nothing."""
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
