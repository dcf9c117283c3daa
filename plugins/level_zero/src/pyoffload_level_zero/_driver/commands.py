"""Immediate command lists whose commands run in order."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from pyoffload.errors import BackendError
from pyoffload_level_zero._debug import SYNC
from pyoffload_level_zero._driver.api import ffi, structure, ze
from pyoffload_level_zero._driver.events import FOREVER, Event, EventPool
from pyoffload_level_zero._driver.hardware import Hardware

Append = Callable[[Any, Any, int, Any], None]
"""Appends one command, given the list, the event to signal, and the wait list's size and start."""

_GRACE_NANOSECONDS = 10_000_000_000


class _Command(NamedTuple):
    event: Event
    awaited: list[Event]
    append: Append
    """Kept because it owns memory, such as a fill pattern, that the driver may read late."""

    def release(self) -> None:
        for event in (self.event, *self.awaited):
            event.release()


class BlockingList:
    """For a driver without events: an append returns when its command has ended."""

    def __init__(self, hardware: Hardware, context: Any) -> None:
        self._handle = _create(hardware, context, ze.ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS)
        self._api = hardware.driver.api

    def run(self, append: Append) -> None:
        append(self._handle, ffi.NULL, 0, ffi.NULL)

    def close(self) -> None:
        self._api.call_if_offered("zeCommandListDestroy", self._handle)


class CommandList:
    """Each command signals an event and waits for that of the one before, on any driver.

    One thread submits and synchronizes; any may ask how far the commands have got.
    """

    def __init__(self, hardware: Hardware, context: Any, events: EventPool) -> None:
        self._handle = _create(hardware, context, ze.ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS)
        self._api = api = hardware.driver.api
        self._events = events
        self._lock = threading.Lock()
        self._pending: collections.deque[_Command] = collections.deque()
        self._waits_as_a_whole = api.exports("zeCommandListHostSynchronize")

    def retain_last(self) -> Event | None:
        """Return a reference to the event of the newest command, unless none is pending."""
        with self._lock:
            return self._pending[-1].event.retain() if self._pending else None

    def submit(self, append: Append, after: Event | None = None) -> None:
        """Add a command that follows the earlier ones, and `after` too."""
        self._retire(lambda event: event.ended)
        event = self._events.acquire()
        awaited = [e for e in (self.retain_last(), after and after.retain()) if e]
        command = _Command(event, awaited, append)
        handles = [e.handle for e in awaited]
        try:
            append(self._handle, event.handle, len(handles), handles or ffi.NULL)
        except BaseException:
            command.release()
            raise
        with self._lock:
            self._pending.append(command)

    def run(self, append: Append) -> None:
        self.submit(append)
        self.synchronize()

    def test(self) -> bool:
        """Return whether every command has ended, without blocking."""
        return self._retire(Event.is_signalled)

    def synchronize(self) -> None:
        """Wait for every command. Whatever happens, the events are released and none is left."""
        with self._lock:
            events = [command.event.retain() for command in self._pending]
        if not events:
            return
        try:
            self._wait(events)
        except BaseException:
            _settle(events)
            raise
        finally:
            self._retire(set(events).__contains__)
            for event in events:
                event.release()

    def close(self) -> None:
        try:
            self.synchronize()
        finally:
            self._api.call_if_offered("zeCommandListDestroy", self._handle)

    def _retire(self, has_ended: Callable[[Event], bool]) -> bool:
        """Release the oldest commands that have ended. Return whether that was all of them."""
        with self._lock:
            while self._pending and has_ended(self._pending[0].event):
                self._pending.popleft().release()
            return not self._pending

    def _wait(self, events: list[Event]) -> None:
        if self._waits_as_a_whole:
            if self._api.call_if_offered("zeCommandListHostSynchronize", self._handle, FOREVER):
                return
            self._waits_as_a_whole = False
        # Not only the last: a driver flushes a kernel's printf when its own event is waited for.
        for event in events:
            event.wait()


def _create(hardware: Hardware, context: Any, mode: int) -> Any:
    description = structure("ze_command_queue_desc_t", ordinal=hardware.compute_ordinal, mode=mode)
    return hardware.driver.api.create(
        "zeCommandListCreateImmediate", context, hardware.handle, description
    )


def _settle(events: list[Event]) -> None:
    """Let commands end after a failed wait, since the caller will now free their memory."""
    patience = _GRACE_NANOSECONDS
    for event in events:
        with contextlib.suppress(BackendError):
            if event.wait(patience):
                continue
            patience = 0
            event.retain()  # The command may yet signal it, so it is never used again.
        event.abandon()
        if SYNC.on:
            SYNC.log("gave up on a command that failed or did not end")
