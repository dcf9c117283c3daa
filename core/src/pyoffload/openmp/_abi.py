"""Reads what clang and the stand-in leave in memory, and calls the stand-in's own functions."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

from pyoffload._native.ffi import ffi
from pyoffload._native.standin import load_standin
from pyoffload._text import printable

WORDS = ffi.typeof("int64_t *")
_TEXT = ffi.typeof("char *")

_SIGNATURES = {
    "abort": "void(*)(void)",
    "bind": "void(*)(void *)",
    "default_device": "int(*)(void)",
    "drop_first_change": "void(*)(void)",
    "first_change": "intptr_t(*)(void)",
    "free": "void(*)(intptr_t)",
    "free_components": "void(*)(int64_t *)",
    "malloc": "intptr_t(*)(size_t)",
    "replay_block": "int(*)(int, uint64_t *, int64_t, int64_t, int64_t)",
    "replay_install": "int(*)(int, uint64_t *)",
    "replay_news": "int64_t(*)(int)",
    "replay_retire": "void(*)(int, uint64_t *)",
    "set_device_count": "void(*)(int)",
    "unbind": "int(*)(void)",
}


@functools.cache
def standin(name: str) -> Any:
    return load_standin().function(f"pyoffload_{name}", _SIGNATURES[name])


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
