"""Streams as queues, and their events."""

from __future__ import annotations

from typing import Any

from pyoffload.errors import ArgumentError
from pyoffload.rtl import DeviceEvents, EventQueue
from pyoffload_hip._api import Gpu, address_of, ffi


class Events(DeviceEvents):
    def __init__(self, gpu: Gpu) -> None:
        super().__init__()
        self._gpu = gpu

    def create(self, timed: bool) -> int:
        lib = self._gpu.lib
        flags = lib.hipEventBlockingSync | (0 if timed else lib.hipEventDisableTiming)
        return address_of(self._gpu.get("hipEvent_t", "hipEventCreateWithFlags", flags))

    def wait(self, event: int) -> None:
        self._gpu.call("hipEventSynchronize", _event(event))

    def between(self, start: int, end: int) -> float:
        events = _event(start), _event(end)
        return float(self._gpu.get("float", "hipEventElapsedTime", *events)) / 1000

    def discard(self, event: int) -> None:
        self._gpu.release("hipEventDestroy", "hipEvent_t", event)


class Stream(EventQueue):
    def __init__(self, gpu: Gpu, events: Events, foreign: int | None = None) -> None:
        self._gpu, self._owned = gpu, foreign is None
        lib = gpu.lib
        if foreign is None:
            self._stream = gpu.get(
                "hipStream_t", "hipStreamCreateWithFlags", lib.hipStreamNonBlocking
            )
        else:
            self._stream = (
                ffi.NULL if foreign in (0, lib.hipStreamLegacy) else _checked(gpu, foreign)
            )
        super().__init__(address_of(self._stream) or lib.hipStreamLegacy, events)

    def test(self) -> bool:
        busy = (self._gpu.lib.hipErrorNotReady,)
        return self._gpu.call("hipStreamQuery", self._stream, allow=busy)

    def synchronize(self) -> None:
        self._gpu.call("hipStreamSynchronize", self._stream)

    def record(self, event: int) -> None:
        self._gpu.call("hipEventRecord", _event(event), self._stream)

    def follow(self, event: int) -> None:
        self._gpu.call("hipStreamWaitEvent", self._stream, _event(event), 0)

    def close(self) -> None:
        super().close()
        if self._owned:
            self._gpu.release("hipStreamDestroy", "hipStream_t", self.handle)


def _event(handle: int) -> Any:
    return ffi.cast("hipEvent_t", handle)


def _checked(gpu: Gpu, handle: int) -> Any:
    if handle == gpu.lib.hipStreamPerThread:
        raise ArgumentError(
            "the per-thread default stream would be another stream on the queue's thread",
            remedy="pass a stream that was created, or 0 for the default stream",
        )
    stream, owner = ffi.cast("hipStream_t", handle), ffi.new("hipDevice_t *")
    unknown = gpu.lib.hipErrorContextIsDestroyed, gpu.lib.hipErrorInvalidHandle
    if not gpu.call("hipStreamGetDevice", stream, owner, allow=unknown):
        raise ArgumentError(f"{handle:#x} is no stream of HIP's", remedy="pass a live hipStream_t")
    if owner[0] != gpu.ordinal:
        raise ArgumentError(
            f"the stream {handle:#x} belongs to another GPU", remedy="pass a stream of this GPU"
        )
    return stream
