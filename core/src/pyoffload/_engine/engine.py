"""Makes an engine, leads its callbacks to a Python object, and turns its failures into errors."""

from __future__ import annotations

import functools
import threading
from collections.abc import Mapping
from types import TracebackType
from typing import Any, NamedTuple, Protocol

from pyoffload._engine._bindings import ffi
from pyoffload._native.loader import open_packaged
from pyoffload.errors import BackendError
from pyoffload.rtl import MemoryKind, NativeOps, PoolLimits

__all__ = ["KINDS", "Engine", "Region", "choose_geometry", "constant", "ffi"]

KINDS: tuple[MemoryKind, ...] = ("device", "host", "shared")
"""In the order of `enum engine_kind`."""

_CALL = ffi.typeof("struct engine_call *")


class Region(NamedTuple):
    """A `struct engine_region`."""

    warp_size: int = 0
    mode: int = 0
    default_teams: int = 0
    default_threads: int = 0
    most_teams: int = 0
    most_threads: int = 0
    reduction_size: int = 0


class Client(Protocol):
    """It also has a method for each member of `struct engine_callbacks`, which may raise."""

    def error_of(self, fault: Any) -> BaseException:
        """Word a `struct engine_fault`."""


class _Raised(threading.local):
    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        """What this thread's callbacks raised, until the call that made them returns."""


_raised = _Raised()
_lent: set[Any] = set()
"""An engine that has been released is tiny."""
_clients: dict[Any, Client] = {}


class Engine:
    """Call a function of engine.h as ``engine.lib.engine_clear(call)``, then `check` the call."""

    def __init__(
        self, client: Client, native: NativeOps | None, limits: Mapping[MemoryKind, PoolLimits]
    ) -> None:
        self.lib = lib = _library()
        setup = ffi.new("struct engine_setup *", {"callbacks": _CALLBACKS})
        for name, field in ffi.typeof("struct engine_native").fields if native else ():
            setattr(setup.native, name, ffi.cast(field.type, getattr(native, name)))
        for kind, pool in limits.items():
            numbers = pool.largest, pool.chunks_per_block, pool.size, pool.smallest_block
            setup.pools[KINDS.index(kind)] = (True, *(min(max(n, 0), 1 << 62) for n in numbers))
        if not (pointer := lib.engine_create(setup)):
            raise MemoryError
        self.pointer = ffi.gc(pointer, lib.engine_destroy)
        self._client = _clients[pointer] = client

    @property
    def is_busy(self) -> bool:
        return bool(self.lib.engine_is_busy(self.pointer))

    def set_option(self, name: str, on: object) -> None:
        self.lib.engine_set_option(self.pointer, constant(name), bool(on))

    def lend(self) -> Any:
        """Return the pointer, kept for good, for C that may read it on any thread at any time."""
        _lent.add(self.pointer)
        return self.pointer

    def new_call(self) -> Any:
        return ffi.new(_CALL, (self.pointer,))

    def run(self, function: Any, *arguments: object) -> Any:
        """Call a function that takes a new `struct engine_call` first."""
        call = ffi.new(_CALL, (self.pointer,))
        result = function(call, *arguments)
        if call.failed:
            self.check(call)
        return result

    def check(self, call: Any) -> None:
        """Raise the first thing that went wrong in a call, unless Ctrl-C came after it."""
        if not call.failed:
            return
        errors, first = _raised.errors, max(len(_raised.errors) - call.failed_callbacks, 0)
        own, errors[first:] = errors[first:], []
        if call.fault.status != constant("CALLBACK_FAILED"):
            own.insert(0, self._client.error_of(call.fault))
        own.sort(key=lambda error: isinstance(error, Exception))
        del own[1:]
        raise own.pop() if own else BackendError("a callback of the engine was interrupted")

    def release(self) -> None:
        """Return all memory to the backend. The engine is closed and idle."""
        try:
            self.run(self.lib.engine_release)
        finally:
            _clients.pop(self.pointer, None)


def choose_geometry(region: Region, teams: int, threads: int, trips: int) -> tuple[int, int]:
    """Return the teams and the threads of a region on a GPU, given its clauses' values or zeros."""
    fields = {"groups": [teams], "group_size": [threads], "trip_count": trips}
    launch = ffi.new("struct engine_launch *", fields)
    _library().engine_choose_geometry(ffi.new("struct engine_region *", region), launch)
    return launch.groups[0], launch.group_size[0]


@functools.cache
def constant(name: str) -> int:
    return int(ffi.integer_const(f"ENGINE_{name}"))


@functools.cache
def _library() -> Any:
    return open_packaged(ffi, "libpyoffload-engine.so")


def _keep(_type: object, error: BaseException, trace: TracebackType | None) -> None:
    _raised.errors.append(error.with_traceback(trace))


def _callback(name: str, signature: Any) -> Any:
    def relay(*arguments: Any) -> int:
        # A program in C can still call an engine that was released. That call fails as closed.
        client = _clients.get(arguments[0].engine)
        return (client and getattr(client, name)(*arguments)) or 0

    return ffi.callback(signature, relay, error=constant("CALLBACK_FAILED"), onerror=_keep)


_FUNCTIONS = [_callback(name, f.type) for name, f in ffi.typeof("struct engine_callbacks").fields]
_CALLBACKS = ffi.new("struct engine_callbacks *", _FUNCTIONS)
