"""Python's copy and fill: checks both ends and picks the direction."""

from __future__ import annotations

import array
import contextlib
import ctypes
from typing import TYPE_CHECKING, Any

from pyoffload._api.array import Array
from pyoffload._api.array_types import element_of
from pyoffload._api.buffer import Buffer
from pyoffload._api.exports import memory_of
from pyoffload._api.host_arrays import as_numpy, host_item
from pyoffload._api.tensors import buffer_of, hand_back
from pyoffload._device.operation import Operation
from pyoffload._engine.items import FROM, MapItem
from pyoffload._native.ffi import memory_at
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.worker import Worker


def copy(context: Context, target: Any, source: Any, queue: Worker | None) -> None:
    if isinstance(target, Array) or isinstance(source, Array):
        _check_layouts(target, source)
    to = _end(context, target, "target", FROM, queue)
    from_ = _end(context, source, "source", 0, queue)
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
            _copy_on_host(context, to, from_, queue)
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
    hand_back(memory, queue)


def fill(context: Context, target: Any, pattern: Any, queue: Worker | None) -> None:
    _check_pattern(target, pattern)
    buffer = buffer_of(target, "target", context, queue, written=True) or _viewed(context, target)
    if not buffer or buffer.device is not context.device:
        raise ArgumentError(
            f"the target of a fill must be a Buffer on {context.device}, an Array, or a contiguous "
            "and writable view of one",
            remedy="for a mapped array, pass device.mapped(array)",
        )
    item = host_item(pattern, "pattern")
    if not item.size or buffer.size % item.size:
        raise ArgumentError(
            f"a pattern of {item.size} bytes does not divide a buffer of {buffer.size}",
            remedy="change the pattern's type, or slice the buffer",
        )
    data = bytes(memory_at(item.begin, item.size))
    memory = [memory_of(buffer)[1]]
    context.fill(buffer.address, data, buffer.size, memory, queue)
    hand_back(memory, queue)


def _check_pattern(target: Any, pattern: Any) -> None:
    if type(pattern) in (int, float, bool):
        is_number = isinstance(target, Array) and target.dtype.kind in "iufc"
        dtype = target.dtype if is_number else "float32"
        raise ArgumentError(
            f"the pattern is the Python {type(pattern).__name__} {pattern}, whose size is unknown",
            remedy=f"give it a type, as in numpy.{dtype}({pattern})",
        )
    # Other libraries have their own names for types, and see a Buffer as bytes.
    held, given = map(_element if isinstance(target, Array) else element_of, (target, pattern))
    if held and given and held != given:
        raise ArgumentError(
            f"the target holds {held}, and the pattern {given}",
            remedy="convert the pattern, or pass a bytes object to have it repeated as it is",
        )


def _viewed(context: Context, view: Any) -> Buffer | None:
    """Return the device's own memory under a host array, such as a view of a shared buffer."""
    try:
        item = host_item(view, "target", FROM)
    except ArgumentError:  # Its remedies are for mapping.
        return None
    memory = context.heap.holder_of(item.begin, item.size)
    return Buffer(context, memory, item.begin, item.size, view) if memory else None


def _check_layouts(target: Any, source: Any) -> None:
    """A copy moves bytes, which would reinterpret or transpose an array in silence."""
    layouts = [_layout(_typed(end)) for end in (target, source)]
    if all(layouts) and layouts[0] != layouts[1]:
        raise ArgumentError(
            f"the target is {layouts[0]}, and the source {layouts[1]}",
            remedy="convert one of them, or copy the bytes as they are through array.buffer",
        )


def _layout(value: Any) -> str:
    if not (hasattr(value, "dtype") and hasattr(value, "shape")):
        return ""
    is_c_order = getattr(getattr(value, "flags", None), "c_contiguous", None)
    for method in "is_c_contiguous", "is_contiguous":  # As Numba and PyTorch say it.
        if is_c_order is None and hasattr(value, method):
            is_c_order = getattr(value, method)()
    return f"{tuple(value.shape)} of {_element(value)}{' not in C order' * (is_c_order is False)}"


def _element(value: Any) -> str:
    return str(getattr(_typed(value), "dtype", "")).removeprefix("torch.")


def _typed(value: Any) -> Any:
    """Give a dtype to the standard library's arrays of numbers. Bytes stand for any type."""
    if isinstance(value, array.array | ctypes.Array | ctypes._SimpleCData | memoryview):
        with contextlib.suppress(ValueError), memoryview(value) as view:  # It may be released.
            if view.format.lstrip("@=<>!Z") in set("?hHiIlLqQefd"):
                return as_numpy(value, "array")
    return value


def _end(
    context: Context, value: Any, label: str, flags: int, queue: Worker | None
) -> Buffer | MapItem:
    if buffer := buffer_of(value, label, context, queue, written=bool(flags)):
        memory_of(buffer)[1].check()
        return buffer
    return host_item(value, label, flags, named=context.tools is not None)


def _copy_on_host(context: Context, target: MapItem, source: MapItem, queue: Worker | None) -> None:
    def work(_native: object) -> None:
        memory_at(target.begin, target.size)[:] = memory_at(source.begin, source.size)

    if queue:
        queue.submit(Operation(queue, "the copy on the host", [context], work, owner=target))
    else:
        work(None)
