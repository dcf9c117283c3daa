"""The inside of a queue: a thread that runs operations in order and keeps track of failure.

Device work goes to the backend's native queue without waiting, where there is one. Host calls and
waits for other devices run on this thread, which submits nothing after one until it has returned.
If it fails, the later work is dropped.
The thread exists only while there is work, and so does the native queue unless its handle is known.

Launches that C takes gather in a batch at the tail. While the thread has nothing to submit, they go
straight from their caller to the native queue, and the thread hears of them when the batch ends.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pyoffload._debug import SYNC
from pyoffload._device import clocks
from pyoffload._device.batch import Batch, new_lane
from pyoffload._device.operation import Failure, Operation
from pyoffload._device.resource import Resource, call_all, this_thread
from pyoffload._device.shared_stream import SharedStream
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload.errors import ClosedError
    from pyoffload.rtl import NativeQueue

_IDLE_SECONDS = 1.0
# A driver that has lost its device may never call back, so the native queue is asked as well.
_WATCH_SECONDS = 0.05

_ids = itertools.count(1)


class Worker(Resource):
    def __init__(self, context: Context, foreign: NativeQueue | None = None) -> None:
        self.context = context
        self.id = next(_ids)
        self.timeline = clocks.Timeline(self.id)
        self.clock: clocks.Clock = {}
        self.lock = threading.RLock()  # Taken directly: Ctrl-C can split a Condition's `with`.
        self.changed = threading.Condition(self.lock)
        self.last: Operation | None = None
        self.failure: Failure | None = None
        """Set from a failure until it is reported. Work queued meanwhile is skipped."""
        self.thread: threading.Thread | None = None
        self.awaiting: Operation | None = None
        """What the host call that is running here waits for, with no timeout."""
        self._waiting: deque[Operation] = deque()
        self._flying: deque[Operation] = deque()
        self.lane = new_lane(context)
        self._batch: Batch | None = None
        """The one that launches can still join. If it is issued, it is in neither line."""
        self.shared = SharedStream(context, foreign) if foreign else None
        self._native = foreign
        self._native_lock = threading.Lock()
        self._opening = threading.RLock()
        # No parent: an idle queue holds nothing, so the context does not keep it alive.
        super().__init__()

    def __str__(self) -> str:
        return f"queue {self.id} of {self.context.device}"

    def check(self) -> None:
        self.context.check()
        super().check()

    def closed_error(self) -> ClosedError:
        return self.context.closed_error() if self.context.was_reset else super().closed_error()

    def submit(self, operation: Operation) -> Operation:
        self.check()
        queued = False
        try:
            operation.hold()
            with self.lock:
                self.context.workers.add(self)
                self.check()
                if self.thread is None:
                    self.thread = self._new_thread()
                self.end_batch()
                if clocks.is_running:
                    awaited = operation.after.clock if operation.after else {}
                    self.clock = operation.clock = clocks.advanced(
                        self.clock, self.timeline, awaited
                    )
                operation.failure = self.failure
                self.changed.notify_all()
                self.last, queued = operation, True
                self._waiting.append(operation)
        finally:
            if not queued:
                operation.done = True
                operation.release()
        return operation

    def mark(self, what: str, resources: Sequence[Resource] = ()) -> Operation:
        """Queue an operation that does nothing, and ends when the earlier ones have."""
        return self.submit(Operation(self, what, [self.context, *resources], on_device=True))

    def record(self) -> Operation:
        """Queue a mark that also reads the device's clock, where there is one."""

        def stamp(native: NativeQueue | None) -> None:
            if native and Feature.TIMESTAMPS in self.context.backend.features:
                operation.read_clock = native.timestamp()

        operation = Operation(self, "an event", [self.context], stamp, on_device=True)
        return self.submit(operation)

    def open_batch(self, kernel: str) -> None:
        """Let C add launches to the queue, if it can. The first is of `kernel`."""
        self.check()
        ops = self.context.native_ops
        if not (ops and ops.wait) and Feature.QUEUES in self.context.backend.features:
            return  # Its native launch takes no stream.
        with self.lock:
            self.end_batch()
            if self.failure:
                return
            is_free = self.thread and not (self._waiting or self._native_lock.locked())
            batch = Batch(self, kernel, self._native.handle if is_free and self._native else 0)
            if batch.issued:
                self.check()
            else:
                self.submit(batch)
            self.lane.used = self.lane.count = 0  # First, should Ctrl-C keep it from opening.
            self.last = self._batch = batch
            batch.open(self.lane)

    def end_batch(self, only: Operation | None = None) -> None:
        """Let no more launches join the open batch, and have the thread see it to its end."""
        with self.lock:
            if (batch := self._batch) and only in (None, batch):
                batch.close(self.lane)
                self.changed.notify_all()
                self._batch = None
                if batch.issued:
                    self._waiting.append(batch)

    def poll_batch(self, seconds: float) -> bool:
        """Return whether the only work was an issued batch, which has now been seen to its end."""
        deadline = time.perf_counter() + seconds
        while True:
            with self.lock:  # While it is held, the thread has no use for the native queue.
                if not (batch := self._batch) or not batch.issued or self._flying:
                    return False
                if self._has_ended(batch):
                    self._batch, batch.done = None, True  # Ctrl-C cannot part these.
                    batch.end()
                    break
            if time.perf_counter() >= deadline:
                return False
        try:
            batch.release()
        finally:
            batch.forget_work()
        return True

    def share_native(self) -> int:
        """Return the native queue's handle, which is then valid until `stop`, or 0 for none."""
        self.check()
        with self._opening:
            if self.shared is None and (native := self._open_native()):
                if native.handle:
                    self.shared = SharedStream(self.context, native)
                    self.shared.check_parent()
                elif self.thread is None:
                    self._native = None
                    native.close()
        return self.shared.native.handle if self.shared else 0

    def precede(self, theirs: NativeQueue) -> None:
        """Make another library's stream wait for the work that has been issued here."""
        with self._native_lock, self.lock:
            self.end_batch()
            if self._native:
                theirs.serialize(self._native)

    def follow(self, theirs: NativeQueue) -> None:
        """Make later work wait for another library's stream. The native queue must be shared."""
        with self._native_lock, self.lock:
            self.end_batch()
            if self._native:
                self._native.serialize(theirs)

    def report(self, failure: Failure) -> None:
        """Note that the user has been told, which makes the queue usable again."""
        with self.lock:
            failure.reported = True
            if self.failure is failure:
                self.failure = None
                self._leave_if_idle()

    def stop(self) -> None:
        """Refuse new work, and wait for the rest."""
        if self.inherited:
            return
        with self.lock:
            self.closed = True
            thread = self.thread
            self.end_batch()
            self.changed.notify_all()
        if thread and this_thread.may_wait:
            if self.last:  # Ctrl-C in `join` can leave a thread marked as ended while it runs.
                self.last.await_end()
            thread.join()
        if self.thread is None:  # Otherwise it does this as it ends.
            self._close_native()

    def holds_up(self, awaited: Operation) -> bool:
        """Return whether `awaited` cannot end before the call that this queue is running."""
        pending, seen = [awaited], set()
        while pending:
            if (operation := pending.pop()).done or operation in seen:
                continue
            if (worker := operation.worker) is self:
                return True
            with worker.lock:
                line = [*worker._flying, *worker._waiting]  # noqa: SLF001
                if operation.done:
                    continue
                earlier = line[: line.index(operation) + 1]
                pending += filter(None, [worker.awaiting, *(each.after for each in earlier)])
            seen.update(earlier)
        return False

    def _has_ended(self, batch: Batch) -> bool:
        assert self._native
        count = self.lane.count
        try:
            if not self._native.test():
                return False
            batch.close(self.lane)
            if self.lane.count == count:  # Else another thread has launched meanwhile.
                self._native.synchronize()  # Only this makes CUDA write what kernels printed.
                return True
        except Exception as error:
            self._land(batch, error)
        self.end_batch()
        return False

    def _is_ahead(self) -> bool:
        """Whether the native queue has launches that are not yet among `_flying`."""
        with self.lock:
            first = self._waiting[0] if self._waiting else self._batch
            return bool(first and first.issued)

    def _new_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._serve, name=str(self), daemon=True)
        try:
            thread.start()
        except Exception as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # It broke into `start`.
                raise error.__context__ from None
            raise
        return thread

    def _leave_if_idle(self) -> None:
        if self.thread is None and self.failure is None:
            self.context.workers.discard(self)

    def _serve(self) -> None:
        this_thread.may_wait, this_thread.worker = False, self
        with self.lock:
            if self.thread is not threading.current_thread():
                return  # Ctrl-C interrupted the submit that started us.
        self.context.users.add(self)
        while True:
            while self._step():
                pass
            self._close_native()
            with self.lock:
                if not (self._waiting or self._batch):
                    self.context.users.discard(self)
                    self.thread = None
                    self._leave_if_idle()
                    break
        if self.closed:  # `stop` may have come just after the last look.
            self._close_native()
        if self.context.closed:
            call_all([self.context.release_if_unused, self.context.warn_of_failures])

    def _step(self) -> bool:
        """Start or retire one operation. Return False when it is time for the thread to end."""
        self._retire()
        with self.lock:
            if not self._waiting and not self._flying:
                self.changed.wait_for(lambda: self._waiting or self.closed, _IDLE_SECONDS)
                if not self._waiting:
                    self.end_batch()
                if not self._waiting:
                    return False
            operation = self._waiting[0] if self._waiting else None
        if operation:
            self._start(operation)
        else:
            self._await_landing(or_until=lambda: self._waiting)
        return True

    def _start(self, operation: Operation) -> None:
        # It stays first in line until it is under way, so that a failure marks it with the rest.
        error = None
        self.end_batch(operation)
        try:
            if not operation.failure and self._launch(operation):
                return
            self._drain()
            if not operation.failure:
                self._run(operation)
            elif operation.issued:
                self._abandon_native_work()
        except BaseException as raised:
            error = raised
            self._drain()
            self._abandon_native_work()
        if error and not operation.failure:
            self._fail(operation, error)
        self._finish(self._waiting)

    def _launch(self, operation: Operation) -> bool:
        """Hand an operation to the native queue without waiting, if it is one that can be."""
        if not operation.on_device or operation.span or not (native := self._open_native()):
            return False
        if awaited := operation.after:
            # Keep retiring meanwhile: the other queue may be waiting for that.
            while self._flying and not (awaited.issued or awaited.done):
                self._await_landing()
                self._retire()
            if operation.failure:
                return False
            awaited.await_issue()
        with self._native_lock:
            if operation.after and not self._serialize(native, operation.after):
                return False
            if operation.work:
                operation.work(native)
            native.callback(functools.partial(self._land, operation))
            with self.lock:
                self._flying.append(self._waiting.popleft())
                operation.issued = True
                self.changed.notify_all()
        return True

    def _serialize(self, native: NativeQueue, awaited: Operation) -> bool:
        """Let the device do a wait, if it would wait for exactly `awaited`."""
        other = awaited.worker
        if other is self or not other._native_lock.acquire(timeout=_WATCH_SECONDS):  # noqa: SLF001
            return False
        try:
            with other.lock:
                is_last = bool(other._flying) and other._flying[-1] is awaited  # noqa: SLF001
                is_last = is_last and not other._is_ahead()  # noqa: SLF001
            if not (is_last and other._native and not awaited.failure and not awaited.error):  # noqa: SLF001
                return False
            native.serialize(other._native)  # noqa: SLF001
            return True
        finally:
            other._native_lock.release()  # noqa: SLF001

    def _run(self, operation: Operation) -> None:
        if operation.after:
            operation.after.await_end()
            self._inherit_failure(operation)
        elif operation.work:
            native = self._open_native() if operation.on_device else None
            with operation.span or contextlib.nullcontext():
                with self._native_lock if native else contextlib.nullcontext():
                    operation.work(native)
                if native:
                    self._synchronize()
        operation.time = time.perf_counter()

    def _land(self, operation: Operation, error: Exception | None) -> None:
        """The driver's callback. It frees nothing; this queue's thread does."""
        with self.lock:
            if not operation.landed:
                operation.landed, operation.error = True, error
                operation.time = time.perf_counter()
                self.changed.notify_all()

    def _await_landing(self, or_until: Callable[[], object] = bool) -> None:
        first = self._flying[0]
        with self.lock:
            if self.changed.wait_for(lambda: first.landed or or_until(), _WATCH_SECONDS):
                return
        assert self._native
        try:
            with self._native_lock:
                self._native.test()
        except Exception as error:
            self._land(next((op for op in self._flying if not op.landed), first), error)

    def _drain(self) -> None:
        while self._flying:
            self._await_landing()
            self._retire()

    def _retire(self) -> None:
        while self._flying and (operation := self._flying[0]).landed:
            error = operation.error
            if operation.after:
                operation.after.await_end()
                self._inherit_failure(operation)
            if error or operation.failure or len(self._flying) == 1:
                try:
                    self._synchronize(unless=None if error or operation.failure else self._is_ahead)
                except Exception as raised:
                    error = error or raised
            if error and not operation.failure:
                self._fail(operation, error)
            self._finish(self._flying)
            if operation.failure and self._flying:
                self._abandon_native_work()  # The release may be what failed.
                while self._flying:
                    self._finish(self._flying)

    def _inherit_failure(self, operation: Operation) -> None:
        assert operation.after
        if (theirs := operation.after.failure) and not operation.failure:
            cause = f"{self} skipped the work after its wait at {operation.origin}, because "
            self._mark_failed(Failure(cause + theirs.cause, theirs.error))

    def _fail(self, operation: Operation, error: BaseException) -> None:
        self._mark_failed(Failure(f"{operation} failed: {type(error).__name__}: {error}", error))

    def _mark_failed(self, failure: Failure) -> None:
        if SYNC.on:
            SYNC.log(failure.cause)
        with self.lock:
            self.failure = failure
            self.end_batch()
            for operation in (*self._flying, *self._waiting):
                operation.failure = failure

    def _finish(self, line: deque[Operation]) -> None:
        """End the first operation of `line`, and release what it held."""
        operation = line[0]
        if operation.after:  # Even a skipped wait orders the work that comes after the failure.
            operation.after.await_end()
        if operation.failure:
            operation.failure.spoilt.update(operation.allocations())
        try:
            call_all([operation.note_device_time, operation.release])
        except BaseException as error:
            if not operation.failure:
                self._fail(operation, error)
        operation.forget_work()
        with self.lock:
            line.popleft().end()
            self.changed.notify_all()

    def _open_native(self) -> NativeQueue | None:
        backend = self.context.backend
        with self._opening:
            if self._native is None and Feature.QUEUES in backend.features:
                self._native = backend.create_queue()
            return self._native

    def _synchronize(self, unless: Callable[[], bool] | None = None) -> None:
        assert self._native
        with self._native_lock:
            if not (unless and unless()):
                self._native.synchronize()

    def _abandon_native_work(self) -> None:
        """Wait until the driver uses nothing any more. What went wrong is already known."""
        if self._native:
            with contextlib.suppress(Exception):
                self._synchronize()

    def _close_native(self) -> None:
        with self._opening, self._native_lock:
            if (self.shared and not self.closed) or self._is_ahead():
                return
            native, self._native = self._native, None
        try:
            if native:
                (self.shared or native).close()
        except Exception as error:
            with self.lock:
                if not self.failure:
                    self._mark_failed(Failure(f"closing {self} failed: {error}", error))
