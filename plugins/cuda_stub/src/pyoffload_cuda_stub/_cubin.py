"""Cubins: ELF files of machine code, in the layouts of ABI versions 7 and 8."""

from __future__ import annotations

import re
import struct

from pyoffload.errors import FormatError
from pyoffload.rtl import Elf, struct_at
from pyoffload_cuda_stub._code import Code, Toolkit

MACHINE = 190

_NEW_ABI = 8
_FIRST_NEW_ABI_SM = 100
_ENTRY = 0x10
_FUNCTION = 2
_WIDE = 2
_SYMBOL = struct.Struct("<IBBH8xQ")
_MOST_SHARING = 64
_SIZED_ATTRIBUTE = 4
_ARCH_SPECIFIC_ATTRIBUTE = 9


def sm_number(elf: Elf) -> int:
    return (elf.flags >> 8 if elf.abi_version >= _NEW_ABI else elf.flags) & 0xFF


def code_of(elf: Elf) -> Code:
    return Code(sm_number(elf), _suffix(elf), toolkit=toolkit_in_header(elf))


def kernels(code: Code, data: memoryview) -> dict[str, int]:
    """Return each kernel's size. Note the toolkit too, which spares unpacking the cubin again."""
    elf = Elf(data)
    if code.toolkit and code.toolkit.major is None:
        found = re.search(rb"release (\d{1,3})\.", _tool_notes(elf))
        code.toolkit.major = int(found[1]) if found else 0
    # `Elf.symbols` would decode every name, which takes longer than unpacking the cubin did.
    table, strings = elf.section(".symtab"), elf.section(".strtab")
    if not (table and strings and data[4] == _WIDE and len(table.data) % _SYMBOL.size == 0):
        functions = (symbol for symbol in elf.symbols() if symbol.type == _FUNCTION)
        return {s.name: s.size for s in functions if s.other & _ENTRY and s.section}
    names, sizes, total = strings.data.tobytes(), {}, 0
    for start, info, other, section, size in _SYMBOL.iter_unpack(table.data):
        if other & _ENTRY and info & 0xF == _FUNCTION and section:
            end = names.find(b"\0", start)
            total += end - start
            if end < 0 or total > _MOST_SHARING * len(names):
                raise FormatError("its kernels' names are corrupt")
            sizes[names[start:end].decode(errors="backslashreplace")] = size
    return sizes


def toolkit_in_header(elf: Elf) -> Toolkit:
    if elf.abi_version < _NEW_ABI:
        return Toolkit(elf.version // 10)
    # CUDA 12 gave the older GPUs the old layout.
    return Toolkit(13 if sm_number(elf) < _FIRST_NEW_ABI_SM else None)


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
