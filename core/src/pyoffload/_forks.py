"""Keeps a forked child from inheriting a lock that one of its parent's other threads holds."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# The awaited thread may itself be waiting for the one that forks.
_LONGEST_DELAY = 10.0
_POLL_SECONDS = 0.0005

_busy: dict[object, int] = {}
"""The thread of each piece of work that a fork should wait for."""
_forking: set[int] = set()


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    """Make `os.fork` in other threads wait for this block, which imports or loads libraries.

    A child that is forked in the middle of either inherits the loader in a state it cannot use.
    """
    token, thread = object(), threading.get_ident()
    is_nested = thread in _busy.copy().values()
    try:
        _busy[token] = thread
        while _forking - {thread} and not is_nested:
            del _busy[token]
            time.sleep(_POLL_SECONDS)
            _busy[token] = thread
        yield
    finally:
        _busy.pop(token, None)


class cached_property(Generic[T]):
    """As in functools, whose version holds a lock for the whole class before Python 3.12."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __get__(self, instance: object, _owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._function.__name__, self._function(instance))
        return value


def _before_fork() -> None:
    thread, deadline = threading.get_ident(), time.monotonic() + _LONGEST_DELAY
    _forking.add(thread)
    while set(_busy.copy().values()) - {thread} and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _in_parent() -> None:
    _forking.discard(threading.get_ident())


def _in_child() -> None:
    _forking.clear()
    _busy.clear()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
