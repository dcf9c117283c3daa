"""Keeps what plugins print out of the results of a command, or of a program under `run`."""

from __future__ import annotations

import _thread  # `pyoffload run` gets here before its exec, and threading is slow to import.
import contextlib
import os
import sys
from collections.abc import Iterator

NOTHING, STREAM, DESCRIPTOR = range(3)
"""How much of standard output is ours to divert: none in an application, and all in a command."""

_owned = NOTHING
_diverting = _thread.allocate_lock()
_UNCHANGED = contextlib.nullcontext()


@contextlib.contextmanager
def _stream_diverted() -> Iterator[None]:
    if not _diverting.acquire(blocking=False):  # Another call has done it, and will undo it.
        yield
        return
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        _diverting.release()


@contextlib.contextmanager
def _descriptor_diverted() -> Iterator[None]:
    import ctypes

    flush_c_streams = ctypes.CDLL(None).fflush
    flush_c_streams(None)
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):  # Either stream may be closed.
            os.fstat(2)
            results = os.dup(1)
            undo.callback(os.close, results)
            undo.callback(os.dup2, results, 1)
            undo.callback(flush_c_streams, None)
            os.dup2(2, 1)
        with _stream_diverted():
            yield


def own_output(part: int) -> None:
    global _owned
    _owned = part


def diverted(*, native: bool = False) -> contextlib.AbstractContextManager[None]:
    """Send prints to standard error. With `native`, also those of C, as when a driver loads."""
    if _owned == NOTHING:
        return _UNCHANGED
    if native and _owned == DESCRIPTOR and os.name == "posix":
        return _descriptor_diverted()
    return _stream_diverted()
