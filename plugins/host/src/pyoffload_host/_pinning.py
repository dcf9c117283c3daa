"""Keeps locked host memory resident."""

from __future__ import annotations

import os
import threading
import warnings

from pyoffload.errors import OffloadWarning
from pyoffload_host._native import last_error, native
from pyoffload_host._system import PAGE

# The kernel keeps no count, and ranges share pages with each other and between devices.
_pinned: list[tuple[int, int]] = []
_lock = threading.Lock()


def pin(address: int, size: int) -> None:
    start, end = _pages(address, size)
    with _lock:
        error = last_error() if native().mlock(start, end - start) else None
        _pinned.append((start, end))
    if error:
        # Copies work all the same, so a limit that GPU drivers are exempt from is not an error.
        message = f"{size} locked bytes may still be paged out ({error.strerror}); raise ulimit -l"
        warnings.warn(message, OffloadWarning, stacklevel=2)


def unpin(address: int, size: int) -> None:
    start, end = _pages(address, size)
    with _lock:
        _pinned.remove((start, end))
        still_needed = sorted(other for other in _pinned if other[0] < end and start < other[1])
        for first, last in [*still_needed, (end, end)]:
            if start < first:
                native().munlock(start, first - start)
            start = max(start, last)


def _pages(address: int, size: int) -> tuple[int, int]:
    return address // PAGE * PAGE, -(-(address + size) // PAGE) * PAGE


def _forget_parents_pins() -> None:
    global _lock
    _lock = threading.Lock()
    _pinned.clear()


os.register_at_fork(after_in_child=_forget_parents_pins)
