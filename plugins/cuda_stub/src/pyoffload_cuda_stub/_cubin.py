"""Cubins: ELF files of machine code, in the layouts of ABI versions 7 and 8."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pyoffload.rtl import Elf, struct_at
from pyoffload_cuda_stub._code import Code

MACHINE = 190

_NEW_ABI = 8
_FIRST_NEW_ABI_SM = 100
_FUNCTION = 2
_ENTRY = 0x10
_SIZED_ATTRIBUTE = 4
_ARCH_SPECIFIC_ATTRIBUTE = 9


def sm_number(elf: Elf) -> int:
    return (elf.flags >> 8 if elf.abi_version >= _NEW_ABI else elf.flags) & 0xFF


def code_of(elf: Elf) -> Code:
    return Code(sm_number(elf), _suffix(elf), toolkit=toolkit_in_header(elf))


def kernels(data: memoryview) -> Iterator[str]:
    for symbol in Elf(data).symbols():
        if symbol.type == _FUNCTION and symbol.other & _ENTRY and symbol.section:
            yield symbol.name


def toolkit_in_header(elf: Elf) -> int:
    """Return the major version of the CUDA toolkit that built it, or 0 if that does not show."""
    if elf.abi_version < _NEW_ABI:
        return elf.version // 10
    return 13 if sm_number(elf) < _FIRST_NEW_ABI_SM else 0  # CUDA 12 gave these the old layout.


def toolkit_in_notes(data: memoryview) -> int:
    """Like `toolkit_in_header`, from the whole cubin."""
    elf = Elf.of(data)  # It may be scrambled.
    found = re.search(rb"release (\d{1,3})\.", _tool_notes(elf)) if elf else None
    return int(found[1]) if found else 0


def _suffix(elf: Elf) -> str:
    if elf.abi_version < _NEW_ABI:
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
