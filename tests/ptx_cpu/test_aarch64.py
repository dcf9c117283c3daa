"""The engine on AArch64: some of the other tests again, on an emulated Python."""

import os
import sysconfig
from pathlib import Path

import pytest

import pyoffload
import pyoffload_ptx_cpu
from tests.support import nvidia, tools
from tests.support.processes import execute

# What differs between processors: rounding modes, conversions, atomics and the scheduler.
CHOSEN = (
    "(models and (single_precision or to_integers or atomics))"
    " or each_kind_of_bad_address or exit_hold_up"
)


@pytest.mark.timeout(600)
def test_the_engine_gives_the_same_results(tmp_path):
    tools.require_machine("x86_64", "an emulator, as this machine runs the tests itself")
    emulator, compiler = tools.require("qemu-aarch64"), tools.require("aarch64-linux-gnu-gcc")
    python = nvidia.tool_file("python-aarch64/bin/python3.13")
    # Its own compiled packages come first. Ours, and pytest, are pure Python.
    folders = [python.parents[1] / "lib/python3.13/site-packages", sysconfig.get_path("purelib")]
    folders += (Path(package.__file__).parents[1] for package in (pyoffload, pyoffload_ptx_cpu))
    env = {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "PYTHONPYCACHEPREFIX": str(tools.ROOT / "build" / "aarch64-bytecode"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "CC": compiler,
        "PYOFFLOAD_CACHE_DIR": str(tmp_path),
    }
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("instructions", "checks")]
    runner = ["-m", "pytest", "-p", "no:cacheprovider", "-p", "pytest_timeout", "--assert=plain"]
    command = [emulator, "-L", "/usr/aarch64-linux-gnu", python, *runner, *files, "-k", CHOSEN]
    done = execute(*command, env=env, cwd=tools.ROOT, timeout=590)
    assert done.returncode == 0 and " 6 passed" in done.stdout, done.stdout + done.stderr
