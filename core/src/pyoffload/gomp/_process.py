"""Answers the requests of the plugin's C."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any

from pyoffload._device.resource import this_thread
from pyoffload._embedding import process
from pyoffload._embedding.messages import write_line
from pyoffload._engine.engine import ffi as engine_ffi
from pyoffload.errors import OffloadError, OutOfMemoryError
from pyoffload.gomp import _constructs
from pyoffload.gomp._abi import PRESENT, Libgomp, ffi, is_data, plugin
from pyoffload.gomp._binary import Binary
from pyoffload.gomp._device import Device
from pyoffload.gomp._queues import AsyncQueue
from pyoffload.gomp._session import Session
from pyoffload.gomp._sites import Site
from pyoffload.rtl import Direction

_DIRECTIONS: tuple[Direction, ...] = ("to_device", "to_host", "on_device")
_UNSIGNED = (1 << 64) - 1

_session: Session


def start() -> None:
    process.admit_requests()
    plugin().pyoffload_gomp_bind(_SERVER)


def _start(path: int, release: int) -> None:
    global _session
    libgomp = Libgomp(os.fsdecode(ffi.string(ffi.cast("char *", path))), release)
    with process.binding:
        _session = process.sessions["gomp"] = Session(process.runtime_for_session(), libgomp)
        if _session.state.kept_open_by is str:
            _session.state.kept_open_by = lambda: libgomp.path
    _session.start()


def _device(number: int) -> Device:
    return _session.devices[number]


def _queue(handle: int) -> AsyncQueue:
    return _session.queues[handle][1]


def _begin(record: int) -> bool:
    _constructs.begin(_session, ffi.cast("struct construct *", record))
    return True


def _binary_of(table: int) -> Binary:
    return next(binary for binary in _session.binaries if binary.table == table)


def _load(number: int, table: int, ranges: int) -> None:
    words = [word for pair in _device(number).load(_binary_of(table)) for word in pair]
    ffi.cast("uintptr_t *", ranges)[0 : len(words)] = words


def _allocate(number: int, size: int, construct: int) -> int:
    return _or_null(functools.partial(_device(number).allocate, size & _UNSIGNED), construct)


def _raise_failure(number: int, call: int) -> int:
    engine = _device(number).context.engine
    engine.check(engine_ffi.cast("struct engine_call *", call))
    return 0


def _or_null(allocate: Callable[[], int], construct: int) -> int:
    """acc_malloc and omp_target_alloc may fail. A construct would end with no word of why."""
    try:
        return allocate()
    except OutOfMemoryError:
        if construct:
            raise
        return 0


def _copy(
    number: int, queue: int, target: int, source: int, size: int, way: int, record: int
) -> None:
    construct = ffi.cast("struct construct *", record)
    _device(number).copy(
        _queue(queue) if queue else None, target, source, size, _DIRECTIONS[way], construct
    )


def _launch(number: int, queue: int, *words: int) -> None:
    _device(number).launch(_queue(queue) if queue else None, *words)


def _open_queue(number: int) -> int:
    queue = _device(number).queued.open_queue()
    _session.queues[queue.worker.id] = _device(number), queue
    return queue.worker.id


def _close_queue(handle: int, is_ending: int) -> None:
    """libgomp closes all the queues of a device at once, and at exit those of every device."""
    if handle in _session.queues:
        device = _session.queues[handle][0]
        handles = [h for h, (owner, _) in _session.queues.items() if is_ending or owner is device]
        _session.close_queues(handles, abandon=bool(is_ending))


def _wait(handle: int) -> None:
    _queue(handle).wait()
    _session.queues[handle][0].queued.retire()


def _test(handle: int) -> bool:
    done = _queue(handle).test()
    _session.queues[handle][0].queued.retire()
    return done


def _say_where_it_ended(record: int) -> None:
    """libgomp's errors give addresses alone, so say which variables are at them."""
    construct, source = ffi.cast("struct construct *", record), _session.source
    caller, places = source.caller(construct.caller), {}
    for index in range(construct.count):
        address, kind = ffi.cast("uintptr_t *", construct.addresses)[index], construct.kinds[index]
        has_range = kind & 0xFF == PRESENT or is_data(kind & 0xFF)
        if has_range and (name := source.name(caller, index, address, construct.sizes[index])):
            places[address] = f"{name} is at {address:#x}"
    what = "call" if construct.is_routine else "directive"
    site = Site(source.location(caller, construct.is_openacc), what)
    where = f", where {', '.join(places.values())}" if places else ""
    write_line(f"pyoffload: note: {site}: the program ended here{where}")


def _is_on_queue(_unused: int) -> bool:
    """Finish the tools if so, since the process is about to end in a hurry."""
    if is_on_queue := this_thread.worker is not None:
        _session.state.detach_all()
        sys.stderr.flush()
    return is_on_queue


def _call(handle: int, function: int, data: int) -> None:
    _queue(handle).afterwards(functools.partial(ffi.cast(_CALLBACK, function), data))


_CALLBACK = ffi.typeof("void(*)(uintptr_t)")
_REQUESTS: dict[bytes, Callable[..., object]] = {
    b"start": _start,
    b"synchronize": lambda _: _session.synchronize(),
    b"empty update": lambda caller: _session.warn_of_empty_update(caller),
    b"ended inside": _say_where_it_ended,
    b"is on queue": _is_on_queue,
    b"begin": _begin,
    b"end": lambda _: _constructs.end(),
    b"open": lambda number: bool(_device(number).open()),
    b"load": _load,
    b"unload": lambda number, table: _device(number).unload(_binary_of(table)),
    b"allocate": _allocate,
    b"allocation failed": lambda n, call, inside: _or_null(lambda: _raise_failure(n, call), inside),
    b"failed": _raise_failure,
    b"free": lambda number, address: _device(number).free(address),
    b"copy": _copy,
    b"launch": _launch,
    b"property": lambda number, which: _device(number).get_property(which),
    b"open queue": _open_queue,
    b"close queue": _close_queue,
    b"test": _test,
    b"wait": _wait,
    b"follow": lambda later, earlier: _queue(later).follow(_queue(earlier)),
    b"call": _call,
}


def _serve(request: Any, words: Any, count: int) -> object:
    """cffi passes whatever this raises, Ctrl-C included, to `_fail`."""
    return _REQUESTS[ffi.string(request)](*ffi.unpack(words, count)) or 0


def _fail(_type: object, error: BaseException, trace: TracebackType | None) -> None:
    error.__traceback__ = trace  # Before Python 3.12, cffi hands it over apart.
    try:
        if "gomp" in process.sessions:
            _session.has_failed = True
        if construct := _constructs.current():
            if isinstance(error, OffloadError):
                construct.site.blame(error)
            construct.fail(error)
    finally:
        process.abort(error)


_SERVER = ffi.callback("gomp_server *", _serve, onerror=_fail)
