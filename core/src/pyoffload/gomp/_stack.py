"""Reads the frames of the compiled code that has called into Python on this thread."""

from __future__ import annotations

import functools
import itertools
import os
from typing import Any, NamedTuple

from pyoffload._native.ffi import ffi
from pyoffload._native.loader import NativeLibrary

_MOST_ADDRESSES = 256
_END_OF_STACK = 5
# By their DWARF numbers: the registers that a call preserves, and the stack pointer.
_PRESERVED, _STACK_POINTER = {
    "x86_64": ((3, 6, 12, 13, 14, 15), 7),
    "aarch64": (tuple(range(19, 30)), 31),
}.get(os.uname().machine, ((), -1))


class Frame(NamedTuple):
    address: int
    """Where its call returns to."""
    base: int
    """Its canonical frame address."""
    registers: dict[int, int]


@functools.cache
def _function(library: str, name: str, signature: str) -> Any:
    return NativeLibrary(library).function(name, signature)


def return_addresses() -> list[int]:
    """Innermost first."""
    found = ffi.new("size_t[]", _MOST_ADDRESSES)
    count = _function("libc.so.6", "backtrace", "int(*)(size_t *, int)")(found, len(found))
    addresses: list[int] = ffi.unpack(found, count)
    return addresses


def frames_from(return_address: int, count: int) -> list[Frame]:
    """Return the innermost frame that goes on at an address, and those of its callers."""
    unwinder = functools.partial(_function, "libgcc_s.so.1")
    address_in = unwinder("_Unwind_GetIP", "size_t(*)(void *)")
    stack_pointer_in = unwinder("_Unwind_GetCFA", "size_t(*)(void *)")
    register_in = unwinder("_Unwind_GetGR", "size_t(*)(void *, int)")
    seen: list[tuple[int, dict[int, int]]] = []

    def visit(context: Any, _unused: Any) -> int:
        if (address := address_in(context)) == return_address or seen:
            registers = {number: register_in(context, number) for number in _PRESERVED}
            seen.append((address, {**registers, _STACK_POINTER: stack_pointer_in(context)}))
        return _END_OF_STACK if len(seen) > count else 0

    visitor = ffi.callback("int(*)(void *, void *)", visit)
    unwinder("_Unwind_Backtrace", "int(*)(void *, void *)")(visitor, ffi.NULL)
    # A frame's base is its caller's stack pointer.
    return [
        Frame(address, above[_STACK_POINTER], registers)
        for (address, registers), (_, above) in itertools.pairwise(seen)
    ]
