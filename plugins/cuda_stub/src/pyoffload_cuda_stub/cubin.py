"""Cubins: ELF files of machine code, in the layouts of ABI versions 7 and 8."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pyoffload.rtl import Elf, struct_at
from pyoffload_cuda_stub.code import Code

MACHINE = 190
NEW_ABI = 8

_FUNCTION = 2
_ENTRY = 0x10
_SIZED_ATTRIBUTE = 4
_ARCH_SPECIFIC_ATTRIBUTE = 9


def sm_number(abi_version: int, flags: int) -> int:
    return (flags >> 8 if abi_version >= NEW_ABI else flags) & 0xFF


def code_of(elf: Elf) -> Code:
    return Code(sm_number(elf.abi_version, elf.flags), _suffix(elf), (1, elf.abi_version))


def kernels(data: memoryview) -> Iterator[str]:
    for symbol in Elf(data).symbols():
        if symbol.type == _FUNCTION and symbol.other & _ENTRY and symbol.section:
            yield symbol.name


def toolkit_major(data: memoryview) -> int:
    """Return the major version of the CUDA toolkit that built it, or 0 if it does not say."""
    elf = Elf(data)
    if elf.abi_version < NEW_ABI:
        return elf.version // 10
    found = re.search(rb"release (\d{1,3})\.", _tool_notes(elf))
    return int(found[1]) if found else 0


def _suffix(elf: Elf) -> str:
    if elf.abi_version < NEW_ABI:
        return "a" if elf.flags & 0x800 else ""
    # CUDA 12 marks `a` in the flags, and CUDA 13 in an attribute. `f` is in neither.
    if elf.flags & 0x8 or _has_arch_specific_attribute(elf):
        return "a"
    return "f" if re.search(rb"-arch sm_\d+f", _tool_notes(elf)) else ""


def _has_arch_specific_attribute(elf: Elf) -> bool:
    section, position = elf.section(".nv.compat"), 0
    while section and position < len(section.data):
        form, attribute, value = struct_at(section.data, position, "<BBH", "a .nv.compat record")
        if attribute == _ARCH_SPECIFIC_ATTRIBUTE and form != _SIZED_ATTRIBUTE:
            return bool(value == 1)
        position += 4 + (value if form == _SIZED_ATTRIBUTE else 0)
    return False


def _tool_notes(elf: Elf) -> memoryview | bytes:
    section = elf.section(".note.nv.tkinfo")
    return section.data if section else b""
