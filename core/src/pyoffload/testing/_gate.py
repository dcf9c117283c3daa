"""Holds a queue still, so that a missing wait shows in every run of a test."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyoffload._api.queue import Queue


class Gate:
    """Keeps the work queued after it from starting until `open`, or the end of its `with`.

    A gate that stays shut for `timeout` seconds fails its queue, so that no test hangs.
    """

    def __init__(self, queue: Queue, timeout: float = 30.0) -> None:
        self._opened = threading.Event()
        queue.call(self._hold, timeout)

    def open(self) -> None:
        self._opened.set()

    def _hold(self, timeout: float) -> None:
        if not self._opened.wait(timeout):
            raise TimeoutError(
                f"the gate stayed shut for {timeout} s; is the test waiting for work behind it?"
            )

    def __enter__(self) -> Gate:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.open()
