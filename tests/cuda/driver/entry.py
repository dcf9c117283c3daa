"""Where library.c arrives: checks the caller's context, injects failures and keeps the record."""

import collections
import ctypes
import os
import threading
import traceback

from tests.cuda.driver import devices, memory, modules, streams  # noqa: F401 (they register)
from tests.cuda.driver.calls import FUNCTIONS, state
from tests.cuda.driver.machine import (
    INVALID_CONTEXT,
    NOT_INITIALIZED,
    NOT_SUPPORTED,
    Failure,
    handles,
    say,
    setting,
)

calls = collections.Counter()
failures = {}
"""The status to return, by a function's name and the number of its call, from 1."""
_IMPLIED = setting("IMPLIED_CONTEXT", "0") == "1"
_counting = threading.Lock()


def dispatch(name, context, words):
    name = name.decode()
    if state.gpus and os.getpid() != state.process and not name.startswith("cuGetError"):
        return NOT_INITIALIZED
    with _counting:
        calls[name] += 1
        injected = failures.pop((name, calls[name]), 0)
    if injected or not words:
        return injected
    try:
        if name not in FUNCTIONS:
            return NOT_SUPPORTED
        function, needs, masks = FUNCTIONS[name]
        if needs != "nothing" and not state.gpus:
            return NOT_INITIALIZED
        arguments = [words[index] & mask for index, mask in enumerate(masks)]
        if needs == "context":
            current = next((g.context for g in state.gpus if g.handle == context), None)
            if current is None and _IMPLIED:
                known = filter(None, map(handles.live.get, arguments))
                current = next((own for kind, own, _ in known if kind in ("stream", "event")), None)
            if current is None:
                handles.violations.append(f"{name} was called with no current context")
                return INVALID_CONTEXT
            if current.error:
                return current.error
            arguments.insert(0, current)
        function(*arguments)
    except Failure as failure:
        return failure.args[0]
    except BaseException:
        handles.violations.append(traceback.format_exc())
        say(handles.violations[-1])
        return 999
    return 0


def report():
    live = collections.Counter(kind for kind, _, _ in list(handles.live.values()))
    live["context"] = sum(gpu.references for gpu in state.gpus)
    return {"live": +live, "leaked": +handles.leaked, "violations": handles.violations}


def flag(name):
    return ctypes.c_bool.in_dll(_library, f"software_cuda_{name}")


_library = ctypes.CDLL(setting("LIBRARY", ""))
_callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_uint64, ctypes.POINTER(ctypes.c_uint64)
)(dispatch)
ctypes.c_void_p.in_dll(_library, "software_cuda_dispatch").value = ctypes.cast(
    _callback, ctypes.c_void_p
).value
for _item in filter(None, setting("FAIL", "").split(",")):
    _name, _number, _status = _item.split(":")
    failures[_name, int(_number)] = int(_status)
