"""Device memory with a shape and a type."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pyoffload._api.buffer import Buffer
from pyoffload._api.exports import DeviceMemory
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    import numpy
    from numpy.typing import DTypeLike, NDArray

    from pyoffload._device.context import Context
    from pyoffload.rtl import MemoryKind


class Array(DeviceMemory):
    """Elements in C order. Get one from `Device.array` or `Device.empty`; both need NumPy.

    It goes wherever a `Buffer` does, and is freed by `close` or when nothing refers to it.
    """

    def __init__(
        self, context: Context, shape: int | Iterable[int], dtype: DTypeLike, kind: MemoryKind
    ) -> None:
        element = _checked_dtype(dtype)
        self.shape = _checked_shape(shape, element) + element.shape
        self.dtype: numpy.dtype[Any] = element.base
        size = math.prod(self.shape) * self.dtype.itemsize
        allocation = context.allocate(max(size, 1), kind)
        self.buffer = Buffer(context, allocation, allocation.address, size)
        """The same memory, as bytes."""
        super().__init__(context, allocation, allocation.address, size)

    def to_numpy(self) -> NDArray[Any]:
        """Return a copy, after the queued work that uses this array."""
        return self.__array__(copy=True)

    def close(self) -> None:
        """Free the memory, after the queued work that uses it."""
        self.buffer.close()

    def __enter__(self) -> Array:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Array {self.shape} of {self.dtype} in {self.kind} memory on {self.device}>"

    def _layout(self) -> tuple[tuple[int, ...], DTypeLike]:
        return self.shape, self.dtype


def _checked_dtype(given: DTypeLike) -> numpy.dtype[Any]:
    import numpy

    try:
        dtype = numpy.dtype(given)
    except (TypeError, ValueError):
        raise ArgumentError(f"dtype is {given!r}", remedy="pass one of NumPy's") from None
    if dtype.hasobject or not dtype.itemsize or dtype != dtype.newbyteorder("="):
        raise ArgumentError(
            f"a kernel cannot read the dtype {dtype}",
            remedy="use numbers alone, in this machine's byte order",
        )
    return dtype


def _checked_shape(given: Any, dtype: numpy.dtype[Any]) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))
    except TypeError:
        shape = (-1,)
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize >= 1 << 62:
        raise ArgumentError(
            f"shape is {given!r}", remedy="pass lengths of 0 or more, for under 2**62 bytes"
        )
    return shape
