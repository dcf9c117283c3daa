"""A strict device beside the ordinary one: millisecond kernels, and what strictness costs."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np

import pyoffload
import pyoffload_host

SOURCE = Path(__file__).with_suffix(".c")
GROUP_SIZE = 256
# For each core, so that the kernels take milliseconds on any machine.
ITEMS = len(os.sched_getaffinity(0)) << 21

Work = Callable[[], object]


def filled(library: pyoffload.Library, count: int) -> pyoffload.Buffer:
    buffer = library.devices[0].allocate(4 * count)
    buffer.device.fill(buffer, np.float32(0.25))
    return buffer


def grid(library: pyoffload.Library, name: str, arrays: int) -> Work:
    kernel, buffers = library.kernel(name), [filled(library, ITEMS) for _ in range(arrays)]
    return lambda: kernel.launch(*buffers, groups=ITEMS // GROUP_SIZE, group_size=GROUP_SIZE)


def serial(library: pyoffload.Library, steps: int) -> Work:
    kernel, buffer = library.kernel("serial"), filled(library, 1)
    return lambda: kernel.launch(buffer, np.int64(steps))


def map_tofrom(library: pyoffload.Library, size: int) -> Work:
    array = np.ones(size, np.uint8)
    return lambda: library.devices[0].map(tofrom=array).close()


ROWS: list[tuple[str, Callable[[pyoffload.Library], Work], float | None]] = [
    ("serial kernel", lambda library: serial(library, 600_000), 1.1),
    ("compute-bound grid kernel", lambda library: grid(library, "iterate", 1), 1.1),
    ("memory-bound grid kernel", lambda library: grid(library, "triad", 3), 1.1),
    ("empty kernel", lambda library: serial(library, 0), None),
    ("map(tofrom:) of 8 MB", lambda library: map_tofrom(library, 8 << 20), None),
]


def compare_launches() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        flags = ["-O3", "-shared", "-fPIC", f"-I{pyoffload_host.include_dir()}"]
        subprocess.run(["cc", *flags, SOURCE, "-o", path], check=True)
        image = path.read_bytes()
    with (
        pyoffload.Runtime(simulate="host", strict=True) as strict,
        pyoffload.Runtime(simulate="host") as ordinary,
    ):
        libraries = strict.load(image), ordinary.load(image)
        for name, prepare, goal in ROWS:
            ours, theirs = (harness.timed(prepare(library), repeat=10) for library in libraries)
            harness.compare(
                f"strict: {name}", ours, theirs, peer="ordinary device", goal=goal, rounds=31
            )


def compare_openmp() -> None:
    """In a process for each side, because an idle libomp's threads spin."""
    work = "strict: parallel OpenMP region"
    if not shutil.which("clang-22"):
        harness.row(work, "skipped: needs clang-22")
        return
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "regions")
        flags = ["-O3", "-fopenmp", f"-fopenmp-targets={platform.machine()}-linux-gnu"]
        source = SOURCE.with_name("strict_openmp.c")
        subprocess.run(["clang-22", *flags, source, "-o", program], check=True)

        def under(mode: str) -> harness.Measurement:
            command = [sys.executable, "-m", "pyoffload", "run", mode, "--", program, str(ITEMS)]
            return lambda: float(subprocess.check_output(command))

        ours, theirs = under("--strict"), under("--no-strict")
        harness.compare(work, ours, theirs, peer="ordinary device", goal=1.1, rounds=21)


def main() -> None:
    compare_launches()
    compare_openmp()


if __name__ == "__main__":
    main()
