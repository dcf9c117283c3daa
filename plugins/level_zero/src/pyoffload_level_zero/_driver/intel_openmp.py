"""What an OpenMP module from Intel's compiler expects of the runtime.

The layouts and the rules for the grid were checked against Intel's own runtime, of icx 2025.3.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pyoffload.errors import UnavailableError
from pyoffload.rtl import Backend, Symbol, cached_property, setting
from pyoffload_level_zero._driver.api import address_of, ffi
from pyoffload_level_zero._driver.hardware import Hardware, Triple

ENTRY_TABLE = "__omp_offloading_entries_table"

_ENTRY = struct.Struct("<3Q8xQ")
_INFO_VERSION = 7
_INFO_HEAD, _INFO_ARGUMENT, _INFO_TAIL = map(struct.Struct, ("<2I", "<2I", "<3Q"))
_TEAMS_REDUCTION, _LOOPS_ARE_THE_GRID, _ATOMIC_FREE, _ONLY_TEAMS = 1, 2, 4, 8
_PROGRAM_DATA = struct.Struct("<3i2I4x2Qi4xQi4x")
_GROUP_SIZE = 128
_GROUPS_FOR_EACH_UNIT = 8
_REMEDY = "build with icx 2025"


class KernelInfo(NamedTuple):
    by_value: Sequence[int]
    """For each parameter, its size if it is a structure, and otherwise 0."""
    attributes: int
    most_teams: int
    most_threads: int

    @property
    def needs_loops(self) -> bool:
        """Whether it runs one iteration in each item, so that a smaller grid would leave some."""
        return bool(self.attributes & _LOOPS_ARE_THE_GRID)

    def grid(
        self, teams: int, threads: int, trips: Sequence[int], axis: int, widest: int, units: int
    ) -> tuple[Triple, Triple]:
        """Return the groups and their size. `teams` and `threads` are the clauses', or zeros.

        `trips` are the iterations along each axis, and those before `axis` stay in one group.
        """
        threads = min(threads or _GROUP_SIZE, widest, self.most_threads or widest)
        threads = min(threads, _limit("OMP_TEAMS_THREAD_LIMIT"))
        x, y, z = [*trips, 1, 1, 1][:3]
        if not self.needs_loops:
            most = min(units * _GROUPS_FOR_EACH_UNIT, _limit("OMP_NUM_TEAMS"))
            enough = -(-x * y * z // (1 if axis else threads)) if trips else most
            teams = teams or min(enough, most) or 1
            return (min(teams, self.most_teams or teams), 1, 1), (threads, 1, 1)
        if not x * y * z:  # The kernel still tests its bounds, and may have more to do.
            return (1, 1, 1), (1, 1, 1)
        if axis:
            return (1, y if axis == 1 else 1, z), (threads, 1, 1)
        threads = min(threads, x)
        return (-(-x // threads), y, z), (threads, 1, 1)


class IntelModule:
    """`exported` looks a name up among the module's own symbols."""

    def __init__(
        self, backend: Backend, hardware: Hardware, exported: Callable[[str], Symbol | None]
    ) -> None:
        self._backend, self._hardware, self._exported = backend, hardware, exported
        self._function_map = 0

    def close(self) -> None:
        if address := self._function_map:
            self._function_map = 0
            self._backend.free(address, "device")

    def set_device_number(self, number: int, count: int) -> None:
        """Write what the module's `omp_get_device_num` and its like read."""
        if (symbol := self._exported("__omp_spirv_program_data")) is None:
            return
        if symbol.size != _PROGRAM_DATA.size:
            raise _unknown(f"program data of {symbol.size} bytes")
        hardware = self._hardware
        fields = hardware.compute_units, 1, 0, 0, 0, 0, hardware.max_group_items
        self._write(symbol.address, _PROGRAM_DATA.pack(1, count, number, *fields))

    def map_functions(self, functions: Mapping[int, str]) -> None:
        """Write the sorted table in which a kernel looks up a host function's address."""
        pairs = [
            (at, self._entries[n].address) for at, n in functions.items() if n in self._entries
        ]
        pointer, count = (self._exported(f"__omp_offloading_fptr_map_{n}") for n in ("p", "size"))
        if not (pairs and pointer and count):
            return
        table = b"".join(struct.pack("<2Q", *pair) for pair in sorted(pairs))
        self.close()
        self._function_map = self._backend.allocate(len(table), "device")
        self._write(self._function_map, table)
        self._write(pointer.address, struct.pack("<Q", self._function_map))
        self._write(count.address, struct.pack("<Q", len(pairs)))

    def symbol(self, name: str) -> Symbol | None:
        """The compiler exports no `declare target` variable, and gives even C's a mangled name."""
        return self._entries.get(name) or self._entries.get(f"_Z{len(name)}{name}")

    def kernel_info(self, kernel: str) -> KernelInfo:
        symbol = self._exported(f"{kernel}_kernel_info")
        if symbol is None and kernel.endswith(("_ctor", "_dtor")):
            return KernelInfo((), 0, 0, 0)
        data = self._read(symbol.address, symbol.size) if symbol else b""
        version, count = _INFO_HEAD.unpack_from(data) if len(data) >= _INFO_HEAD.size else (0, 0)
        tail = _INFO_HEAD.size + count * _INFO_ARGUMENT.size
        if version != _INFO_VERSION or len(data) != tail + _INFO_TAIL.size:
            raise _unknown(f"kernel information of version {version} for {kernel}")
        arguments = _INFO_ARGUMENT.iter_unpack(data[_INFO_HEAD.size : tail])
        sizes = [size * bool(is_structure) for is_structure, size in arguments]
        info = KernelInfo(sizes, *_INFO_TAIL.unpack_from(data, tail))
        known = _TEAMS_REDUCTION | _LOOPS_ARE_THE_GRID | _ATOMIC_FREE | _ONLY_TEAMS
        if unknown := info.attributes & ~known:
            raise _unknown(f"the attribute {unknown:#x} for {kernel}")
        return info

    @cached_property
    def _entries(self) -> dict[str, Symbol]:
        table = self._exported(ENTRY_TABLE)
        if table is None or table.size % _ENTRY.size:
            raise _unknown("a table of entries in another form")
        entries = _ENTRY.iter_unpack(self._read(table.address, table.size))
        return {
            self._read(name, length)[:-1].decode(errors="replace"): Symbol(address, size)
            for address, name, size, length in entries
            if address
        }

    def _read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        if size:
            self._backend.copy(address_of(ffi.from_buffer(data)), address, size, "to_host", None)
        return data

    def _write(self, address: int, data: bytes) -> None:
        self._backend.copy(address, address_of(ffi.from_buffer(data)), len(data), "to_device", None)


def _unknown(what: str) -> UnavailableError:
    return UnavailableError(
        f"the image is from a version of Intel's compiler that is not supported: it has {what}",
        remedy=_REMEDY,
    )


def _limit(variable: str) -> int:
    return setting(variable, _positive, 1 << 32, expected="a positive number")


def _positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
