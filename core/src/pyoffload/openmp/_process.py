"""The process's one binding of the libomptarget ABI to a Runtime."""

from __future__ import annotations

import functools
from types import TracebackType
from typing import Any

from pyoffload._api.runtime import Runtime, state_of_runtime
from pyoffload._embedding import process
from pyoffload.errors import ArgumentError, ClosedError
from pyoffload.openmp import _calls, _constructs, _routines
from pyoffload.openmp._abi import ffi, standin
from pyoffload.openmp._session import Session

_FREE = "omp_target_free"

_session: Session | None = None
_ompt_lookup = 0


def start() -> None:
    process.admit_requests()
    standin().pyoffload_bind(_SERVER)


def session(runtime: Runtime | None = None) -> Session:
    """Return the session, bound to `runtime` if that is given. It can change only while idle."""
    global _session
    with process.binding:
        if _session and _session.state.inherited:
            if _holders(_session):
                raise ClosedError(
                    f"{_holders(_session)} was loaded by the parent of this forked process",
                    remedy="load libraries after the fork, or use the 'spawn' start method",
                )
        elif _session and not _session.state.closed:
            if runtime in (None, _session.runtime):
                return _session
            _session.synchronize()
            if holders := _holders(_session):
                raise ArgumentError(
                    f"a process binds one Runtime to the C ABI, and {holders} uses another",
                    remedy="leave the runtime out to share that one, or close the library first",
                )
            _session.set_info(0)
        if runtime:
            state_of_runtime(runtime).check()
        _session = process.sessions["openmp"] = Session(process.runtime_for_session(runtime))
        _session.state.kept_open_by = functools.partial(_holders, _session)
        if _ompt_lookup:
            _attach_ompt_tool(_session, _ompt_lookup)
        return _session


def _attach_ompt_tool(session: Session, lookup: int) -> None:
    """Pass events on to the C tool that libomp has started, from this `Session` and any later."""
    global _ompt_lookup
    from pyoffload.openmp._ompt import OmptBridge

    _ompt_lookup = lookup
    session.runtime.attach(OmptBridge(lookup, session.devices))


def _holders(session: Session) -> str:
    return ", ".join(registered.path for registered in list(session.registered.values()))


def _serve(name: Any, caller: Any, arguments: Any, count: int) -> int:
    """Answer one request. cffi passes whatever this raises, Ctrl-C included, to `_fail`."""
    request = ffi.string(name).decode()
    bound = _session if _session and not _session.state.closed else session()
    if request == "synchronize":
        bound.synchronize()
        return 0
    if request == "attach_ompt_tool":
        _attach_ompt_tool(bound, arguments[0])
        return 0
    words = ffi.unpack(arguments, count) if count else []
    # A failed call may still free, and the error of a failed construct is waiting to be taken.
    excused = request.endswith("failed")
    if not excused and _calls.has_failed() and _routines.name_of(request, words) != _FREE:
        return 0
    if request in _constructs.REQUESTS:
        return _constructs.serve(request, bound, int(ffi.cast("intptr_t", caller)), words)
    return _routines.serve(request, bound, words)


def _fail(_type: object, error: BaseException, trace: TracebackType | None) -> None:
    """Keep `error` for the loader's wrapper if there is one. The request then returns 0."""
    error.__traceback__ = trace  # Before Python 3.12, cffi hands it over apart.
    try:
        latched = _calls.latch(error)
    except BaseException:
        latched = False
    if not latched:
        process.abort(error)


# Made once, by the import: threads may race to bind it, and C keeps it for good.
_SERVER = ffi.callback("server *", _serve, onerror=_fail)
