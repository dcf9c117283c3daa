"""Makes a CPU image out of a program or library, so that each device has its own variables.

The image is the file with a few fields changed. It loads as a library and runs no constructor, as
GCC's GPU images do not.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyoffload._images.elf import Elf
from pyoffload.gomp._abi import plugin

_TYPE_OFFSET, _SHARED_LIBRARY = 16, 3
_RELOCATIONS, _DYNAMIC, _DYNAMIC_SYMBOLS = 4, 6, 11
_TAG, _SYMBOL, _RELOCATION = map(struct.Struct, ("=qQ", "=IBBHQQ", "=QII8x"))
# DT_INIT, DT_FINI, DT_SONAME, DT_DEBUG, and the arrays of constructors and destructors.
_DROPPED_TAGS = {12, 13, 14, 21, 25, 26, 27, 28, 32, 33}
_FLAGS_1, _NO_DELETE, _NO_OPEN, _PIE = 0x6FFFFFFB, 0x8, 0x40, 0x8000000
_COPY_RELOCATIONS = {62: 5, 183: 1024}
"""By the ELF machine."""
_UNDEFINED, _ABSOLUTE = 0, 0xFFF1
_LOCAL_FUNCTION = 2


class BorrowedVariable(NamedTuple):
    """A library's variable that the linker has moved into the program, such as `stdout`."""

    symbol: int
    offset: int
    size: int


def image_of(binary: Elf, bound: Mapping[str, int]) -> bytearray:
    """`bound` gives the addresses on the device that some of its imports shall have."""
    data = bytearray(binary.data)
    struct.pack_into("=H", data, _TYPE_OFFSET, _SHARED_LIBRARY)
    for at, (tag, value) in _records(binary, _DYNAMIC, _TAG):
        if tag in _DROPPED_TAGS:
            _TAG.pack_into(data, at, plugin().COPY_TAG, 0)
        elif tag == _FLAGS_1:
            _TAG.pack_into(data, at, tag, value & ~(_NO_DELETE | _NO_OPEN | _PIE))
    borrowed = {variable.symbol for variable in borrowed_variables(binary)}
    symbols = zip(
        _records(binary, _DYNAMIC_SYMBOLS, _SYMBOL), binary.symbols(dynamic=True), strict=True
    )
    for index, ((at, (name, kind, other, _, _, size)), symbol) in enumerate(symbols):
        if index in borrowed:  # Bound to itself, it would be copied from itself.
            _SYMBOL.pack_into(data, at, name, kind, other, _UNDEFINED, 0, size)
        elif not symbol.section and symbol.name in bound:
            _SYMBOL.pack_into(data, at, name, _LOCAL_FUNCTION, 0, _ABSOLUTE, bound[symbol.name], 0)
    return data


def borrowed_variables(binary: Elf) -> list[BorrowedVariable]:
    if not binary.section(".interp"):  # Only programs have them.
        return []
    copy = _COPY_RELOCATIONS.get(binary.machine)
    sizes = [fields[-1] for _, fields in _records(binary, _DYNAMIC_SYMBOLS, _SYMBOL)]
    return [
        BorrowedVariable(symbol, offset, sizes[symbol])
        for _, (offset, kind, symbol) in _records(binary, _RELOCATIONS, _RELOCATION)
        if kind == copy
    ]


def _records(elf: Elf, kind: int, layout: struct.Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield the place in the file and the fields of each record in the sections of one type."""

    for section in (section for section in elf.sections if section.type == kind):
        for index, fields in enumerate(layout.iter_unpack(section.data)):
            yield section.offset + index * layout.size, fields
