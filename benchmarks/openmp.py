"""The same OpenMP binaries on this runtime and on LLVM 22's libomptarget. Needs clang-22."""

import functools
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

PROGRAMS = Path(__file__).with_name("programs")
OURS = [Path(sys.executable).with_name("pyoffload"), "run", "--"]
ENVIRONMENT = {**os.environ, "OMP_TARGET_OFFLOAD": "mandatory"}

OVERHEADS = [
    ("empty target region", "empty", 1, 0.15),
    ("region with 3 arrays already present", "present", 1024, 0.1),
    ("region that maps and copies 3 x 8 KB", "copied", 1024, 0.25),
    ("`map(tofrom:)` of 64 MB", "large", 8 << 20, 0.35),
    ("stream triad on resident data", "triad", 4 << 20, 1.05),
    ("`target data` around one region, 3 x 8 KB", "data", 1024, None),
    ("mapper over 10,000 elements", "mapper", 10_000, None),
]


def build(source: Path, folder: Path, level: str = "-O2") -> Path:
    triple = f"{platform.machine()}-unknown-linux-gnu"
    output = folder / source.stem
    flags = [level, "-fopenmp", f"-fopenmp-targets={triple}", "-lm"]
    subprocess.run(["clang-22", source, *flags, "-o", output], check=True)
    return output


def run(*command: object) -> bytes:
    words = list(map(str, command))
    return subprocess.run(words, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE).stdout


def reported(*command: object) -> harness.Measurement:
    """The program times itself, so start-up is left out."""
    return lambda: float(run(*command))


def compare(work: str, goal: float | None, *command: object, rounds: int = 9) -> float:
    ours, theirs = reported(*OURS, *command), reported(*command)
    return harness.compare(work, ours, theirs, peer="LLVM 22", goal=goal, rounds=rounds)


def on_a_python_backend(folder: Path) -> list[object]:
    """Return the start of a command whose only plugin has no native operations."""
    record = folder / "python_backend-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: python-backend\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pyoffload.rtl]\npython = python_backend\n")
    return ["env", f"PYTHONPATH={folder}:{PROGRAMS}", "PYOFFLOAD_PLUGINS=python", *OURS]


def per_item(measure: harness.Measurement, count: int) -> harness.Measurement:
    return lambda: measure() / count


def many_kernels(count: int, folder: Path) -> harness.Measurement:
    """Registers `count` kernels and launches each once, and gives the time for one."""
    regions = "#pragma omp target map(tofrom : sum)\nsum++;\n" * 100
    functions = "".join(f"void f{i}(void) {{\n{regions}}}\n" for i in range(count // 100))
    calls = "".join(f"f{i}();" for i in range(count // 100))
    source = folder / f"kernels{count}.c"
    source.write_text(f"int sum;\n{functions}int main(void) {{ {calls} return sum != {count}; }}")
    program = build(source, folder, "-O0")
    return per_item(harness.timed(functools.partial(run, *OURS, program)), count)


def main() -> None:
    if not shutil.which("clang-22"):
        harness.row("OpenMP programs", "skipped: needs clang-22 and liboffload-22-dev")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        overhead = build(PROGRAMS / "overhead.c", folder)
        for work, case, size, goal in OVERHEADS:
            compare(work, goal, overhead, case, size)
        harness.compare(
            "region with 3 arrays already present, on a backend in Python",
            reported(*on_a_python_backend(folder), overhead, "present", 1024),
            reported(overhead, "present", 1024),
            peer="LLVM 22",
            goal=3,
            rounds=9,
        )
        harness.compare(
            "start to exit of a one-region program",
            harness.timed(functools.partial(run, *OURS, overhead)),
            harness.timed(functools.partial(run, overhead)),
            peer="LLVM 22",
            goal=10,
        )
        for work, source in (("stencil solver", "stencil"), ("conjugate gradient",) * 2):
            program = build(PROGRAMS / f"{source.replace(' ', '_')}.c", folder)
            compare(work, 1.05, program, rounds=15)
        many, few = (per_item(reported(*OURS, overhead, "mapper", n), n) for n in (100_000, 10_000))
        harness.compare("mapper over 100,000 elements, each", many, few, peer="10,000", rounds=3)
        many, few = (many_kernels(count, folder) for count in (10_000, 2_000))
        work = "registering 10,000 kernels and launching each once, each"
        harness.compare(work, many, few, peer="2,000", rounds=3)


if __name__ == "__main__":
    main()
