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


def regions():
    from tests.hip import programs, software_driver

    program = programs.build("", 22, source=Path(__file__).with_name("programs") / "gpu_overhead.c")
    env = os.environ | software_driver.environment(gpus=1) | {"OMP_TARGET_OFFLOAD": "mandatory"}
    for case, work in REGIONS.items():
        ours, theirs = (
            lambda words=[*prefix, program, case]: float(subprocess.check_output(words, env=env))
            for prefix in ([sys.executable, "-m", "pyoffload", "run", "--"], [])
        )
        harness.compare(f"HIP: {work}", ours, theirs, peer="LLVM 22", goal=1, rounds=5)


def main() -> None:
    try:
        regions()
    except pytest.skip.Exception as absent:
        harness.row("HIP regions", f"skipped: {absent.msg}")


if __name__ == "__main__":
    main()
