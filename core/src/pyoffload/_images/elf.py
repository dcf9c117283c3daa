"""A small view of an ELF file, quick enough for the thousands that one library can hold."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyoffload._forks import cached_property
from pyoffload._images.bounds import StringTable, bytes_at, struct_at, text_of
from pyoffload.errors import FormatError

_RELOCATABLE = 1
_LOAD = 1
_SYMTAB, _RELA, _DYNAMIC, _NOTE, _NOBITS, _DYNSYM = 2, 4, 6, 7, 8, 11
_ALLOCATED = 2
_NEEDED = 1
_EXTENDED_INDEX = 0xFFFF
_HEADERS = {1: "HHIIIIIHHHHHH", 2: "HHIQQQIHHHHHH"}
# By machine, the section types that take no room in the file. A cubin has its own for global,
# local, shared and reserved shared memory.
_EMPTY_TYPES = {190: (0, _NOBITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015)}


class Section(NamedTuple):
    name: str
    address: int
    data: memoryview
    type: int = 0
    flags: int = 0
    link: int = 0
    offset: int = 0
    """Where it starts in an ELF file."""
    size: int = 0
    """What an ELF file states. A section of zeros has a size, and no data."""


class ElfSymbol(NamedTuple):
    name: str
    value: int
    size: int
    type: int
    """1 for data, 2 for a function."""
    binding: int
    """0 local, 1 global, 2 weak."""
    other: int
    section: int
    """An index into `Elf.sections`, or 0 if the symbol is undefined."""


class Note(NamedTuple):
    owner: str
    type: int
    data: memoryview


class Elf:
    """An ELF file in memory. Tables are read on use, and a bad one raises FormatError."""

    MAGIC = b"\x7fELF"

    def __init__(self, data: memoryview) -> None:
        magic, width, order, abi_version = struct_at(data, 0, "4sBB2xB", "the ELF header")
        if magic != self.MAGIC or width not in (1, 2) or order not in (1, 2):
            raise FormatError("the ELF header is corrupt")
        self.data = data
        self.abi_version: int = abi_version
        self._wide: bool = width == 2
        self._order = "<" if order == 1 else ">"
        header = struct_at(data, 16, self._order + _HEADERS[width], "the ELF header")
        self.type: int = header[0]
        self.machine: int = header[1]
        self.version: int = header[2]
        self.flags: int = header[6]
        self._segment_table = header[4], header[9]
        self._section_table = header[5], header[11], header[12]
        self._empty_types = _EMPTY_TYPES.get(self.machine, (0, _NOBITS))

    @classmethod
    def of(cls, data: memoryview, *, machine: int | None = None) -> Elf | None:
        """Return the view if `data` is an ELF file, and for `machine` where that is given."""
        if data[:4] != cls.MAGIC:
            return None
        elf = cls(data)
        return elf if machine in (None, elf.machine) else None

    @property
    def relocatable(self) -> bool:
        return self.type == _RELOCATABLE

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        return tuple(map(self._section, self._headers))

    def section(self, name: str) -> Section | None:
        return next((s for s in map(self._section, self._headers) if s.name == name), None)

    def symbols(self, *, dynamic: bool = False) -> Iterator[ElfSymbol]:
        """Yield the full symbol table, or with `dynamic` the loader's; failing that, the other."""
        tables = {row[1]: row for row in self._headers}
        first, second = (_DYNSYM, _SYMTAB) if dynamic else (_SYMTAB, _DYNSYM)
        if not (header := tables.get(first) or tables.get(second)):
            return
        table = self._section(header)
        names = self._strings(table)
        wide = self._wide
        for row in self._records(table, "IBBHQQ" if wide else "IIIBBH"):
            if wide:
                name, info, other, section, value, size = row
            else:
                name, value, size, info, other, section = row
            yield ElfSymbol(names.at(name), value, size, info & 15, info >> 4, other, section)

    def notes(self) -> Iterator[Note]:
        for section in self._sections_of(_NOTE):
            data, position = section.data, 0
            while position + 12 <= len(data):
                owner_size, size, kind = struct_at(data, position, self._layout("III"), "a note")
                owner = bytes_at(data, position + 12, owner_size, "a note's owner")
                position += 12 + owner_size + -owner_size % 4
                body = bytes_at(data, position, size, "a note")
                yield Note(text_of(owner).rstrip("\0"), kind, body)
                position += size + -size % 4

    @property
    def needed(self) -> tuple[str, ...]:
        """The sonames of the libraries that it needs."""
        table = next((section for section in self.sections if section.type == _DYNAMIC), None)
        if table is None:
            return ()
        names = self._strings(table)
        return tuple(names.at(at) for tag, at in self._records(table, "WW") if tag == _NEEDED)

    @cached_property
    def _headers(self) -> list[tuple[Any, ...]]:
        """The section table. A cubin has several sections for each kernel, and few are needed."""
        offset, count, _ = self._section_table
        if not offset:
            return []
        layout = self._layout("IIWWWWIIWW")
        first = struct_at(self.data, offset, layout, "the ELF section table")
        return list(self._rows(offset, count or first[5], layout, "the ELF section table"))

    @cached_property
    def _section_names(self) -> StringTable | None:
        index = self._section_table[2]
        if index == _EXTENDED_INDEX:
            index = self._headers[0][6]
        if index >= len(self._headers):
            raise FormatError("the ELF section that holds the section names is missing")
        names = self._contents(self._headers[index], "the ELF section names")
        return StringTable(names) if index else None

    def _section(self, row: tuple[Any, ...]) -> Section:
        name = self._section_names.at(row[0]) if self._section_names else ""
        data = self._contents(row, f"section {name}")
        return Section(name, row[3], data, row[1], row[2], row[6], row[4], row[5])

    def _loaded_segments(self) -> Iterator[Section]:
        offset, count = self._segment_table
        layout = self._order + ("I4xQQ8xQ16x" if self._wide else "III4xI12x")
        for kind, start, address, size in self._rows(offset, count, layout, "the segment table"):
            if kind == _LOAD:
                yield Section("", address, bytes_at(self.data, start, size, "an ELF segment"))

    def _relocated_pointers(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        symbols: list[ElfSymbol] = []
        for table in self._sections_of(_RELA):
            if not table.flags & _ALLOCATED:
                continue
            for place, info, addend in self._records(table, "WWW"):
                if start <= place < end:
                    index = info >> (32 if self._wide else 8)
                    if index and not symbols:
                        symbols = list(self.symbols(dynamic=True))
                    yield place, addend + (symbols[index].value if 0 < index < len(symbols) else 0)

    def _extent(self) -> int:
        ends = [row[4] + row[5] for row in self._headers if row[1] not in self._empty_types]
        ends.append(self._section_table[0] + len(self._headers) * (64 if self._wide else 40))
        ends.append(self._segment_table[0] + self._segment_table[1] * (56 if self._wide else 32))
        return len(bytes_at(self.data, 0, max(*ends, 64), "the ELF file"))

    def _sections_of(self, kind: int) -> list[Section]:
        found = [section for section in self.sections if section.type == kind]
        if sum(len(section.data) for section in found) > len(self.data):
            raise FormatError("its ELF sections overlap")
        return found

    def _layout(self, fields: str) -> str:
        """Return a `struct` layout, where W is a word of this file's width."""
        return self._order + fields.replace("W", "Q" if self._wide else "I")

    def _rows(self, offset: int, count: int, layout: str, what: str) -> Iterator[tuple[Any, ...]]:
        size = count * struct.calcsize(layout)
        return struct.iter_unpack(layout, bytes_at(self.data, offset, size, what))

    def _records(self, section: Section, fields: str) -> Iterator[tuple[Any, ...]]:
        layout = self._layout(fields)
        if len(section.data) % struct.calcsize(layout):
            raise FormatError(f"section {section.name} ends in the middle of a record")
        return struct.iter_unpack(layout, section.data)

    def _contents(self, row: tuple[Any, ...], what: str) -> memoryview:
        if row[1] in self._empty_types or not row[5]:
            return self.data[:0]
        return bytes_at(self.data, row[4], row[5], what)

    def _strings(self, table: Section) -> StringTable:
        if table.link >= len(self._headers):
            raise FormatError(f"section {table.name} has no string table")
        return StringTable(self._section(self._headers[table.link]).data)


def extent_of(elf: Elf) -> int:
    """Return the length of an ELF file that other data follows. Nothing in it records that."""
    return elf._extent()  # noqa: SLF001


def is_little_endian(elf: Elf) -> bool:
    return elf._order == "<"  # noqa: SLF001


def loaded_segments(elf: Elf) -> Iterator[Section]:
    """Yield what the loader maps, as sections with no name."""
    return elf._loaded_segments()  # noqa: SLF001


def relocated_pointers(elf: Elf, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield each place in an address range that the loader fills in, and its value."""
    return elf._relocated_pointers(start, end)  # noqa: SLF001
