"""Files as read-only memory, so that only the pages that a question needs are read."""

from __future__ import annotations

import ctypes
import functools
import io
import mmap
import os
import stat
import sys
from typing import IO, Any

from pyoffload._native.ffi import ffi
from pyoffload.errors import FormatError

HEAD_SIZE = 1 << 16
"""How much of a file is read to tell whether it is a binary."""

_WORTH_MAPPING = 1 << 14
_CHUNK = 1 << 20


def map_file(path: str) -> memoryview:
    """Return a file's bytes. They stay mapped for as long as any view of them lives."""
    if "\0" in path:
        raise FormatError(f"{path!r}: cannot read it: a path cannot hold NUL")
    try:
        with open(path, "rb") as file:
            mode = os.fstat(file.fileno()).st_mode
            if stat.S_ISFIFO(mode):
                return map_stream(file)
            if not stat.S_ISREG(mode):
                raise FormatError(f"{path}: cannot read it: it is not a regular file")
            return _map(file)
    except OSError as error:
        raise unreadable(path, error) from error


def map_stream(stream: IO[bytes], head: bytes = b"") -> memoryview:
    """Return `head` and the rest of a stream, by way of a temporary file that has no name."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        file.write(head)
        while chunk := stream.read(_CHUNK):
            file.write(chunk)
        file.seek(0)
        return _map(file)


def unreadable(path: str, error: OSError) -> FormatError:
    return FormatError(f"{path}: cannot read it: {error.strerror or error}")


class MemoryFile(io.RawIOBase):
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


def _map(file: IO[bytes]) -> memoryview:
    size = os.fstat(file.fileno()).st_size
    if size < _WORTH_MAPPING:
        return memoryview(file.read())
    if sys.platform == "win32":
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    # Python's mmap keeps a descriptor open, and a folder can hold more binaries than there are.
    libc = _libc()
    address = libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), 0)
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    pages = ffi.gc(ffi.cast("char *", address), lambda _: libc.munmap(address, size))
    return memoryview(ffi.buffer(pages, size)).toreadonly()


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    region = ctypes.c_void_p, ctypes.c_size_t
    libc.mmap.argtypes = (*region, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.munmap.argtypes = region
    return libc
