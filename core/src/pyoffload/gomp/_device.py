"""One of the runtime's devices, as libgomp uses it."""

from __future__ import annotations

import functools
import os
import threading
from typing import TYPE_CHECKING, Any

from pyoffload import __version__
from pyoffload._engine.items import POINTER_SIZE
from pyoffload._native.ffi import address_of
from pyoffload.gomp import _abi, _constructs
from pyoffload.gomp._abi import ffi, plugin
from pyoffload.gomp._code import Code, Identity
from pyoffload.gomp._links import Links
from pyoffload.gomp._memory import Expected, Memory
from pyoffload.gomp._queued_work import QueuedWork, Transfer
from pyoffload.gomp._sites import Site
from pyoffload.gomp._staging import role_of
from pyoffload.rtl import Feature, Launch

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.state import DeviceState
    from pyoffload._images.records import Image
    from pyoffload.gomp._binary import Binary
    from pyoffload.gomp._queues import AsyncQueue
    from pyoffload.gomp._session import Session
    from pyoffload.rtl import Direction

_MEMORY, _FREE_MEMORY, _NAME, _VENDOR, _DRIVER = 1, 2, 0x10001, 0x10002, 0x10003
_ONCE = (1, 1, 1)


class Device:
    """It gets its `code`, `memory` and `queued` when it opens, which libgomp asks for first."""

    def __init__(
        self, session: Session, state: DeviceState, number: int, holds_queues: bool
    ) -> None:
        self.state = state
        self.number = number
        self.type = _abi.type_of(state.device.arch)
        self.taken: dict[Binary, Image | None] = {}
        self._session = session
        self._holds_queues = holds_queues
        self._opening = threading.Lock()
        self._context: Context | None = None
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
            if not self._session.is_observed:
                place = self.code.unread_pointer if variable.is_link else place
            elif variable.is_link:
                self._links.declare(variable, place)
            else:
                name = binary.variable_at(binary.bias + variable.offset)
                self.memory.declare(Expected(variable.address, variable.size, 1, name), place)
            ranges.append((place, place + variable.size))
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
        self.queued.retire()
        if self._session.is_observed:
            construct = _constructs.current()
            expected = construct.take_expected(size) if construct else None
            address = self.memory.allocate(size, expected, construct.starts() if construct else ())
        else:
            engine = self.context.engine
            address = engine.run(engine.lib.engine_allocate, 0, max(size, 1))
        self.queued.note_allocation(address)
        return address

    def free(self, address: int) -> None:
        if block := self.memory.remove(address):
            self._links.note_freed(block)
            self.queued.after_users(address, functools.partial(self.memory.release, block))
        else:
            engine = self.context.engine
            release = functools.partial(engine.run, engine.lib.engine_free, address)
            self.queued.after_users(address, release)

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
            transfer = Transfer(address, host, size, way, name, role_of(record, host, size))
            self.queued.copy(queue, self._site(), transfer)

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
            with self.queued.submitting(queue, self._site()) as worker:
                self.context.launch(kernel, packed(), (), worker)
        elif self._links and key == plugin().OPENMP_KERNEL and count >= 0:
            with self._links.in_place(arguments):
                self.context.launch(kernel, packed())
        else:
            self.context.launch(kernel, packed())

    def get_property(self, number: int) -> int:
        device = self.state.device
        if number in (_MEMORY, _FREE_MEMORY):  # It is taken from the host's.
            self.queued.retire()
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

    def let_go(self) -> None:
        if self._context:
            self.memory.let_go()

    def _open(self) -> Context:
        session, context = self._session, self.state.context()
        identity = Identity(self.type.number, self.number, len(session.devices))
        self.code = Code(
            self.state, context, session.state.plugins, identity, session.libgomp.path, self.taken
        )
        self.memory = Memory(context)
        self.queued = QueuedWork(context, self.memory, self.number, holds=self._holds_queues)
        self._links = Links(context, self.memory)
        if not session.is_observed and Feature.UNIFIED_MEMORY in context.backend.features:
            plugin().pyoffload_gomp_publish(self.number, context.engine.lend())
        return context

    def _site(self) -> Site | None:
        """Return where the call that this thread is in stands, if anything observes."""
        if construct := _constructs.current():
            return construct.site
        source = self._session.source
        return (
            Site(source.location(source.caller(0), True), "call")
            if self._session.is_observed
            else None
        )

    def _read_words(self, address: int, count: int) -> list[int]:
        words = ffi.new("uintptr_t[]", count)
        if count:
            self.context.backend.copy(
                address_of(words), address, count * POINTER_SIZE, "to_host", None
            )
        return list(words)
