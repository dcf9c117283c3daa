"""Borrows another library's GPU memory for one launch, copy or fill, in its streams' order."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pyoffload._api import dlpack
from pyoffload._api.array import Array
from pyoffload._api.buffer import Buffer
from pyoffload._api.exports import Loan
from pyoffload._api.host_arrays import check_tensor, described, place_of, shared_tensor
from pyoffload._device.resource import Resource, this_thread
from pyoffload._native.ffi import ffi
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.worker import Worker

_PER_THREAD = 2
"""The calling thread's default stream, which no queue can wrap."""


def buffer_of(
    value: Any, label: str, context: Context, queue: Worker | None, *, written: bool = False
) -> Buffer | None:
    """Return the device memory that `value` stands for, or None if it is not such.

    Work on `queue`, or with none the caller's, then follows the owner's. Call `hand_back` after.
    """
    if isinstance(value, Buffer | Array):
        return value.buffer if isinstance(value, Array) else value
    place = place_of(value, label)
    loan = _by_dlpack(value, place, label, context, queue) if place else None
    interface = None if loan else getattr(value, "__cuda_array_interface__", None)
    # Numba's managed arrays are NumPy's too, and so tell DLPack that they are on the host.
    if interface and (not place or context.backend.owns(interface["data"][0] or 0)):
        loan = _by_interface(value, interface, label, context, queue)
    if loan is None:
        return None
    check_tensor(loan.tensor, value, label, written)
    return Buffer(context, loan, loan.tensor.address, loan.tensor.size, loan)


def hand_back(memory: Iterable[Resource], queue: Worker | None) -> None:
    """Make the owners' streams wait for the work that was just queued, where a protocol asks."""
    streams = {each.stream for each in memory if isinstance(each, Loan) and each.stream}
    # In a queued call, the work lies behind the caller.
    if not (streams and queue and (last := queue.last)) or this_thread.worker is queue:
        return
    last.await_issue()
    for stream in streams:
        if stream != _PER_THREAD and (theirs := queue.context.backend.wrap_queue(stream)):
            with contextlib.closing(theirs):
                queue.precede(theirs)
        else:
            last.await_end()


def _by_dlpack(
    value: Any, place: tuple[int, int], label: str, context: Context, queue: Worker | None
) -> Loan | None:
    own = context.backend.dlpack_device
    is_managed = place[0] == dlpack.CUDA_MANAGED
    is_here = place == own or (is_managed and own and own[0] == dlpack.CUDA)
    is_numpys = hasattr(value, "__array_interface__")  # It knows no streams.
    if place[0] in dlpack.HOST_TYPES or (is_managed and (is_numpys or not is_here)):
        return None
    if not is_here:
        raise _elsewhere(value, label, f"on {dlpack.device_name(place)}", context)
    if queue and (stream := queue.share_native()):
        if (place[0], stream) == (dlpack.ROCM, 1):  # DLPack calls ROCm's default stream 0.
            stream = 0
        return Loan(shared_tensor(value, label, stream))
    with context.waiting_stream() as native:  # The owner makes it wait for the tensor.
        loan = Loan(shared_tensor(value, label, native.handle))
        native.synchronize()
    return loan


def _by_interface(
    value: Any, interface: Mapping[str, Any], label: str, context: Context, queue: Worker | None
) -> Loan:
    import numpy

    backend, (address, is_read_only) = context.backend, interface["data"]
    shape, step = interface["shape"], numpy.dtype(interface["typestr"]).itemsize
    size, stream = math.prod(shape) * step, interface.get("stream")
    is_cuda = backend.dlpack_device and backend.dlpack_device[0] == dlpack.CUDA
    if not is_cuda or (size and not backend.owns(address)):
        raise _elsewhere(value, label, "in the memory of another CUDA device", context)
    if interface.get("mask") is not None or stream == 0:
        fault = "has a mask" if stream != 0 else "gives the stream 0, which is ambiguous"
        raise ArgumentError(f"{described(value, label)} {fault}", remedy="pass a plain array")
    if stream:
        _follow(stream, context, queue)
    is_dense = dlpack.is_dense(shape, interface.get("strides"), step)
    return Loan(dlpack.Tensor(address or 0, size, is_dense, is_read_only, value), stream)


def _follow(stream: int, context: Context, queue: Worker | None) -> None:
    if stream != _PER_THREAD and (theirs := context.backend.wrap_queue(stream)):
        with contextlib.closing(theirs):
            if queue and queue.share_native():
                queue.follow(theirs)
            else:
                theirs.synchronize()
    elif (ops := context.native_ops) and ops.wait:
        if status := ffi.cast("int (*)(uintptr_t, uintptr_t)", ops.wait)(ops.state, stream):
            raise context.native_error(status)
    else:
        raise ArgumentError(
            f"{context.device} cannot wait for the stream {stream:#x}",
            remedy="pass an array that is on no stream",
        )


def _elsewhere(value: object, label: str, where: str, context: Context) -> ArgumentError:
    return ArgumentError(
        f"{described(value, label)} is {where}, which {context.device} cannot use",
        remedy="use the device that it is on, or copy it to the host and map that",
    )
