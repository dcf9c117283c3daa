"""A program or library from GCC that is loaded in this process, and what its file says."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyoffload._forks import cached_property
from pyoffload._images.elf import Elf, ElfSymbol, relocated_pointers
from pyoffload._images.files import map_file
from pyoffload._native.ffi import address_of, memory_at
from pyoffload.errors import UnavailableError
from pyoffload.gomp._abi import ffi

_FIXED_ADDRESS = 2
_DATA, _FUNCTION, _SOURCE_FILE = 1, 2, 4
_LINK = 1 << 63
_ENTRY = struct.Struct("=QQ")
_ON_DEVICE = b"acc_on_device"


class Variable(NamedTuple):
    """One that a `declare` directive gives a device copy."""

    address: int
    offset: int
    """Its address in the file. Another binary's definition may have taken its place."""
    size: int
    is_link: bool


class Binary:
    def __init__(self, record: Any) -> None:
        self.record = record
        """Its `struct binary`."""
        self.bias: int = record.bias
        self.extent = range(record.begin, record.end)
        self.path, readable = _find_file(record)
        self.elf = Elf(map_file(readable))
        if not self.elf.sections:
            raise UnavailableError(
                f"{self.path} has no section table to find its regions and variables in",
                remedy="strip it with plain strip",
            )
        self.variables = self._read_variables()
        self.table = 0
        """A host table as libgomp reads it, with no functions."""

    def __str__(self) -> str:
        return self.path

    @property
    def is_movable(self) -> bool:
        return self.elf.type != _FIXED_ADDRESS

    @property
    def has_table(self) -> bool:
        return self.elf.section(".gnu.offload_funcs") is not None

    @cached_property
    def imports(self) -> frozenset[str]:
        return frozenset(s.name for s in self.elf.symbols(dynamic=True) if not s.section)

    @cached_property
    def exports(self) -> dict[str, int]:
        return {s.name: s.value for s in self.elf.symbols(dynamic=True) if s.section and s.binding}

    def make_table(self, registered: set[int]) -> None:
        """Leave out the variables that libgomp already has from another binary."""
        self.variables = [v for v in self.variables if v.address not in registered]
        words = [w for v in self.variables for w in (v.address, v.size | _LINK * v.is_link)]
        self._entries = ffi.new("uintptr_t[]", words)
        start = address_of(self._entries)
        self._table = ffi.new("uintptr_t[]", [0, 0, start, start + ffi.sizeof(self._entries)])
        self.table = address_of(self._table)

    def function_at(self, address: int) -> str:
        symbol = self._symbol_at(address, _FUNCTION)
        return symbol.name if symbol else ""

    def variable_at(self, address: int) -> str:
        """Return the name of a global or static variable, less what the compiler has added."""
        symbol = self._symbol_at(address, _DATA)
        name = symbol.name.partition("@")[0].partition(".")[0] if symbol else ""
        return name.rpartition("_MOD_")[2]

    def has_folded_on_device(self) -> bool:
        """Whether its source calls acc_on_device and its code does not, as far as can be told."""
        if any(name.startswith(_ON_DEVICE.decode()) for name in self.imports):
            return False
        if "GOACC_parallel_keyed" not in self.imports:
            return False
        if strings := self.elf.section(".debug_str"):
            # C++ describes the header's inline function only where it is used.
            return b"\0" + _ON_DEVICE + b"\0" in b"\0" + bytes(strings.data)
        return any(_ON_DEVICE in text for _, text in self.sources())

    def sources(self) -> Iterator[tuple[str, bytes]]:
        """Yield the path and text of each source file that is still where it can be found."""
        names = {symbol.name for symbol in self.elf.symbols() if symbol.type == _SOURCE_FILE}
        paths = self.elf.section(".debug_line_str")
        recorded = os.fsdecode(bytes(paths.data)).split("\0") if paths else []
        folders = [folder for folder in recorded if os.path.isabs(folder)]
        for folder in dict.fromkeys([*folders, os.path.dirname(self.path), os.curdir]):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in (each for each in entries if each.name in names and each.is_file()):
                    with contextlib.suppress(OSError), open(entry, "rb") as source:
                        yield entry.path, source.read()

    def _symbol_at(self, address: int, kind: int) -> ElfSymbol | None:
        offset = address - self.bias
        return next((s for s in self._symbols[kind] if 0 <= offset - s.value < s.size), None)

    @cached_property
    def _symbols(self) -> dict[int, list[ElfSymbol]]:
        defined = [symbol for symbol in self.elf.symbols() if symbol.section and symbol.size]
        return {kind: [s for s in defined if s.type == kind] for kind in (_DATA, _FUNCTION)}

    def _read_variables(self) -> list[Variable]:
        table = self.elf.section(".gnu.offload_vars")
        if table is None or not table.size:
            return []
        relocated = dict(relocated_pointers(self.elf, table.address, table.address + table.size))
        loaded = _ENTRY.iter_unpack(memory_at(self.bias + table.address, table.size))
        variables = {}  # Each object file lists an inline variable that it uses.
        for index, ((stored, size), (address, _)) in enumerate(
            zip(_ENTRY.iter_unpack(table.data), loaded, strict=True)
        ):
            offset = relocated.get(table.address + index * _ENTRY.size, stored)
            if address == stored:  # Another thread's dlopen may not have relocated it yet.
                address = self.bias + offset
            if offset and size & ~_LINK:
                variables[address] = Variable(address, offset, size & ~_LINK, size >= _LINK)
        return list(variables.values())


def _find_file(record: Any) -> tuple[str, str]:
    """Return a loaded binary's path, and one from which its bytes can still be read."""
    start, path = b"%08x-" % (record.begin - record.begin % os.sysconf("SC_PAGE_SIZE")), ""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        line = next((line for line in maps if line.startswith(start)), b"")
        path = os.fsdecode(line[line.find(b"/") : -1])
    given = os.fsdecode(ffi.string(record.path))
    if path and not path.endswith(" (deleted)"):
        return path, path
    if not given or given.startswith("/proc/"):
        return path.removesuffix(" (deleted)") or "the program", given or "/proc/self/exe"
    raise UnavailableError(
        f"{given} was removed or replaced after it was loaded, so no device can have a copy of it",
        remedy="leave the file in place until its first offload construct has run",
    )
