"""Prebuilt OpenMP programs must print what they print under LLVM's runtime."""

import json
import os
import subprocess

import pyoffload
from checks.common import KIT, command, first_gpus, result

PROGRAMS = KIT / "programs"


def results():
    expected = json.loads((PROGRAMS / "expected.json").read_text())
    with pyoffload.Runtime() as runtime:
        rtls = list(first_gpus(runtime))
    for rtl in rtls:
        names = [name for name in expected if name.endswith(f".{rtl}")]
        if not names:
            yield result(rtl, "skipped", "the kit has no programs for this backend")
        for name in names:
            yield _run(rtl, name, expected[name])


def _run(rtl, name, expected):
    variables = {
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, [str(PROGRAMS), os.getenv("LD_LIBRARY_PATH")])
        ),
        "OMP_TARGET_OFFLOAD": "mandatory",
        "PYOFFLOAD_PLUGINS": rtl,
        # The programs print how many devices there are.
        "CUDA_VISIBLE_DEVICES": os.getenv("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
    }
    try:
        done = command("run", "--", PROGRAMS / name, env=os.environ | variables, timeout=60)
    except subprocess.TimeoutExpired:
        return result(name, "failed", "it did not end within 60 s")
    if (done.returncode, done.stdout) == (0, expected):
        return result(name, "passed")
    detail = f"status {done.returncode}\n{done.stderr}\n{done.stdout}\nexpected:\n{expected}"
    return result(name, "failed", detail)
