"""A device's pool of events."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

from pyoffload_level_zero._driver.api import Api, NotOfferedError, check, ffi, structure, ze

_EVENTS_PER_POOL = 64
FOREVER = 2**64 - 1


class Event:
    """Marks the end of one command.

    Resetting it would strand whatever still waits for it, so each waiter holds a reference and
    it goes back to the pool with the last.
    """

    def __init__(self, pool: EventPool, handle: Any) -> None:
        self.handle = handle
        self.ended = False
        """Whether it has been seen signalled."""
        self.abandoned = False
        self._pool = pool
        self._references = 1

    def is_signalled(self) -> bool:
        return self._ask("zeEventQueryStatus")

    def wait(self, nanoseconds: int = FOREVER) -> bool:
        return self._ask("zeEventHostSynchronize", nanoseconds)

    def retain(self) -> Event:
        with self._pool.lock:
            self._references += 1
        return self

    def release(self) -> None:
        with self._pool.lock:
            self._references -= 1
            if not self._references:
                self._pool.spent.append(self)

    def abandon(self) -> None:
        """Give up on the command, and wake its waiters."""
        self.abandoned = True
        self._pool.api.result("zeEventHostSignal", self.handle)

    def _ask(self, function: str, *arguments: object) -> bool:
        result = self._pool.api.result(function, self.handle, *arguments)
        if result == ze.ZE_RESULT_NOT_READY:
            return False
        check(function, result)
        self.ended = True
        return True


class EventPool:
    """Grows by one driver pool at a time, and never shrinks."""

    def __init__(self, api: Api, context: Any, device: Any) -> None:
        self.api = api
        self.lock = threading.Lock()
        self.spent: list[Event] = []
        self._context = context
        self._device = device
        self._pools: list[Any] = []
        self._handles: list[Any] = []

    def is_offered(self) -> bool:
        """Return whether the driver has events, by trying each call on one."""
        try:
            event = self.acquire()
            event.is_signalled()
            event.wait(0)
            self.api.call("zeEventHostReset", event.handle)
        except NotOfferedError:
            return False
        event.release()
        return True

    def acquire(self) -> Event:
        """Return an event that is not signalled, with one reference."""
        with self.lock:
            if not self.spent:
                return Event(self, self._create())
            handle = self.spent.pop().handle
            self.api.call("zeEventHostReset", handle)
            return Event(self, handle)

    def close(self) -> None:
        with contextlib.ExitStack() as steps:
            for pool in self._pools:
                steps.callback(self.api.call_if_offered, "zeEventPoolDestroy", pool)
            for handle in self._handles:
                steps.callback(self.api.call_if_offered, "zeEventDestroy", handle)

    def _create(self) -> Any:
        pool, index = divmod(len(self._handles), _EVENTS_PER_POOL)
        if pool == len(self._pools):
            description = structure(
                "ze_event_pool_desc_t",
                flags=ze.ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                count=_EVENTS_PER_POOL,
            )
            devices = ffi.new("void *[]", [self._device])
            self._pools.append(
                self.api.create("zeEventPoolCreate", self._context, description, 1, devices)
            )
        scope = ze.ZE_EVENT_SCOPE_FLAG_HOST
        description = structure("ze_event_desc_t", index=index, signal=scope, wait=scope)
        self._handles.append(self.api.create("zeEventCreate", self._pools[pool], description))
        return self._handles[-1]
