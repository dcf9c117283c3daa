"""OpenACC's queues. Each is a queue of the device, which a strict run holds until it is needed."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._api.queue import Queue, state_of_queue
from pyoffload._device import clocks
from pyoffload.errors import OffloadError, QueueError

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.operation import Operation
    from pyoffload._device.worker import Worker
    from pyoffload.gomp._sites import Site

# A program that never waits is made to, so that the queued work takes bounded memory.
_MOST_RUNNING, _MOST_HELD = 1024, 16384


class _Abandoned(Exception):
    """Stops a queue whose program has ended."""


class _Gate:
    """Holds the work after it. Opening it opens the gates of all that this work follows."""

    def __init__(self, previous: _Gate | None) -> None:
        self.opened = threading.Event()
        self.previous = previous
        """That of the same queue."""
        self.followed: list[_Gate] = []
        self.is_followed = False
        """Another queue waits for the work so far, so later work needs a gate of its own."""
        self.sites: dict[Site | None, None] = {}

    def closed_gates(self) -> list[_Gate]:
        found: dict[_Gate, None] = {}
        pending = [self]
        while pending:
            if (gate := pending.pop()) not in found and not gate.opened.is_set():
                found[gate] = None
                pending += filter(None, [gate.previous, *gate.followed])
        return list(found)

    def open(self) -> None:
        for gate in self.closed_gates():
            gate.opened.set()
            gate.previous, gate.followed = None, []


class _Step(NamedTuple):
    operation: Operation
    site: Site | None
    afterwards: list[Callable[[], object]]


class AsyncQueue:
    """`lock` is shared by the queues of a device, since they follow each other."""

    def __init__(self, context: Context, lock: threading.RLock, *, is_held: bool) -> None:
        self._queue = Queue(context)
        self.worker: Worker = state_of_queue(self._queue)
        self.latest = 0
        """The device's count of queued work when this queue last got some."""
        self._lock = lock
        self._is_held = is_held
        self._gate: _Gate | None = None
        self._steps: deque[_Step] = deque()
        self._is_abandoned = False

    @property
    def is_busy(self) -> bool:
        """Whether it has work that has not been retired."""
        return bool(self._steps)

    @contextlib.contextmanager
    def submitting(self, site: Site | None) -> Iterator[Worker]:
        """Queue one copy or launch in the `with`."""
        if len(self._steps) >= (_MOST_HELD if self._is_held else _MOST_RUNNING):
            self._catch_up()
        with self._lock:
            if gate := self._closed_gate():
                gate.sites[site] = None
            yield self.worker
            self._note_step(site)

    def call(self, function: Callable[[], object] | None = None) -> None:
        """Stop the queue here if the program has ended by then, or else call on its thread."""
        self._queue.call(self._unless_abandoned, function)

    def afterwards(self, action: Callable[[], object]) -> None:
        """Call when the work so far has ended, on a thread of the program's.

        libgomp's callbacks change its counts without a lock, so the queue's thread would race.
        """
        with self._lock:
            if self._steps:
                self._steps[-1].afterwards.append(action)
                return
        action()

    def follow(self, other: AsyncQueue) -> None:
        with self._lock:
            if other is self or not other.is_busy:
                return
            if (theirs := other._gate) and (gate := self._closed_gate()):
                theirs.is_followed = True
                gate.followed.append(theirs)
            self._queue.wait(other._queue)
            self._note_step(None)

    def test(self) -> bool:
        """The test that sets held work going is false every time."""
        with self._lock:
            done = not self._steps or self._steps[-1].operation.done
            self._release()
        self.retire()
        return done

    def wait(self) -> None:
        with self._lock:
            self._release()
            last = self._steps[-1].operation if self._steps else None
        if last:
            last.await_end()
        self.retire()

    def retire(self) -> None:
        """Do what was left for after the work that has ended, or raise its failure."""
        while self._steps:
            with self._lock:
                if not self._steps or not self._steps[0].operation.done:
                    return
                operation, site, afterwards = self._steps.popleft()
            if (failure := operation.failure) and not isinstance(failure.error, _Abandoned):
                if failure.reported:  # The later work shares it.
                    continue
                self.worker.report(failure)
                if not isinstance(error := failure.error, OffloadError):
                    raise error
                raise site.blame(error) if site else error
            clocks.note_wait(operation.clock)
            for action in afterwards:
                action()

    def unawaited(self) -> list[Site | None]:
        """Return where the work that is still held was queued, oldest first."""
        gates, gate = [], self._gate
        while gate and not gate.opened.is_set():
            gates.append(gate)
            gate = gate.previous
        return [site for gate in reversed(gates) for site in gate.sites]

    def abandon(self) -> None:
        """Start nothing that is held, and no copy to the host, whose variables may be gone."""
        self._is_abandoned = True

    def close(self) -> None:
        try:
            self.wait()
        finally:
            with contextlib.suppress(QueueError):
                self._queue.close()

    def _closed_gate(self) -> _Gate | None:
        gate = self._gate
        if self._is_held and (gate is None or gate.opened.is_set() or gate.is_followed):
            gate = self._gate = _Gate(gate)
            self._queue.call(gate.opened.wait)
            self.call()
        return gate

    def _unless_abandoned(self, function: Callable[[], object] | None) -> None:
        if self._is_abandoned:
            raise _Abandoned
        if function:
            function()

    def _release(self) -> None:
        if self._gate:
            self._gate.open()

    def _note_step(self, site: Site | None) -> None:
        assert self.worker.last
        self._steps.append(_Step(self.worker.last, site, []))

    def _catch_up(self) -> None:
        with self._lock:
            self._release()
            middle = self._steps[len(self._steps) // 2].operation if self._steps else None
        if middle:
            middle.await_end()
        self.retire()
