"""Builds and loads the C half of the engine."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import cffi

from pyoffload.rtl import build_native

FOLDER = Path(__file__).with_name("native")

ffi: Any = cffi.FFI()
ffi.cdef(re.sub(r"(?m)^#.*", "", (FOLDER / "engine.h").read_text()))


@functools.cache
def library() -> Any:
    sources = sorted(FOLDER.glob("*.[ch]"))
    flags = ["-shared", "-fPIC", "-pthread", "-O3", "-Wl,-z,nodelete", "-lm"]
    return ffi.dlopen(build_native("ptx-engine.so", sources, flags))
