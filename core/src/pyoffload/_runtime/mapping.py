"""One device's mapping table, with OpenMP's rules. The Python API and the C ABI share it."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from pyoffload._debug import DUMP_TABLE, EMPTY_MAPPING, MAPPING, MAPPING_CHANGED, MAPPING_EXISTS
from pyoffload._native.ffi import address_of, ffi
from pyoffload._runtime.host_arrays import Export
from pyoffload._runtime.map_items import (
    ALWAYS,
    ATTACH,
    CLOSE,
    DELETE,
    FROM,
    HOLD,
    IMPLICIT,
    POINTER_SIZE,
    PRESENT,
    PTR_AND_OBJ,
    TO,
    MapItem,
    Mapping,
)
from pyoffload._runtime.ranges import RangeMap
from pyoffload._runtime.resource import call_all
from pyoffload.errors import MappingError, OffloadWarning

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.resource import Resource
    from pyoffload._runtime.worker import Worker

# A device copy keeps the host address's remainder, so that members of a struct stay aligned.
_ALIGNMENT = 16

_EVERYTHING = MapItem(0, 0, sys.maxsize, 0)
_UNWATCHED = contextlib.nullcontext()


class Watcher(Protocol):
    """Keeps decisions that rest on the table. Every call is made under the table's lock."""

    def claim(self, items: Sequence[MapItem]) -> contextlib.AbstractContextManager[None]:
        """Bring the table up to date on these items, and leave them alone during the `with`."""

    def added(self, mapping: Mapping) -> None: ...
    def removed(self, mapping: Mapping, successor: Mapping | None) -> None: ...
    def attached(self, pointer: int) -> None: ...
    def forget(self) -> None: ...


