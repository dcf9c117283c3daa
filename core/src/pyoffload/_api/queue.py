"""Queues and events."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from pyoffload._debug import SYNC
from pyoffload._device import clocks
from pyoffload._device.operation import Failure, Operation
from pyoffload._device.resource import this_thread
from pyoffload._device.worker import Worker
from pyoffload._native.ffi import address_of
from pyoffload.errors import ArgumentError, QueueError, UnavailableError

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._device.context import Context
    from pyoffload.rtl import NativeQueue

_POLL_SECONDS = 0.001
"""How long `synchronize` asks the stream itself. Sleeping on an event adds about 0.1 ms."""


class Queue:
    """Runs work in order, while the caller goes on. Get one from `Device.queue`.

    After a failure the queue skips its work until `query` or `synchronize` has raised QueueError.
    Work that is queued after that runs.
    """

    def __init__(self, context: Context, handle: int | None = None) -> None:
        self._worker = Worker(context, None if handle is None else _wrapped(context, handle))
        self._lane = address_of(self._worker.lane)  # For the built-in `Kernel.launch`.
        context.engine.set_option("SEE_QUEUES", True)

    @property
    def device(self) -> Device:
        device: Device = self._worker.context.device
        return device

    @property
    def id(self) -> int:
        """The number by which errors and tools know this queue."""
        return self._worker.id

    @property
    def handle(self) -> int:
        """The driver's stream, such as a CUstream. It is valid until the queue is closed."""
        if handle := self._worker.share_native():
            return handle
        if self._worker.shared:  # A wrapped default stream.
            return 0
        raise UnavailableError(
            f"the queues of {self.device} have no native handle",
            remedy="order other libraries' work with call() or synchronize()",
        )

    def flush(self) -> None:
        """Return when the work so far is on the driver's stream, so that others' can follow it."""
        self._worker.check()
        if (last := self._worker.last) and this_thread.worker is not self._worker:
            last.await_issue()

    def call(self, function: Callable[..., object], /, *arguments: object) -> None:
        """Queue a call on the host. It runs on the queue's thread, and later work waits for it."""
        if not callable(function):
            raise ArgumentError(f"{function!r} is not callable", remedy="pass the function itself")
        what = f"the call of {getattr(function, '__qualname__', function)}"
        earlier = self._worker.clock

        def call(_native: object) -> None:
            clocks.note_wait(earlier)  # The function may tell another thread.
            function(*arguments)

        self._worker.submit(Operation(self._worker, what, work=call))

    def record(self) -> Event:
        """Return an event that happens when the work queued so far has ended."""
        return Event(self._worker.record())

    def wait(self, other: Event | Queue) -> None:
        """Make later work wait for an event, or for another queue's present work.

        It returns at once. `other` may belong to any device.
        """
        if not isinstance(other, Event | Queue):
            raise ArgumentError(f"cannot wait for {other!r}", remedy="pass an Event or a Queue")
        worker = self._worker
        worker.check()
        awaited = (other.record() if isinstance(other, Queue) else other)._operation  # noqa: SLF001
        _check_process(awaited.worker)
        on_device = awaited.worker.context is worker.context
        worker.submit(Operation(worker, "a wait", after=awaited, on_device=on_device))

    def query(self) -> bool:
        """Return whether all work has ended. It never blocks."""
        worker = self._worker
        worker.check()
        worker.poll_batch(0)
        with worker.lock:
            _raise_if(worker, worker.failure)
            if done := worker.last is None or worker.last.done:
                clocks.note_wait(worker.clock)
            return done

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for the work queued so far. Raise TimeoutError after `timeout` seconds."""
        worker = self._worker
        worker.check()
        if timeout is not None:
            _check_timeout(timeout)
        if worker.poll_batch(_POLL_SECONDS if timeout is None else min(timeout, _POLL_SECONDS)):
            return
        if worker.shared:
            worker.mark("the work of another library")
        synchronize(worker, timeout)

    def close(self) -> None:
        """Let the queued work finish, and raise if any failed. Events stay valid."""
        close(self._worker)

    def __enter__(self) -> Queue:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Queue {self.id} of {self.device}>"


class Event:
    """A point in a queue. Get one from `Queue.record`."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation

    def query(self) -> bool:
        """Return whether it has happened, without blocking. Raise if work before it failed."""
        operation = self._operation
        _check_process(operation.worker)
        if done := operation.done:
            clocks.note_wait(operation.clock)
        _raise_if(operation.worker, operation.failure)
        return done

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for it. Raise TimeoutError after `timeout` seconds."""
        if timeout is not None:
            _check_timeout(timeout)
        _await(self._operation, timeout)
        self.query()

    def seconds_since(self, earlier: Event) -> float:
        """Return the time between two events that have both happened.

        It is the device's own where both are of one device that has a clock, else the host's.
        """
        if not isinstance(earlier, Event):
            raise ArgumentError(f"{earlier!r} is no event", remedy="pass what record() returns")
        if not (earlier.query() and self.query()):
            raise QueueError("an event has not happened yet", remedy="synchronize it first")
        start, end = earlier._operation, self._operation
        one_clock = start.worker.context is end.worker.context
        if one_clock and start.device_time is not None and end.device_time is not None:
            return end.device_time - start.device_time
        return end.time - start.time


def state_of_queue(queue: Queue) -> Worker:
    """Return what the rest of the core works with."""
    return queue._worker  # noqa: SLF001


def worker_of(queue: Queue | None, context: Context) -> Worker | None:
    """Check the `queue` argument of an operation on `context`."""
    if queue is None:
        return None
    if not isinstance(queue, Queue):
        raise ArgumentError(f"queue is {queue!r}", remedy="pass what device.queue() returns")
    worker = state_of_queue(queue)
    worker.check()
    if worker.context is not context:
        raise ArgumentError(
            f"{worker} cannot do work of {context.device}",
            remedy="use a queue of that device, and order the two with queue.wait()",
        )
    return worker


def synchronize(worker: Worker, timeout: float | None = None) -> None:
    with worker.lock:
        worker.end_batch()
        last, failure = worker.last, worker.failure
        # Every thread that is waiting hears of a failure; one that comes later does not again.
        known = last and last.failure and last.failure.reported
    if SYNC.on:
        SYNC.log(f"synchronizing {worker}")
    if last:
        _await(last, timeout)
        clocks.note_wait(last.clock)
        failure = failure or (None if known else last.failure)
    _raise_if(worker, failure)


def close(worker: Worker) -> None:
    if not worker.inherited:
        worker.stop()
        clocks.note_wait(worker.clock)
        if this_thread.worker and worker.last:  # `stop` does not wait in a queued call.
            _await_if_possible(worker.last, None)
        _raise_if(worker, worker.failure)


def _wrapped(context: Context, handle: int) -> NativeQueue:
    if type(handle) is not int or not 0 <= handle < 1 << 64:
        raise ArgumentError(f"handle is {handle!r}", remedy="pass the stream's address as an int")
    if native := context.backend.wrap_queue(handle):
        return native
    raise UnavailableError(
        f"{context.device} cannot use another library's stream",
        remedy="make a queue of its own with device.queue()",
    )


def _await(operation: Operation, timeout: float | None) -> None:
    worker = operation.worker
    _check_process(worker)
    if not _await_if_possible(operation, timeout):
        through = "" if worker is this_thread.worker else f" through {worker}"
        raise QueueError(
            f"a call on {this_thread.worker} waits for its own queue{through}, and would never end",
            remedy="synchronize outside the queued call",
        )
    if not operation.done:
        raise TimeoutError(f"{worker} is still busy after {timeout} s")


def _await_if_possible(operation: Operation, timeout: float | None) -> bool:
    """Return False at once in a queued call that `operation` is itself waiting for."""
    if (own := this_thread.worker) is None:
        operation.await_end(timeout)
        return True
    # Announced first, so that of two calls that wait for each other at least one notices.
    own.awaiting = operation if timeout is None else None
    try:
        if possible := not own.holds_up(operation):
            operation.await_end(timeout)
        return possible
    finally:
        own.awaiting = None


def _check_timeout(timeout: float) -> None:
    with contextlib.suppress(TypeError):
        if not math.isnan(timeout):
            return
    raise ArgumentError(f"timeout is {timeout!r}", remedy="pass seconds, or None for no limit")


def _check_process(worker: Worker) -> None:
    if worker.inherited:
        raise worker.closed_error()


def _raise_if(worker: Worker, failure: Failure | None) -> None:
    if failure:
        worker.report(failure)
        raise failure.exception()
