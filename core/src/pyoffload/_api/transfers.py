"""Python's copy and fill: checks both ends and picks the direction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyoffload._api.buffer import Buffer, memory_of
from pyoffload._api.host_arrays import host_item
from pyoffload._device.operation import Operation
from pyoffload._engine.items import FROM, MapItem
from pyoffload._native.ffi import memory_at
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.worker import Worker


def copy(context: Context, target: Any, source: Any, queue: Worker | None) -> None:
    to = _end(context, target, "target", FROM)
    from_ = _end(context, source, "source", 0)
    size = to.size
    if from_.size != size:
        raise ArgumentError(
            f"the target has {size} bytes and the source {from_.size}",
            remedy="slice the larger one, as in buffer[:size]",
        )
    owners = [memory_of(end)[0] for end in (to, from_) if isinstance(end, Buffer)]
    memory = [memory_of(end)[1] for end in (to, from_) if isinstance(end, Buffer)]
    if owners and context not in owners:
        raise ArgumentError(
            f"neither end of the copy is on {context.device}",
            remedy=f"call copy on {owners[0].device}",
        )
    if isinstance(to, MapItem):
        if isinstance(from_, MapItem):
            _copy_on_host(to, from_, queue)
        else:
            context.copy(to.begin, from_.address, size, "to_host", memory, to.name, queue, to)
    elif isinstance(from_, MapItem):
        context.copy(to.address, from_.begin, size, "to_device", memory, from_.name, queue, from_)
    elif owners[0] is not owners[1]:
        owners[0].copy_peer(to.address, owners[1], from_.address, size, memory, queue)
    elif abs(to.address - from_.address) < size:
        raise ArgumentError("the target and the source overlap", remedy="go through a third buffer")
    else:
        context.copy(to.address, from_.address, size, "on_device", memory, "", queue)


def fill(context: Context, target: Any, pattern: Any, queue: Worker | None) -> None:
    if not isinstance(target, Buffer) or target.device is not context.device:
        raise ArgumentError(
            f"the target of a fill must be a Buffer on {context.device}",
            remedy="for a mapped array, pass device.mapped(array)",
        )
    item = host_item(pattern, "pattern")
    if not item.size or target.size % item.size:
        raise ArgumentError(
            f"a pattern of {item.size} bytes does not divide a buffer of {target.size}",
            remedy="change the pattern's type, or slice the buffer",
        )
    data = bytes(memory_at(item.begin, item.size))
    context.fill(target.address, data, target.size, [memory_of(target)[1]], queue)


def _end(context: Context, value: Any, label: str, flags: int) -> Buffer | MapItem:
    if isinstance(value, Buffer):
        memory_of(value)[1].check()
        return value
    return host_item(value, label, flags, named=context.tools is not None)


def _copy_on_host(target: MapItem, source: MapItem, queue: Worker | None) -> None:
    def work(_native: object) -> None:
        memory_at(target.begin, target.size)[:] = memory_at(source.begin, source.size)

    if queue:
        queue.submit(Operation(queue, "the copy on the host", work=work))
    else:
        work(None)
