"""The CUDA backend beside LLVM 22's runtime and cuda.core, on the software driver.

The driver drops copies, launches, events and waits while the clock runs, so a row is what its
client alone costs. A real driver adds several microseconds to both sides.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import harness
import pytest

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT), str(ROOT / "kit")]

REGIONS = {
    "empty": "empty target region",
    "present": "loop over 3 arrays already present",
    "copied": "loop that maps and copies 3 x 8 KB",
    "reduction": "reduction across teams",
}
BY_VALUE = b""".version 7.0
.target sm_80
.address_size 64
.visible .entry k(.param .align 2 .b8 half[2], .param .align 16 .b8 number[16]) { ret; }
"""


def regions():
    from tests.cuda import programs

    program = programs.build("", 22, source=Path(__file__).with_name("programs") / "gpu_overhead.c")
    for case, work in REGIONS.items():
        ours, theirs = (
            lambda words=[*prefix, program, case]: float(subprocess.check_output(words))
            for prefix in ([sys.executable, "-m", "pyoffload", "run", "--"], [])
        )
        harness.compare(f"CUDA: {work}", ours, theirs, peer="LLVM 22", goal=1, rounds=5)


def launches():
    import pyoffload
    from checks import speed
    from pyoffload_cuda_stub.plugin import pyoffload_conformance_kernels
    from tests.support import nvidia

    sys.path.append(str(nvidia.tool_file("cuda-core")))
    kernels = Path(pyoffload_conformance_kernels())
    with pyoffload.Runtime() as runtime:
        ours = speed.with_pyoffload(runtime.devices[0], runtime.load(kernels))
        theirs = speed.with_cuda_core(kernels)
        ctypes.c_bool.in_dll(ctypes.CDLL("libcuda.so.1"), "software_cuda_is_idle").value = True
        for index, (work, repeat) in enumerate(list(speed.REPEATS.items())[:2]):
            both = (harness.timed(side[index], repeat=10 * repeat) for side in (ours, theirs))
            harness.compare(f"CUDA from Python: {work}", *both, peer="cuda.core", goal=1)
        both = (harness.timed(side, repeat=1000) for side in launches_by_value(runtime))
        work = "a launch of a half and a complex number, and its wait"
        harness.compare(f"CUDA from Python: {work}", *both, peer="cuda.core", goal=1)


def launches_by_value(runtime):
    import numpy as np
    from cuda.core import Device, LaunchConfig, ObjectCode, launch

    half, number = np.float16(1), np.complex128(1j)
    stream, shape = Device(0).create_stream(), LaunchConfig(grid=1, block=1)
    ours = runtime.load(BY_VALUE).kernel("k", runtime.devices[0])
    theirs = ObjectCode.from_ptx(BY_VALUE).get_kernel("k")
    return (
        lambda: ours.launch(half, number, groups=1, group_size=1),
        lambda: (launch(stream, shape, theirs, half, number), stream.sync()),
    )


def main() -> None:
    from tests.cuda import software_driver

    if "SOFTWARE_CUDA_LIBRARY" not in os.environ:  # The loader reads its path only at start.
        variables = software_driver.environment(gpus="sm_80", delay=0)
        variables["OMP_TARGET_OFFLOAD"] = "mandatory"
        os.execve(sys.executable, [sys.executable, __file__], os.environ | variables)
    for rows in regions, launches:
        try:
            rows()
        except pytest.skip.Exception as absent:
            harness.row(f"CUDA {rows.__name__}", f"skipped: {absent.msg}")


if __name__ == "__main__":
    main()
