"""The half of a native queue that is the same for every driver with streams and events."""

from __future__ import annotations

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from queue import SimpleQueue

from pyoffload.rtl._backend import NativeQueue


class EventQueue(NativeQueue):
    """Builds `callback` and `serialize` on events.

    A thread of ours waits for each callback's event. A driver's own host functions would stall the
    stream, need the GIL on the driver's thread, and not be called at all after a fault.
    """

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self._pending: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._watcher: threading.Thread | None = None

    @abstractmethod
    def record(self) -> int:
        """Return a new event that follows the work so far."""

    @abstractmethod
    def follow(self, event: int) -> None:
        """Make later work wait for an event, without blocking."""

    @abstractmethod
    def wait(self, event: int) -> None:
        """Block until an event has happened, and raise if the work before it failed."""

    @abstractmethod
    def discard(self, event: int) -> None:
        """Destroy an event, which a stream may still be waiting for."""

    def serialize(self, earlier: NativeQueue) -> None:
        assert isinstance(earlier, EventQueue)
        event = earlier.record()
        try:
            self.follow(event)
        finally:
            earlier.discard(event)

    def callback(self, done: Callable[[Exception | None], None]) -> None:
        if self._watcher is None:
            watcher = threading.Thread(target=self._watch, name="event watcher", daemon=True)
            watcher.start()
            self._watcher = watcher
        self._pending.put(functools.partial(self._report, self.record(), done))

    def close(self) -> None:
        """End the thread. A subclass calls this, and then destroys its stream."""
        watcher, self._watcher = self._watcher, None
        if watcher:
            self._pending.put(None)
            watcher.join()

    def _watch(self) -> None:
        while report := self._pending.get():
            report()
            del report  # It holds the work's buffers.

    def _report(self, event: int, done: Callable[[Exception | None], None]) -> None:
        try:
            try:
                self.wait(event)
            finally:
                self.discard(event)
        except Exception as error:
            done(error)
        else:
            done(None)


class EventClock(ABC):
    """A device's time, for a driver that gives only the interval between two events.

    An interval has few digits, so each is taken from the event that was read last.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0
        self._seconds = 0.0

    @abstractmethod
    def wait(self, event: int) -> None:
        """Block until an event has happened."""

    @abstractmethod
    def between(self, start: int, end: int) -> float:
        """Return the seconds from one event to another, which are negative if `end` came first."""

    @abstractmethod
    def discard(self, event: int) -> None:
        """Destroy an event."""

    def read(self, event: int) -> float:
        """Take over an event, and return when it happened."""
        with self._lock:
            try:
                self.wait(event)
                if self._last:
                    self._seconds += self.between(self._last, event)
                self._last, event = event, self._last
            finally:
                if event:
                    self.discard(event)
            return self._seconds

    def close(self) -> None:
        last, self._last = self._last, 0
        if last:
            self.discard(last)
