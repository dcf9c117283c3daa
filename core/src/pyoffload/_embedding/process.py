"""The runtime that serves the process's C ABIs, from the first request to exit.

Python is either embedded in the program by native/python.c, or is itself the program.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import warnings
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, cast

from pyoffload._api.ending import at_exit
from pyoffload._api.runtime import Runtime
from pyoffload._device.resource import call_all
from pyoffload._embedding.messages import Note, show_warning, write_line
from pyoffload._environment import setting, switch
from pyoffload._native.ffi import ffi
from pyoffload._native.standin import load_embedding
from pyoffload._output import STREAM, own_output
from pyoffload.errors import OffloadError, OffloadWarning

if TYPE_CHECKING:
    from pyoffload._api.runtime_state import RuntimeState


class Session(Protocol):
    """A runtime as one ABI sees it."""

    runtime: Runtime
    state: RuntimeState

    def describe(self) -> str:
        """List the code and the devices, for the end of a fatal message."""

    def finish(self) -> None:
        """Let go of whatever would keep the runtime from closing."""


sessions: dict[str, Session] = {}
"""By the name of the ABI."""
binding = threading.RLock()
"""Held while a session is made. Read it from this module each time, since a fork renews it."""

_embedded = False
_closing = threading.RLock()


def start_embedded() -> None:
    global _embedded
    _embedded = True
    own_output(STREAM)
    warnings.showwarning = show_warning
    # So that PYTHONWARNINGS=error makes a warning fatal, and leaves a note a note.
    warnings.simplefilter("default", Note)


@functools.cache
def admit_requests() -> None:
    load_embedding().function("pyoffload_admit_requests", "void(*)(void *)")(_CLOSE)
    if not _embedded:
        at_exit(_close)


def runtime_for_session(given: Runtime | None = None) -> Runtime:
    """Return `given`, else the runtime that another ABI has, else one with the run's options."""
    for other in sessions.values():
        if given in (None, other.runtime) and not (other.state.closed or other.state.inherited):
            return other.runtime
    strict = "PYOFFLOAD_RUN_STRICT"
    runtime = given or Runtime(
        simulate=os.environ.get("PYOFFLOAD_RUN_SIMULATE"),
        strict=switch(strict, False) if strict in os.environ else None,
        time_limit=setting("PYOFFLOAD_RUN_TIME_LIMIT", float, None, expected="seconds"),
        execute=cast("Any", os.environ.get("PYOFFLOAD_RUN_EXECUTE")),
    )
    if "PYOFFLOAD_RUN_TOOLS" in os.environ:
        from pyoffload.tools._requested import attach_requested

        attach_requested(runtime)
    return runtime


def offload_policy() -> str:
    """Return "default", "mandatory" or "disabled"."""
    policies = ("default", "mandatory", "disabled")
    return setting(
        "OMP_TARGET_OFFLOAD",
        lambda text: policies[policies.index(text.lower())],
        "default",
        expected="mandatory, disabled or default",
    )


def abort(error: BaseException) -> NoReturn:
    """End the process for an error that a request raised."""
    try:
        _closing.acquire()  # For good: one thread speaks, and any other waits for the end.
        if isinstance(error, OffloadError | OffloadWarning):
            text = str(error)
        else:
            import traceback

            trace = "".join(traceback.format_exception(error)).rstrip()
            text = f"an offload call raised {type(error).__name__}:\n{trace}"
        details = "".join(f"\n{session.describe()}" for session in sessions.values())
        write_line(f"pyoffload: error: {text}{details}")
        # A Python host may have work on the runtime that the C libraries know nothing of.
        _shut_down(own_requests=1 if _embedded else 0)
    finally:
        _call("pyoffload_abort")
    raise AssertionError("abort returned")


def _close() -> None:
    _call("pyoffload_finish_frontends")
    with _closing:
        try:
            _shut_down(own_requests=0)
        except OffloadError as error:
            write_line(f"pyoffload: warning: closing the runtime failed: {error}")


def _shut_down(own_requests: int) -> None:
    busy = load_embedding().function("pyoffload_refuse_requests", "int(*)(void)")() > own_requests
    own = [session for session in sessions.values() if not session.state.inherited]
    states = dict.fromkeys(session.state for session in own)
    try:
        steps = [session.finish for session in own]
        call_all([*steps, *(functools.partial(_end, state, busy) for state in states)])
    finally:
        # An embedded interpreter is never finalised, and neither is one that aborts.
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()


def _end(runtime: RuntimeState, busy: bool) -> None:
    """Close the runtime or, if other threads are still inside it, only finish its tools."""
    if busy or any(context.engine.is_busy for context in runtime.contexts()):
        runtime.detach_all()
    else:
        runtime.close()


def _call(name: str) -> None:
    load_embedding().function(name, "void(*)(void)")()


def _renew_locks() -> None:
    global binding, _closing
    binding, _closing = threading.RLock(), threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
_CLOSE = ffi.callback("void(*)(void)", _close, onerror=lambda _type, error, _trace: abort(error))
