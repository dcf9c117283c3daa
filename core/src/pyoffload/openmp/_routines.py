"""The OpenMP API routines. Each takes the session, then the C routine's own arguments.

A routine reports through its result what OpenMP lets it, and raises for the rest.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from pyoffload._debug import INTERFACE
from pyoffload._native.ffi import address_of, ffi
from pyoffload._native.standin.functions import standin
from pyoffload._runtime.map_items import MapItem
from pyoffload.errors import ArgumentError, MappingError, OutOfMemoryError, UnavailableError
from pyoffload.openmp import _strides
from pyoffload.openmp._abi import text_at, words_at
from pyoffload.openmp._registrations import USE_A_KNOWN_CLANG
from pyoffload.rtl import Feature, memory_at

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload.openmp._session import Session
    from pyoffload.rtl import MemoryKind

_FAILED = -1
_INITIAL_DEVICE = -1
_INVALID_DEVICE = -2
_ANY_RANK = (1 << 31) - 1

_texts: dict[str, Any] = {}


def allocate(kind: MemoryKind, session: Session, size: int, number: int) -> int:
    context = _context(session, number)
    if size <= 0:  # Half of the address space or more reads as negative.
        return 0
    if context is None:
        return int(standin("malloc")(size))
    try:
        allocation = context.allocate(size, kind)
    except OutOfMemoryError as error:
        return _declined(error, 0)
    session.allocations[context, allocation.begin] = allocation
    return allocation.begin


def free(session: Session, address: int, number: int) -> None:
    context = _context(session, number)
    allocation = context and session.allocations.pop((context, address), None)
    # libomp frees on the device that is the default by then.
    for other in () if allocation else session.runtime._contexts():
        if other.visible_allocation(address, 1):
            allocation = session.allocations.pop((other, address), None)
    if allocation:
        allocation.close()
    elif context is None:
        standin("free")(address)
    else:
        raise ArgumentError(
            f"{address:#x} is not an allocation of {context.device}",
            remedy="free each allocation once, with the device number that made it",
        )


def lock(session: Session, host: int, size: int, number: int) -> int:
    if (context := _context(session, number)) and size > 0:
        context.locks.lock(MapItem(host, host, size, 0))
    return host


def unlock(session: Session, host: int, number: int) -> None:
    if context := _context(session, number):
        context.locks.unlock(MapItem(host, host, 1, 0))


def is_present(session: Session, host: int, number: int) -> bool:
    context = _context(session, number)
    return bool(host and (context is None or context.table.find(host, 1)))


def is_accessible(session: Session, host: int, size: int, number: int) -> bool:
    context = _context(session, number)
    if context is None or Feature.UNIFIED_MEMORY in context.backend.features:
        return bool(host)
    return context.visible_allocation(host, size) is not None


def mapped_pointer(session: Session, host: int, number: int) -> int:
    if not _INITIAL_DEVICE <= number <= len(session.devices):
        return 0
    if (context := _context(session, number)) is None:
        return host
    if mapping := context.table.find(host, 1):
        return host + mapping.offset
    return host if context.table.unified else 0


def associate(
    session: Session, host: int, address: int, size: int, offset: int, number: int
) -> int:
    context = _context(session, number)
    if not (context and host and address and size > 0):
        return _FAILED
    try:
        context.table.associate(MapItem(host, host, size, 0), address + offset)
    except MappingError as error:
        return _declined(error, _FAILED)
    return 0


def disassociate(session: Session, host: int, number: int) -> int:
    if (context := _context(session, number)) is None:
        return _FAILED
    try:
        context.table.disassociate(host)
    except MappingError as error:
        return _declined(error, _FAILED)
    return 0


def memcpy(
    session: Session,
    target: int,
    source: int,
    size: int,
    target_offset: int,
    source_offset: int,
    target_number: int,
    source_number: int,
) -> int:
    to, from_ = _context(session, target_number), _context(session, source_number)
    if size < 0 or (size and not (target and source)):
        return _FAILED
    _copy(to, target + target_offset, from_, source + source_offset, size)
    return 0


def memcpy_rect(
    session: Session, target: int, source: int, element_size: int, rank: int, *rest: int
) -> int:
    *arrays, target_number, source_number = rest
    if not target and not source:
        return _ANY_RANK
    to, from_ = _context(session, target_number), _context(session, source_number)
    if not (target and source and element_size > 0 and rank > 0 and all(arrays)):
        return _FAILED
    volume, target_corner, source_corner, target_shape, source_shape = (
        words_at(array, rank) for array in arrays
    )
    rows = (
        _strides.offsets(_rows(volume, corner, shape, element_size))
        for corner, shape in ((target_corner, target_shape), (source_corner, source_shape))
    )
    for target_offset, source_offset in zip(*rows, strict=True):
        _copy(to, target + target_offset, from_, source + source_offset, volume[-1] * element_size)
    return 0


def memset(session: Session, target: int, value: int, size: int, number: int) -> int:
    context, byte = _context(session, number), bytes([value & 0xFF])
    if target and size > 0:
        if context:
            context.fill(target, byte, size)
        else:
            memory_at(target, size)[:] = byte * size
    return target


def uid_from_device(session: Session, number: int) -> int:
    if not _INITIAL_DEVICE <= number <= len(session.devices):
        return 0
    return address_of(_lasting_text(_uids(session)[number]))


def device_from_uid(session: Session, uid: int) -> int:
    uids, text = _uids(session), text_at(uid)
    return uids.index(text) if text in uids else _INVALID_DEVICE


def set_info_flag(session: Session, bits: int) -> None:
    session.set_info(bits)


def print_device_info(session: Session, number: int) -> bool:
    from pyoffload.openmp._info import print_device

    if context := _context(session, number):
        print_device(number, context.device)
    return context is not None


def dump_mapping_tables(session: Session) -> None:
    from pyoffload.openmp._info import dump_table

    for number, device in enumerate(session.devices):
        if (context := device._open_context) and not context.closed:
            dump_table(number, context)


def unknown_entry_point(_session: Session, name: int) -> None:
    symbol = text_at(name)
    raise UnavailableError(
        f"the program called {symbol}, an entry point of libomptarget that is not supported",
        remedy="do without the interop construct" if "interop" in symbol else USE_A_KNOWN_CLANG,
    )


def _context(session: Session, number: int) -> Context | None:
    """Return the device with this number, or None for the host."""
    return None if number in (_INITIAL_DEVICE, len(session.devices)) else session.context(number)


def _declined(error: Exception, result: int) -> int:
    if INTERFACE.on:
        INTERFACE.log(f"a routine returns {result}: {error}")
    return result


def _copy(to: Context | None, target: int, from_: Context | None, source: int, size: int) -> None:
    if to and from_ and to is not from_:
        to.copy_peer(target, from_, source, size)
    elif to:
        to.copy(target, source, size, "on_device" if from_ else "to_device")
    elif from_:
        from_.copy(target, source, size, "to_host")
    elif size:
        memory_at(target, size)[:] = memory_at(source, size)


def _rows(
    volume: list[int], corner: list[int], shape: list[int], element_size: int
) -> list[_strides.Dimension]:
    """Return the dimensions that lead to the start of each row of a box in an array."""
    strides = [element_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [
        _strides.Dimension(start * stride, length, stride)
        for start, length, stride in zip(corner, [*volume[:-1], 1], strides, strict=True)
    ]


def _uids(session: Session) -> list[str]:
    """Return the identifier of each device, with the host's last."""
    return [*(f"{d.rtl}-{d.arch}-{d.index}" for d in session.devices), "HOST"]


def _lasting_text(text: str) -> Any:
    """Not functools.cache, which frees one result when two threads come at once."""
    return _texts.setdefault(text, ffi.new("char[]", text.encode()))
