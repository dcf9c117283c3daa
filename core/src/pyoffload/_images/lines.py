"""Finds the source line of an instruction."""

from __future__ import annotations

import functools
import io
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyoffload._images.elf import Elf

Line = tuple[str, int]

_SYSTEM_HEADERS = ("/usr/include/", "/usr/lib/", "/include/c++/")


def line_at(elf: Elf, address: int) -> Line | None:
    """Return the file and the line, or None without a readable line table.

    For code that was inlined from a system header, it is the line of the program's own call.
    """
    if not elf.section(".debug_line"):
        return None
    try:
        dwarf = _dwarf(elf, threading.get_ident())
        # The unit that claims the address goes first, which spares reading the others' tables.
        units = sorted(dwarf.iter_CUs(), key=lambda unit: not _holds(unit.get_top_DIE(), address))
        for unit in units:
            program = dwarf.line_program_for_CU(unit)
            if line := program and _line_in(program, address):
                if _is_own(line):
                    return line
                calls = list(_inlined_calls(unit.get_top_DIE(), program.header, address))
                return next(filter(_is_own, reversed(calls)), line)
    except Exception:  # pyelftools raises many kinds, and the bug matters more than its line.
        pass
    return None


@functools.lru_cache(maxsize=4)
def _dwarf(elf: Elf, _thread: int) -> Any:
    """A reader has one file position, so threads must not share it."""
    from elftools.elf.elffile import ELFFile  # Slow to import, and needed only to report a bug.

    return ELFFile(io.BytesIO(elf.data)).get_dwarf_info(relocate_dwarf_sections=False)


def _is_own(line: Line) -> bool:
    return not any(folder in os.path.normpath(line[0]) for folder in _SYSTEM_HEADERS)


def _line_in(program: Any, address: int) -> Line | None:
    last = None  # Line 0 marks merged code, for which the line before is the best guess.
    start = None
    for row in filter(None, (entry.state for entry in program.get_entries())):
        if last and start is not None and start <= address < row.address:
            return _file_name(program.header, last.file), last.line
        start = None if row.end_sequence else row.address
        last = row if row.line else last
    return None


def _inlined_calls(scope: Any, header: Any, address: int) -> Iterator[Line]:
    """Yield the calls through which the instruction was inlined, outermost first."""
    for child in scope.iter_children():
        if child.tag == "DW_TAG_namespace" or _holds(child, address):
            if "DW_AT_call_file" in child.attributes and "DW_AT_call_line" in child.attributes:
                file, line = (child.attributes[f"DW_AT_call_{x}"].value for x in ("file", "line"))
                yield _file_name(header, file), line
            yield from _inlined_calls(child, header, address)


def _holds(entry: Any, address: int) -> bool:
    attributes = entry.attributes
    if high := attributes.get("DW_AT_high_pc"):
        low = attributes["DW_AT_low_pc"].value
        return bool(low <= address < high.value + (0 if "addr" in high.form else low))
    if not (listed := attributes.get("DW_AT_ranges")):
        return False
    unit_start = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
    base = unit_start.value if unit_start else 0
    for part in entry.dwarfinfo.range_lists().get_range_list_at_offset(listed.value, entry.cu):
        if hasattr(part, "base_address"):
            base = part.base_address
        elif part.begin_offset <= address - (0 if part.is_absolute else base) < part.end_offset:
            return True
    return False


def _file_name(header: Any, number: int) -> str:
    first = 0 if header.version >= 5 else 1
    entry = header.file_entry[number - first]
    folder = header.include_directory[entry.dir_index - first] if entry.dir_index else b""
    return os.fsdecode(os.path.join(folder, entry.name))
