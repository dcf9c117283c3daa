"""Loads the stand-in for libomptarget: one library, and an alias for each of LLVM's sonames."""

from __future__ import annotations

import functools
import os

from pyoffload._native.abis import abi_of
from pyoffload._native.libraries import EMBEDDING, STANDIN, packaged_library
from pyoffload._native.loader import NativeLibrary
from pyoffload._text import printable


@functools.cache
def load_embedding() -> NativeLibrary:
    """Return the library that the stand-in shares with the other C ABIs."""
    return _load(EMBEDDING)


@functools.cache
def load_standin() -> NativeLibrary:
    """Return the process's one stand-in, which `pyoffload run` may have preloaded."""
    return _load(STANDIN)


@functools.cache
def load_libomptarget(soname: str) -> None:
    """Satisfy `soname` with our stand-in, so that an image that needs it never loads LLVM's."""
    abi_of(soname)
    load_standin()
    _load(soname)


def report_check() -> None:
    """Tell `pyoffload run --strict`, if this is part of one, that a strict device opened."""
    if "PYOFFLOAD_RUN_LEDGERS" in os.environ:
        load_embedding().function("pyoffload_report_check", "void(*)(void)")()


def report_bug(message: str) -> bool:
    """Print an error that fails `pyoffload run` at its end. Say whether this is part of one."""
    if is_in_run := "PYOFFLOAD_RUN_PID" in os.environ:
        text = printable(message, keep="\n").encode(errors="backslashreplace")
        load_embedding().function("pyoffload_report_bug", "void(*)(char *)")(text)
    return is_in_run


def _load(soname: str) -> NativeLibrary:
    try:
        return NativeLibrary(soname, mode=os.RTLD_NOW | os.RTLD_NOLOAD)
    except OSError:
        return NativeLibrary(packaged_library(soname))
