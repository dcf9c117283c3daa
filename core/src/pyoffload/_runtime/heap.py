"""One device's memory of every kind: its pools, and what waits to go back to them."""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from pyoffload._debug import ALLOC
from pyoffload._runtime.memory import Allocation
from pyoffload._runtime.pool import Block, MemoryStatistics, Pool
from pyoffload._runtime.ranges import RangeMap
from pyoffload._runtime.resource import Resource, call_all
from pyoffload._text import byte_size
from pyoffload.errors import OutOfMemoryError, UnavailableError
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.map_items import MapItem
    from pyoffload.rtl import MemoryKind

KINDS: dict[MemoryKind, Feature] = {
    "device": Feature.NONE,
    "host": Feature.HOST_MEMORY,
    "shared": Feature.SHARED_MEMORY,
}


class Heap:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.RLock()
        self.is_reentered: Callable[[], bool] = self._lock._is_owned  # type: ignore[attr-defined]
        """Whether the caller is a finalizer that runs in the middle of this heap's bookkeeping."""
        self._pools = {
            kind: Pool(context.backend, kind, self._lock)
            for kind, need in KINDS.items()
            if need in context.backend.features
        }
        self._visible: RangeMap[Allocation] = RangeMap()
        self._dropped: deque[Callable[[], None]] = deque()

    def allocate(self, size: int, kind: MemoryKind, item: MapItem | None) -> Allocation:
        context = self._context
        if (pool := self._pools.get(kind)) is None:
            raise UnavailableError(
                f"{context.device} has no {kind} memory", remedy=f"it has {', '.join(self._pools)}"
            )
        if self._dropped:
            self.release_dropped()
        try:
            address, block = pool.take(size)
        except OutOfMemoryError:
            context.table.drop_caches()
            self._empty_pools()
            try:
                address, block = pool.take(size, exact=True)
            except OutOfMemoryError as error:
                raise OutOfMemoryError(
                    f"{context.device} has no room for {byte_size(size)} of {kind} memory"
                    f"{f' for {item}' if item else ''}, with {byte_size(pool.statistics.in_use)} "
                    f"in use and its pools emptied ({error.cause})",
                    remedy="close buffers or unmap arrays, or work in smaller pieces",
                ) from error
        allocation = Allocation(context, kind, address, size, block, item)
        if kind != "device":
            with self._lock:
                self._visible.add(allocation)
        if ALLOC.on:
            ALLOC.log(f"allocated {size} bytes of {kind} memory at {address:#x} on {context}")
        allocation.check_parent()
        return allocation

    def take_back(self, allocation: Allocation, block: Block) -> None:
        if self.is_reentered():
            self._dropped.append(functools.partial(self.take_back, allocation, block))
            return
        if allocation.kind != "device":
            with self._lock:
                self._visible.remove(allocation)
        size = allocation.end - allocation.begin
        self._pools[allocation.kind].give(allocation.begin, block, size)

    def visible(self, begin: int, size: int) -> Allocation | None:
        """Return the host or shared allocation that holds a range of host addresses."""
        with self._lock:
            return self._visible.containing(begin, begin + size)

    def statistics(self, kind: MemoryKind) -> MemoryStatistics:
        self.release_dropped()
        self._context.table.drop_caches()
        pool = self._pools.get(kind)
        return pool.statistics if pool else MemoryStatistics()

    def drop(self, resource: Resource) -> None:
        """Close something later, for the garbage collector, which may run under any lock."""
        self._dropped.append(functools.partial(resource.close, wait=False))

    def release_dropped(self) -> None:
        while self._dropped and not self.is_reentered():
            try:
                release = self._dropped.popleft()
            except IndexError:  # Another thread was quicker.
                return
            release()

    def close(self) -> None:
        if ALLOC.on:
            for kind, pool in self._pools.items():
                ALLOC.log(f"{kind} memory of {self._context.device}: {pool.statistics}")
        call_all([self.release_dropped, self._empty_pools])

    def _empty_pools(self) -> None:
        call_all(pool.empty for pool in self._pools.values())