class MappingTable:
    """Each construct is atomic: other threads see all of it, copies included, or none."""

    def __init__(self, context: Context) -> None:
        self.unified = False
        """Unified shared memory: an absent item without CLOSE just uses its host address."""
        self.by_object: dict[int, Mapping] = {}
        """By the id of the Python object whose whole buffer it maps. Readable without the lock."""
        self.lock = threading.RLock()
        self.watcher: Watcher | None = None
        self._context = context
        self._ranges: RangeMap[Mapping] = RangeMap()

    def mappings(self) -> list[Mapping]:
        with self.lock, self._claim([_EVERYTHING]):
            return list(self._ranges)

    def find(self, begin: int, size: int) -> Mapping | None:
        """Return the mapping that holds a whole range. Size 0 asks where a pointer leads."""
        self._context.check()
        with self.lock:
            mapping = self._near(begin, size)
            if self.watcher and (mapping is None or begin < mapping.begin):
                with self.watcher.claim([MapItem(begin, begin, size, 0)]):
                    mapping = self._near(begin, size)
        if mapping and size and not (mapping.begin <= begin and begin + size <= mapping.end):
            return None
        return mapping

    def enter(self, items: Sequence[MapItem], queue: Worker | None = None) -> list[Mapping | None]:
        """Map `items`, and return the mapping of each, if any. A failure maps nothing."""
        self._context.check()
        created: set[Mapping] = set()
        counted: set[tuple[Mapping, int]] = set()
        with self.lock, self._claim(items):
            try:
                found = [self._enter(item, created, counted, queue) for item in items]
                for index, item in enumerate(items):
                    if found[index] is None:  # A pointer may lead into what a later item mapped.
                        found[index] = self._near(item.begin, 0)
                    if item.flags & (PTR_AND_OBJ | ATTACH):
                        self._attach(item, found[index], created, queue)
            except BaseException:
                for mapping, hold in counted:
                    _count(mapping, hold, -1)
                self._remove(created, None)
                raise
            self.announce(items, found)
        return found

    def announce(self, items: Sequence[MapItem], found: Sequence[Mapping | None]) -> None:
        """Tell a strict device's sentry, the tools and the log what an entry found."""
        with self.lock:
            if sentry := self._context.sentry:
                sentry.entered(items, found)
            self._report(items, found)

    def exit(
        self, items: Sequence[MapItem], queue: Worker | None = None, *, lenient: bool = False
    ) -> None:
        """Unmap `items`. With `lenient`, a partial overlap warns instead of raising."""
        self._context.check()
        if queue is None and self._context.workers:
            self._wait_for_queued_work(items)
        with self.lock, self._claim(items):
            found = [self._existing(item, lenient) for item in items]
            self._report(items, found)
            pairs = [pair for pair in zip(items, found, strict=True) if pair[1]][::-1]
            counted = set()
            for item, mapping in pairs:
                assert mapping
                hold = item.flags & HOLD
                if item.flags & DELETE:
                    _count(mapping, hold, -sys.maxsize)
                elif (mapping, hold) not in counted:
                    _count(mapping, hold, -1)
                counted.add((mapping, hold))
            try:
                for item, mapping in pairs:
                    assert mapping
                    if item.flags & FROM and (item.flags & ALWAYS or not mapping.referenced):
                        self._copy_out(item, mapping, queue)
            finally:
                self._remove((m for _, m in pairs if m and not m.referenced), queue)

    def update(
        self, items: Sequence[MapItem], queue: Worker | None = None, *, lenient: bool = False
    ) -> None:
        """Copy the items that are mapped, each in the direction of its TO or FROM."""
        self._context.check()
        with self.lock, self._claim(items):
            found = [self._existing(item, lenient) for item in items]
            self._report(items, found)
            for item, mapping in zip(items, found, strict=True):
                if mapping and item.flags & FROM:
                    self._copy_out(item, mapping, queue)
                if mapping and item.flags & TO:
                    self._copy_in(item, mapping, queue)

    def associate(self, item: MapItem, address: int, memory: Resource | None = None) -> None:
        """Map `item` for good onto device memory that exists. Repeating it is harmless.

        `memory` is what that address belongs to, where it is known.
        """
        context = self._context
        context.check()
        with self.lock, self._claim([item]):
            if known := self._near(item.begin, item.size):
                same_range = (known.begin, known.end) == (item.begin, item.begin + item.size)
                if known.permanent and same_range and known.begin + known.offset == address:
                    return
                raise self._overlap(item, known)
            mapping = Mapping(item, address, memory or context, permanent=True)
            with context.data_op("associate", item.begin, address, item.size, item.name):
                self._add(mapping)

    def disassociate(self, begin: int) -> None:
        """Undo the `associate` of the range that starts at `begin`."""
        context = self._context
        context.check()
        with self.lock, self._claim([MapItem(begin, begin, 1, 0)]):
            mapping = self._near(begin, 1)
            if not mapping or mapping.begin != begin or not mapping.permanent:
                raise MappingError(f"no associated range starts at {begin:#x} on {context.device}")
            if mapping.holds:
                raise MappingError(f"{mapping} is held by an open ompx_hold region")
            address, item = begin + mapping.offset, mapping.item
            with context.data_op("disassociate", begin, address, item.size, item.name):
                self._remove([mapping], None)

    def attach(self, pointer: int, value: int) -> None:
        """Give the device copy of the pointer at host address `pointer`, if any, this value."""
        self._context.check()
        with self.lock, self._claim([MapItem(pointer, pointer, POINTER_SIZE, 0)]):
            holder = self._ranges.containing(pointer, pointer + POINTER_SIZE)
            if holder and self._repoint(holder, pointer, value):
                self._store_pointer(holder, pointer, value, holder.item, None)

    def readmit(self, created: Sequence[Mapping], items: Sequence[MapItem]) -> None:
        """Account for an entry whose allocations and copies were done behind the table's back."""
        for mapping in created:
            self._add(mapping)
            for pointer in mapping.pointers:
                pointer.count += 1
        counted: set[tuple[Mapping, int]] = set()
        for item in items:
            self._enter(item._replace(flags=item.flags & ~TO), set(), counted, None)

    def drop_caches(self) -> None:
        """Have the watcher forget its decisions, and the memory that they hold."""
        with self.lock:
            if self.watcher:
                self.watcher.forget()

    def clear(self) -> list[Mapping]:
        """Forget every mapping, and return those that the program should have removed."""
        self.drop_caches()
        self._context.wait_for_operations()  # The watcher has now made its own known.
        with self.lock:
            mappings, self._ranges, self.by_object = list(self._ranges), RangeMap(), {}
        implied = {pointer for mapping in mappings for pointer in mapping.pointers}
        return [m for m in mappings if not m.permanent and m not in implied]

    def _claim(self, items: Sequence[MapItem]) -> contextlib.AbstractContextManager[None]:
        return self.watcher.claim(items) if self.watcher else _UNWATCHED

    def _near(self, begin: int, size: int) -> Mapping | None:
        """Return the first mapping that a range touches."""
        mapping = self._ranges.at_or_after(begin)
        if mapping is None:
            return None
        if size:
            return mapping if mapping.begin < begin + size else None
        return mapping if mapping.reach[0] <= begin else None

    def _matching(self, item: MapItem) -> Mapping | None:
        mapping = self._near(item.begin, item.size)
        if mapping is None:
            if item.flags & PRESENT and not self._uses_host_address(item):
                raise MappingError(
                    f"{item} must be present on {self._context.device}, but is not mapped",
                    remedy="map it first, or drop the present modifier",
                )
        elif (
            (item.begin < mapping.begin or item.begin + item.size > mapping.end)
            and item.size
            and not item.flags & IMPLICIT
        ):
            raise self._overlap(item, mapping)
        return mapping

    def _existing(self, item: MapItem, lenient: bool) -> Mapping | None:
        if item.flags & ATTACH:
            return None
        try:
            return self._matching(item)
        except MappingError as error:
            if not lenient or item.flags & PRESENT:
                raise
            warnings.warn(f"ignoring an item: {error}", OffloadWarning, stacklevel=2)
            return None

    def _uses_host_address(self, item: MapItem) -> bool:
        return self.unified and not item.flags & CLOSE

    def _enter(
        self,
        item: MapItem,
        created: set[Mapping],
        counted: set[tuple[Mapping, int]],
        queue: Worker | None,
    ) -> Mapping | None:
        flags = item.flags
        if flags & ATTACH:
            return None
        mapping = self._matching(item)
        if mapping is None:
            if not item.size or self._uses_host_address(item):
                return None
            mapping = self._create(item, created)
        elif MAPPING_EXISTS.on:
            MAPPING_EXISTS.log(f"{item} is already mapped", count=mapping.count)
        if (key := (mapping, flags & HOLD)) not in counted:
            _count(mapping, key[1], 1)
            counted.add(key)
        if flags & TO and (flags & ALWAYS or mapping in created):
            self._copy_in(item, mapping, queue)
        return mapping

    def _create(self, item: MapItem, created: set[Mapping]) -> Mapping:
        padding = item.begin % _ALIGNMENT
        memory = self._context.allocate(item.size + padding, "device", item)
        mapping = Mapping(item, memory.begin + padding, memory)
        created.add(mapping)  # First, so that an interrupted entry takes it out again.
        self._add(mapping)
        return mapping

    def _add(self, mapping: Mapping) -> None:
        self._ranges.add(mapping)
        if isinstance(owner := mapping.item.owner, Export):
            self.by_object[id(owner.source)] = mapping
        if MAPPING_CHANGED.on:
            MAPPING_CHANGED.log(f"mapped {mapping} to {mapping.begin + mapping.offset:#x}")
        if sentry := self._context.sentry:
            sentry.mapped(mapping)
        if self.watcher:
            self.watcher.added(mapping)

    def _attach(
        self, item: MapItem, pointee: Mapping | None, created: set[Mapping], queue: Worker | None
    ) -> None:
        """Point the device copy of the pointer at `item.base` to the device copy of its target."""
        holder = self._ranges.containing(item.base, item.base + POINTER_SIZE)
        if item.flags & ATTACH:
            fresh = item.flags & ALWAYS or holder in created or pointee in created
            if not (holder and pointee and fresh):
                return
        elif holder is None:
            if pointee is None or self.unified:
                return
            holder = self._create(MapItem(item.base, item.base, POINTER_SIZE, 0), created)
            holder.count = 1
            pointee.pointers += (holder,)
        elif pointee is None and holder not in created:
            return
        assert holder
        value = (item.host_base() + (pointee.offset if pointee else 0)) % (1 << 8 * POINTER_SIZE)
        if pointee is None or self._repoint(holder, item.base, value) or item.flags & ALWAYS:
            self._store_pointer(holder, item.base, value, item, queue)
        if item.flags & ATTACH and item.size > POINTER_SIZE:  # The bounds in a Fortran descriptor.
            self._copy_in(item._replace(begin=item.base), holder, queue)

    def _repoint(self, holder: Mapping, pointer: int, value: int) -> bool:
        changed = holder.attach(pointer, value)
        if changed and self.watcher:
            self.watcher.attached(pointer)
        return changed

    def _store_pointer(
        self, holder: Mapping, pointer: int, value: int, item: MapItem, queue: Worker | None
    ) -> None:
        staged = ffi.new("uintptr_t *", value)
        source = item._replace(name=item.name or holder.item.name, owner=staged)
        address = pointer + holder.offset
        self._context.copy(
            address, address_of(staged), POINTER_SIZE, "to_device", holder.memory, source, queue
        )

    def _copy_in(self, item: MapItem, mapping: Mapping, queue: Worker | None) -> None:
        for begin, size in mapping.spans(item.begin, item.size):
            address = begin + mapping.offset
            self._context.copy(address, begin, size, "to_device", mapping.memory, item, queue)

    def _copy_out(self, item: MapItem, mapping: Mapping, queue: Worker | None) -> None:
        context = self._context
        for begin, size in mapping.spans(item.begin, item.size):
            sentry = context.sentry
            check = functools.partial(sentry.copy_back, mapping, begin, size) if sentry else None
            address = begin + mapping.offset
            context.copy(begin, address, size, "to_host", mapping.memory, item, queue, check)

    def _remove(self, mappings: Iterable[Mapping], queue: Worker | None) -> None:
        """Take mappings out of the table now, and free each when the work that uses it ends."""
        leaving = list(mappings)
        memories = []
        for mapping in leaving:
            if self._ranges.at_or_after(mapping.begin) is not mapping:
                continue
            self._ranges.remove(mapping)
            if isinstance(owner := mapping.item.owner, Export):
                self.by_object.pop(id(owner.source), None)
            if not mapping.permanent:
                memories.append(mapping.memory)
            for pointer in mapping.pointers:
                _count(pointer, 0, -1)
                if not pointer.referenced:
                    leaving.append(pointer)
            if MAPPING_CHANGED.on:
                MAPPING_CHANGED.log(f"unmapped {mapping}")
            if sentry := self._context.sentry:
                sentry.unmapped(mapping)
            if self.watcher:
                self.watcher.removed(mapping, self._ranges.at_or_after(mapping.end))
        try:
            if queue and memories:
                # Earlier kernels may reach this memory through pointers that we never saw.
                queue.mark("unmap", memories)
        finally:
            call_all(functools.partial(memory.close, wait=False) for memory in memories)

    def _wait_for_queued_work(self, items: Sequence[MapItem]) -> None:
        """Wait where an unmap will free. Not under the lock, which a queued call may want."""
        for item in items:
            mapping = self.find(item.begin, item.size)
            if mapping and not mapping.permanent and (mapping.count <= 1 or item.flags & DELETE):
                mapping.memory.wait_for_operations()

    def _report(self, items: Sequence[MapItem], found: Sequence[Mapping | None]) -> None:
        context = self._context
        if context.hub and items:
            context.hub.target_map(context, items, found)
        if MAPPING.on or EMPTY_MAPPING.on:
            for item, mapping in zip(items, found, strict=True):
                if mapping:
                    MAPPING.log(f"{item} is at {item.begin + mapping.offset:#x}")
                else:
                    EMPTY_MAPPING.log(f"{item} has no counterpart on {context.device}")
        if DUMP_TABLE.on:
            for mapping in self._ranges:
                DUMP_TABLE.log(str(mapping), level=2, count=mapping.count, holds=mapping.holds)

    def _overlap(self, item: MapItem, mapping: Mapping) -> MappingError:
        return MappingError(
            f"{item} overlaps {mapping}, which is mapped on {self._context.device}, without "
            "lying inside it",
            remedy="map the whole range first, or unmap the other one",
        )


def _count(mapping: Mapping, hold: int, change: int) -> None:
    if hold:
        mapping.holds = max(mapping.holds + change, 0)
    else:
        mapping.count = max(mapping.count + change, 0)
