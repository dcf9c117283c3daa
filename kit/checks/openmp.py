"""Prebuilt OpenMP programs must print what they print under LLVM's runtime."""

import json
import os
import re
import subprocess

import pyoffload
from checks.common import KIT, command, first_gpus, result

PROGRAMS = KIT / "programs"
VISIBLE = {"cuda": "CUDA_VISIBLE_DEVICES", "hip": "HIP_VISIBLE_DEVICES"}


def results():
    expected = json.loads((PROGRAMS / "expected.json").read_text())
    with pyoffload.Runtime() as runtime:
        gpus = first_gpus(runtime)
    for rtl, gpu in gpus.items():
        arch = f"{gpu.arch}:cuda={gpu.properties['cuda']}" if rtl == "cuda" else gpu.arch
        names = [name for name in expected if name.endswith(f".{rtl}")]
        if not names:
            yield result(rtl, "skipped", "the kit has no programs for this backend")
        elif not pyoffload.check(PROGRAMS / names[0], devices=arch).results[0].chosen:
            adding = f"make hardware-kit ARGS={arch.partition(':')[0]} adds it"
            remedy = adding if rtl == "hip" else "They need sm_75 and driver 580, or later"
            yield result(rtl, "skipped", f"the programs have no image for {arch}. {remedy}")
        else:
            yield from (_run(rtl, name, expected[name]) for name in names)


def _comparable(rtl, output):
    """On an AMD GPU, the teams of a long loop depend on the number of compute units."""
    return re.sub(r"(?m)^(middling|long) .*", r"\1", output) if rtl == "hip" else output


def _run(rtl, name, expected):
    variables = {
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, [str(PROGRAMS), os.getenv("LD_LIBRARY_PATH")])
        ),
        "OMP_TARGET_OFFLOAD": "mandatory",
        "PYOFFLOAD_PLUGINS": rtl,
        # The programs print how many devices there are.
        VISIBLE[rtl]: os.getenv(VISIBLE[rtl], os.getenv(VISIBLE["cuda"], "0")).split(",")[0],
    }
    try:
        done = command("run", "--", PROGRAMS / name, env=os.environ | variables, timeout=60)
    except subprocess.TimeoutExpired:
        return result(name, "failed", "it did not end within 60 s")
    if done.returncode == 0 and _comparable(rtl, done.stdout) == _comparable(rtl, expected):
        return result(name, "passed")
    detail = f"status {done.returncode}\n{done.stderr}\n{done.stdout}\nexpected:\n{expected}"
    return result(name, "failed", detail)
