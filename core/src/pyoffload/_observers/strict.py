"""Watches a strict device's mappings, to report stray poison and to explain its faults."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from pyoffload._device import caller
from pyoffload._engine.items import ATTACH
from pyoffload._native.ffi import memory_at
from pyoffload._observers.sections import MappedSection
from pyoffload._observers.spelling import Syntax, syntax_of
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


class _Construct(threading.local):
    location: caller.Location | None = None


class StrictChecker:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unmapped: deque[MappedSection] = deque(maxlen=_REMEMBERED)
        self._unmatched: deque[tuple[int, str]] = deque(maxlen=_REMEMBERED)
        self._members: dict[MapEntry, dict[int, str]] = {}
        self._mapped_at: dict[MapEntry, caller.Location] = {}
        self._construct = _Construct()

    @contextlib.contextmanager
    def construct(self, location: caller.Location) -> Iterator[None]:
        """Note where the work that this thread does meanwhile comes from."""
        outer, self._construct.location = self._construct.location, location
        try:
            yield
        finally:
            self._construct.location = outer

    def mapped(self, entry: MapEntry) -> None:
        """A mapping entered the table, and nothing is copied yet."""
        self._mapped_at[entry] = self._location()
        backend, padding = self._context.backend, entry.native.padding
        if padding and isinstance(backend, StrictBackend):
            backend.narrow(entry.address, padding)

    def unmapped(self, entry: MapEntry) -> None:
        """A mapping left the table."""
        self._unmapped.append(self._section(entry))
        self._members.pop(entry, None)
        self._mapped_at.pop(entry, None)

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
            raise _explained(fault, [self._section(entry)], [], {}, self._syntax()) from None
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
        return _explained(error, mapped, unmapped, pointers, self._syntax())

    def _section(self, entry: MapEntry) -> MappedSection:
        location = self._mapped_at.get(entry) or self._location()
        return MappedSection.of(entry, self._members.get(entry), location)

    def _location(self) -> caller.Location:
        return self._construct.location or caller.python_location()

    def _syntax(self) -> Syntax:
        return syntax_of(self._location())

    def _report_poison(self, section: MappedSection, address: int) -> None:
        # Never an error: a correct program may leave part of its output, or all, unwritten.
        clause = section.syntax.clause("tofrom", section.name or "...")
        warnings.warn(
            f"{self._context.device} copied uninitialised memory back over {section}, starting "
            f"at byte {address - section.base}; write all of it on the device, or use {clause}",
            OffloadWarning,
            stacklevel=caller.stack_level(),
        )


def _explained(
    fault: MemoryFault,
    mapped: list[MappedSection],
    unmapped: list[MappedSection],
    arguments: dict[int, str],
    syntax: Syntax,
) -> MemoryFault:
    from pyoffload._observers.blame import blame

    finding, fault.remedy = blame(fault, mapped, unmapped, arguments, syntax)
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
