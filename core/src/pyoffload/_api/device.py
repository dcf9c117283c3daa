"""A device, as Python code uses it."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pyoffload._api import queue as queues
from pyoffload._api import transfers
from pyoffload._api.array import Array
from pyoffload._api.buffer import Buffer
from pyoffload._api.data_region import DataRegion, construct, items_of
from pyoffload._api.host_arrays import as_numpy, host_item
from pyoffload._api.queue import Queue, worker_of
from pyoffload._device.heap import MemoryStatistics
from pyoffload._device.resource import call_all
from pyoffload._device.state import DeviceState
from pyoffload._engine.engine import KINDS
from pyoffload._engine.items import DELETE, FROM, TO
from pyoffload.errors import ArgumentError
from pyoffload.rtl import Feature, MemoryKind

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from pyoffload._api.runtime_state import RuntimeState
    from pyoffload._device.machine import Slot
    from pyoffload._native.ffi import BufferLike

    class Tensor(Protocol):
        def __dlpack_device__(self) -> tuple[int, int]: ...

    class CudaArray(Protocol):
        @property
        def __cuda_array_interface__(self) -> Mapping[str, Any]: ...

    HostArray = BufferLike | Tensor
    Arrays = HostArray | Sequence[HostArray]


class Device:
    """One of `Runtime.devices`. It is opened on first use.

    A method with `queue=` returns when its work is done or, given a queue, when it is queued.
    Work without a queue does not wait for work on queues, except to free memory that they use.
    """

    def __init__(self, runtime: RuntimeState, index: int, slot: Slot) -> None:
        info = slot.target.info
        self.index = index
        """Its place in `Runtime.devices`."""
        self.rtl: str = slot.target.plugin.name
        self.arch: str = info.arch
        self.name: str = info.name or info.arch
        self.kind: Literal["gpu", "cpu"] = info.kind
        self.properties: Mapping[str, str | int | bool] = info.properties
        self.simulated = info.open is None
        """Whether it takes images by its vendor's rules but runs on the CPU. See `executes`."""
        self._state = DeviceState(self, slot, runtime, runtime.observe)
        self._context = self._state.context

    @property
    def strict(self) -> bool:
        """Whether it has an address space of its own, and catches mapping bugs."""
        return self._state.options.strict

    @property
    def executes(self) -> Literal["cpu", "gpu"] | None:
        """Which of a binary's images a simulated device executes. None for a real device."""
        return self._state.executes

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
        return Buffer(context, allocation, allocation.address, size)

    def empty(
        self, shape: int | Iterable[int], dtype: DTypeLike, kind: MemoryKind = "device"
    ) -> Array:
        """Return an array whose memory is not cleared."""
        return Array(self._context(), shape, dtype, _checked_kind(kind))

    def array(
        self, source: ArrayLike | Tensor, kind: MemoryKind = "device", *, queue: Queue | None = None
    ) -> Array:
        """Return a copy on this device of a host tensor, or of what `numpy.asarray` takes."""
        host = as_numpy(source, "source")
        array = self.empty(host.shape, host.dtype, kind)
        self.copy(array, host, queue=queue)
        return array

    def memory_statistics(self, kind: MemoryKind = "device") -> MemoryStatistics:
        heap = self._context().heap
        heap.release_dropped()
        return heap.statistics(_checked_kind(kind))

    def copy(
        self,
        target: HostArray | CudaArray,
        source: HostArray | CudaArray,
        *,
        queue: Queue | None = None,
    ) -> None:
        """Copy between two ranges of equal size: memory of any device, or host arrays."""
        context = self._context()
        transfers.copy(context, target, source, worker_of(queue, context))

    def fill(
        self, target: Tensor | CudaArray, pattern: BufferLike, *, queue: Queue | None = None
    ) -> None:
        """Repeat the bytes of `pattern`, such as ``numpy.float32(1)``, over a buffer."""
        context = self._context()
        transfers.fill(context, target, pattern, worker_of(queue, context))

    def lock(self, array: HostArray) -> contextlib.AbstractContextManager[object]:
        """Pin host memory until `unlock`, or the end of a `with` on the result. Locks nest."""
        context, item = self._context(), host_item(array, "array")
        if not item.size:
            return contextlib.nullcontext()
        context.locks.lock(item)
        return _Undo(lambda: None if context.closed else context.locks.unlock(item))

    def unlock(self, array: HostArray) -> None:
        """Undo one `lock`. The last waits for the queued copies that use the memory."""
        if (item := host_item(array, "array")).size:
            self._context().locks.unlock(item)

    def is_locked(self, array: HostArray) -> bool:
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

    def mapped(self, array: HostArray) -> Buffer | None:
        """Return the device copy of a mapped array, or None."""
        context, item = self._context(), host_item(array, "array")
        entry = context.table.find(item.begin, item.size)
        if entry is None:
            return None
        return Buffer(context, entry, item.begin + entry.offset, item.size, entry)

    def queue(self, *, handle: int | None = None) -> Queue:
        """Return a new queue. With `handle`, it works on that stream of another library."""
        return Queue(self._context(), handle)

    def synchronize(self) -> None:
        """Wait for every queue of this device, then raise the first failure."""
        workers = sorted(list(self._context().workers), key=lambda worker: worker.id)  # noqa: C414 (atomic)
        if checker := self._context().checker:
            checker.synchronized()
        call_all(functools.partial(queues.synchronize, worker) for worker in workers)

    def reset(self) -> None:
        """Start afresh, as after a crash. Buffers, mappings and queues go; images load again."""
        self._state.reset()

    def __str__(self) -> str:
        return f"device {self.index} ({'simulated' if self.simulated else self.rtl} {self.arch})"

    def __repr__(self) -> str:
        return f"<{self}>"


def state_of_device(device: Device) -> DeviceState:
    """Return what the rest of the core works with."""
    return device._state  # noqa: SLF001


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
