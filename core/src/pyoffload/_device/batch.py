"""A run of launches that a queue treats as one operation, and that C adds to. See launcher.h."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Protocol

from pyoffload._device._bindings import ffi
from pyoffload._device.operation import Operation
from pyoffload._device.resource import Resource, wait_until
from pyoffload._native.libraries import LAUNCHER
from pyoffload._native.loader import open_packaged

if TYPE_CHECKING:
    from pyoffload._device.worker import Worker
    from pyoffload.rtl import NativeQueue

_OBJECT = ffi.typeof("PyObject *")
_RECORD_BYTES = 16 << 10


class Owner(Protocol):
    """What a `struct launcher` belongs to."""

    name: str

    def error_of(self, status: int, request: Any) -> Exception: ...


class Batch(Operation):
    """With a `stream`, each launch goes straight there. Without, the queue's thread sends it."""

    def __init__(self, worker: Worker, first: str, stream: int) -> None:
        self._held: set[Resource] = set()
        super().__init__(worker, f"the launch of {first}", self._held, on_device=True)
        self.issued = bool(stream)
        self._stream = stream
        self._owners: set[Owner] = set()
        self._records = ffi.NULL if stream else ffi.new("char[]", _RECORD_BYTES)
        self._used = self._count = 0
        if not stream:
            self.work = self._replay

    def __str__(self) -> str:
        if self._count < 2:
            return super().__str__()
        names = ", ".join(sorted({owner.name for owner in self._owners}))
        return f"{super().__str__()} or one of the {self._count - 1} after it (kernels: {names}),"

    def open(self, lane: Any) -> None:
        lane.held, lane.owners = pointer_to(self._held), pointer_to(self._owners)
        lane.stream, lane.records, lane.capacity = self._stream, self._records, _RECORD_BYTES
        lane.batch = pointer_to(self)

    def close(self, lane: Any) -> None:
        lane.batch = ffi.NULL
        if lane.busy:
            wait_until(lambda: not lane.busy)
        self._used, self._count = lane.used, lane.count

    def hurry(self) -> None:
        self.worker.end_batch(self)

    def await_end(self, timeout: float | None = None) -> bool:
        self.hurry()
        return super().await_end(timeout)

    def forget_work(self) -> None:
        super().forget_work()
        self._held, self._owners, self._records = set(), set(), ffi.NULL

    def _replay(self, native: NativeQueue | None) -> None:
        status, stream = ffi.new("int *"), native.handle if native else 0
        if request := _library().launcher_replay(self._records, self._used, stream, status):
            owners = (o for o in self._owners if pointer_to(o) == request.launcher.owner)
            raise next(owners).error_of(status[0], request)


def new_lane(context: object) -> Any:
    return ffi.new("struct lane *", {"context": pointer_to(context)})


def pointer_to(value: object) -> Any:
    """Return a reference for C, which does not keep the object alive."""
    return ffi.cast(_OBJECT, id(value))


@functools.cache
def _library() -> Any:
    return open_packaged(ffi, LAUNCHER)
