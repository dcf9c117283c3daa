"""Everyday patterns of offloading, on this runtime and on LLVM 22's. Needs clang-22."""

import shutil
import statistics
import tempfile
from pathlib import Path

import harness
from openmp import PROGRAMS, build, compare

PATTERNS = {
    "same": "one 8 KB array in and out",
    "data_in_loop": "a data region in the loop",
    "moving": "a section that moves",
    "rows": "a row of a resident matrix",
    "shrinking": "a section that shrinks",
    "fresh": "a new array each time",
    "swap": "two resident arrays that swap",
    "noscratch": "ten launches on resident data",
    "scratch": "the same, and a temporary entered and left",
    "chain": "`nowait` regions that depend on each other",
    "api": "`omp_target_alloc`, two copies, a launch and a free",
    "memcpy8": "`omp_target_memcpy` of 8 bytes",
    "present": "`omp_target_is_present`",
    "usedev": "`use_device_ptr`",
    "member": "a resident struct with a pointer",
    "threads": "four threads, each with its array",
    "threads_data": "four threads with data regions",
}


def main() -> None:
    if not shutil.which("clang-22"):
        harness.row("OpenMP patterns", "skipped: needs clang-22 and liboffload-22-dev")
        return
    with tempfile.TemporaryDirectory() as name:
        program = build(PROGRAMS / "patterns.c", Path(name))
        ratios = [
            # A chain's time is mostly libomp's.
            compare(f"{name}: {what}", 1.1 if name == "chain" else 1, program, name, rounds=5)
            for name, what in PATTERNS.items()
        ]
        mean = statistics.geometric_mean(ratios)
        harness.row("their geometric mean", "", "", f"{mean:.2f}", harness.verdict(mean, 0.3))
        work = "sections at random addresses and sizes, among 100,000 live mappings"
        compare(work, 0.5, program, "scattered", rounds=5)


if __name__ == "__main__":
    main()
