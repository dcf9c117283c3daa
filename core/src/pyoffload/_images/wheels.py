"""Wheels and other zip files, whose members are unpacked only if they look worth it."""

from __future__ import annotations

import functools
import io
import zipfile
from collections.abc import Callable, Iterator

from pyoffload._images.files import map_stream
from pyoffload._images.limits import check_expansion
from pyoffload.errors import FormatError

Wanted = Callable[[memoryview], bool]

_HEAD = 1 << 16


def wheel_members(
    data: memoryview,
) -> Iterator[tuple[str, int, Callable[[Wanted], memoryview | None]]]:
    """Yield each member's name, its size, and a function that unpacks it if its start is wanted."""
    try:
        wheel = zipfile.ZipFile(_Stream(data))
    except Exception as error:  # zipfile reports corruption through many types.
        raise FormatError(
            f"offset {len(data):#x}: truncated or corrupt: no zip directory ends here ({error})"
        ) from None
    with wheel:
        for member in wheel.infolist():
            if member.file_size:
                yield member.filename, member.file_size, functools.partial(_unpack, wheel, member)


def _unpack(wheel: zipfile.ZipFile, member: zipfile.ZipInfo, wanted: Wanted) -> memoryview | None:
    try:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile puts no bound on what the other methods unpack at once.
            raise FormatError(f"compression method {member.compress_type} is not supported")
        check_expansion(member.compress_size, member.file_size)
        with wheel.open(member) as stream:
            head = stream.read(_HEAD)
            if not wanted(memoryview(head)):
                return None
            return memoryview(head) if len(head) < _HEAD else map_stream(stream, head)
    except Exception as error:
        raise FormatError(
            f"cannot unpack the member at offset {member.header_offset:#x} of the zip: {error}"
        ) from None


class _Stream(io.RawIOBase):
    """A memoryview as a file. BytesIO would copy it."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        chunk = self._data[self._position : None if size < 0 else self._position + size]
        self._position += len(chunk)
        return chunk.tobytes()
