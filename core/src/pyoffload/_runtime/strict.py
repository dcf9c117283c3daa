"""Watches a strict device's mappings, to report stray poison and to explain its faults."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._native.ffi import memory_at
from pyoffload._runtime import caller
from pyoffload._runtime.host_arrays import Export
from pyoffload._runtime.map_items import ATTACH
from pyoffload._runtime.memory import Allocation
from pyoffload.errors import KernelError, OffloadWarning
from pyoffload.rtl import MemoryFault, StrictBackend

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.map_items import MapItem, Mapping
    from pyoffload.rtl import Launch

_POISON = StrictBackend.POISON
# A shorter run may be the padding of a struct, which correct programs never write.
_POISON_RUN = _POISON * 4
_SCAN_STEP = 256 << 10
_REMEMBERED = 8192


class MappedSection(NamedTuple):
    """A mapping, without its hold on the host's memory or the device's."""

    name: str
    base: int
    host: range
    offset: int
    from_python: bool
    attached: frozenset[int]
    """The host addresses of the pointers in it that were translated."""
    members: dict[int, str]
    """The names of its members by host address. Clang leaves the struct itself unnamed."""

    @classmethod
    def of(cls, mapping: Mapping, members: dict[int, str] | None) -> MappedSection:
        return cls(
            mapping.item.name,
            mapping.base,
            range(mapping.begin, mapping.end),
            mapping.offset,
            isinstance(mapping.item.owner, Export),
            frozenset(pointer.begin for pointer in mapping.attached or ()),
            dict(members or ()),
        )

    def __str__(self) -> str:
        if self.members:
            return f"the struct that holds {self.members[min(self.members)]}"
        return self.name or f"the host data at {self.host.start:#x}"


class Sentry:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unmapped: deque[MappedSection] = deque(maxlen=_REMEMBERED)
        self._unmatched: deque[tuple[int, str]] = deque(maxlen=_REMEMBERED)
        self._members: dict[Mapping, dict[int, str]] = {}

    def mapped(self, mapping: Mapping) -> None:
        """A mapping entered the table, and nothing is copied yet. The table is locked."""
        memory, backend = mapping.memory, self._context.backend
        if mapping.permanent or not isinstance(memory, Allocation):
            return
        padding = mapping.begin + mapping.offset - memory.begin
        if padding and isinstance(backend, StrictBackend):
            backend.narrow(memory.begin, padding)

    def unmapped(self, mapping: Mapping) -> None:
        """A mapping left the table. The table is locked."""
        self._unmapped.append(MappedSection.of(mapping, self._members.pop(mapping, None)))

    def entered(self, items: Sequence[MapItem], found: Sequence[Mapping | None]) -> None:
        """A construct's items are mapped, each to what it `found`. The table is locked."""
        for item, mapping in zip(items, found, strict=True):
            if mapping is None:  # The pointer keeps its host value.
                self._unmatched.append((item.begin, item.name))
            elif item.name and item.size and not (mapping.item.name or item.flags & ATTACH):
                self._members.setdefault(mapping, {})[item.begin] = item.name

    def copy_back(self, mapping: Mapping, begin: int, size: int, copy: Callable[[], None]) -> None:
        """Call `copy`, which overwrites that host range. Runs when the copy is due."""
        try:
            copy()
        except MemoryFault as fault:
            # Without the table, whose lock another thread may hold while it waits for this copy.
            raise _explained(fault, [self._section(mapping)], [], {}) from None
        if (first := _first_poison(begin, size)) is not None:
            self._report_poison(self._section(mapping), first)

    def explain(self, error: KernelError, kernel: str, launch: Launch) -> KernelError:
        """Return the error to raise for a launch that failed."""
        error.cause = f"kernel {kernel} failed on {self._context.device}: {error.cause}"
        if not isinstance(error, MemoryFault):
            return error
        with self._context.table.lock:
            mapped = list(map(self._section, self._context.table.mappings()))
            unmapped, names = list(reversed(self._unmapped)), dict(self._unmatched)
        pointers = {value: names.get(value, "") for value in launch.values if type(value) is int}
        return _explained(error, mapped, unmapped, pointers)

    def _section(self, mapping: Mapping) -> MappedSection:
        return MappedSection.of(mapping, self._members.get(mapping))

    def _report_poison(self, section: MappedSection, address: int) -> None:
        # Never an error: a correct program may leave part of its output, or all, unwritten.
        clause = (
            "map it with tofrom="
            if section.from_python
            else f"use map(tofrom: {section.name or '...'})"
        )
        warnings.warn(
            f"{self._context.device} copied uninitialised memory back over {section}, starting "
            f"at byte {address - section.base}; write all of it on the device, or {clause}",
            OffloadWarning,
            stacklevel=caller.stack_level(),
        )


def _explained(
    fault: MemoryFault,
    mapped: list[MappedSection],
    unmapped: list[MappedSection],
    arguments: dict[int, str],
) -> MemoryFault:
    from pyoffload._runtime.blame import blame

    finding, fault.remedy = blame(fault, mapped, unmapped, arguments)
    if finding:
        fault.cause += f"\n{finding}"
    return fault


def _first_poison(begin: int, size: int) -> int | None:
    """Return the address of the first poison that cannot be padding."""
    run = _POISON_RUN[: size // len(_POISON) * len(_POISON)]
    memory = memory_at(begin, size)
    for start in range(0, size if run else 0, _SCAN_STEP):
        found = bytes(memory[start : start + _SCAN_STEP + len(run)]).find(run)
        if found >= 0:
            return begin + start + found
    return None
