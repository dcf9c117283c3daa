"""One piece of queued work, and the record of a failure."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection
from types import MappingProxyType
from typing import TYPE_CHECKING

from pyoffload._device import caller, clocks
from pyoffload._device.heap import Allocation
from pyoffload._device.resource import InFlight, Resource, this_thread
from pyoffload._engine.items import MapItem
from pyoffload.errors import QueueError

if TYPE_CHECKING:
    from pyoffload._device.observers import Span
    from pyoffload._device.worker import Worker
    from pyoffload.rtl import NativeQueue

    Work = Callable[[NativeQueue | None], object]

# Ctrl-C may be delivered to another thread, and then only a wait that ends lets Python see it.
_SIGNAL_SECONDS = 0.1


class Failure:
    """What stopped a queue. The failed operation shares it with all that it made skip."""

    def __init__(self, cause: str, error: BaseException) -> None:
        self.cause = cause
        self.error = error
        self.reported = False
        self.spoilt: set[Resource] = set()
        """The allocations that those operations were to use."""

    def exception(self) -> QueueError:
        exception = QueueError(self.cause)
        exception.__cause__ = self.error
        return exception


class Operation(InFlight):
    """Queued work. It holds its resources, and `owner`, from its submission to its end.

    `work` gets the native queue if `on_device`, else None. With `after`, it is a wait.
    """

    clock: clocks.Clock = MappingProxyType({})

    def __init__(
        self,
        worker: Worker,
        what: str,
        resources: Collection[Resource] = (),
        work: Work | None = None,
        *,
        on_device: bool = False,
        after: Operation | None = None,
        span: Span | None = None,
        owner: object = None,
    ) -> None:
        super().__init__(resources)
        self.worker = worker
        self.what = what
        self.origin = caller.location()
        self.work = work
        self.on_device = on_device
        self.after = after
        self.span = span
        self.owner = owner
        self.issued = False
        """Handed to the native queue."""
        self.landed = False
        """Ended on the native queue, with `error`."""
        self.error: Exception | None = None
        self.failure: Failure | None = None
        self.time = 0.0
        self.read_clock: Callable[[], float] | None = None
        self.device_time: float | None = None
        self._latch = threading.Lock()
        self._latch.acquire()

    def __str__(self) -> str:
        return f"{self.what}, queued at {self.origin} on {self.worker},"

    def has_view_of(self, address: int, size: int) -> bool:
        return any(_overlap(view, address, size) for view in self._views())

    def allocations(self) -> list[Allocation]:
        """Return those that it holds, and those of its device that it has a view of."""
        found = [each for each in self.resources if type(each) is Allocation]
        for view in self._views():
            found += [
                each
                for each in list(self.worker.context.users)
                if type(each) is Allocation and _overlap(view, each.address, each.size)
            ]
        return found

    def _views(self) -> list[tuple[int, int]]:
        """Return the address and size of each array that it holds in place of the memory."""
        ranges = [each.viewed for each in self.resources if each.viewed]
        if isinstance(host := self.owner, MapItem):
            ranges.append((host.begin, host.size))
        return ranges

    def note_device_time(self) -> None:
        if read_clock := self.read_clock:
            self.read_clock = None
            self.device_time = read_clock()

    def forget_work(self) -> None:
        self.resources = ()
        self.work = self.after = self.span = self.owner = None

    def wait(self) -> None:
        self.await_end()

    def end(self) -> None:
        self.done = True
        self._latch.release()

    def await_issue(self) -> None:
        with self.worker.lock:
            self.worker.changed.wait_for(lambda: self.issued or self.done)

    def await_end(self, timeout: float | None = None) -> bool:
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        while not self.done and (left := deadline - time.monotonic()) > 0:
            if self._latch.acquire(timeout=min(left, _SIGNAL_SECONDS)):
                self._latch.release()
        if self.clock and self.done and this_thread.worker is None:
            clocks.note_wait(self.clock)
        return self.done


def _overlap(view: tuple[int, int], address: int, size: int) -> bool:
    begin, length = view
    return -length < begin - address < size
