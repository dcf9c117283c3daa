"""The native queue: a command list, and a thread that reports the end of its commands."""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Callable

from pyoffload.errors import BackendError
from pyoffload.rtl import NativeQueue
from pyoffload_level_zero._driver.api import Api, NotOfferedError
from pyoffload_level_zero._driver.commands import Append, CommandList
from pyoffload_level_zero._driver.events import Event

Done = Callable[[Exception | None], None]

# The watcher wakes this often, to see whether its command was given up.
_SLICE_NANOSECONDS = 100_000_000


class Queue(NativeQueue):
    """Callbacks come from a thread of ours, since a driver's host function gets no error."""

    def __init__(self, api: Api, commands: CommandList, *, synchronous: bool) -> None:
        self._append_barrier = functools.partial(api.call, "zeCommandListAppendBarrier")
        self._commands = commands
        self._synchronous = synchronous
        self._changed = threading.Condition()
        self._watched: collections.deque[tuple[Event | None, Done]] = collections.deque()
        self._failure: BackendError | None = None
        self._closed = False
        self._watcher = threading.Thread(target=self._watch, name="level_zero queue", daemon=True)
        self._watcher.start()

    def submit(self, append: Append) -> None:
        self._commands.submit(append)
        if self._synchronous:
            self._commands.synchronize()

    def test(self) -> bool:
        if failure := self._failure:
            raise failure
        return self._commands.test()

    def synchronize(self) -> None:
        try:
            self._commands.synchronize()
        finally:
            with self._changed:
                self._changed.wait_for(lambda: not self._watched)
                failure, self._failure = self._failure, None
        if failure:
            raise failure

    def serialize(self, earlier: NativeQueue) -> None:
        assert isinstance(earlier, Queue)
        if event := earlier._commands.retain_last():  # noqa: SLF001
            try:
                self._commands.submit(self._append_barrier, after=event)
            except NotOfferedError:
                event.wait()
            finally:
                event.release()

    def callback(self, done: Done) -> None:
        with self._changed:
            self._watched.append((self._commands.retain_last(), done))
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._watcher.join()
        self._commands.close()

    def _watch(self) -> None:
        while self._has_more():
            self._report(*self._watched[0])
            with self._changed:
                self._watched.popleft()
                self._changed.notify_all()

    def _has_more(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._watched or self._closed)
            return bool(self._watched)

    def _report(self, event: Event | None, done: Done) -> None:
        if event:
            try:
                while not (self._failure or event.abandoned or event.wait(_SLICE_NANOSECONDS)):
                    pass
                if event.abandoned:
                    raise BackendError("the driver did not finish the command")
            except BackendError as error:
                self._failure = self._failure or error
            event.release()
        done(self._failure)
