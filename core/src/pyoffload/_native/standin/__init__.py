"""The stand-in for LLVM's libomptarget."""

from __future__ import annotations

import functools
import os

from pyoffload._native.build import build_native
from pyoffload._native.loader import NativeLibrary

_HERE = os.path.dirname(__file__)


@functools.cache
def load_libomptarget(soname: str) -> None:
    """Satisfy `soname` with our stand-in, so that an image that needs it never loads LLVM's."""
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{soname}"]
    NativeLibrary(build_native(soname, [os.path.join(_HERE, "exports.c")], flags))
