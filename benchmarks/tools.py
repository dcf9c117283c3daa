"""What tools cost while there is none, and what a trace adds to millisecond kernels.

Times are the CPU time of the thread that launches, runs and traces the kernel. On a busy machine,
wall time rounds both sides up to the same number of time slices, and so hides the cost.
"""

import ctypes
import functools
import itertools
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import harness

import pyoffload
from pyoffload.tools import Trace

SOURCE = Path(__file__).with_suffix(".c")
CLANG = "clang-22"
MILLISECONDS = (1, 5)


def typical(work: Callable[[], object], repeat: int) -> harness.Measurement:
    """Return the median CPU time of a call."""

    def once() -> float:
        start = time.thread_time()
        work()
        return time.thread_time() - start

    return lambda: statistics.median(once() for _ in range(repeat))


def python_api(folder: str) -> None:
    image, trace = os.path.join(folder, "kernels.so"), os.path.join(folder, "python.json")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", SOURCE, "-o", image], check=True)
    with pyoffload.Runtime(simulate="host") as plain, pyoffload.Runtime(simulate="host") as watched:
        ours, theirs = watched.load(image), plain.load(image)
        tool = watched.attach(Trace(trace))
        for length in MILLISECONDS:
            launches = (
                functools.partial(library.kernel("milliseconds").launch, ctypes.c_int(length))
                for library in (ours, theirs)
            )
            harness.compare(
                f"{length} ms kernel from Python, traced (CPU time)",
                *(typical(launch, 21) for launch in launches),
                peer="no tool",
                goal=1.15,
            )
        watched.detach(tool)
        launch = ours.kernel("nothing").launch
        harness.compare(
            "empty kernel from Python, once the tool has gone (CPU time)",
            *(typical(library.kernel("nothing").launch, 2001) for library in (ours, theirs)),
            peer="never a tool",
            goal=1.02,
        )

        def region() -> None:
            with ours.devices[0].map(tofrom=[bytearray(64)]):
                launch()

        calls = calls_into_tools(region)
        harness.row("calls into the tool layer for a region, with no tool", str(calls), goal="0")


def calls_into_tools(work: Callable[[], object]) -> int:
    files = []
    sys.setprofile(lambda frame, _event, _argument: files.append(frame.f_code.co_filename))
    try:
        work()
    finally:
        sys.setprofile(None)
    parts = ("pyoffload/tools/", "pyoffload/_observers/")
    return sum(any(part in file for part in parts) for file in files)


def openmp(folder: str) -> None:
    if not shutil.which(CLANG):
        harness.row("1 ms OpenMP region, --trace", f"skipped: needs {CLANG}")
        return
    program, machine = os.path.join(folder, "program"), platform.machine()
    triple = f"{machine}-{'pc' if machine == 'x86_64' else 'unknown'}-linux-gnu"
    flags = ["-O2", "-gline-tables-only", "-fopenmp", f"-fopenmp-targets={triple}"]
    subprocess.run([CLANG, *flags, SOURCE, "-o", program], check=True)

    def region(options: list[str], arguments: list[str]) -> harness.Measurement:
        command = [sys.executable, "-m", "pyoffload", "run", *options, "--", program, *arguments]
        return lambda: float(subprocess.check_output(command))

    trace = ["--trace", os.path.join(folder, "openmp.json")]
    for length, held in itertools.product(MILLISECONDS, (1, 0)):
        work = "in a data region" if held else "that maps two arrays"
        arguments = [str(length), str(held)]
        harness.compare(
            f"{length} ms OpenMP region {work}, --trace (CPU time)",
            region(trace, arguments),
            region([], arguments),
            peer="no tool",
            goal=1.15,
            rounds=9,
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        python_api(folder)
        openmp(folder)


if __name__ == "__main__":
    main()
