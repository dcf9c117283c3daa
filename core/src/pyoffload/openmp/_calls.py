"""The calls into C that `pyoffload.openmp` has under way, each with its first offload error.

An error on the calling thread belongs to that call. One on a thread of libomp's could have come
from any of them, so it fails them all.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from typing import TYPE_CHECKING

from pyoffload.errors import OffloadError
from pyoffload.openmp._abi import standin

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload.openmp._session import Session

_under_way: dict[Call, int] = {}
"""The thread of each call, oldest first."""
_telling = threading.RLock()
_claimants = itertools.count(1)


class Call:
    """Latches the first offload error inside its `with`, and raises it at the end."""

    __slots__ = ("_session", "claimant", "error")

    def __init__(self, session: Session) -> None:
        self.error: BaseException | None = None
        self.claimant = next(_claimants)
        """The engines note under this number the references that its data constructs take."""
        self._session = session

    def __enter__(self) -> None:
        _under_way[self] = threading.get_ident()
        _tell_standin()

    def __exit__(self, *_exception: object) -> None:
        del _under_way[self]
        _tell_standin()
        for context in self._session.state.contexts():
            self._end_claims(context)
        if self.error:
            raise self.error

    def _end_claims(self, context: Context) -> None:
        """After an error the ends of its data regions did nothing, so they are made up for."""
        call = context.engine.new_call()
        call.claimant = self.claimant
        if not context.engine.lib.engine_end_claims(call, bool(self.error)):
            with contextlib.suppress(OffloadError):
                context.engine.check(call)


def current() -> list[Call]:
    """Return the calls that this thread may be working for."""
    if not _under_way:
        return []
    return _own() or list(_under_way.copy())


def latch(error: BaseException) -> bool:
    """Keep `error` for the current calls, and say whether there is any."""
    calls = current()
    for call in calls:
        call.error = call.error or error
    if calls:
        _tell_standin()
    return bool(calls)


def has_failed() -> bool:
    """Whether this thread's offload calls must do nothing."""
    for call in current():
        if call.error:
            return latch(call.error)
    return False


def _own() -> list[Call]:
    calls, thread = _under_way.copy(), threading.get_ident()
    return [call for call in calls if calls[call] == thread][-1:]


def _tell_standin() -> None:
    with _telling:
        calls, own = list(_under_way.copy()), _own()
        sole = calls[0].claimant if len(calls) == 1 else 0
        standin().pyoffload_set_claimants(own[0].claimant if own else 0, sole)
        standin().pyoffload_set_detour(any(call.error for call in calls))


def _forget_other_threads() -> None:
    global _telling
    _telling = threading.RLock()
    for call, thread in _under_way.copy().items():
        if thread != threading.get_ident():
            del _under_way[call]


os.register_at_fork(after_in_child=_forget_other_threads)
