"""A device, as Python code uses it."""

from __future__ import annotations

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pyoffload._debug import DEVICE
from pyoffload._images.signatures import how_to_get
from pyoffload._runtime import queue as queues
from pyoffload._runtime import transfers
from pyoffload._runtime.buffer import Buffer
from pyoffload._runtime.context import Context
from pyoffload._runtime.data_region import DataRegion, construct, items_of
from pyoffload._runtime.heap import KINDS
from pyoffload._runtime.host_arrays import host_item
from pyoffload._runtime.map_items import DELETE, FROM, TO
from pyoffload._runtime.pool import MemoryStatistics
from pyoffload._runtime.queue import Queue, worker_of
from pyoffload._runtime.resource import call_all, without_waiting
from pyoffload.errors import ArgumentError, BackendError, UnavailableError
from pyoffload.rtl import Backend, BackendOptions, Feature, MemoryKind

if TYPE_CHECKING:
    from pyoffload._binaries.targets import Target
    from pyoffload._native.ffi import BufferLike
    from pyoffload._runtime.runtime import Runtime

    Arrays = BufferLike | Sequence[BufferLike]


class Device:
    """One of `Runtime.devices`. It is opened on first use.

    A method with `queue=` returns when its work is done or, given a queue, when it is queued.
    Work without a queue does not wait for work on queues, except to free memory that they use.
    """

    def __init__(
        self,
        runtime: Runtime,
        index: int,
        target: Target,
        executor: Target | None,
        options: BackendOptions,
    ) -> None:
        info = target.info
        self.index = index
        """Its place in `Runtime.devices`."""
        self.rtl: str = target.plugin.name
        self.arch: str = info.arch
        self.name: str = info.name or info.arch
        self.kind: Literal["gpu", "cpu"] = info.kind
        self.properties: Mapping[str, str | int | bool] = info.properties
        self.simulated = info.open is None
        """Whether it takes images by its vendor's rules but executes their CPU images."""
        self._runtime = runtime
        self._target = target
        self._executor = executor
        self._options = options
        self._opening = threading.RLock()
        self._open_context: Context | None = None
        self._newest_context: Context | None = None
        """Set before the tools have heard of it, and so before other threads may use it."""

    @property
    def strict(self) -> bool:
        """Whether it has an address space of its own, and catches mapping bugs."""
        return self._options.strict

    @property
    def features(self) -> Feature:
        """What its backend offers beyond the basics. Asking opens the device."""
        return self._context().backend.features

    def allocate(self, size: int, kind: MemoryKind = "device") -> Buffer:
        """Return `size` bytes of "device", "host" (pinned) or "shared" memory, not cleared."""
        with contextlib.suppress(TypeError):
            size = operator.index(size)
        if not isinstance(size, int) or not 0 < size < 1 << 62:
            raise ArgumentError(
                f"size is {size!r}", remedy="pass a positive number of bytes under 2**62"
            )
        context = self._context()
        allocation = context.allocate(size, _checked_kind(kind))
        return Buffer(context, allocation, allocation.begin, size)

    def memory_statistics(self, kind: MemoryKind = "device") -> MemoryStatistics:
        return self._context().heap.statistics(_checked_kind(kind))

    def copy(
        self,
        target: Buffer | BufferLike,
        source: Buffer | BufferLike,
        *,
        queue: Queue | None = None,
    ) -> None:
        """Copy between two ranges of equal size: buffers of any device, or host arrays."""
        context = self._context()
        transfers.copy(context, target, source, worker_of(queue, context))

    def fill(self, target: Buffer, pattern: BufferLike, *, queue: Queue | None = None) -> None:
        """Repeat the bytes of `pattern`, such as ``numpy.float32(1)``, over a buffer."""
        context = self._context()
        transfers.fill(context, target, pattern, worker_of(queue, context))

    def lock(self, array: BufferLike) -> contextlib.AbstractContextManager[object]:
        """Pin host memory until `unlock`, or the end of a `with` on the result. Locks nest."""
        context, item = self._context(), host_item(array, "array")
        if not item.size:
            return contextlib.nullcontext()
        context.locks.lock(item)
        return _Undo(lambda: None if context.closed else context.locks.unlock(item))

    def unlock(self, array: BufferLike) -> None:
        """Undo one `lock`. The last waits for the queued copies that use the memory."""
        if (item := host_item(array, "array")).size:
            self._context().locks.unlock(item)

    def is_locked(self, array: BufferLike) -> bool:
        item = host_item(array, "array")
        return self._context().locks.covers(item.begin, item.size)

    def map(
        self,
        *,
        to: Arrays = (),
        from_: Arrays = (),
        tofrom: Arrays = (),
        alloc: Arrays = (),
        always: bool = False,
        present: bool = False,
        queue: Queue | None = None,
    ) -> DataRegion:
        """Map arrays by OpenMP's rules, until the result is closed or they are unmapped.

        Only the first map of an array copies it in, and only the last unmap copies it out, unless
        `always` is set. With `present`, an array that is not yet mapped is an error.
        """
        context = self._context()
        clauses = (
            ("to", to, TO),
            ("from_", from_, FROM),
            ("tofrom", tofrom, TO | FROM),
            ("alloc", alloc, 0),
        )
        items = items_of(context, clauses, always=always, present=present)
        return DataRegion(context, items, worker_of(queue, context))

    def unmap(
        self,
        *,
        from_: Arrays = (),
        release: Arrays = (),
        delete: Arrays = (),
        always: bool = False,
        present: bool = False,
        queue: Queue | None = None,
    ) -> None:
        """Drop one reference to each array, or all with `delete`, as `target exit data` does."""
        context = self._context()
        clauses = ("from_", from_, FROM), ("release", release, 0), ("delete", delete, DELETE)
        items = items_of(context, clauses, always=always, present=present)
        construct(context, "exit_data", items, worker_of(queue, context))

    def update(
        self,
        *,
        to: Arrays = (),
        from_: Arrays = (),
        present: bool = False,
        queue: Queue | None = None,
    ) -> None:
        """Copy mapped arrays or parts of them. Others are ignored, unless `present` is set."""
        context = self._context()
        items = items_of(context, (("to", to, TO), ("from_", from_, FROM)), present=present)
        construct(context, "update", items, worker_of(queue, context))

    def mapped(self, array: BufferLike) -> Buffer | None:
        """Return the device copy of a mapped array, or None."""
        context, item = self._context(), host_item(array, "array")
        mapping = context.table.find(item.begin, item.size)
        if mapping is None:
            return None
        return Buffer(context, mapping.memory, item.begin + mapping.offset, item.size, mapping)

    def queue(self) -> Queue:
        """Return a new queue."""
        return Queue(self._context())

    def synchronize(self) -> None:
        """Wait for every queue of this device, then raise the first failure."""
        workers = sorted(list(self._context().workers), key=lambda worker: worker.id)  # noqa: C414 (atomic)
        call_all(functools.partial(queues.synchronize, worker) for worker in workers)

    def reset(self) -> None:
        """Start afresh, as after a crash. Buffers, mappings and queues go; images load again."""
        self._runtime._lifetime.check()
        if context := self._newest_context:
            context.was_reset = True
            # A backend that has crashed may not be able to clean up.
            with contextlib.suppress(BackendError):
                try:
                    context.close()
                except KeyboardInterrupt:  # The next use forgets this context, so end it now.
                    with without_waiting():
                        context.close()
                    raise

    def __str__(self) -> str:
        return f"device {self.index} ({'simulated' if self.simulated else self.rtl} {self.arch})"

    def __repr__(self) -> str:
        return f"<{self}>"

    def _context(self) -> Context:
        context = self._open_context
        if context is None or context.closed:
            self._runtime._lifetime.check()
            with self._opening:
                self._runtime._lifetime.check()
                context = self._newest_context
                if context is None or context.closed:
                    context = self._open()
                self._open_context = context
        return context

    def _opener(self) -> Callable[[BackendOptions], Backend]:
        runner = self._executor if self.simulated else self._target
        if runner is None or runner.info.open is None:
            raise UnavailableError(
                f"{self} gives verdicts only, because no plugin offers to execute for it",
                remedy=f"{how_to_get('host')}; `pyoffload plugins` shows its state",
            )
        return runner.info.open

    def _open(self) -> Context:
        if DEVICE.on:
            DEVICE.log(f"opening {self}", strict=self.strict)
        backend = self._opener()(self._options)
        if not isinstance(backend, Backend):
            raise BackendError(
                f"opening {self} gave {backend!r}, which is no Backend",
                remedy="update the plugin",
            )
        try:
            context = self._newest_context = Context(self, backend, self._runtime._hub)
        except BaseException:
            backend.close()
            raise
        if context.hub:
            context.hub.device_initialize(context)
        return context


class _Undo:
    def __init__(self, undo: Callable[[], object]) -> None:
        self._undo = undo

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_exception: object) -> None:
        self._undo()


def _checked_kind(kind: Any) -> MemoryKind:
    if not isinstance(kind, str) or kind not in KINDS:
        raise ArgumentError(f"kind is {kind!r}", remedy='pass "device", "host" or "shared"')
    return kind
