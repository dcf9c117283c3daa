"""Finds the source line of a line of PTX that a cubin kept. Imported only on a fault.

The kept text has lost its ``.loc`` directives. But the cubin has two DWARF line tables, from
machine code to the PTX and from machine code to the source, and they can be joined.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs
from elftools.elf.elffile import ELFFile

_SET_ADDRESS = 2


class _Row(NamedTuple):
    address: int
    file: str
    line: int


def source_line(cubin: bytes, function: str, ptx_line: int) -> str:
    """Return ``file:line``, or "" if the tables do not say."""
    try:
        elf = ELFFile(io.BytesIO(cubin))
        # The assembler may have merged an instruction into the one before it.
        to_ptx = [
            row for row in _rows(elf, ".nv_debug_line_sass", function) if row.line <= ptx_line
        ]
        if not to_ptx:
            return ""
        address = max(to_ptx, key=lambda row: row.line).address
        before = [row for row in _rows(elf, ".debug_line", function) if row.address <= address]
    except (ELFError, DWARFError, ConstructError, LookupError, ValueError, AssertionError):
        return ""  # The fault is still reported, with its line of PTX.
    # Inlined code has a row for each call at its first address, the outermost first.
    rows = [row for row in before if row.line and row.file == before[0].file]
    return f"{os.path.basename(rows[-1].file)}:{rows[-1].line}" if rows else ""


def _rows(elf: Any, name: str, function: str) -> Iterator[_Row]:
    section = elf.get_section_by_name(name)
    relocations = elf.get_section_by_name(f".rel{name}") or elf.get_section_by_name(f".rela{name}")
    if section is None or relocations is None:
        return
    # Each function's rows start by setting an address, which a relocation ties to its symbol.
    symbols = elf.get_section(relocations["sh_link"])
    in_order = sorted(relocations.iter_relocations(), key=lambda each: each["r_offset"])
    owners = (symbols.get_symbol(each["r_info_sym"]).name for each in in_order)
    structs: Any = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    stream, start, owner = io.BytesIO(section.data()), 0, ""
    while start < section.data_size:
        stream.seek(start)
        header = structs.Dwarf_lineprog_header.parse_stream(stream)
        start += 4 + header["unit_length"]
        files = ["", *(entry.name.decode(errors="replace") for entry in header["file_entry"])]
        for entry in LineProgram(header, stream, structs, stream.tell(), start).get_entries():
            if entry.is_extended and entry.command == _SET_ADDRESS:
                owner = next(owners, "")
            elif owner == function and (state := entry.state) and not state.end_sequence:
                file = files[state.file] if state.file < len(files) else ""
                yield _Row(state.address, file, state.line)
