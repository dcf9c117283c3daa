"""A library that passes each call on to the real HIP, unless a test has it fail."""

import ctypes
import functools
import os
import re
import tempfile
from pathlib import Path

import pyoffload_hip
from pyoffload.rtl import build_native
from tests.support import amd

DECLARATIONS = (Path(pyoffload_hip.__file__).with_name("native") / "api.h").read_text()
FUNCTIONS = [name for name in re.findall(r"(hip\w+)\(", DECLARATIONS) if "Version" not in name]


class Spied(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int)
        for name in ("calls", "successes", "first_failure", "last_failure", "status")
    )


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "spy.c")
        exports = "".join(f"FORWARD({name})\n" for name in FUNCTIONS)
        text = Path(__file__).with_suffix(".c").read_text()
        source.write_text(text.replace('#include "exports.h"', exports))
        real = f'-DREAL_HIP="{amd.rocm()}/lib/libamdhip64.so.6"'
        return build_native("spy.so", [source], ["-shared", "-fPIC", real, "-ldl"])


def records():
    """Return each function's record, in a process whose backend uses the spy."""
    loaded = ctypes.CDLL(os.environ["PYOFFLOAD_HIP_LIBRARY"])
    return {name: Spied.in_dll(loaded, f"spied_{name}") for name in FUNCTIONS}
