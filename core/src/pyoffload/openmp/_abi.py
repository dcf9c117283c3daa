"""The stand-in's functions as Python calls them, and what clang leaves in memory."""

from __future__ import annotations

import functools
import os
from typing import Any

from pyoffload._device.caller import FortranLocation, Location
from pyoffload._native.standin import load_standin
from pyoffload.openmp._bindings import ffi

__all__ = ["ffi", "source_location", "standin", "text_at"]

_TEXT = ffi.typeof("char *")
_FLANGS_FILE = "FIRModule"


@functools.cache
def standin() -> Any:
    """Return the functions and constants of standin/bridge.h."""
    return ffi.dlopen(load_standin().path)


def text_at(address: Any) -> str:
    return os.fsdecode(ffi.string(ffi.cast(_TEXT, address))) if address else ""


@functools.cache
def source_location(address: int, fortran_name: int) -> Location:
    """Read ``;file;function;line;column;;``. Clear the cache when a library goes.

    Flang writes FIRModule for the file, so it comes from the name of one of the items.
    """
    found = _read_location(address)
    if not fortran_name and found.file != _FLANGS_FILE:
        # icx adds the names of its passes to the function's.
        return found._replace(function=found.function.partition(".DIR.OMP.")[0])
    file = text_at(fortran_name)[1:].partition(";")[0]
    return FortranLocation("" if file.endswith(".mod") else file, found.line, found.function)


def _read_location(address: int) -> Location:
    first, joined, _ = text_at(address).partition(";;;")  # icx may write several in a row.
    fields = (first + ";;" * bool(joined))[1:].rsplit(";", 5)
    if len(fields) < 6 or fields[0] == "unknown" or not fields[2].isdigit():
        return Location()
    return Location(fields[0], int(fields[2]), fields[1])
