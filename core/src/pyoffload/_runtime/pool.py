"""Keeps freed memory of one kind for reuse, and counts."""

from __future__ import annotations

import copy
import functools
import threading
from collections import OrderedDict, defaultdict
from typing import TYPE_CHECKING

from pyoffload._runtime.resource import call_all

if TYPE_CHECKING:
    from pyoffload.rtl import Backend, MemoryKind

_SMALLEST_CHUNK = 64
_LARGEST_POWER_OF_TWO = 1 << 20


class MemoryStatistics:
    """Counts for one kind of memory on one device. Sizes are in bytes."""

    allocations: int = 0
    """Requests served so far."""
    reused: int = 0
    """How many of them needed no call to the backend."""
    requested: int = 0
    """Their total size."""
    in_use: int = 0
    peak_in_use: int = 0
    reserved: int = 0
    """What is held from the backend: in use, rounding, and kept for reuse."""
    peak_reserved: int = 0

    def __repr__(self) -> str:
        counts = (f"{name}={getattr(self, name)}" for name in MemoryStatistics.__annotations__)
        return f"MemoryStatistics({', '.join(counts)})"


class Block:
    """One backend allocation, cut into equal chunks. `chunk` is 0 if it bypasses the pool."""

    __slots__ = ("address", "chunk", "free", "size")

    def __init__(self, address: int, size: int, chunk: int) -> None:
        self.address = address
        self.size = size
        self.chunk = chunk
        self.free = list(range(address, address + size, chunk or size))[::-1]


class Pool:
    def __init__(self, backend: Backend, kind: MemoryKind, lock: threading.RLock) -> None:
        self._backend = backend
        self._kind: MemoryKind = kind
        self._limits = backend.pool_limits(kind)
        self._lock = lock
        self._counts = MemoryStatistics()
        # Ordered sets: the newest block is reused, the oldest evicted. A plain dict would take
        # linear time to find either end after many removals.
        self._with_room: defaultdict[int, OrderedDict[Block, None]] = defaultdict(OrderedDict)
        self._idle: OrderedDict[Block, None] = OrderedDict()
        self._idle_bytes = 0

    @property
    def statistics(self) -> MemoryStatistics:
        with self._lock:
            return copy.copy(self._counts)

    def take(self, size: int, *, exact: bool = False) -> tuple[int, Block]:
        """Return an address and its block. With `exact`, ask the backend for no more than that."""
        chunk = 0 if exact or size > self._limits.largest else _chunk_size(size)
        with self._lock:
            if blocks := self._with_room.get(chunk):
                block = next(reversed(blocks))
                self._counts.reused += 1
                self._set_busy(block)
                return self._cut(block, size)
        block_size = chunk * max(self._limits.chunks_per_block, 1) or size
        block = Block(self._backend.allocate(block_size, self._kind), block_size, chunk)
        with self._lock:
            counts = self._counts
            counts.reserved += block_size
            counts.peak_reserved = max(counts.peak_reserved, counts.reserved)
            if chunk:
                self._with_room[chunk][block] = None
            return self._cut(block, size)

    def give(self, address: int, block: Block, size: int) -> None:
        with self._lock:
            self._counts.in_use -= size
            if block.chunk:
                block.free += (address,)
                self._with_room[block.chunk][block] = None
                if len(block.free) * block.chunk == block.size:
                    self._idle[block] = None
                    self._idle_bytes += block.size
                if self._idle_bytes <= self._limits.size:
                    return
                surplus = self._evict(self._limits.size)
            else:
                self._counts.reserved -= block.size
                surplus = [block]
        self._free(surplus)

    def empty(self) -> None:
        """Return every idle block to the backend."""
        with self._lock:
            surplus = self._evict(0)
        self._free(surplus)

    def _cut(self, block: Block, size: int) -> tuple[int, Block]:
        # No call here or in `give` until the books agree, so that Ctrl-C cannot land between.
        address = block.free[-1]
        del block.free[-1]
        if block.chunk and not block.free:
            del self._with_room[block.chunk][block]
        counts = self._counts
        counts.allocations += 1
        counts.requested += size
        counts.in_use += size
        counts.peak_in_use = max(counts.peak_in_use, counts.in_use)
        return address, block

    def _set_busy(self, block: Block) -> None:
        if block in self._idle:
            del self._idle[block]
            self._idle_bytes -= block.size

    def _evict(self, keep: int) -> list[Block]:
        evicted = []
        while self._idle and self._idle_bytes > keep:
            block = next(iter(self._idle))
            self._set_busy(block)
            del self._with_room[block.chunk][block]
            self._counts.reserved -= block.size
            evicted.append(block)
        return evicted

    def _free(self, blocks: list[Block]) -> None:
        call_all(functools.partial(self._backend.free, b.address, self._kind) for b in blocks)


def _chunk_size(size: int) -> int:
    power = 1 << (max(size, _SMALLEST_CHUNK) - 1).bit_length()
    if power <= _LARGEST_POWER_OF_TWO:
        return power
    step = power // 16  # Large requests waste at most an eighth.
    return -(-size // step) * step
