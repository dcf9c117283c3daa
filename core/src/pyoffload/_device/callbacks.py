"""Answers the engine's callbacks, by way of the device's Context. engine.h describes each."""

from __future__ import annotations

import contextlib
import threading
import warnings
from typing import TYPE_CHECKING, Any

from pyoffload._debug import ALLOC, DUMP_TABLE, EMPTY_MAPPING, MAPPING, MAPPING_EXISTS
from pyoffload._device.resource import call_all
from pyoffload._engine import faults
from pyoffload._engine.engine import KINDS, constant, ffi
from pyoffload._engine.items import ATTACH, FIRSTPRIVATE, LITERAL, WHOLE, MapItem, name_at
from pyoffload._text import byte_size
from pyoffload.errors import BackendError, OffloadWarning, OutOfMemoryError, UnavailableError
from pyoffload.rtl import Launch

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.mapping import Request
    from pyoffload._device.observers import DataOpKind, TargetKind
    from pyoffload.rtl import Direction, NativeQueue

_DIRECTIONS: tuple[Direction, ...] = ("to_device", "to_host", "on_device")
_ACTIONS: tuple[DataOpKind, ...] = ("alloc", "delete", "associate", "disassociate")
_STEPS: tuple[DataOpKind, ...] = ("to_device", "to_host", "alloc", "delete")
_CONSTRUCTS: tuple[TargetKind, ...] = ("target", "enter_data", "exit_data", "update")
_UNOBSERVED = contextlib.nullcontext()
_NOT_IN_TABLE = LITERAL | FIRSTPRIVATE | WHOLE
_ENTERING = constant("TARGET"), constant("ENTER_DATA")


class _Refusal(threading.local):
    cause = ""
    """What the backend said when it last had no memory for this thread."""


_refusal = _Refusal()


