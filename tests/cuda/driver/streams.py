"""Streams and events."""

import ctypes
import threading
import types

from tests.cuda.driver.calls import export, put, require
from tests.cuda.driver.machine import INVALID_HANDLE, NOT_READY, Stream, handles

_PER_THREAD, _DISABLE_TIMING = 2, 2


def stream_at(context, handle):
    if handle <= _PER_THREAD:  # Unlike a real default stream, these wait for no other.
        return context.default_stream(handle == _PER_THREAD and threading.get_ident())
    stream = handles.find("stream", handle)
    require(stream.context is context, INVALID_HANDLE)
    return stream


@export("cuStreamCreate", "cuStreamCreateWithPriority")
def create(context, result):
    put(result, "P", handles.add("stream", context, Stream(context)))


@export("cuCtxGetStreamPriorityRange")
def priorities(_context, least, greatest):
    put(least, "i", 0)
    put(greatest, "i", 0)


@export("cuStreamDestroy", "cuStreamDestroy_v2")
def destroy(_context, handle):
    handles.remove("stream", handle)


@export("cuStreamGetCtx")
def owner(context, handle, result):
    found = handles.find("stream", handle).context if handle > _PER_THREAD else context
    put(result, "P", found.gpu.handle)


@export("cuStreamQuery")
def query(context, handle):
    is_idle = stream_at(context, handle).is_idle
    require(not context.error, context.error)
    require(is_idle, NOT_READY)


@export("cuStreamSynchronize")
def synchronize(context, handle):
    stream_at(context, handle).synchronize()


@export("cuStreamWaitEvent")
def wait_for_event(context, handle, event):
    if mark := handles.find("event", event).mark:
        stream_at(context, handle).submit(mark.wait, True)


@export("cuLaunchHostFunc")
def host_function(context, handle, function, data):
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)
    stream_at(context, handle).submit(lambda: call(data))


@export("cuEventCreate")
def create_event(context, result, flags: int):
    event = types.SimpleNamespace(context=context, mark=None, timed=not flags & _DISABLE_TIMING)
    put(result, "P", handles.add("event", context, event))


@export("cuEventDestroy", "cuEventDestroy_v2")
def destroy_event(_context, handle):
    handles.remove("event", handle)


@export("cuEventRecord")
def record(context, handle, stream):
    event = handles.find("event", handle)
    require(event.context is context, INVALID_HANDLE)
    event.mark = stream_at(context, stream).mark()


@export("cuEventQuery")
def query_event(_context, handle):
    mark = handles.find("event", handle).mark
    require(not mark or mark.is_set(), NOT_READY)


@export("cuEventSynchronize")
def await_event(_context, handle):
    event = handles.find("event", handle)
    if event.mark:
        event.mark.wait()
    require(not event.context.error, event.context.error)


@export("cuEventElapsedTime", "cuEventElapsedTime_v2")
def elapsed(_context, result, first, second):
    start, end = handles.find("event", first), handles.find("event", second)
    require(start.timed and end.timed and start.mark and end.mark, INVALID_HANDLE)
    require(start.mark.is_set() and end.mark.is_set(), NOT_READY)
    put(result, "f", 1000 * (end.mark.time - start.mark.time))
