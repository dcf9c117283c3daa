"""What it costs to see every access: a program built with `pyoffload flags --for strict`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

PROGRAMS = Path(__file__).parent / "programs"
PYOFFLOAD = [sys.executable, "-m", "pyoffload"]
STRICT = [*PYOFFLOAD, "run", "--strict", "--"]
# Clang passes the sanitizer's runtime on to the image's link, where only the shared one will do.
SANITIZER = ["-g", "-fsanitize=thread", "-shared-libsan"]
SANITIZER_ENVIRONMENT = {
    "LD_LIBRARY_PATH": "/usr/lib/llvm-22/lib",
    "OMP_TARGET_OFFLOAD": "mandatory",
    "TSAN_OPTIONS": "ignore_noninstrumented_modules=1 report_bugs=0",
}


def flags_for(use: str) -> list[str]:
    return shlex.split(subprocess.check_output([*PYOFFLOAD, "flags", "--for", use], text=True))


def build(source: str, output: Path, flags: list[str]) -> str:
    subprocess.run(["clang-22", "-O3", *flags, PROGRAMS / source, "-lm", "-o", output], check=True)
    return str(output)


def solve(*command: str, **variables: str) -> harness.Measurement:
    return lambda: float(subprocess.check_output(command, env={**os.environ, **variables}))


def memory_in_use(program: str) -> tuple[int, int]:
    """Return the bytes that the program maps, and those that it and its device's process use."""
    pipe = subprocess.PIPE
    with subprocess.Popen([*STRICT, program], stdin=pipe, stdout=pipe) as process:
        assert process.stdout
        mapped, own = int(process.stdout.readline()), Path(f"/proc/{process.pid}")
        children = " ".join(path.read_text() for path in own.glob("task/*/children")).split()
        folders = [own, *(Path("/proc", child) for child in children)]
        totals = "".join((folder / "smaps_rollup").read_text() for folder in folders)
    return mapped, sum(int(size) << 10 for size in re.findall(r"(?m)^Pss: +(\d+)", totals))


def main() -> None:
    work = "instrumented stencil solver"
    if not shutil.which("clang-22"):
        harness.row(work, "skipped: needs clang-22")
        return
    plain, hooks = flags_for("host"), flags_for("strict")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = solve(*STRICT, build("stencil.c", folder / "hooks", hooks))
        ordinary = solve(*PYOFFLOAD, "run", "--", build("stencil.c", folder / "plain", plain))
        harness.compare(work, ours, ordinary, peer="ordinary run", goal=15, rounds=5)
        runtimes = Path(
            subprocess.check_output(["clang-22", "-print-resource-dir"], text=True)[:-1]
        )
        if runtime := next(runtimes.glob("lib/*/libclang_rt.tsan*.so"), None):
            flags = [*plain, *SANITIZER, f"-Wl,-rpath,{runtime.parent}"]
            program = build("stencil.c", folder / "sanitized", flags)
            sanitized = solve(program, **SANITIZER_ENVIRONMENT)
            harness.compare(work, ours, sanitized, peer="ThreadSanitizer", goal=1.5, rounds=5)
        else:
            harness.row(work, "skipped beside ThreadSanitizer: needs libclang-rt-22-dev")

        (small, least), (large, most) = (
            memory_in_use(build("resident.c", folder / "resident", [*hooks, f"-DN={count}"]))
            for count in (1024, 16 << 20)
        )
    # Any device needs the host's copy and its own.
    mapped = large - small
    extra = most - least - 2 * mapped
    sizes = f"{extra >> 20} MiB", f"{mapped / 2**20:.0f} MiB (mapped)"
    ratio = extra / mapped
    harness.row("instrumented: extra memory", *sizes, f"{ratio:.2f}", harness.verdict(ratio, 2))


if __name__ == "__main__":
    main()
