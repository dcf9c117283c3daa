"""Finds the memory behind a Python object."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyoffload._api import dlpack
from pyoffload._api.exports import DeviceMemory
from pyoffload._device import caller
from pyoffload._device.mapping import Export
from pyoffload._engine.items import FROM, MapItem
from pyoffload._native.ffi import address_of, ffi
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_REFUSALS = BufferError, RuntimeError, TypeError, ValueError
"""What libraries raise for a tensor that DLPack cannot carry."""


def host_item(array: Any, label: str, flags: int = 0, *, named: bool = False) -> MapItem:
    """Describe an array or a tensor, which errors call `label`. FROM needs it writable.

    With `named`, the item gets the name of the caller's variable, which takes a search.
    """
    if getattr(getattr(array, "dtype", None), "hasobject", False):
        raise ArgumentError(
            f"{described(array, label)} holds Python objects", remedy="give it a numeric dtype"
        )
    # An array in Fortran order is contiguous too, but exports its bytes only as its transpose.
    fortran = getattr(getattr(array, "flags", None), "fnc", False)
    try:
        data = ffi.from_buffer("char[]", array.T if fortran else array, bool(flags & FROM))
        begin, size = address_of(data), len(data)
    except (TypeError, ValueError, BufferError) as error:
        data = _host_tensor(array, label, bool(flags & FROM), error)
        begin, size = data.address, data.size
    name = (named and caller.name_of(array)) or label
    return MapItem(begin, begin, size, flags, name, Export(array, data))


def as_numpy(value: Any, label: str) -> NDArray[Any]:
    """Return the values in C order."""
    import numpy

    is_tensor = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    try:  # `asarray` does not speak DLPack.
        return numpy.asarray(numpy.from_dlpack(value) if is_tensor else value, order="C")
    except _REFUSALS as error:
        raise ArgumentError(
            f"NumPy cannot read {described(value, label)}: {error}",
            remedy="convert it, or copy its bytes to a Buffer with device.copy",
        ) from error


def is_freed(item: MapItem) -> bool:
    """Return whether an item is of a tensor that has since left that memory."""
    data = item.owner.data if isinstance(item.owner, Export) else None
    return isinstance(data, dlpack.Tensor) and data.is_freed


def place_of(value: Any, label: str) -> tuple[int, int] | None:
    """Return a tensor's device as DLPack numbers it, or None for what is no tensor."""
    if not hasattr(value, "__dlpack_device__"):
        return None
    try:
        kind, number = value.__dlpack_device__()
    except _REFUSALS as error:
        raise _unshared(value, label, error) from error
    return int(kind), number or 0


def shared_tensor(value: Any, label: str, stream: int | None = None) -> dlpack.Tensor:
    try:
        return dlpack.tensor_of(value, stream)
    except _REFUSALS as error:
        raise _unshared(value, label, error) from error


def check_tensor(tensor: dlpack.Tensor, value: object, label: str, written: bool) -> None:
    if not tensor.is_contiguous:
        raise ArgumentError(
            f"{described(value, label)} is not contiguous",
            remedy="pass the whole tensor, or a contiguous copy",
        )
    if written and tensor.is_read_only:
        raise _read_only(described(value, label))


def described(value: object, label: str) -> str:
    name = caller.name_of(value)
    return f"{label} ({name})" if name and name != label else label


def _host_tensor(array: Any, label: str, written: bool, error: Exception) -> dlpack.Tensor:
    """Take what the buffer protocol refused with `error`, or say what is wrong with it."""
    try:
        view = memoryview(array)
    except (TypeError, ValueError, BufferError):
        _check_place(array, label, error)
        tensor = shared_tensor(array, label)
        check_tensor(tensor, array, label, written)
        return tensor
    if not view.c_contiguous and (not view.f_contiguous or not view.readonly):
        raise ArgumentError(
            f"{described(array, label)} is not contiguous",
            remedy="pass the whole array, or a copy made with numpy.ascontiguousarray",
        ) from None
    raise _read_only(described(array, label)) from None


def _check_place(array: Any, label: str, error: Exception) -> None:
    if isinstance(array, DeviceMemory):
        where = str(array.device)
    elif place := place_of(array, label):
        if place[0] in (*dlpack.HOST_TYPES, dlpack.CUDA_MANAGED):
            return
        where = dlpack.device_name(place)
    elif hasattr(array, "__cuda_array_interface__"):
        where = "a CUDA device"
    else:
        raise ArgumentError(
            f"{described(array, label)} has the type {type(array).__name__}, whose memory cannot "
            f"be used ({error})",
            remedy="pass a NumPy array, a tensor, a bytearray or another buffer-protocol object",
        ) from None
    raise ArgumentError(
        f"{described(array, label)} is on {where}, and not on the host",
        remedy="what is on a device needs no mapping: pass it to the kernel, or to device.copy",
    ) from None


def _read_only(subject: str) -> ArgumentError:
    return ArgumentError(
        f"{subject} is read-only, so nothing can be copied back into it",
        remedy="map it with to=, or pass a writable copy",
    )


def _unshared(value: object, label: str, error: Exception) -> ArgumentError:
    return ArgumentError(f"{described(value, label)} does not share its memory: {error}")
