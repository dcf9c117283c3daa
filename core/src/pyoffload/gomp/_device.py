"""One of the runtime's devices, as libgomp uses it."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from typing import TYPE_CHECKING, Any, cast

from pyoffload import __version__
from pyoffload._device.caller import Location
from pyoffload._engine.items import POINTER_SIZE
from pyoffload._native.ffi import address_of
from pyoffload._text import counted
from pyoffload.gomp import _abi, _constructs
from pyoffload.gomp._abi import ffi, plugin
from pyoffload.gomp._code import Code, Identity
from pyoffload.gomp._links import Links
from pyoffload.gomp._memory import Expected, Memory
from pyoffload.gomp._queues import AsyncQueue
from pyoffload.gomp._staging import LARGEST_SCALAR, Role, Scalars, role_of
from pyoffload.rtl import Feature, Launch

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from pyoffload._device.context import Context
    from pyoffload._device.state import DeviceState
    from pyoffload._device.worker import Worker
    from pyoffload._images.records import Image
    from pyoffload._observers.findings import Findings
    from pyoffload._observers.strict import StrictChecker
    from pyoffload.gomp._binary import Binary
    from pyoffload.gomp._session import Session
    from pyoffload.gomp._sites import Site
    from pyoffload.rtl import Direction

_MEMORY, _FREE_MEMORY, _NAME, _VENDOR, _DRIVER = 1, 2, 0x10001, 0x10002, 0x10003
_IN_ARRAY = -1
_ONCE = (1, 1, 1)
_engines: set[Any] = set()
"""Kept for good, since a thread in C may read the pointer at any time."""


class Device:
    """It opens at its first use. With `holds_queues`, no queue runs before it is needed."""

    def __init__(
        self, session: Session, state: DeviceState, number: int, holds_queues: bool
    ) -> None:
        self.state = state
        self.number = number
        self.type = _abi.type_of(state.device.arch)
        self.taken: dict[Binary, Image | None] = {}
        self.queues: list[AsyncQueue] = []
        self._session = session
        self._holds_queues = holds_queues
        self._lock = threading.RLock()
        self._opening = threading.Lock()
        self._context: Context | None = None
        self._queued = 0
        self._scalars = Scalars()
        self._texts: dict[int, Any] = {}

    @property
    def context(self) -> Context:
        return self._context or self.open()

    def open(self) -> Context:
        if self._context is None:
            with self._opening:
                self._context = self._context or self._open()
        return self._context

    def withdraw(self) -> None:
        plugin().pyoffload_gomp_publish(self.number, ffi.NULL)

    def load(self, binary: Binary) -> list[tuple[int, int]]:
        """Return the device range of each of its variables."""
        bias, ranges = self.code.copy_of(binary).bias, []
        for variable in binary.variables:
            place = bias + variable.offset
            ranges.append((place, place + variable.size))
            if not self._session.is_observed:
                continue
            if variable.is_link:
                self._links.declare(variable, place)
            else:
                name = binary.variable_at(binary.bias + variable.offset)
                self.memory.declare(Expected(variable.address, variable.size, 1, name), place)
        return ranges

    def unload(self, binary: Binary) -> None:
        if self._context is None or not self.code.has_copy(binary):
            return
        bias = self.code.copy_of(binary).bias
        for variable in binary.variables:
            self.memory.remove(bias + variable.offset)
            self._links.forget(bias + variable.offset)
        self.code.unload(binary)

    def allocate(self, size: int) -> int:
        self.retire()
        if not self._session.is_observed:
            engine = self.context.engine
            return int(engine.run(engine.lib.engine_allocate, 0, max(size, 1)))
        construct = _constructs.current()
        expected, starts = (
            (construct.take_expected(size), construct.starts()) if construct else (None, [])
        )
        block = self.memory.allocate(size, expected, starts)
        block.born = self._queued
        return block.begin

    def free(self, address: int) -> None:
        """A queued kernel may reach any memory, so the release waits for all that could."""
        engine = self.context.engine
        release: Callable[[], object] = functools.partial(
            engine.run, engine.lib.engine_free, address
        )
        if block := self.memory.remove(address):
            self._links.note_freed(block)
            release = functools.partial(self.memory.release, block)
        born = block.born if block else 0
        users = {queue for queue in self.queues if queue.is_busy and queue.latest > born}
        if not users:
            release()
            self._tell_if_idle()

        def passed(queue: AsyncQueue) -> None:
            with self._lock:
                users.remove(queue)
                is_last = not users
            if is_last:
                release()

        for queue in list(users):
            queue.afterwards(functools.partial(passed, queue))

    def copy(
        self,
        queue: AsyncQueue | None,
        target: int,
        source: int,
        size: int,
        way: Direction,
        record: Any,
    ) -> None:
        """`record` is the `struct construct` that this thread is in, or null."""
        construct = _constructs.current()
        if way == "to_device" and self._links.note_copy(target, source, construct):
            return
        address, host = (target, source) if way == "to_device" else (source, target)
        name = self.memory.name_at(address) or (construct.name_at(host) if construct else "")
        if queue is None:
            self.memory.copy(target, source, size, way, name)
        else:
            self._queue_copy(queue, address, host, size, way, name, role_of(record, host, size))

    def _queue_copy(
        self,
        queue: AsyncQueue,
        address: int,
        host: int,
        size: int,
        way: Direction,
        name: str,
        role: Role,
    ) -> None:
        staged = before = after = watched = None
        if way == "to_host" and size <= LARGEST_SCALAR:
            staged, after = self._scalars.receive(host, size, address)
        elif way == "to_device" and role != "data":
            staged, before = self._scalars.send(host, size, address * (role == "scalar"))
            before = None if role == "argument" else before
        # A scalar with no name is likely to be the compiler's.
        if self._holds_queues and (role == "data" or (role == "scalar" and name)):
            from pyoffload.gomp._races import QueuedCopy, watch

            where = construct.site.location if (construct := _constructs.current()) else Location()
            watched = QueuedCopy(host, size, name, way == "to_host", where, self._findings)
        ends = address, staged.address if staged else host
        with self._submitting(queue) as worker:
            if watched:
                watch.queued(watched)
                queue.call(functools.partial(watch.before, watched))
            if before or way == "to_host":
                queue.call(before)
            target, source = ends if way == "to_device" else ends[::-1]
            self.memory.copy(target, source, size, way, name, worker, staged)
            if after:
                queue.call(after)
            if watched:
                queue.call(functools.partial(watch.after, watched))

    def launch(
        self, queue: AsyncQueue | None, key: int, region: int, limit: int, count: int, array: int
    ) -> None:
        """`array` has `count` arguments on the host, or is on the device if that is negative."""
        binary = self._session.binary_with_region(region)
        kernel, construct = self.code.kernel(key, binary, region), _constructs.current()
        bias = self.code.copy_of(binary).bias
        if construct:
            construct.hand_over()
        if not self._session.is_observed:
            binary.record.shifts[self.number] = (bias - binary.bias) % (1 << 64)
        if count >= 0:
            arguments = ffi.unpack(ffi.cast("uintptr_t *", array), count) if count else []
        elif construct and not queue:  # A fault is explained by the pointers that were passed.
            arguments, count = self._read_words(array, construct.count), construct.count
        else:
            arguments = [array]

        def packed() -> Launch:
            values = region - binary.bias + bias, limit, count, *arguments
            return Launch("Pqq" + "P" * len(arguments), values, _ONCE, _ONCE)

        if queue:
            with self._submitting(queue) as worker:
                self.context.launch(kernel, packed(), (), worker)
        elif self._links and key == plugin().OPENMP_KERNEL and count >= 0:
            with self._links.in_place(arguments):
                self.context.launch(kernel, packed())
        else:
            self.context.launch(kernel, packed())

    def open_queue(self) -> AsyncQueue:
        queue = AsyncQueue(self.context, self._lock, is_held=self._holds_queues)
        self.queues = [*self.queues, queue]
        return queue

    def retire(self) -> None:
        for queue in self.queues:
            queue.retire()
        self._tell_if_idle()

    def get_property(self, number: int) -> int:
        device = self.state.device
        if number in (_MEMORY, _FREE_MEMORY):  # It is taken from the host's.
            self.retire()
            total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            return total - (number == _FREE_MEMORY) * self.context.heap.statistics("device").in_use
        texts = {
            _NAME: f"simulated {device.name}" if device.simulated else device.name,
            _VENDOR: "pyoffload",
            _DRIVER: f"pyoffload {__version__} ({device.rtl})",
        }
        if number not in texts:
            return 0
        return address_of(self._texts.setdefault(number, ffi.new("char[]", texts[number].encode())))

    def report_unawaited(self, sites: list[Site | None]) -> None:
        from pyoffload._observers.findings import Finding

        first, *rest = sites
        location, what = first or (Location(), "call")
        others = f", or for that of {counted(len(rest), 'later directive')}" if rest else ""
        self._findings.add(
            Finding(
                "never_awaited",
                "error",
                "",
                location,
                f"the program never waited for the work that this {what} queued on "
                f"{self.state}{others}",
                "add `acc wait` before its results are used, and before the program ends",
            )
        )

    def let_go(self) -> None:
        if self._context:
            self.memory.let_go()

    @property
    def _findings(self) -> Findings:
        """Only a strict device holds its queues."""
        return cast("StrictChecker", self.context.checker).findings

    def _open(self) -> Context:
        session, context = self._session, self.state.context()
        identity = Identity(self.type.number, self.number, len(session.devices))
        self.code = Code(
            self.state, context, session.state.plugins, identity, session.libgomp.path, self.taken
        )
        self.memory = Memory(context)
        self._links = Links(context, self.memory)
        if not session.is_observed and Feature.UNIFIED_MEMORY in context.backend.features:
            _engines.add(context.engine.pointer)
            plugin().pyoffload_gomp_publish(self.number, context.engine.pointer)
        return context

    @contextlib.contextmanager
    def _submitting(self, queue: AsyncQueue) -> Iterator[Worker]:
        queue.retire()
        construct = _constructs.current()
        with queue.submitting(construct.site if construct else None) as worker:
            plugin().pyoffload_gomp_set_busy(self.number, True)
            queue.latest = self._queued = self._queued + 1
            yield worker

    def _tell_if_idle(self) -> None:
        with self._lock:
            if not any(queue.is_busy for queue in self.queues):
                plugin().pyoffload_gomp_set_busy(self.number, False)
                self._scalars.forget()

    def _read_words(self, address: int, count: int) -> list[int]:
        words = ffi.new("uintptr_t[]", count)
        if count:
            self.context.backend.copy(
                address_of(words), address, count * POINTER_SIZE, "to_host", None
            )
        return list(words)
