"""Reads what clang and the stand-in leave in memory."""

from __future__ import annotations

import contextlib
import os

from pyoffload._native.ffi import ffi
from pyoffload._text import printable

WORDS = ffi.typeof("int64_t *")
_TEXT = ffi.typeof("char *")


def words_at(address: int, count: int) -> list[int]:
    """Return `count` signed 64-bit words. A null array reads as zeros."""
    return ffi.unpack(ffi.cast(WORDS, address), count) if address else [0] * count


def rows_at(address: int, count: int, width: int) -> list[tuple[int, ...]]:
    """Return an array of `count` structs, each of `width` words."""
    return list(zip(*[iter(words_at(address, count * width))] * width, strict=True))


def text_at(address: int) -> str:
    return os.fsdecode(ffi.string(ffi.cast(_TEXT, address))) if address else ""


def write_line(text: str) -> None:
    """Write to the program's standard error at once, so that threads and ranks do not mix."""
    with contextlib.suppress(OSError):
        os.write(2, printable(f"{text}\n", keep="\n").encode(errors="backslashreplace"))
