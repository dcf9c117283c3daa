"""Runs the benchmarks named on the command line, or all, and prints one Markdown table."""

import subprocess
import sys
from pathlib import Path

import harness

HERE = Path(__file__).parent


def main() -> int:
    known = sorted({path.stem for path in HERE.glob("*.py")} - {"harness", "run"})
    chosen = sys.argv[1:] or known
    if unknown := set(chosen) - set(known):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    harness.header()
    # A process for each, so that one benchmark's threads and pools cannot slow the next.
    runs = [subprocess.run([sys.executable, HERE / f"{name}.py"]) for name in chosen]
    return int(any(run.returncode for run in runs))


if __name__ == "__main__":
    sys.exit(main())
