"""The host memory that is locked for a device."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from pyoffload._device.ranges import RangeMap
from pyoffload._device.resource import InFlight, Resource
from pyoffload.errors import ArgumentError
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.operation import Operation
    from pyoffload._engine.items import MapItem


class _LockedRange(Resource):
    __slots__ = ("_context", "begin", "count", "end", "item")

    def __init__(self, context: Context, item: MapItem) -> None:
        self.begin = item.begin
        self.end = item.begin + item.size
        self.item = item
        self.count = 0
        self._context = context
        super().__init__(context)

    def __str__(self) -> str:
        return f"the lock on {self.item}"

    def _release(self) -> None:
        backend = self._context.backend
        if Feature.LOCK in backend.features:
            backend.unlock(self.begin, self.end - self.begin)


class HostLocks:
    """Counts nested locks, so that the backend sees only the first lock and the last unlock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.RLock()
        self._ranges: RangeMap[_LockedRange] = RangeMap()

    def lock(self, item: MapItem) -> None:
        InFlight([self._context]).run(self._count_lock, item)

    def _count_lock(self, item: MapItem) -> None:
        end = item.begin + item.size
        with self._lock:
            locked = next(self._ranges.overlapping(item.begin, end), None)
            if locked is None:
                if Feature.LOCK in self._context.backend.features:
                    self._context.backend.lock(item.begin, item.size)
                self._ranges.add(locked := _LockedRange(self._context, item))
                locked.check_parent()
            elif item.begin < locked.begin or end > locked.end:
                raise ArgumentError(
                    f"{item} overlaps {locked.item}, which is locked, without lying inside it",
                    remedy="lock the whole range first",
                )
            locked.count += 1

    def unlock(self, item: MapItem) -> None:
        """Undo one lock. The last waits for the queued copies that use the range."""
        self._context.check()
        with self._lock:
            locked = self._ranges.containing(item.begin, item.begin + max(item.size, 1))
            if locked is None:
                raise ArgumentError(
                    f"{item} is not locked on {self._context.device}",
                    remedy="unlock once for each lock",
                )
            last = locked.count == 1
        if last:
            locked.wait_for_operations()
        with self._lock:
            locked.count -= 1
            if not locked.count and not locked.closed:
                self._ranges.remove(locked)
                locked.close(wait=False)

    def submit_copy(self, operation: Operation, begin: int, size: int) -> None:
        """Queue a copy of host memory, which keeps pinned whatever of it is pinned now."""
        with self._lock:
            if self._ranges:
                pinned = self._ranges.overlapping(begin, begin + size)
                operation.resources = [*operation.resources, *pinned]
            operation.worker.submit(operation)

    def covers(self, begin: int, size: int) -> bool:
        with self._lock:
            return self._ranges.containing(begin, begin + size) is not None
