"""The backend on the real HIP, each part in a process that has the emulated GPUs."""

import signal
from pathlib import Path

import pytest

from tests.conformance import running
from tests.hip import spy
from tests.support import amd
from tests.support.drivers import run_checks
from tests.support.processes import python

CHECKS = sorted(Path(__file__).with_name("on_driver").glob("check_*.py"))


def test_it_conforms(machine):
    lacks = running.UNIFIED_MEMORY | running.NATIVE_BINARY | running.CONTAINERS | running.TRAPS
    running.assert_conforms("hip", env=machine(), unsupported=lacks)


@pytest.mark.parametrize("file", CHECKS, ids=lambda path: path.stem)
def test_in_hips_process(machine, file):
    run_checks(file, machine() | {"PYOFFLOAD_HIP_LIBRARY": spy.library()})


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        ("kernel('trap').launch(", "HSA_STATUS_ERROR_EXCEPTION"),
        ("kernel('store').launch(ctypes.c_void_p(id(None)), 1, ", "software amdgpu: memory fault"),
        ("kernel('exotic').launch(device.allocate(12), ", "lacks the instruction:\tv_cubeid_f32"),
    ],
    ids=["HIP aborts on a trap", "host memory is out of reach", "an unknown instruction"],
)
def test_what_ends_the_process(machine, launch, words):
    script = f"""
        import ctypes, sys, pyoffload
        runtime = pyoffload.Runtime()
        device = runtime.devices[0]
        runtime.load(sys.argv[1]).{launch}groups=1, group_size=1)
    """
    kernels = amd.kernels(Path(__file__).with_name("sources") / "kernels.c")
    done = python(script, kernels, env=machine(gpus=1), timeout=60)
    assert (done.returncode, words in done.stderr) == (-signal.SIGABRT, True), done.stderr
