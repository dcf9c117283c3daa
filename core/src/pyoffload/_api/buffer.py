"""A range of a device's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from pyoffload._device.heap import Allocation
from pyoffload._device.resource import Resource
from pyoffload._native.ffi import BufferLike, ffi
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._api.queue import Queue
    from pyoffload._device.context import Context
    from pyoffload.rtl import MemoryKind


class Buffer:
    """Memory from `Device.allocate`, a part of it, or a library's symbol.

    Slices count bytes. An allocation is freed by `close`, or when nothing refers to it.
    """

    _whole: object = ...  # Owns nothing, should Ctrl-C interrupt the constructor.

    def __init__(
        self, context: Context, memory: Resource, address: int, size: int, whole: object = None
    ) -> None:
        self.address = address
        self.size = size
        self._context = context
        self._memory = memory
        self._whole = whole
        """What this is a part of, or None if it owns its memory."""

    @property
    def device(self) -> Device:
        device: Device = self._context.device
        return device

    @property
    def kind(self) -> MemoryKind:
        return self._memory.kind if isinstance(self._memory, Allocation) else "device"

    def read(self) -> bytes:
        """Return the contents now, without waiting for any queue."""
        contents = bytearray(self.size)
        self.device.copy(contents, self)
        return bytes(contents)

    def write(self, data: BufferLike, *, queue: Queue | None = None) -> None:
        """Overwrite the contents with `data`, which has the same size."""
        self.device.copy(self, data, queue=queue)

    def view(self) -> memoryview:
        """Return host or shared memory itself, as for `numpy.frombuffer`.

        The memory outlives `close` for as long as the view does.
        """
        self._memory.check()
        if self.kind == "device":
            raise ArgumentError(
                "the host cannot address device memory",
                remedy='use read(), or allocate with kind="shared"',
            )
        hold = Resource(self._memory)
        hold.check_parent()
        # Bound to this buffer, which would otherwise be collected and closed under its view.
        pointer = ffi.gc(ffi.cast("char *", self.address), lambda _pointer: self._end_view(hold))
        return memoryview(ffi.buffer(pointer, self.size))

    def close(self) -> None:
        """Free the allocation, after the queued work that uses it. A part frees nothing."""
        if self._whole is None:
            self._memory.close()

    def __getitem__(self, part: slice) -> Buffer:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise ArgumentError(f"cannot take {part!r} of a buffer", remedy="use [start:stop]")
        start, stop, _ = part.indices(self.size)
        size = max(stop - start, 0)
        return Buffer(self._context, self._memory, self.address + start, size, self)

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        # A second owner would free the memory under the first.
        raise TypeError("a Buffer cannot be copied or pickled; use device.copy or read()")

    def __del__(self) -> None:
        if self._whole is None and not self._memory.closed:
            self._context.heap.drop(self._memory)

    def __repr__(self) -> str:
        return f"<Buffer of {self.size} {self.kind} bytes at {self.address:#x} on {self.device}>"

    def _end_view(self, hold: Resource) -> None:
        self._context.heap.drop(hold)
        if self._context.closed:  # Then no later call would come by to do it.
            self._context.heap.release_dropped()


def memory_of(buffer: Buffer) -> tuple[Context, Resource]:
    """Return the open device that a buffer is on, and what to hold while it is used."""
    return buffer._context, buffer._memory  # noqa: SLF001
