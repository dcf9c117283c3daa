"""The process's one binding of the C ABI to a Runtime, from the first request to exit.

Python is either embedded in the program by the stand-in, or is itself the program.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import warnings
from types import TracebackType
from typing import Any, NoReturn, cast

from pyoffload._api.ending import at_exit
from pyoffload._api.runtime import Runtime, state_of_runtime
from pyoffload._environment import setting, switch
from pyoffload._output import STREAM, own_output
from pyoffload.errors import ArgumentError, ClosedError, OffloadError, OffloadWarning
from pyoffload.openmp import _calls, _constructs, _routines
from pyoffload.openmp._abi import ffi, standin, write_line
from pyoffload.openmp._session import Note, Session

_FREE = "omp_target_free"

_session: Session | None = None
_embedded = False
_ompt_lookup = 0
_binding = threading.RLock()
_closing = threading.RLock()


def start_embedded() -> None:
    global _embedded
    _embedded = True
    own_output(STREAM)
    warnings.showwarning = _show_warning
    # So that PYTHONWARNINGS=error makes a warning fatal, and leaves a note a note.
    warnings.simplefilter("default", Note)
    _serve_standin()


@functools.cache
def start_hosted() -> None:
    _serve_standin()
    at_exit(_close)


def session(runtime: Runtime | None = None) -> Session:
    """Return the session, bound to `runtime` if that is given. It can change only while idle."""
    global _session
    with _binding:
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
        runtime = runtime or _runtime_of_run()
        state_of_runtime(runtime).check()
        _session = Session(runtime)
        _session.state.kept_open_by = functools.partial(_holders, _session)
        if "PYOFFLOAD_RUN_TOOLS" in os.environ:
            from pyoffload.tools._requested import attach_requested

            attach_requested(runtime)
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


def _runtime_of_run() -> Runtime:
    """Return a Runtime with the options of `pyoffload run`, if that is where we are."""
    strict = "PYOFFLOAD_RUN_STRICT"
    return Runtime(
        simulate=os.environ.get("PYOFFLOAD_RUN_SIMULATE"),
        strict=switch(strict, False) if strict in os.environ else None,
        time_limit=setting("PYOFFLOAD_RUN_TIME_LIMIT", float, None, expected="seconds"),
        execute=cast("Any", os.environ.get("PYOFFLOAD_RUN_EXECUTE")),
    )


def _serve_standin() -> None:
    standin().pyoffload_bind(_SERVER)


def _serve(name: Any, caller: Any, arguments: Any, count: int) -> int:
    """Answer one request. cffi passes whatever this raises, Ctrl-C included, to `_fail`."""
    request = ffi.string(name).decode()
    if request == "close":
        _close()
        return 0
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
        _abort(error)


def _abort(error: BaseException) -> NoReturn:
    try:
        _closing.acquire()  # For good: one thread speaks, and any other waits for the end.
        if isinstance(error, OffloadError | OffloadWarning):
            text = str(error)
        else:
            import traceback

            trace = "".join(traceback.format_exception(error)).rstrip()
            text = f"an offload call raised {type(error).__name__}:\n{trace}"
        details = f"\n{_session.describe()}" if _session else ""
        write_line(f"pyoffload: error: {text}{details}")
        # A Python host may have work on the runtime that the stand-in knows nothing of.
        _shut_down(own_requests=1 if _embedded else 0)
    finally:
        standin().pyoffload_abort()
    raise AssertionError("abort returned")


def _close() -> None:
    standin().pyoffload_finish_queued()
    with _closing:
        try:
            _shut_down(own_requests=0)
        except OffloadError as error:
            write_line(f"pyoffload: warning: closing the runtime failed: {error}")


def _shut_down(own_requests: int) -> None:
    """Close the runtime or, if other threads are still inside it, only finish its tools."""
    busy = standin().pyoffload_unbind() > own_requests
    try:
        if _session is None or _session.state.inherited:
            return
        if busy or any(context.engine.is_busy for context in _session.state.contexts()):
            _session.state.detach_all()
        else:
            _session.state.close()
    finally:
        # An embedded interpreter is never finalised, and neither is one that aborts.
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()


def _show_warning(message: object, *_where: object, **_more: object) -> None:
    write_line(f"pyoffload: {'note' if isinstance(message, Note) else 'warning'}: {message}")


def _renew_locks() -> None:
    global _binding, _closing
    _binding, _closing = threading.RLock(), threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
# Made once, by the import: threads may race to bind it, and C keeps it for good.
_SERVER = ffi.callback("server *", _serve, onerror=_fail)
