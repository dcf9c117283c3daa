"""Python's handles on the memory in the engine's pools."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import TYPE_CHECKING, Any

from pyoffload._debug import ALLOC
from pyoffload._device.resource import Resource
from pyoffload._engine.engine import KINDS, ffi
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.observers import Span
    from pyoffload.rtl import MemoryKind

NEEDED_FEATURES: dict[MemoryKind, Feature] = {
    "device": Feature.NONE,
    "host": Feature.HOST_MEMORY,
    "shared": Feature.SHARED_MEMORY,
}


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


class Memory(Resource):
    """Memory that goes back to the engine when the last work that uses it has ended."""

    __slots__ = ("_deletion", "address", "context", "kind", "size")

    def __init__(self, context: Context, kind: MemoryKind, address: int, size: int) -> None:
        self.context = context
        self.kind: MemoryKind = kind
        self.address = address
        self.size = size
        self._deletion: Span | None = None
        super().__init__(context)

    def __str__(self) -> str:
        return f"the {self.kind} buffer of {self.size} bytes"

    def announce_deletion(self, host: int = 0, name: str = "") -> None:
        """Make the event now, to belong to the caller's construct however late the release is."""
        if not self.closed:
            self._deletion = self.context.data_op("delete", host, self.address, self.size, name)

    def _release(self) -> None:
        if ALLOC.on:
            ALLOC.log(f"freeing {self} at {self.address:#x} on {self.context}")
        with self._deletion or contextlib.nullcontext():
            try:
                if checker := self.context.checker:
                    checker.releasing(self)
            finally:
                self._give_back()

    def _give_back(self) -> None:
        raise NotImplementedError


class Allocation(Memory):
    __slots__ = ("_native",)

    def __init__(self, context: Context, native: Any) -> None:
        self._native = native
        super().__init__(context, KINDS[native.kind], native.address, native.size)

    def close(self, *, wait: bool = True) -> None:
        self.announce_deletion()
        super().close(wait=wait)

    def _give_back(self) -> None:
        if self.kind != "device":
            self.context.heap.visible.pop(self.address, None)
        engine = self.context.engine
        engine.run(engine.lib.engine_give, self._native)


class Heap:
    def __init__(self, context: Context) -> None:
        self.visible: dict[int, Allocation] = {}
        """Python's host and shared allocations, by address."""
        self.exported: dict[Resource, tuple[int, int, Resource]] = {}
        """The address, size and owner of device memory that other libraries have a view of."""
        self._context = context
        self._dropped: deque[Resource] = deque()

    def allocate(self, size: int, kind: MemoryKind) -> Allocation:
        self.release_dropped()
        native = ffi.new("struct engine_memory *", (KINDS.index(kind), size))
        self.take(native, "")
        allocation = Allocation(self._context, native)
        if kind != "device":
            self.visible[allocation.address] = allocation
        allocation.check_parent()
        return allocation

    def take(self, native: Any, name: str) -> None:
        """Fill in a `struct engine_memory` from the pools."""
        context, engine = self._context, self._context.engine
        if span := context.data_op("alloc", native.host, 0, native.size, name):
            with span:
                engine.run(engine.lib.engine_take, native)
                span.fields["device_address"] = native.address
        else:
            engine.run(engine.lib.engine_take, native)
        if ALLOC.on:
            what = f"{native.size} bytes of {KINDS[native.kind]} memory"
            ALLOC.log(f"allocated {what} at {native.address:#x} on {context}")

    def holder_of(self, begin: int, size: int) -> Resource | None:
        """Return what to hold while a range of the device's own memory is used, if it is such."""
        engine = self._context.engine
        start = engine.lib.engine_visible(engine.pointer, begin, size)
        if start:
            return self.visible.get(start, self._context)
        views = list(self.exported.values())
        return next(
            (memory for at, length, memory in views if 0 <= begin - at <= length - size), None
        )

    def statistics(self, kind: MemoryKind) -> MemoryStatistics:
        engine, counts = self._context.engine, ffi.new("struct engine_statistics *")
        engine.lib.engine_get_statistics(engine.pointer, KINDS.index(kind), counts)
        statistics = MemoryStatistics()
        vars(statistics).update((name, getattr(counts, name)) for name in dir(counts))
        return statistics

    def log_statistics(self) -> None:
        for kind in self._context.memory_kinds if ALLOC.on else ():
            ALLOC.log(f"{kind} memory of {self._context}: {self.statistics(kind)}")

    def drop(self, resource: Resource) -> None:
        """Close something later, for the garbage collector, which may run under any lock."""
        self._dropped.append(resource)

    def release_dropped(self) -> None:
        while self._dropped:
            try:
                resource = self._dropped.popleft()
            except IndexError:  # Another thread was quicker.
                return
            resource.close(wait=False)
