"""Reads from untrusted bytes, where running past the end is a FormatError."""

from __future__ import annotations

import re
import struct
from typing import Any

from pyoffload._native.ffi import address_of, ffi
from pyoffload.errors import FormatError

_NUL = re.compile(b"\0")


def bytes_at(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    """Return `size` bytes at `offset` without a copy, or raise a FormatError about `what`."""
    if not 0 <= offset <= offset + size <= len(data):
        raise _truncated(data, offset, size, what)
    return data[offset : offset + size]


def struct_at(data: memoryview, offset: int, layout: str, what: str) -> tuple[Any, ...]:
    """Unpack a `struct` layout at `offset`, or raise a FormatError about `what`."""
    if offset >= 0:
        try:
            return struct.unpack_from(layout, data, offset)
        except (struct.error, OverflowError):
            pass
    raise _truncated(data, offset, struct.calcsize(layout), what)


def text_of(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "backslashreplace")


def offset_within(whole: memoryview, part: memoryview) -> int | None:
    """Return where `part` starts if it is a slice of `whole`."""
    offset = address_of(ffi.from_buffer(part)) - address_of(ffi.from_buffer(whole))
    return offset if 0 <= offset <= len(whole) - len(part) else None


class StringTable:
    """Names that other records point to."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        # Names may share bytes, but a million pointers to one huge name would fill the memory.
        self._allowance = 64 * len(data) + (1 << 20)

    def at(self, offset: int, size: int | None = None) -> str:
        """Return the name at `offset`, which ends at a NUL unless `size` is given."""
        if size is None:
            end = _NUL.search(self._data, min(offset, len(self._data)))
            if end is None:
                raise FormatError(f"the name at +{offset:#x} runs past the end of its table")
            size = end.start() - offset
        self._allowance -= size
        if self._allowance < 0:
            raise FormatError("its names overlap far more than any compiler's do")
        return text_of(bytes_at(self._data, offset, size, "a name"))


def _truncated(data: memoryview, offset: int, size: int, what: str) -> FormatError:
    return FormatError(
        f"truncated or corrupt: {what} takes {size} bytes at +{offset:#x}, "
        f"but the data ends at +{len(data):#x}"
    )
