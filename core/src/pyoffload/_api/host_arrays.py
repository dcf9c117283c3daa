"""Finds the memory behind a Python object."""

from __future__ import annotations

from typing import Any

from pyoffload._device import caller
from pyoffload._device.mapping import Export
from pyoffload._engine.items import FROM, MapItem
from pyoffload._native.ffi import address_of, ffi
from pyoffload.errors import ArgumentError


def host_item(array: Any, label: str, flags: int = 0, *, named: bool = False) -> MapItem:
    """Describe a buffer-protocol object, which errors call `label`. FROM needs it writable.

    With `named`, the item gets the name of the caller's variable, which takes a search.
    """
    if getattr(getattr(array, "dtype", None), "hasobject", False):
        raise ArgumentError(
            f"{described(array, label)} holds Python objects", remedy="give it a numeric dtype"
        )
    # An array in Fortran order is contiguous too, but exports its bytes only as its transpose.
    fortran = getattr(getattr(array, "flags", None), "f_contiguous", False)
    try:
        data = ffi.from_buffer("char[]", array.T if fortran else array, bool(flags & FROM))
    except (TypeError, ValueError, BufferError) as error:
        raise _refusal(array, label, error) from None
    begin = address_of(data)
    name = (named and caller.name_of(array)) or label
    return MapItem(begin, begin, len(data), flags, name, Export(array, data))


def described(value: object, label: str) -> str:
    name = caller.name_of(value)
    return f"{label} ({name})" if name and name != label else label


def _refusal(array: Any, label: str, error: Exception) -> ArgumentError:
    subject = described(array, label)
    try:
        view = memoryview(array)
    except (TypeError, ValueError, BufferError):
        return ArgumentError(
            f"{subject} has the type {type(array).__name__}, whose memory cannot be used ({error})",
            remedy="pass a NumPy array, array.array, bytearray or another buffer-protocol object",
        )
    if not view.c_contiguous and (not view.f_contiguous or not view.readonly):
        return ArgumentError(
            f"{subject} is not contiguous",
            remedy="pass the whole array, or a copy made with numpy.ascontiguousarray",
        )
    return ArgumentError(
        f"{subject} is read-only, so nothing can be copied back into it",
        remedy="map it with to=, or pass a writable copy",
    )
