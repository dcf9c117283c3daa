"""Checks an array's elements against what a pointer parameter is known to point at."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from pyoffload._api.host_arrays import described
from pyoffload.errors import ArgumentError
from pyoffload.rtl import Parameter

_KINDS = {**dict.fromkeys("hilqnHILQN", "int"), **dict.fromkeys("efdg", "float")}


def element_check(label: str, parameter: Parameter) -> Callable[[Any], None]:
    accepted = None

    def check(array: Any) -> None:
        nonlocal accepted
        dtype = getattr(array, "dtype", None)
        if dtype is not None and dtype is accepted:  # Launches are frequent, and a view is slow.
            return
        if (given := element_of(array)) not in ("", parameter.element):
            raise ArgumentError(
                f"{described(array, label)} holds {given}, but the kernel's "
                f"{parameter.name or 'parameter'} points at {parameter.element}",
                remedy=f"convert it with astype(numpy.{parameter.element}), or pass "
                "view(numpy.uint8) to have its bytes read as they are",
            )
        accepted = dtype

    return check


def element_of(array: Any) -> str:
    """Return "" for bytes, records and what is no array: a kernel may read those as anything."""
    try:
        view = memoryview(array)
    except (TypeError, ValueError, BufferError):
        return _named_element(str(getattr(array, "dtype", "")))
    with view:
        code, bits = view.format.lstrip("@=<>!"), 8 * view.itemsize
        order = "big-endian " if view.format[0] in ">!" else ""
    if code.startswith("Z"):  # Complex numbers are pairs of floats.
        code, bits = code[1:], bits // 2
    return f"{order}{_KINDS[code]}{bits}" if code in _KINDS else ""


def _named_element(dtype: str) -> str:
    """Libraries name their types alike: float32, torch.uint16."""
    named = re.fullmatch(r"(?:\w+\.)*u?(int|b?float|complex)(\d+)", dtype)
    if named is None or named[2] == "8":
        return ""
    return f"float{int(named[2]) // 2}" if named[1] == "complex" else named[1] + named[2]
