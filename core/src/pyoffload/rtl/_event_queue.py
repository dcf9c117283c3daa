"""The half of a native queue that is the same for every driver with streams and events."""

from __future__ import annotations

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from queue import SimpleQueue

from pyoffload.rtl._backend import NativeQueue


class DeviceEvents(ABC):
    """The events of one device, as integers. The queues of a backend share one of these."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0
        self._seconds = 0.0

    @abstractmethod
    def create(self, timed: bool) -> int:
        """Return a new event. Only a `timed` one is passed to `between`."""

    @abstractmethod
    def wait(self, event: int) -> None:
        """Block until an event has happened, and raise if the work before it failed."""

    @abstractmethod
    def between(self, start: int, end: int) -> float:
        """Return the seconds from one event to another, which are negative if `end` came first."""

    @abstractmethod
    def discard(self, event: int) -> None:
        """Destroy an event, which a stream may still be waiting for."""

    def close(self) -> None:
        last, self._last = self._last, 0
        if last:
            self.discard(last)

    def _time_of(self, event: int) -> float:
        """Take over an event, and return when it happened.

        A driver gives only intervals, with few digits, so each starts at the event read last.
        """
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


class EventQueue(NativeQueue):
    """Builds `callback`, `serialize` and `timestamp` on events.

    A thread of ours waits for each callback's event. A driver's own host functions would stall the
    stream, need the GIL on the driver's thread, and not be called at all after a fault.
    """

    def __init__(self, handle: int, events: DeviceEvents) -> None:
        self.handle = handle
        self._events = events
        self._pending: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._watcher: threading.Thread | None = None

    @abstractmethod
    def record(self, event: int) -> None:
        """Make an event happen once the work so far has ended."""

    @abstractmethod
    def follow(self, event: int) -> None:
        """Make later work wait for an event, without blocking."""

    def serialize(self, earlier: NativeQueue) -> None:
        assert isinstance(earlier, EventQueue)
        event = earlier._mark()  # noqa: SLF001
        try:
            self.follow(event)
        finally:
            self._events.discard(event)

    def callback(self, done: Callable[[Exception | None], None]) -> None:
        if self._watcher is None:
            watcher = threading.Thread(target=self._watch, name="event watcher", daemon=True)
            watcher.start()
            self._watcher = watcher
        self._pending.put(functools.partial(self._report, self._mark(), done))

    def timestamp(self) -> Callable[[], float]:
        return functools.partial(self._events._time_of, self._mark(timed=True))  # noqa: SLF001

    def close(self) -> None:
        """End the thread. A subclass calls this, and then destroys its stream."""
        watcher, self._watcher = self._watcher, None
        if watcher:
            self._pending.put(None)
            watcher.join()

    def _mark(self, *, timed: bool = False) -> int:
        event = self._events.create(timed)
        try:
            self.record(event)
        except BaseException:
            self._events.discard(event)
            raise
        return event

    def _watch(self) -> None:
        while report := self._pending.get():
            report()
            del report  # It holds the work's buffers.

    def _report(self, event: int, done: Callable[[Exception | None], None]) -> None:
        try:
            try:
                self._events.wait(event)
            finally:
                self._events.discard(event)
        except Exception as error:
            done(error)
        else:
            done(None)
