"""Reads an image's symbols, line table and types. Imported only on a fault."""

from __future__ import annotations

import functools
import io
import os
import re
from typing import Any

from elftools.elf.elffile import ELFFile

from pyoffload.rtl import Elf
from pyoffload.rtl import line_at as source_line_at

_FUNCTION = 2
_VARIABLES = ("DW_TAG_variable", "DW_TAG_formal_parameter")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type")
_POINTER = "DW_TAG_pointer_type"
_INDEXABLE = (_POINTER, "DW_TAG_array_type")
_TRANSPARENT = tuple(
    f"DW_TAG_{tag}"
    for tag in ("typedef", "const_type", "volatile_type", "restrict_type", "reference_type")
)


def function_at(elf: Elf, address: int) -> str | None:
    for symbol in elf.symbols():
        if (
            symbol.type == _FUNCTION
            and symbol.section
            and 0 <= address - symbol.value < symbol.size
        ):
            return symbol.name
    return None


def line_at(elf: Elf, address: int) -> str | None:
    """Return ``file:line``, or None for an image without a readable line table."""
    found = source_line_at(elf, address)
    return found and f"{found[0]}:{found[1]}"


def pointer_in(elf: Elf, variable: str, offset: int) -> str | None:
    """Spell the pointer at `offset` in `variable` or in what it points to, if that is certain."""
    if not elf.section(".debug_info"):
        return None
    spellings = set()
    root, *members = re.split(r"\.|->", re.sub(r"\[[^\[\]]*\]", "", variable))
    subscripts = re.split(r"\.|->", variable)[-1].count("[")
    try:
        for unit in _dwarf(elf).iter_CUs():
            for entry in unit.iter_DIEs():
                if entry.tag in _VARIABLES and _name(entry) == root:
                    kind = functools.reduce(_member_type, members, _type(entry))
                    spellings.add(_path(_element(kind, subscripts), offset, outermost=True))
    except Exception:  # pyelftools raises many kinds, and the fault matters more than a name.
        return None
    found = [path for path in spellings if path]
    return variable + found[0] if len(found) == 1 else None


def _dwarf(elf: Elf) -> Any:
    return ELFFile(io.BytesIO(elf.data)).get_dwarf_info(relocate_dwarf_sections=False)


def _member_type(kind: Any, name: str) -> Any:
    """Return the type of a member of the struct that `kind` is, holds or points to."""
    while kind is not None and kind.tag in _INDEXABLE:
        kind = _type(kind)
    fields = kind.iter_children() if kind is not None and kind.tag in _RECORDS else ()
    return next((_type(field) for field in fields if _name(field) == name), None)


def _element(kind: Any, subscripts: int) -> Any:
    for _ in range(subscripts):
        kind = _type(kind) if kind is not None and kind.tag in _INDEXABLE else None
    return kind


def _path(kind: Any, offset: int, *, outermost: bool = False) -> str | None:
    """Return the subscripts and members that lead to a pointer at `offset` in a type."""
    if kind is None:
        return None
    if kind.tag == _POINTER and not outermost:
        return "" if offset == 0 else None
    if kind.tag in _INDEXABLE:
        element = _type(kind)
        size = element and _attribute(element, "DW_AT_byte_size", 8 * (element.tag == _POINTER))
        dimensions = len(list(kind.iter_children()))
        rest = _path(element, offset % size) if size and dimensions < 2 else None
        if rest and kind.tag == _POINTER and offset < size:
            return f"->{rest[1:]}"
        return None if rest is None else f"[{offset // size}]{rest}"
    fields = {
        start: field
        for field in (kind.iter_children() if kind.tag in _RECORDS else ())
        if isinstance(start := _attribute(field, "DW_AT_data_member_location", None), int)
        and start <= offset
    }
    if not fields:
        return None
    field = fields[max(fields)]
    rest = _path(_type(field), offset - max(fields))
    return f".{_name(field)}{rest}" if _name(field) and rest is not None else rest


def _type(entry: Any) -> Any:
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag not in _TRANSPARENT:
            return entry
    return None


def _name(entry: Any) -> str:
    return os.fsdecode(_attribute(entry, "DW_AT_name", b""))


def _attribute(entry: Any, name: str, default: Any) -> Any:
    return entry.attributes[name].value if name in entry.attributes else default
