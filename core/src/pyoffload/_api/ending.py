"""What must happen as the process ends, even in a worker of `multiprocessing`."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable

from pyoffload._device.resource import call_all

_steps: list[Callable[[], object]] = []
# Before multiprocessing closes its queues, which queued calls may still write to.
_PRIORITY = 100


def at_exit(step: Callable[[], object]) -> None:
    """Call `step` at exit, before those that were given earlier. It may be called twice."""
    _steps.append(step)
    atexit.register(step)


def watch_worker() -> None:
    """A forked worker leaves by `os._exit`, and runs only its own kind of finalizer."""
    if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
        _add_finalizer(os.getpid())


@functools.cache
def _add_finalizer(_process: int) -> None:
    from multiprocessing.util import Finalize

    Finalize(None, _end_worker, exitpriority=_PRIORITY)


def _end_worker() -> None:
    if _other_threads():  # They may still offload, and the worker waits for them only later.
        threading.Thread(target=_finish, name="pyoffload exit").start()
    else:
        _finish()


def _finish() -> None:
    while threads := _other_threads():
        threads[0].join()
    call_all(reversed(_steps))


def _other_threads() -> list[threading.Thread]:
    own = threading.current_thread(), threading.main_thread()
    return [t for t in threading.enumerate() if t.is_alive() and not t.daemon and t not in own]
