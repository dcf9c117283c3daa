"""Allocations, copies and fills. The host cannot use a device address unless checks are off."""

import ctypes
import functools

from pyoffload.errors import OutOfMemoryError
from tests.cuda.driver import machine
from tests.cuda.driver.calls import export, get, put, require, state, trace
from tests.cuda.driver.machine import INVALID_VALUE, Failure, handles
from tests.cuda.driver.streams import stream_at

_DEVICE = ("memory", "variable")
_KINDS = (*_DEVICE, "pinned memory", "registration")


class Range:
    def __init__(self, begin, size, device=None, name=""):
        self.begin, self.size, self.device, self.name = begin, size, device, name


def locate(address, size):
    """Return the kind of memory, or None for pageable memory, and where its bytes are."""
    for kind, _, found in list(handles.live.values()):
        if kind in _KINDS and 0 <= address - found.begin < found.size:
            require(address + size <= found.begin + found.size)
            return kind, found.device.host_address(address, size) if found.device else address
    require(address)
    return None, address


def _allocate(context, result, size, kind, visible):
    require(size)
    try:
        address = context.device.allocate(size, host_visible=visible)
    except OutOfMemoryError:
        raise Failure(machine.OUT_OF_MEMORY) from None
    put(result, "P", handles.add(kind, context, Range(address, size, context.device), address))


def _free(context, kind, address):
    context.drain()
    handles.remove(kind, address, INVALID_VALUE).device.free(address)


@export("cuMemAlloc_v2")
def allocate(context, result, size):
    _allocate(context, result, size, "memory", False)


@export("cuMemAllocManaged")
def allocate_managed(context, result, size):
    _allocate(context, result, size, "memory", True)


@export("cuMemAllocHost_v2", "cuMemHostAlloc")
def allocate_pinned(context, result, size):
    _allocate(context, result, size, "pinned memory", True)


@export("cuMemFree_v2")
def free(context, address):
    _free(context, "memory", address)


@export("cuMemFreeHost")
def free_pinned(context, address):
    _free(context, "pinned memory", address)


@export("cuMemHostRegister_v2")
def register(context, address, size):
    require(address and size)
    for kind, _, found in list(handles.live.values()):
        if kind in _KINDS and address < found.begin + found.size and found.begin < address + size:
            raise Failure(machine.ALREADY_REGISTERED if kind == "registration" else INVALID_VALUE)
    handles.add("registration", context, Range(address, size), address)


@export("cuMemHostUnregister")
def unregister(context, address):
    context.drain()
    handles.remove("registration", address, machine.NOT_REGISTERED)


def _attributes(address):
    """Return the code and value of each pointer attribute, by number, or None if it is pageable."""
    for kind, context, found in list(handles.live.values()):
        if kind in _KINDS and 0 <= address - found.begin < found.size:
            ordinal = state.gpus.index(context.gpu)
            return {2: ("I", 1 + (kind in _DEVICE)), 8: ("I", 0), 9: ("i", ordinal)}
    return None


@export("cuPointerGetAttribute", needs="init")
def pointer_attribute(result, which: int, address):
    known = _attributes(address)
    require(known and which in known)
    put(result, *known[which])


@export("cuPointerGetAttributes", needs="init")
def pointer_attributes(count: int, names, results, address):
    for which, result in zip(get(names, f"{count}i"), get(results, f"{count}P"), strict=True):
        pointer_attribute(result, which, address)


@export("cuMemcpyAsync")
def copy(context, target, source, size, handle):
    stream = stream_at(context, handle)
    (to_kind, to), (from_kind, at) = locate(target, size), locate(source, size)
    if to_kind == "variable" and not from_kind:
        name = getattr(handles.live.get(target, [None] * 3)[2], "name", "")
        trace(variable=name, data=ctypes.string_at(at, min(size, 64)).hex())
    if to_kind and not from_kind:  # Pageable memory is read at once, and not in its turn.
        at = (ctypes.c_char * size).from_buffer_copy((ctypes.c_char * size).from_address(at))
    stream.submit(functools.partial(ctypes.memmove, to, at, size))
    if not to_kind:
        stream.synchronize()


@export("cuMemcpyHtoDAsync", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoDAsync", "cuMemcpyDtoDAsync_v2")
def upload(context, target, source, size, stream):
    require(locate(target, size)[0])
    copy(context, target, source, size, stream)


@export("cuMemcpyDtoHAsync", "cuMemcpyDtoHAsync_v2")
def download(context, target, source, size, stream):
    require(locate(source, size)[0])
    copy(context, target, source, size, stream)


@export("cuMemcpyHtoD", "cuMemcpyHtoD_v2", "cuMemcpyDtoH", "cuMemcpyDtoH_v2")
def copy_and_wait(context, target, source, size):
    copy(context, target, source, size, 0)
    stream_at(context, 0).synchronize()


@export("cuMemcpyPeerAsync")
def copy_peer(context, target, to_context, source, from_context, size, stream):
    require(to_context and from_context, machine.INVALID_CONTEXT)
    require(locate(source, size)[0])
    upload(context, target, source, size, stream)


def _export_fill(width):
    @export(f"cuMemsetD{8 * width}Async")
    def fill(context, target, value: int, count, stream):
        kind, at = locate(target, count * width)
        require(kind and target % width == 0)
        pattern = value.to_bytes(4, "little")[:width]
        stream_at(context, stream).submit(
            lambda: ctypes.memmove(at, pattern * count, count * width)
        )


for _width in (1, 2, 4):
    _export_fill(_width)
