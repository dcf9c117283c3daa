"""PTX on one core, beside the same loops in plain C and beside Numba's CUDA simulator."""

import ctypes
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np
import pytest

import pyoffload

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import nvidia, tools

PROGRAMS = Path(__file__).with_name("programs")
SIZE, SIDE = 1 << 22, 256
OPENMP = ["-fopenmp", "--offload-arch=sm_80", "-foffload-lto", "-gline-tables-only"]
LOAD = """
import resource, sys, pyoffload
def cpu_time():  # With the compiler's.
    return sum(sum(resource.getrusage(who)[:2]) for who in (0, resource.RUSAGE_CHILDREN))
with pyoffload.Runtime(simulate="sm_80", execute="gpu") as runtime:
    runtime.devices[0].allocate(1)
    start = cpu_time()
    runtime.load(sys.argv[1]).kernel("product")
    print(cpu_time() - start)
"""

Work = Callable[[], object]


def cpu_time(work: Work) -> harness.Measurement:
    def measure() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return measure


class Gpu:
    def __init__(self, *, strict: bool) -> None:
        self.runtime = pyoffload.Runtime(simulate="sm_80", execute="gpu", strict=strict)
        (self.device,) = self.runtime.devices
        self.x, self.y = (self.device.allocate(4 * SIZE) for _ in range(2))
        self.device.fill(self.x, np.float32(1))

    def cuda(self, name: str, n: int) -> Work:
        kernel = self.runtime.load(kernels()).kernel(name)
        tiled = name == "product"
        groups, size = ((n // 16, n // 16), (16, 16)) if tiled else (n // 256, 256)
        return lambda: kernel.launch(self.x, self.y, n, groups=groups, group_size=size)

    def openmp(self, name: str, n: int) -> Work:
        """With no hint a region gets 3200 x 128 threads, as LLVM gives to a loop this long."""
        built = nvidia.openmp(PROGRAMS / "ptx_loops.c", 22, "-O2", "-shared", "-fPIC", *OPENMP)
        kernel = self.runtime.load(built).kernel(name)
        arrays = (self.y, self.x)  # In the order in which the region uses them.
        return lambda: kernel.launch(np.int32(n), *arrays)

    def first_result(self, work: Work) -> float:
        self.device.fill(self.y, np.float32(0))
        work()
        return float(np.frombuffer(self.y[:4].read(), "f")[0])


def kernels() -> Path:
    return Path(nvidia.nvcc(PROGRAMS / "ptx_kernels.cu", "-ptx"))


def beside_c(plain: Gpu, checked: Gpu) -> None:
    flags = ["-O3", "-march=native", "-shared", "-fPIC"]
    loops = ctypes.CDLL(nvidia.cached(tools.require("cc"), *flags, PROGRAMS / "ptx_loops.c"))
    arrays = ctypes.c_void_p(plain.x.address), ctypes.c_void_p(plain.y.address)
    for title, build, name, loop, n, goal in [
        ("saxpy, 4M elements", Gpu.cuda, "saxpy", "saxpy", SIZE, 2),
        ("tiled matrix product, 256 x 256", Gpu.cuda, "product", "product", SIDE, 5),
        ("OpenMP saxpy, 4M elements", Gpu.openmp, "saxpy", "saxpy", SIZE, 30),
        ("sum by shuffles, a thread for each of 4M", Gpu.cuda, "shuffles", "sum", SIZE, None),
        ("sum in shared memory, the same", Gpu.cuda, "tree", "sum", SIZE, None),
        ("OpenMP reduction, 4M elements", Gpu.openmp, "sum", "sum", SIZE, None),
    ]:
        ours, with_checks = build(plain, name, n), build(checked, name, n)
        theirs = functools.partial(loops[loop], *arrays, n)
        assert (
            plain.first_result(ours)
            == plain.first_result(theirs)
            == checked.first_result(with_checks)
        )
        compare = functools.partial(harness.compare, rounds=15 if goal else 5)
        compare(f"PTX: {title}", cpu_time(ours), cpu_time(theirs), peer="cc -O3", goal=goal)
        compare(
            "the same, checked", cpu_time(with_checks), cpu_time(ours), peer="unchecked", goal=3
        )


def beside_numba(gpu: Gpu) -> None:
    folder = nvidia.tool_file("numba-cuda/numba").parent
    environment = {**os.environ, "PYTHONPATH": str(folder), "NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, PROGRAMS / "ptx_simulator.py"]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as numba:

        def simulate(name: str, n: int) -> float:
            print(name, n, file=numba.stdin, flush=True)
            return float(numba.stdout.readline())

        for title, name, n in (
            ("saxpy, 4096 elements", "saxpy", 4096),
            ("tiled matrix product, 32 x 32", "product", 32),
        ):
            ours, theirs = cpu_time(gpu.cuda(name, n)), functools.partial(simulate, name, n)
            title, peer = f"PTX, checked: {title}", "Numba's simulator"
            harness.compare(title, ours, theirs, peer=peer, rounds=3)


def loading() -> None:
    """Each load is in a new process, which has already opened its device."""
    with tempfile.TemporaryDirectory() as folder:

        def load(*, cached: bool) -> float:
            for file in () if cached else Path(folder).glob("**/ptx-[0-9a-f]*.so"):
                if file.stem != "ptx-engine":
                    file.unlink()
            environment = {**os.environ, "PYOFFLOAD_CACHE_DIR": folder}
            return float(
                subprocess.check_output([sys.executable, "-c", LOAD, kernels()], env=environment)
            )

        again, first = (functools.partial(load, cached=cached) for cached in (True, False))
        harness.compare(
            "PTX: loading a cached kernel", again, first, peer="first time", goal=0.1, rounds=5
        )


def main() -> None:
    os.environ["PYOFFLOAD_PTX_WORKERS"] = "1"
    plain, checked = Gpu(strict=False), Gpu(strict=True)
    for part in (lambda: beside_c(plain, checked), lambda: beside_numba(checked), loading):
        try:
            part()
        except pytest.skip.Exception as absent:
            harness.row("PTX", f"skipped: {absent}")


if __name__ == "__main__":
    main()
