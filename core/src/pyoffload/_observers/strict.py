"""Watches a strict device's mappings, to report stray poison and to explain its faults."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._device import caller
from pyoffload._device.mapping import Export
from pyoffload._engine.items import ATTACH
from pyoffload._native.ffi import memory_at
from pyoffload.errors import KernelError, OffloadWarning
from pyoffload.rtl import MemoryFault, StrictBackend

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.mapping import MapEntry
    from pyoffload._engine.items import MapItem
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
    def of(cls, entry: MapEntry, members: dict[int, str] | None) -> MappedSection:
        return cls(
            entry.item.name,
            entry.item.base,
            range(entry.begin, entry.begin + entry.item.size),
            entry.offset,
            isinstance(entry.item.owner, Export),
            frozenset(entry.attached_pointers()),
            dict(members or ()),
        )

    def __str__(self) -> str:
        if self.members:
            return f"the struct that holds {self.members[min(self.members)]}"
        return self.name or f"the host data at {self.host.start:#x}"


class StrictChecker:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unmapped: deque[MappedSection] = deque(maxlen=_REMEMBERED)
        self._unmatched: deque[tuple[int, str]] = deque(maxlen=_REMEMBERED)
        self._members: dict[MapEntry, dict[int, str]] = {}

    def mapped(self, entry: MapEntry) -> None:
        """A mapping entered the table, and nothing is copied yet."""
        backend, padding = self._context.backend, entry.native.padding
        if padding and isinstance(backend, StrictBackend):
            backend.narrow(entry.address, padding)

    def unmapped(self, entry: MapEntry) -> None:
        """A mapping left the table."""
        self._unmapped.append(MappedSection.of(entry, self._members.pop(entry, None)))

    def entered(self, items: Sequence[MapItem], found: Sequence[MapEntry | None]) -> None:
        """A construct's items are mapped, each to what it `found`."""
        for item, entry in zip(items, found, strict=True):
            if entry is None:  # The pointer keeps its host value.
                self._unmatched.append((item.begin, item.name))
            elif item.name and item.size and not (entry.item.name or item.flags & ATTACH):
                self._members.setdefault(entry, {})[item.begin] = item.name

    def copy_back(self, entry: MapEntry, begin: int, size: int, copy: Callable[[], None]) -> None:
        """Call `copy`, which overwrites that host range. Runs when the copy is due."""
        try:
            copy()
        except MemoryFault as fault:
            raise _explained(fault, [self._section(entry)], [], {}) from None
        if (first := _first_poison(begin, size)) is not None:
            self._report_poison(self._section(entry), first)

    def explain(self, error: KernelError, kernel: str, launch: Launch) -> KernelError:
        """Return the error to raise for a launch that failed."""
        error.cause = f"kernel {kernel} failed on {self._context.device}: {error.cause}"
        if not isinstance(error, MemoryFault):
            return error
        mapped = list(map(self._section, self._context.table.entries()))
        unmapped, names = list(self._unmapped)[::-1], dict(self._unmatched.copy())
        pointers = {value: names.get(value, "") for value in launch.values if type(value) is int}
        return _explained(error, mapped, unmapped, pointers)

    def _section(self, entry: MapEntry) -> MappedSection:
        return MappedSection.of(entry, self._members.get(entry))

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
    from pyoffload._observers.blame import blame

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
