"""What OpenMP's routines need of Python. Each takes the session, then the stand-in's words."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyoffload._debug import INTERFACE
from pyoffload._engine.items import MapItem
from pyoffload._native.ffi import address_of, ffi
from pyoffload.errors import MappingError, OffloadError, OutOfMemoryError, UnavailableError
from pyoffload.openmp._abi import standin, text_at

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload.openmp._session import Session

_INITIAL_DEVICE = -1
_INVALID_DEVICE = -2

_texts: dict[str, Any] = {}


def name_of(request: str, words: list[int]) -> str:
    """Return the routine that the program called, or "" if the request is on behalf of none."""
    if request in ("prepare routine", "routine failed"):
        return text_at(words[0])
    return request if request.isidentifier() else ""


def serve(request: str, session: Session, words: list[int]) -> int:
    try:
        return REQUESTS[request](session, *words) or 0
    except OffloadError as error:
        if routine := name_of(request, words):
            error.cause = f"in {routine}: {error.cause}"
        raise


def _prepare(session: Session, _name: int, number: int) -> int:
    return int(standin().ON_DEVICE if _context(session, number) else standin().ON_HOST)


def _raise_failure(session: Session, name: int, address: int) -> None:
    """Raise, unless OpenMP has the routine report this through its result."""
    context, call = session.call_at(address)
    try:
        context.engine.check(call)
    except (MappingError, OutOfMemoryError) as error:
        if ("_alloc" if isinstance(error, OutOfMemoryError) else "associate") not in text_at(name):
            raise
        if INTERFACE.on:
            INTERFACE.log(f"{text_at(name)} reports a failure: {error}")


def _lock(session: Session, host: int, size: int, number: int) -> int:
    if (context := _context(session, number)) and size > 0:
        context.locks.lock(MapItem(host, host, size, 0))
    return host


def _unlock(session: Session, host: int, number: int) -> None:
    if context := _context(session, number):
        context.locks.unlock(MapItem(host, host, 1, 0))


def _copy_peer(session: Session, target: int, to: int, source: int, from_: int, size: int) -> bool:
    session.context(to).copy_peer(target, session.context(from_), source, size)
    return True


def _fill(session: Session, target: int, value: int, size: int, number: int) -> int:
    session.context(number).fill(target, bytes([value & 0xFF]), size)
    return target


def _uid_from_device(session: Session, number: int) -> int:
    if not _INITIAL_DEVICE <= number <= len(session.devices):
        return 0
    # Not functools.cache, which frees one result when two threads come at once.
    uid = _uids(session)[number]
    return address_of(_texts.setdefault(uid, ffi.new("char[]", uid.encode())))


def _device_from_uid(session: Session, uid: int) -> int:
    uids, text = _uids(session), text_at(uid)
    return uids.index(text) if text in uids else _INVALID_DEVICE


def _print_device_info(session: Session, number: int) -> bool:
    from pyoffload.openmp._info import print_device

    if context := _context(session, number):
        print_device(number, context.device)
    return context is not None


def _dump_mapping_tables(session: Session) -> None:
    from pyoffload.openmp._info import dump_table

    for number, device in enumerate(session.states):
        if (context := device.newest_context) and not context.closed:
            dump_table(number, context)


def _refuse_entry_point(_session: Session, name: int, vendor: int) -> None:
    symbol = text_at(name)
    what = (
        f"an extension of {text_at(vendor)}'s"
        if text_at(vendor)
        else "an entry point of libomptarget"
    )
    raise UnavailableError(
        f"the program called {symbol}, {what} that is not supported",
        remedy="do without the interop construct" if "interop" in symbol else "do without it",
    )


def _context(session: Session, number: int) -> Context | None:
    """Return the device with this number, or None for the host."""
    return None if number in (_INITIAL_DEVICE, len(session.devices)) else session.context(number)


def _uids(session: Session) -> list[str]:
    """Return the identifier of each device, with the host's last."""
    return [*(f"{d.rtl}-{d.arch}-{d.index}" for d in session.devices), "HOST"]


REQUESTS: dict[str, Callable[..., int | None]] = {
    "prepare routine": _prepare,
    "routine failed": _raise_failure,
    "stride unit": lambda session, path: session.stride_unit(text_at(path)),
    "unknown entry point": _refuse_entry_point,
    "__tgt_print_device_info": _print_device_info,
    "__tgt_set_info_flag": lambda session, bits: session.set_info(bits),
    "llvm_omp_target_lock_mem": _lock,
    "llvm_omp_target_unlock_mem": _unlock,
    "omp_get_device_from_uid": _device_from_uid,
    "omp_get_uid_from_device": _uid_from_device,
    "omp_target_memcpy": _copy_peer,
    "omp_target_memcpy_rect": _copy_peer,
    "omp_target_memset": _fill,
    "ompx_dump_mapping_tables": _dump_mapping_tables,
}
