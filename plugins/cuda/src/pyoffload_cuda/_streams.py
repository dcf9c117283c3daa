"""Streams as queues, and their events."""

from __future__ import annotations

from typing import Any

from pyoffload.errors import ArgumentError
from pyoffload.rtl import DeviceEvents, EventQueue
from pyoffload_cuda._driver import Context, address_of, ffi, native


class Events(DeviceEvents):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context

    def create(self, timed: bool) -> int:
        cu = self._context.cu
        flags = cu.CU_EVENT_BLOCKING_SYNC | (0 if timed else cu.CU_EVENT_DISABLE_TIMING)
        return address_of(self._context.get("CUevent", "cuEventCreate", flags))

    def wait(self, event: int) -> None:
        self._context.call("cuEventSynchronize", ffi.cast("CUevent", event))

    def between(self, start: int, end: int) -> float:
        events = ffi.cast("CUevent", start), ffi.cast("CUevent", end)
        return float(self._context.get("float", "cuEventElapsedTime", *events)) / 1000

    def discard(self, event: int) -> None:
        self._context.release("cuEventDestroy_v2", ffi.cast("CUevent", event))


class Stream(EventQueue):
    def __init__(
        self, context: Context, gpu: Any, events: Events, foreign: int | None = None
    ) -> None:
        self._context, self._gpu, self._owned = context, gpu, foreign is None
        if foreign is None:
            self._stream = context.get(
                "CUstream", "cuStreamCreate", context.cu.CU_STREAM_NON_BLOCKING
            )
        else:
            self._stream = _checked(context, foreign or context.cu.CU_STREAM_LEGACY)
        super().__init__(address_of(self._stream), events)

    def test(self) -> bool:
        status = native.gpu_query(self._gpu, self.handle)
        if status and status != self._context.cu.CUDA_ERROR_NOT_READY:
            raise self._context.driver.error(status)
        return not status

    def synchronize(self) -> None:
        if status := native.gpu_wait(self._gpu, self.handle):
            raise self._context.driver.error(status)

    def record(self, event: int) -> None:
        self._context.call("cuEventRecord", ffi.cast("CUevent", event), self._stream)

    def follow(self, event: int) -> None:
        self._context.call("cuStreamWaitEvent", self._stream, ffi.cast("CUevent", event), 0)

    def close(self) -> None:
        super().close()
        if self._owned:
            self._context.release("cuStreamDestroy_v2", self._stream)


def _checked(context: Context, handle: int) -> Any:
    if handle == context.cu.CU_STREAM_PER_THREAD:
        raise ArgumentError(
            "the per-thread default stream would be another stream on the queue's thread",
            remedy="pass a stream that was created, or 0 for the legacy default stream",
        )
    stream, owner = ffi.cast("CUstream", handle), ffi.new("CUcontext *")
    context.call("cuStreamGetCtx", stream, owner)
    if owner[0] != context.handle:
        raise ArgumentError(
            f"the stream {handle:#x} belongs to another GPU or context",
            remedy="pass a stream of this GPU's primary context",
        )
    return stream
