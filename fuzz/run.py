"""Fuzzes the readers and the parsers with atheris: `python fuzz/run.py [SECONDS] [TARGET]`.

Each corpus, and any input that fails, is kept under build/fuzz.
"""

import argparse
import subprocess
import sys
from pathlib import Path

WORK = Path(__file__).resolve().parents[1] / "build" / "fuzz"
TARGETS = ("binaries", "specs", "ptx")
PACKAGES = [
    "pyoffload",
    "pyoffload_amdgpu_stub",
    "pyoffload_cuda_stub",
    "pyoffload_host",
    "pyoffload_level_zero",
    "pyoffload_ptx_cpu",
]


def fuzz(target, seconds):
    import atheris

    corpus = WORK / target
    corpus.mkdir(parents=True, exist_ok=True)
    with atheris.instrument_imports(include=PACKAGES):
        import targets

        if target == "binaries":
            seeds = [*(path.read_bytes() for path in targets.SEEDS), *targets.wrapped_seeds()]
            length = 1 << 16
            attempt = targets.read_anything
        elif target == "ptx":
            import ptx

            seeds, length, attempt = ptx.SEEDS, 1 << 13, ptx.translate_anything
        else:
            seeds, length = [spec.encode() for spec in targets.SPEC_SEEDS], 256

            def attempt(data):
                targets.parse_anything(data.decode(errors="surrogateescape"))

        # Readers are imported on first use, which must happen here for them to be instrumented.
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
            attempt(seed)
    limits = [f"-max_total_time={seconds}", f"-max_len={length}", "-timeout=20"]
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={WORK}/", *limits], attempt)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=int, default=60, help="for each target")
    parser.add_argument("target", nargs="?", choices=TARGETS)
    arguments = parser.parse_args()
    if arguments.target:
        fuzz(arguments.target, arguments.seconds)
    # libFuzzer ends its process, so each target gets one.
    command = [sys.executable, __file__, str(arguments.seconds)]
    return max(abs(subprocess.call([*command, target])) for target in TARGETS)


if __name__ == "__main__":
    sys.exit(main())
