"""Programs from GCC on this runtime, beside the same binary on libgomp's host fallback."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

SOURCE = Path(__file__).parent / "programs" / "openacc.c"
RUN = [sys.executable, "-m", "pyoffload", "run", "--"]
ROUNDS = 7
MOST_MICROSECONDS_MORE = 5

REGIONS = [
    ("OpenACC region with 3 arrays already present", "resident", MOST_MICROSECONDS_MORE),
    ("OpenMP region with 3 arrays already present", "target", MOST_MICROSECONDS_MORE),
    ("OpenACC region that maps and copies 3 x 8 KB", "copying", None),
    ("`async` region with 3 arrays already present", "queued", None),
]


def measure(*command: str | Path, policy: str = "mandatory") -> float:
    environment = {**os.environ, "OMP_TARGET_OFFLOAD": policy}
    return float(
        subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


def compare_regions(program: Path) -> None:
    """The fallback only calls a function, so a difference says more than a ratio."""
    for title, work, goal in REGIONS:
        pairs = [
            (measure(*RUN, program, work), measure(program, work, policy="disabled"))
            for _ in range(ROUNDS)
        ]
        ours, theirs = (1e6 * statistics.median(side) for side in zip(*pairs, strict=True))
        missed = " (missed)" if goal and ours - theirs > goal else ""
        harness.row(
            title,
            f"{ours:.3g} us",
            f"{theirs:.3g} us (host fallback)",
            f"+{ours - theirs:.3g} us",
            f"+{goal} us{missed}" if goal else "",
        )


def main() -> None:
    if not shutil.which("gcc"):
        harness.row("programs from GCC", "skipped: needs gcc")
        return
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "openacc")
        flags = ["-O2", "-fopenacc", "-fopenmp", "-foffload=disable", "-fPIE", "-pie"]
        subprocess.run(["gcc", *flags, SOURCE, "-o", program], check=True)
        if subprocess.run([*RUN, program, "queued"], capture_output=True).stderr:
            harness.row("programs from GCC", "skipped: needs a libgomp 12 to 14 that loads plugins")
            return
        compare_regions(program)
        harness.compare(
            "a copy of 256 MB and a kernel as long, on two queues",
            lambda: measure(*RUN, program, "together"),
            lambda: measure(*RUN, program, "in_turn"),
            peer="in turn",
            goal=0.6,
            rounds=ROUNDS,
        )
        for title, work in ("regions that map", "growth"), ("`async` regions", "queued_growth"):
            grown = measure(*RUN, program, work) / 1024
            harness.row(f"memory gained over a million {title}", f"{grown:.0f} KiB")


if __name__ == "__main__":
    main()
