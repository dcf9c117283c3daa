"""The HIP backend beside LLVM 22's runtime, on the real ROCr and an emulated GPU.

The GPU completes kernels without executing them while the clock runs. So a row is what the runtimes
cost: ours with HIP and ROCr, and LLVM's with ROCr alone.
"""

import os
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from cuda_backend import REGIONS  # It puts the tests on the search path too.

PROGRAMS = Path(__file__).with_name("programs")


def regions():
    from tests.hip import programs, software_driver

    program = programs.build("", 22, source=PROGRAMS / "gpu_overhead.c")
    env = os.environ | software_driver.environment(gpus=1) | {"OMP_TARGET_OFFLOAD": "mandatory"}

    def timing(*words):
        return lambda: float(subprocess.check_output(words, env=env))

    def ours(case):
        return timing(sys.executable, "-m", "pyoffload", "run", "--", program, case)

    for case, work in REGIONS.items():
        theirs = timing(program, case)
        harness.compare(f"HIP: {work}", ours(case), theirs, peer="LLVM 22", goal=1)
    bare = timing(*hip_alone())
    harness.compare(f"HIP: {REGIONS['empty']}", ours("empty"), bare, peer="HIP alone")


def hip_alone():
    """Return the command that makes the two HIP calls of an empty region, from C."""
    from tests.support import amd, nvidia, tools

    folder, header = amd.rocm() / "lib", tools.ROOT / "plugins/hip/src/pyoffload_hip/native"
    flags = "-O2", f"-I{header}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lamdhip64"
    source = PROGRAMS / "hip_launch.c"
    return nvidia.cached(tools.require("gcc"), source, *flags), amd.kernels(source)


def main() -> None:
    try:
        regions()
    except pytest.skip.Exception as absent:
        harness.row("HIP regions", f"skipped: {absent.msg}")


if __name__ == "__main__":
    main()
