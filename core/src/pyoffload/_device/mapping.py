"""Python's side of the engine's mapping table: its constructs, and handles on its entries."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload._debug import MAPPING_CHANGED
from pyoffload._device.heap import Memory
from pyoffload._device.resource import InFlight, call_all
from pyoffload._engine.engine import constant, ffi
from pyoffload._engine.items import POINTER_SIZE, MapItem, name_at

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.observers import TargetKind
    from pyoffload._device.worker import Worker


class Export(NamedTuple):
    """Keeps an object alive, and keeps it from being resized, while a device may use it."""

    source: object
    data: object


class Request(NamedTuple):
    """A construct of the Python API, as the engine's callbacks find it in `call.client`."""

    items: Sequence[MapItem]
    queue: Worker | None
    unmapped: list[MapEntry]


class MapEntry(Memory):
    """A pin on an entry, whose device copy lies at the host address plus `offset`.

    An entry gets one only when Python first meets it. It is closed when the entry is unmapped.
    """

    __slots__ = ("begin", "item", "native", "offset")

    def __init__(self, context: Context, native: Any, owner: object) -> None:
        self.native = native
        """Its `struct engine_entry`, which may be read until the release."""
        self.begin: int = native.begin
        self.offset = int(ffi.cast("intptr_t", native.offset))
        size, padding = native.end - self.begin, native.padding
        self.item = MapItem(native.base, self.begin, size, native.type, name_at(native.name), owner)
        super().__init__(context, "device", self.begin + self.offset - padding, size + padding)

    def __str__(self) -> str:
        return self.item.name or super().__str__()

    def attached_pointers(self) -> Iterator[int]:
        """Yield the host address of each pointer in it that was translated."""
        engine, at = self.context.engine, self.begin
        while at := engine.lib.engine_next_attachment(engine.pointer, self.native, at):
            yield at
            at += POINTER_SIZE

    def _give_back(self) -> None:
        self.context.engine.run(self.context.engine.lib.engine_unpin, self.native)


class MappingTable:
    def __init__(self, context: Context) -> None:
        self.by_object: dict[int, MapEntry] = {}
        """By the id of the Python object whose whole buffer it maps."""
        self.by_id: dict[int, MapEntry] = {}
        self._context = context
        self._engine = context.engine

    def perform(self, kind: TargetKind, items: Sequence[MapItem], queue: Worker | None) -> None:
        """Map, unmap or update. With a queue, the table changes now and the copies come later."""
        self._context.check()
        self._context.heap.release_dropped()
        if queue and kind == "exit_data":  # The queue needs a handle on whatever leaves.
            for item in items:
                self.find(item.begin, 1)
        request = Request(items, queue, [])
        call, client = self._engine.new_call(), ffi.new_handle(request)
        names = [_c_name(item.name) for item in items]
        array = ffi.new(
            _ITEMS, [(*item[:4], name) for item, name in zip(items, names, strict=True)]
        )
        call.client, call.queued, call.construct = client, bool(queue), constant(kind.upper())
        call.items, call.count = array, len(items)
        try:
            self._engine.lib.engine_perform(call)
            self._engine.check(call)
        finally:
            if request.unmapped:
                _close_in_turn(request)

    def associate(self, item: MapItem, address: int) -> None:
        """Map `item` for good onto device memory that exists. Repeating it is harmless."""
        name = _c_name(item.name)
        native = ffi.new(_ITEMS, [(*item[:4], name)])
        self._engine.run(self._engine.lib.engine_associate, native, address)

    def disassociate(self, begin: int) -> None:
        self._engine.run(self._engine.lib.engine_disassociate, begin)

    def holds(self, address: int) -> bool:
        return bool(self._engine.run(self._engine.lib.engine_translate, address))

    def find(self, begin: int, size: int) -> MapEntry | None:
        """Return the entry that holds a whole range. Size 0 asks where a pointer leads."""
        self._context.check()
        return InFlight((self._context,)).run(self._find, begin, size)

    def entries(self) -> Iterator[MapEntry]:
        """Yield the entries in order. Each is pinned for at least its turn."""
        engine, at, hold = self._engine, 0, InFlight((self._context,))
        try:
            self._context.users.add(hold)  # Not `hold.hold()`, which refuses a closing device.
            while native := engine.lib.engine_watch_next(engine.pointer, at):
                try:
                    at = native.end
                    yield self.entry_of(native)
                finally:
                    engine.run(engine.lib.engine_unpin, native)
        finally:
            hold.done = True
            hold.release()

    def entry_of(self, native: Any, owner: object = None) -> MapEntry:
        """Return the handle on an entry that the engine keeps for the moment."""
        if entry := self.by_id.get(native.id):
            return entry
        self._engine.lib.engine_watch(self._engine.pointer, native)
        return self._adopt(native, owner)

    def note_mapped(self, native: Any, owner: object) -> None:
        entry = self.entry_of(native, owner)
        if isinstance(owner, Export):
            self.by_object[id(owner.source)] = entry
        if MAPPING_CHANGED.on:
            MAPPING_CHANGED.log(f"mapped {entry.item} to {entry.begin + entry.offset:#x}")
        if checker := self._context.checker:
            checker.mapped(entry)
        entry.check_parent()

    def note_unmapped(self, id_: int, request: Request | None = None) -> None:
        if (entry := self.by_id.get(id_)) is None:
            return
        owner = entry.item.owner
        if isinstance(owner, Export) and self.by_object.get(id(owner.source)) is entry:
            self.by_object.pop(id(owner.source), None)
        if self.by_id.pop(id_, None) is None or entry.closed:
            return
        if MAPPING_CHANGED.on:
            MAPPING_CHANGED.log(f"unmapped {entry.item}")
        if checker := self._context.checker:
            checker.unmapped(entry)
        if not entry.native.permanent:
            entry.announce_deletion(entry.begin, entry.item.name)
        if request and request.queue:
            request.unmapped.append(entry)
        else:
            entry.close(wait=False)

    def clear(self) -> None:
        """Unmap all that is left, and free what a program allocated. The engine is closed."""
        steps = [functools.partial(self.note_unmapped, id_) for id_ in list(self.by_id)]
        call_all([*steps, functools.partial(self._engine.run, self._engine.lib.engine_clear)])

    def _find(self, begin: int, size: int) -> MapEntry | None:
        native = self._engine.run(self._engine.lib.engine_watch_range, begin, size)
        return self._adopt(native, None) if native else None

    def _adopt(self, native: Any, owner: object) -> MapEntry:
        """Return the one handle on an entry, given a pin that the caller has taken."""
        id_ = native.id
        if entry := self.by_id.get(id_):
            self._engine.run(self._engine.lib.engine_unpin, native)
            return entry
        new = MapEntry(self._context, native, owner)
        entry = self.by_id.setdefault(id_, new)
        if entry is not new:
            new.close(wait=False)
        elif not native.mapped:  # Another thread unmapped it before there was a handle to tell.
            self.note_unmapped(id_)
        return entry


def _close_in_turn(request: Request) -> None:
    assert request.queue
    try:
        for entry in request.unmapped:
            request.queue.context.note_use(
                f"the unmap of {entry}", entry.address, entry.size, "write", request.queue
            )
        # Earlier kernels may reach this memory through pointers that we never saw.
        request.queue.mark("unmap", request.unmapped)
    finally:
        call_all(functools.partial(entry.close, wait=False) for entry in request.unmapped)


_ITEMS = ffi.typeof("struct engine_item[]")


@functools.lru_cache(maxsize=4096)
def _c_name(name: str) -> Any:
    return ffi.new("char[]", os.fsencode(name))
