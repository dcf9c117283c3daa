"""A range of a device's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyoffload._api.exports import DeviceMemory
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from pyoffload._api.queue import Queue
    from pyoffload._device.context import Context
    from pyoffload._device.resource import Resource
    from pyoffload._native.ffi import BufferLike


class Buffer(DeviceMemory):
    """Memory from `Device.allocate`, a part of it, or a library's symbol.

    Slices count bytes. An allocation is freed by `close`, or when nothing refers to it.
    """

    _whole: object = ...  # Owns nothing, should Ctrl-C interrupt the constructor.

    def __init__(
        self, context: Context, memory: Resource, address: int, size: int, whole: object = None
    ) -> None:
        super().__init__(context, memory, address, size)
        self.size = size
        self._whole = whole
        """What this is a part of, or None if it owns its memory."""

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
        return self._view()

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

    def __del__(self) -> None:
        if self._whole is None and not self._memory.closed:
            self._context.heap.drop(self._memory)

    def __repr__(self) -> str:
        return f"<Buffer of {self.size} {self.kind} bytes at {self.address:#x} on {self.device}>"
