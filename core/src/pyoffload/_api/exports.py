"""What buffers and arrays share: other libraries can use their memory.

NumPy makes the capsules. It never reads the memory that it describes, so that may be a GPU's.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, NoReturn

from pyoffload._api import dlpack
from pyoffload._device.heap import Allocation, Memory
from pyoffload._device.operation import Operation
from pyoffload._device.resource import Resource, this_thread
from pyoffload._native.ffi import ffi
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from pyoffload._api.device import Device
    from pyoffload._device.context import Context
    from pyoffload.rtl import MemoryKind

_NO_ORDERING = -1
"""As DLPack's stream."""


class Loan(Resource):
    """Keeps another library's tensor alive for as long as an operation holds this."""

    def __init__(self, tensor: dlpack.Tensor, stream: int | None = None) -> None:
        super().__init__()
        self.tensor = tensor
        self.viewed = tensor.address, tensor.size
        self.stream = stream
        """The owner's, whose later work must follow ours."""


class DeviceMemory:
    def __init__(self, context: Context, memory: Resource, address: int, size: int) -> None:
        self.address = address
        self._bytes = size
        self._context = context
        self._memory = memory

    @property
    def device(self) -> Device:
        device: Device = self._context.device
        return device

    @property
    def kind(self) -> MemoryKind:
        return self._memory.kind if isinstance(self._memory, Allocation) else "device"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Return host or shared memory itself, and a read-only copy of device memory."""
        import numpy

        if self.kind == "device" and copy is False:
            raise ValueError(
                'device memory must be copied; allocate with kind="shared" to share it'
            )
        self._await_work()
        if self.kind != "device":
            array = self._as_numpy()
            return (
                numpy.asarray(array, dtype)
                if copy is None
                else numpy.array(array, dtype, copy=copy)
            )
        array = numpy.empty(*self._layout())
        self.device.copy(array, self)
        array.flags.writeable = bool(copy)  # A write would never reach the device.
        return numpy.asarray(array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._context.backend.dlpack_device
        if self.kind == "device":
            return device or (dlpack.EXTERNAL, self.device.index)
        is_managed = self.kind == "shared" and device and device[0] == dlpack.CUDA
        return (dlpack.CUDA_MANAGED, 0) if is_managed else dlpack.ON_HOST

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Share the memory. Work on `stream` comes after the queued work that uses it."""
        own = self.__dlpack_device__()
        wanted = (int(dl_device[0]), dl_device[1]) if dl_device else own
        options: dict[str, Any] = {"max_version": max_version} if max_version else {}
        places = {own} - {(dlpack.EXTERNAL, self.device.index)}
        if self.kind == "shared":
            places |= {dlpack.ON_HOST, self._context.backend.dlpack_device or own}
        if wanted == dlpack.ON_HOST and (copy or (copy is None and wanted not in places)):
            options |= {"copy": True} if max_version else {}  # It sets the capsule's flag.
            return self.__array__(copy=True).__dlpack__(**options)
        if copy or wanted not in places:
            where = f" on {dlpack.device_name(wanted)}" if dl_device else ""
            raise BufferError(
                f"{self!r} cannot be {'copied by' if copy else 'shared with'} another library"
                f'{where}; ask for a copy on the CPU, as in numpy.from_dlpack(x, device="cpu"), '
                'or allocate with kind="shared"'
            )
        if wanted == dlpack.ON_HOST or (wanted[0] == dlpack.CUDA_MANAGED and stream is None):
            self._await_work()
        elif stream != _NO_ORDERING:
            self._put_work_before(stream or 0)
        capsule = self._as_numpy().__dlpack__(**options)
        dlpack.relabel(capsule, wanted)
        return capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """It waits for the queued work, since a queue's stream may not last as long as this."""
        device = self._context.backend.dlpack_device
        if not device or device[0] != dlpack.CUDA:
            raise AttributeError(f"{self.device} is no CUDA device")
        self._await_work()
        interface = self._as_numpy().__array_interface__
        data = self.address if self._bytes else 0, False
        return interface | {"data": data, "strides": None, "stream": None, "version": 3}

    def __reduce__(self) -> NoReturn:
        # A second owner would free the memory under the first.
        name = type(self).__name__
        raise TypeError(f"a {name} cannot be copied or pickled; use device.copy or read()")

    def _layout(self) -> tuple[tuple[int, ...], DTypeLike]:
        return (self._bytes,), "uint8"

    def _as_numpy(self) -> NDArray[Any]:
        import numpy

        shape, dtype = self._layout()
        return numpy.ndarray(shape, dtype, self._view())

    def _view(self) -> memoryview:
        """The memory outlives `close` for as long as the result does."""
        self._memory.check()
        hold = Resource(self._memory)
        hold.check_parent()
        if self.kind == "device":
            self._context.heap.exported[hold] = self.address, self._bytes, self._memory
        # Bound to this object, which would otherwise be collected and closed under its view.
        pointer = ffi.gc(ffi.cast("char *", self.address), lambda _pointer: self._end_view(hold))
        return memoryview(ffi.buffer(pointer, self._bytes))

    def _end_view(self, hold: Resource) -> None:
        heap = self._context.heap
        heap.exported.pop(hold, None)
        heap.drop(hold)
        if self._context.closed:  # Then no later call would come by to do it.
            heap.release_dropped()

    def _queued_work(self) -> list[Operation]:
        """What uses the memory, less what cannot end before the queued call that asks."""
        self._memory.check()
        own = this_thread.worker
        found = _operations_on(self._memory)
        others = _operations_on(self._context)
        found += (each for each in others if each.has_view_of(self.address, self._bytes))
        for operation in found:
            operation.hurry()
        return [operation for operation in found if not (own and own.holds_up(operation))]

    def _await_work(self) -> None:
        for operation in self._queued_work():
            operation.await_end()
        if (checker := self._context.checker) and isinstance(self._memory, Memory):
            checker.synchronized(self._memory)
        for worker in list(self._context.workers):
            if (failure := worker.failure) and self._memory in failure.spoilt:
                worker.report(failure)
                raise failure.exception()

    def _put_work_before(self, stream: int) -> None:
        """Make a stream wait for the queued work or, if it cannot, wait here."""
        pending, theirs = self._queued_work(), None
        if pending and all(each.worker.context is self._context for each in pending):
            with contextlib.suppress(ArgumentError):
                theirs = self._context.backend.wrap_queue(stream)
        if theirs is None:
            self._await_work()
            return
        with contextlib.closing(theirs):
            for operation in pending:
                operation.await_issue()
            for worker in {operation.worker for operation in pending}:
                worker.precede(theirs)


def _operations_on(resource: Resource) -> list[Operation]:
    return [user for user in list(resource.users) if isinstance(user, Operation)]


def memory_of(buffer: DeviceMemory) -> tuple[Context, Resource]:
    """Return the open device that a buffer is on, and what to hold while it is used."""
    return buffer._context, buffer._memory  # noqa: SLF001
