"""Decides whether a structure, a vector or a complex number goes by value, and gives its bytes."""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING, Any

from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from pyoffload.rtl import Parameter

_CTYPES = ctypes.Structure, ctypes.Union, ctypes.Array
_ADDRESSES = {"pointer": "a pointer", "word": "a pointer or an integer"}
_SCALARS = {"int": "an integer", "float": "a float", **_ADDRESSES}
_COMPLEX = {8: "=2f", 16: "=2d"}


def is_numpy_value(argument: Any) -> bool:
    """Whether it is a NumPy record or complex scalar."""
    is_scalar = any(base.__name__ == "generic" for base in type(argument).__mro__)
    return is_scalar and argument.dtype.kind in "Vc"


def is_aggregate(argument: Any) -> bool:
    return isinstance(argument, (*_CTYPES, complex)) or is_numpy_value(argument)


def by_value(argument: Any, parameter: Parameter, label: str, is_mapped: bool) -> bytes | None:
    """Return the bytes to pass, or None for a ctypes object that stands for its device address."""
    if isinstance(argument, _CTYPES):
        data = bytes(argument)
        could_be_pointer = parameter.kind in (None, "any", *_ADDRESSES) and parameter.size in (
            None,
            8,
        )
        could_be_value = parameter.kind == "any" and len(data) == 8 and not is_mapped
        if could_be_pointer and not could_be_value:
            return None
    elif is_numpy_value(argument):
        if argument.dtype.hasobject or argument.dtype != argument.dtype.newbyteorder("="):
            raise ArgumentError(
                f"{label} has the dtype {argument.dtype}, which a kernel cannot read",
                remedy="use numbers alone, in this machine's byte order",
            )
        data = argument.tobytes()
    else:
        data = _complex(argument, parameter, label)
    given = f"{label} is a {type(argument).__name__} of {len(data)} bytes"
    if wanted := _SCALARS.get(parameter.kind or ""):
        raise ArgumentError(f"{given}, but the kernel takes {wanted}", remedy="pass that type")
    if parameter.size not in (None, len(data)):
        raise ArgumentError(
            f"{given}, but the kernel takes {parameter.size} bytes",
            remedy="match its members and its padding, as numpy.dtype(..., align=True) does",
        )
    return data


def _complex(number: complex, parameter: Parameter, label: str) -> bytes:
    if (layout := _COMPLEX.get(parameter.size or 0)) is None:
        raise ArgumentError(
            f"{label} is the Python complex {number!r}, whose C type the kernel does not state",
            remedy=f"say which, as in numpy.complex64({number!r})",
        )
    try:
        return struct.pack(layout, number.real, number.imag)
    except OverflowError:
        raise ArgumentError(f"{label} is {number!r}, which is too large for its type") from None
