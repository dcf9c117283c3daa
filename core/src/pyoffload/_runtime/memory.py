"""A device's allocations, and the host memory that is locked for it."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from pyoffload._debug import ALLOC
from pyoffload._runtime.ranges import RangeMap
from pyoffload._runtime.resource import Resource, Use
from pyoffload.errors import ArgumentError
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.hub import Span
    from pyoffload._runtime.map_items import MapItem
    from pyoffload._runtime.operation import Operation
    from pyoffload._runtime.pool import Block
    from pyoffload.rtl import MemoryKind


class Allocation(Resource):
    """Memory from a pool. `item` is the host range that it mirrors, if any."""

    __slots__ = ("_block", "_context", "_span", "begin", "end", "host", "kind", "name")

    def __init__(
        self,
        context: Context,
        kind: MemoryKind,
        address: int,
        size: int,
        block: Block,
        item: MapItem | None,
    ) -> None:
        self.begin = address
        self.end = address + size
        self.kind: MemoryKind = kind
        self.host = item.begin if item else 0
        self.name = item.name if item else ""
        self._context = context
        self._block = block
        self._span: Span | None = None
        super().__init__(context)

    def __str__(self) -> str:
        return self.name or f"the {self.kind} buffer of {self.end - self.begin} bytes"

    def close(self, *, wait: bool = True) -> None:
        if (hub := self._context.hub) and not self.closed:
            # Made here to belong to the caller's region, however late the release is.
            self._span = hub.data_op(
                kind="delete",
                device=self._context.device,
                name=self.name,
                host_address=self.host,
                device_address=self.begin,
                size=self.end - self.begin,
            )
        super().close(wait=wait)

    def report_deletion(self) -> None:
        """Tell the tools now that this was closed, though a replay keeps it."""
        span, self._span = self._span, None
        if span:
            with span:
                pass

    def reopen(self) -> None:
        """Put back into use what was closed while a replay kept it."""
        self.closed = False

    def _release(self) -> None:
        if ALLOC.on:
            ALLOC.log(f"freeing {self} at {self.begin:#x} on {self._context.device}")
        span, self._span = self._span, None
        if span:
            with span:
                self._context.heap.take_back(self, self._block)
        else:
            self._context.heap.take_back(self, self._block)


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
        Use([self._context]).run(self._count_lock, item)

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
