"""Finds the variable behind an address in DWARF. Unlike clang, GCC passes its runtime no names."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.locationlists import LocationParser
from elftools.elf.elffile import ELFFile

if TYPE_CHECKING:
    from pyoffload._images.elf import Elf
    from pyoffload.gomp._stack import Frame

_VARIABLES = ("DW_TAG_variable", "DW_TAG_formal_parameter")
_CODE = ("DW_TAG_subprogram", "DW_TAG_lexical_block", "DW_TAG_inlined_subroutine")
_GROUPS = ("DW_TAG_module", "DW_TAG_namespace", "DW_TAG_common_block")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_QUALIFIERS = tuple(
    f"DW_TAG_{t}" for t in ("typedef", "const_type", "volatile_type", "restrict_type")
)
_FORTRAN = (0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D)
_MEMBER_DEPTH = 2
_WORD = 8


class DebugInfo:
    """pyelftools raises many kinds of error, and a name is never worth a failed run."""

    def __init__(self, elf: Elf, bias: int) -> None:
        self._elf = elf
        self._bias = bias
        self._lock = threading.Lock()
        self._visible = functools.cache(self._read_visible)

    def name_of(self, frame: Frame, address: int, size: int) -> str:
        """Return the variable or member of a frame that is a range, or that points to it."""
        offset = frame.address - 1 - self._bias
        with self._lock, contextlib.suppress(Exception), open("/proc/self/mem", "rb", 0) as memory:
            unit = self._unit_at(offset)
            is_fortran = _attribute(unit.get_top_DIE(), "DW_AT_language") in _FORTRAN
            search = _Search(memory.fileno(), address, size, is_fortran)
            for name, kind, operations in self._visible(offset):
                with contextlib.suppress(LookupError, OSError, OverflowError):
                    place, is_value = self._evaluate(operations, frame, search)
                    if (path := search.path(kind, place, is_value, _MEMBER_DEPTH)) is not None:
                        return name + path
        return ""

    @functools.cached_property
    def _dwarf(self) -> Any:
        return ELFFile(io.BytesIO(self._elf.data)).get_dwarf_info(relocate_dwarf_sections=False)

    @functools.cached_property
    def _unit_ranges(self) -> Any:
        return self._dwarf.get_aranges()

    def _unit_at(self, offset: int) -> Any:
        return self._dwarf.get_CU_at(self._unit_ranges.cu_offset_at_addr(offset))

    def _read_visible(self, offset: int) -> list[tuple[str, Any, Any]]:
        """Return the name, type and location of each variable in scope, innermost first."""
        unit, found = self._unit_at(offset), []
        locations = LocationParser(self._dwarf.location_lists())
        for entry in self._in_scope(unit.get_top_DIE(), offset, covered=True):
            attribute, origin = entry.attributes.get("DW_AT_location"), _origin(entry)
            if attribute is None or not (name := _name(origin)):
                continue
            if "DW_AT_artificial" in origin.attributes and name != "this":
                continue
            where: Any = locations.parse_from_attribute(attribute, unit["version"], entry)
            if isinstance(where, list):
                where = next(_covering(where, unit, offset), None)
            with contextlib.suppress(KeyError):  # An operation that pyelftools does not know.
                if where:
                    operations = DWARFExprParser(unit.structs).parse_expr(where.loc_expr)
                    found.append((name, _type(origin), operations))
        return found

    def _in_scope(self, scope: Any, offset: int, *, covered: bool) -> Iterator[Any]:
        """GCC describes an outlined function inside a parent whose code does not hold it."""
        children = list(scope.iter_children())
        for child in children:
            if child.tag in _CODE:
                yield from self._in_scope(child, offset, covered=self._covers(child, offset))
        if covered:
            yield from (child for child in children if child.tag in _VARIABLES)
        for child in children:
            if child.tag in _GROUPS:
                yield from self._in_scope(child, offset, covered=covered)

    def _covers(self, scope: Any, offset: int) -> bool:
        if (ranges := _attribute(scope, "DW_AT_ranges")) is not None:
            listed = self._dwarf.range_lists().get_range_list_at_offset(ranges, cu=scope.cu)
            return next(_covering(listed, scope.cu, offset), None) is not None
        low, length = _attribute(scope, "DW_AT_low_pc"), _attribute(scope, "DW_AT_high_pc")
        if low is None:  # A block with no code of its own is as wide as its parent.
            parent = scope.get_parent()
            return scope.tag == "DW_TAG_lexical_block" and self._covers(parent, offset)
        return bool(0 <= offset - low < length)

    def _evaluate(self, operations: Any, frame: Frame, search: _Search) -> tuple[int, bool]:
        """Return an address, or with True the value. Raise LookupError if it is beyond us."""
        stack, is_value = [], False
        for operation in operations:
            name, arguments = operation.op_name.removeprefix("DW_OP_"), operation.args
            family, register = name.rstrip("0123456789"), name.lstrip("breg")
            if name == "fbreg":
                stack.append(frame.base + arguments[0])
            elif name == "addr":
                stack.append(self._bias + arguments[0])
            elif family in ("reg", "breg"):
                stack.append(frame.registers[int(register)] + sum(arguments))
                is_value = family == "reg"
            elif name == "deref":
                stack.append(search.word_at(stack.pop()))
            elif name == "plus_uconst":
                stack.append(stack.pop() + arguments[0])
            elif name == "stack_value":
                is_value = True
            else:
                raise LookupError(name)
        return stack.pop(), is_value


class _Search:
    """Looks for one host range. It reads through the kernel, since a pointer may hold anything."""

    def __init__(self, memory: int, address: int, size: int, is_fortran: bool) -> None:
        self._memory, self._address, self._size = memory, address, size
        self._member, self._pointee = ("%", "%") if is_fortran else (".", "->")

    def word_at(self, address: int) -> int:
        return int.from_bytes(os.pread(self._memory, _WORD, address), sys.byteorder)

    def path(self, kind: Any, place: int, is_value: bool, depth: int) -> str | None:
        """Return the members that lead from a variable to the range, or None if none do."""
        if kind is None:
            return None
        # An array with a data location is a Fortran descriptor, which starts with the address.
        if kind.tag in _POINTERS or "DW_AT_data_location" in kind.attributes:
            target, pointee = place if is_value else self.word_at(place), _type(kind)
            if kind.tag in _POINTERS and self._is_in_a_member(pointee, target):
                arrow = self._pointee if kind.tag == "DW_TAG_pointer_type" else self._member
                return self._members(pointee, target, depth, arrow)
            return "" if target == self._address else None
        if is_value:
            return None
        if self._is_in_a_member(kind, place):
            return self._members(kind, place, depth, self._member)
        return "" if 0 <= self._address - place < max(_size(kind), 1) else None

    def _is_in_a_member(self, kind: Any, place: int) -> bool:
        """Whether it is a struct, and the range is not all of it."""
        is_record = kind is not None and kind.tag in _RECORDS
        return is_record and (place != self._address or self._size < _size(kind))

    def _members(self, record: Any, place: int, depth: int, separator: str) -> str | None:
        for member in record.iter_children() if depth else ():
            start = _attribute(member, "DW_AT_data_member_location")
            if isinstance(start, int) and _name(member):
                with contextlib.suppress(OSError, OverflowError):
                    if (
                        rest := self.path(_type(member), place + start, False, depth - 1)
                    ) is not None:
                        return separator + _name(member) + rest
        return None


def _covering(entries: Iterable[Any], unit: Any, offset: int) -> Iterator[Any]:
    """Yield the entries of a list of ranges or locations that hold an address."""
    base = _attribute(unit.get_top_DIE(), "DW_AT_low_pc") or 0
    for entry in entries:
        base = getattr(entry, "base_address", base)
        if hasattr(entry, "begin_offset"):
            at = offset if entry.is_absolute else offset - base
            if entry.begin_offset <= at < entry.end_offset:
                yield entry


def _size(kind: Any) -> int:
    """Return 0 if it is not a constant."""
    if kind is None or kind.tag != "DW_TAG_array_type":
        size = kind and _attribute(kind, "DW_AT_byte_size")
        return size if isinstance(size, int) else 0
    first = int(_attribute(kind.cu.get_top_DIE(), "DW_AT_language") in _FORTRAN)
    size = _size(_type(kind))
    for axis in kind.iter_children():
        low, high = (axis.attributes.get(f"DW_AT_{end}_bound") for end in ("lower", "upper"))
        if not high or any("data" not in bound.form for bound in (low, high) if bound):
            return 0
        size *= high.value - (low.value if low else first) + 1
    return int(size)


def _origin(entry: Any) -> Any:
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes:
            return _origin(entry.get_DIE_from_attribute(link))
    return entry


def _type(entry: Any) -> Any:
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag not in _QUALIFIERS:
            return entry
    return None


def _name(entry: Any) -> str:
    return os.fsdecode(_attribute(entry, "DW_AT_name") or b"")


def _attribute(entry: Any, name: str) -> Any:
    return entry.attributes[name].value if name in entry.attributes else None