class Callbacks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._streams: dict[int, NativeQueue] = {}
        """The native queues that constructs run on, by the number that the engine has for each."""

    def reserve(self, _call: Any, kind: int, size: int, address: Any) -> int:
        try:
            address[0] = self._context.backend.allocate(size, KINDS[kind])
        except OutOfMemoryError as error:
            _refusal.cause = error.cause
            self._context.heap.release_dropped()
            return constant("NO_MEMORY")
        return 0

    def unreserve(self, _call: Any, kind: int, address: int) -> None:
        self._context.backend.free(address, KINDS[kind])

    def memory(self, _call: Any, action: int, memory: Any) -> None:
        context, kind, name = self._context, _ACTIONS[action], name_at(memory.name)
        if kind == "alloc":
            context.heap.take(memory, name)
            return
        if kind == "delete" and ALLOC.on:
            ALLOC.log(f"freeing {name or 'memory'} at {memory.address:#x} on {context}")
        span = context.data_op(kind, memory.host, memory.address, memory.size, name)
        with span or _UNOBSERVED:
            if kind == "delete":
                context.engine.run(context.engine.lib.engine_give, memory)

    def steps(self, _call: Any, steps: Any, count: int) -> None:
        if tools := self._context.tools:
            listed = [
                (_STEPS[step.kind], name_at(step.name), step.size, step.began, step.ended)
                for step in steps[0:count]
            ]
            tools.steps(self._context.device, listed)

    def copy(
        self, call: Any, target: int, source: int, size: int, way: int, item: Any, entry: Any
    ) -> None:
        context, direction = self._context, _DIRECTIONS[way]
        name = (item and name_at(item.name)) or (entry and name_at(entry.name)) or ""
        if call.queued:
            request = _request_of(call)
            memory, owner = [context.table.entry_of(entry)], request.items[item - call.items]
            context.copy(target, source, size, direction, memory, name, request.queue, owner)
        else:
            stream = self._streams.get(call.stream)
            context.copy_now(target, source, size, direction, name, stream)

    def launch(self, call: Any) -> None:
        context, record = self._context, call.launch
        types, values = ffi.string(record.types).decode(), ffi.unpack(call.words, record.count)
        if "s" in types:
            for index in (i for i, code in enumerate(types) if code == "s"):
                values[index] = bytes(ffi.buffer(record.values[index], record.sizes[index]))
        launch = Launch(
            types,
            values,
            tuple(ffi.unpack(record.groups, 3)),
            tuple(ffi.unpack(record.group_size, 3)),
            record.group_memory,
            record.trip_count,
        )
        context.launch_now(context.kernels[call.kernel.key], launch, self._streams.get(call.stream))

    def open_stream(self, call: Any) -> None:
        queue, ops = self._context.backend.create_queue(), self._context.native_ops
        # A queue from before NativeOps may have a `handle` that means something else.
        number = queue.handle if ops else id(queue)
        if not number:
            queue.close()
            raise BackendError(
                f"{self._context} has a native wait, but its queues have no handle",
                remedy="update the plugin",
            )
        self._streams[number] = queue
        call.stream = number

    def wait(self, call: Any) -> None:
        self._streams[call.stream].synchronize()

    def close_streams(self) -> None:
        streams, self._streams = self._streams, {}
        call_all(stream.close for stream in streams.values())

    def matched(self, call: Any) -> None:
        context, table = self._context, self._context.table
        natives = [item for item in call.items[0 : call.count] if not item.type & _NOT_IN_TABLE]
        items = list(map(MapItem.of, natives))
        addresses = [_device_address(item) for item in natives]
        if context.checker:
            found = [table.entry_of(item.entry) if item.entry else None for item in natives]
            context.checker.matched(_CONSTRUCTS[call.construct], items, found)
        if context.tools and items:
            context.tools.target_map(context.device, zip(items, addresses, strict=True))
        if MAPPING.on or EMPTY_MAPPING.on or MAPPING_EXISTS.on:
            for item, native, address in zip(items, natives, addresses, strict=True):
                self._log_match(item, native.entry, address, call.construct in _ENTERING)
        for entry in table.entries() if DUMP_TABLE.on else ():
            count, holds = entry.native.counts
            DUMP_TABLE.log(str(entry.item), level=2, count=count, holds=holds)

    def mapped(self, call: Any, entry: Any, item: Any) -> None:
        owner = _request_of(call).items[item - call.items].owner if call.client and item else None
        self._context.table.note_mapped(entry, owner)

    def leaving(self, _call: Any, id_: int) -> None:
        context = self._context
        if (context.workers or context.checker) and (entry := context.table.by_id.get(id_)):
            entry.wait_for_operations()
            if context.checker:
                context.checker.synchronized(entry)

    def unmapped(self, call: Any, id_: int) -> None:
        self._context.table.note_unmapped(id_, _request_of(call) if call.client else None)

    def ignored(self, call: Any) -> None:
        message = f"ignoring an item: {self.error_of(call.fault)}"
        warnings.warn(message, OffloadWarning, stacklevel=1)

    def waiting(self, _call: Any) -> None:
        """Coming to Python is enough: a pending Ctrl-C is raised here."""

    def idle(self, _call: Any) -> None:
        self._context.finish_closing()

    def error_of(self, fault: Any) -> BaseException:
        context, status = self._context, faults.status_of(fault)
        if status == "CLOSED":
            return context.closed_error()
        if status == "NATIVE_FAILED":
            return context.native_error(fault.detail)
        if status == "NO_SUCH_KIND":
            offered = ", ".join(context.memory_kinds)
            return UnavailableError(
                f"{context} has no {KINDS[fault.detail]} memory", remedy=f"it has {offered}"
            )
        if status == "NO_MEMORY":
            item, kind = faults.range_of(fault.item), KINDS[fault.detail]
            in_use = byte_size(context.heap.statistics(kind).in_use)
            return OutOfMemoryError(
                f"{context} has no room for {byte_size(item.size)} of {kind} memory"
                f"{f' for {item}' if item.begin else ''}, with {in_use} in use and its pools "
                f"emptied ({_refusal.cause})",
                remedy="close buffers or unmap arrays, or work in smaller pieces",
            )
        return faults.table_error(fault, context)

    def _log_match(self, item: MapItem, entry: Any, address: int, enters: bool) -> None:
        if not entry:
            EMPTY_MAPPING.log(f"{item} has no counterpart on {self._context}")
            return
        if enters and not item.flags & ATTACH and (entry.permanent or sum(entry.counts) > 1):
            MAPPING_EXISTS.log(f"{item} is already mapped", count=entry.counts[0] - 1)
        MAPPING.log(f"{item} is at {address:#x}")


def _request_of(call: Any) -> Request:
    request: Request = ffi.from_handle(call.client)
    return request


def _device_address(item: Any) -> int:
    return int(ffi.cast("uintptr_t", item.begin + item.entry.offset)) if item.entry else 0
