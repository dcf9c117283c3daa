"""The work on all of one device's queues, and the memory that must outlive it."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import TYPE_CHECKING, NamedTuple, cast

from pyoffload._text import counted
from pyoffload.gomp._abi import plugin
from pyoffload.gomp._queues import AsyncQueue
from pyoffload.gomp._staging import LARGEST_SCALAR, Scalars

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from pyoffload._device.context import Context
    from pyoffload._device.worker import Worker
    from pyoffload._observers.findings import Findings
    from pyoffload._observers.strict import StrictChecker
    from pyoffload.gomp._memory import Memory
    from pyoffload.gomp._sites import Site
    from pyoffload.gomp._staging import Role
    from pyoffload.rtl import Direction


class Transfer(NamedTuple):
    address: int
    host: int
    size: int
    way: Direction
    name: str
    role: Role


class QueuedWork:
    """With `holds`, which needs a strict device, no queue runs before it is needed."""

    def __init__(self, context: Context, memory: Memory, number: int, *, holds: bool) -> None:
        self._context, self._memory, self._number, self._holds = context, memory, number, holds
        self._lock = threading.RLock()
        self._queues: list[AsyncQueue] = []
        self._submissions = 0
        self._births: dict[int, int] = {}
        """The count of submissions at each allocation that was made while a queue was busy."""
        self._scalars = Scalars()

    def open_queue(self) -> AsyncQueue:
        queue = AsyncQueue(self._context, self._lock, is_held=self._holds)
        with self._lock:
            self._queues = [*self._queues, queue]
        return queue

    def forget_queue(self, queue: AsyncQueue) -> None:
        with self._lock:
            self._queues = [other for other in self._queues if other is not queue]

    @contextlib.contextmanager
    def submitting(self, queue: AsyncQueue, site: Site | None) -> Iterator[Worker]:
        queue.retire()
        with queue.submitting(site) as worker:
            plugin().pyoffload_gomp_set_busy(self._number, True)
            queue.latest = self._submissions = self._submissions + 1
            yield worker

    def copy(self, queue: AsyncQueue, site: Site | None, transfer: Transfer) -> None:
        address, host, size, way, name, role = transfer
        staged = before = after = watched = None
        if way == "to_host" and size <= LARGEST_SCALAR:
            staged, after = self._scalars.receive(host, size, address)
        elif way == "to_device" and role != "data":
            staged, catch_up = self._scalars.send(host, size, address * (role == "scalar"))
            before = None if role == "argument" else catch_up
        # A scalar with no name is likely to be the compiler's.
        if self._holds and (role == "data" or (role == "scalar" and name)):
            from pyoffload.gomp._races import QueuedCopy, watch

            assert site
            watched = QueuedCopy(host, size, name, way == "to_host", site, self._findings)
        ends = address, staged.address if staged else host
        target, source = ends if way == "to_device" else ends[::-1]
        with self.submitting(queue, site) as worker:
            if watched:
                watch.queued(watched)
                queue.call(functools.partial(watch.before, watched))
            if before or way == "to_host":
                queue.call(before)
            self._memory.copy(target, source, size, way, name, worker, staged)
            if after:
                queue.call(after)
            if watched:
                queue.call(functools.partial(watch.after, watched))

    def note_allocation(self, address: int) -> None:
        with self._lock:
            if any(queue.is_busy for queue in self._queues):
                self._births[address] = self._submissions

    def after_users(self, address: int, release: Callable[[], object]) -> None:
        """Release an allocation after all work queued since it was made, which may reach it."""
        with self._lock:
            birth = self._births.pop(address, 0)
            users = {queue for queue in self._queues if queue.is_busy and queue.latest > birth}

        def passed(queue: AsyncQueue) -> None:
            with self._lock:
                users.remove(queue)
                is_last = not users
            if is_last:
                release()

        if not users:
            release()
        for queue in list(users):
            queue.afterwards(functools.partial(passed, queue))

    def retire(self) -> None:
        """Do what was left for after the work that has ended, or raise its failure."""
        for queue in self._queues:
            queue.retire()
        with self._lock:
            if not any(queue.is_busy for queue in self._queues):
                plugin().pyoffload_gomp_set_busy(self._number, False)
                self._births.clear()
                self._scalars.forget()

    def report_unawaited(self, sites: list[Site | None]) -> None:
        from pyoffload._observers.findings import Finding

        first, *rest = filter(None, sites)  # A strict device is observed, so each is known.
        others = f", or for that of {counted(len(rest), 'later directive')}" if rest else ""
        message = f"{first.function_only}the program never waited for the work that this "
        message += f"{first.what} queued on {self._context}{others}"
        remedy = "add `acc wait` before its results are used, and before the program ends"
        self._findings.add(Finding("never_awaited", "error", "", first.location, message, remedy))

    @property
    def _findings(self) -> Findings:
        return cast("StrictChecker", self._context.checker).findings
