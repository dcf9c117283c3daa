"""One host range of a map clause, as Python sees it, and its map types."""

from __future__ import annotations

import functools
import os
from typing import Any, NamedTuple

from pyoffload._engine._bindings import ffi

TO, FROM, ALWAYS, DELETE, IMPLICIT, CLOSE, PRESENT, HOLD, ATTACH = (
    ffi.integer_const(f"MAP_{name}")
    for name in "TO FROM ALWAYS DELETE IMPLICIT CLOSE PRESENT HOLD ATTACH".split()  # noqa: SIM905
)
LITERAL, FIRSTPRIVATE, RETURN_PARAM, WHOLE, PART = (
    ffi.integer_const(f"MAP_{name}")
    for name in ("LITERAL", "FIRSTPRIVATE", "RETURN_PARAM", "WHOLE", "PART")
)
TARGET_PARAM, PTR_AND_OBJ, POINTER, BYTES = (
    ffi.integer_const(f"MAP_{name}") for name in ("TARGET_PARAM", "PTR_AND_OBJ", "POINTER", "BYTES")
)
UNPADDED: int = ffi.integer_const("MAP_UNPADDED")
DESCRIPTORS = "array descriptors"
"""The name of all the records in which flang keeps the bounds of arrays."""
POINTER_SIZE: int = ffi.sizeof("void *")


class MapItem(NamedTuple):
    base: int
    """Where the variable starts. For a pointer to attach, the address of that pointer."""
    begin: int
    size: int
    flags: int
    name: str = ""
    owner: object = None
    """Keeps the host memory alive."""

    @classmethod
    def of(cls, item: Any) -> MapItem:
        """Read a `struct engine_item`."""
        return cls(item.base, item.begin, item.size, item.type, name_at(item.name))

    def __str__(self) -> str:
        extent = f"[{self.begin:#x}, {self.begin + self.size:#x}), {self.size} bytes"
        return f"{self.name} ({extent})" if self.name else f"the host range {extent}"


def name_at(text: Any) -> str:
    """Return the name in a C string, which may be null."""
    return _name(ffi.string(text)) if text else ""


@functools.lru_cache(maxsize=4096)
def _name(text: bytes) -> str:
    if text.startswith(b";"):  # A compiler writes ;expression;file;line;column;;
        text = text[1:].partition(b";")[0]
        return "" if text == b"unknown" else os.fsdecode(text)
    return os.fsdecode(text)
