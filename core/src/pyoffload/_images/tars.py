"""Tar archives and compressed streams, which conda and Debian packages and image layers are."""

from __future__ import annotations

import contextlib
import functools
import io
import tarfile
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

from pyoffload._images.archives import Entry, Wanted, compression_of, is_tar
from pyoffload._images.bounds import bytes_at
from pyoffload._images.files import HEAD_SIZE, MemoryFile, map_stream
from pyoffload._images.limits import check_expansion
from pyoffload.errors import FormatError

_CHUNK = 1 << 20
_LARGEST_READ = 16 << 20  # tarfile reads a long name or an extended header in one piece.
_LONGEST_EMPTY_STREAM = 300
_MAX_WINDOW = 1 << 30


def tar_members(data: memoryview) -> Iterator[Entry]:
    """Yield the files and links of a tar. One that is compressed is unpacked as it is read."""
    with _faults_named():
        stream = _Forward(data)
        with tarfile.open(fileobj=cast("IO[bytes]", stream), mode="r:") as archive:
            for member in archive:
                name = member.name.removeprefix("./")
                if member.issym():
                    yield Entry(name, 0, lambda wanted: None, link=member.linkname)
                elif member.isfile():
                    unpack = functools.partial(_unpack, archive, member, data)
                    yield Entry(name, member.size, unpack)
        # tarfile takes a damaged or missing header for the end.
        if stream.latest != bytes(tarfile.BLOCKSIZE):
            raise FormatError(f"offset {stream.tell():#x}: the tar is truncated or corrupt")
        while stream.read(_CHUNK):  # The checksum of a compressed one comes last.
            pass


def head_of_stream(data: memoryview) -> memoryview:
    """Return the start of what a compressed stream unpacks to."""
    with _faults_named():
        head = _Forward(data).read(HEAD_SIZE)
    if not head and len(data) > _LONGEST_EMPTY_STREAM:  # zstandard takes truncation for the end.
        raise FormatError("cannot unpack it: the stream is truncated")
    return memoryview(head)


def unpack_stream(data: memoryview) -> memoryview:
    with _faults_named():
        return map_stream(cast("IO[bytes]", _Forward(data)))


def _unpack(
    archive: tarfile.TarFile, member: tarfile.TarInfo, data: memoryview, wanted: Wanted
) -> memoryview | None:
    with _faults_named():
        if is_tar(data) and not member.issparse():
            return bytes_at(data, member.offset_data, member.size, "the member")
        check_expansion(len(data), member.size)
        with cast("IO[bytes]", archive.extractfile(member)) as stream:
            head = stream.read(HEAD_SIZE)
            if not wanted(memoryview(head)):
                return None
            return memoryview(head) if len(head) < HEAD_SIZE else map_stream(stream, head)


@contextlib.contextmanager
def _faults_named() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except Exception as error:  # Each library reports corruption through types of its own.
        raise FormatError(f"cannot unpack it: {error}") from None


class _Forward:
    """The unpacked bytes of `data`, held to the limits. It can only seek forwards."""

    def __init__(self, data: memoryview) -> None:
        self._stored = len(data)
        self._is_plain = is_tar(data)
        file = MemoryFile(data)
        self._stream = file if self._is_plain else _decompressor(compression_of(data))(file)
        self._position = 0
        self.latest = b""
        """What the last read returned."""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_READ:
            raise FormatError("a header of the tar is corrupt")
        self.latest = self._stream.read(size)
        self._position += len(self.latest)
        check_expansion(self._stored, self._position)
        return self.latest

    def seek(self, position: int) -> int:
        if position < self._position:
            raise FormatError("a header of the tar is corrupt")
        if self._is_plain:
            self._position = self._stream.seek(position)
        while self._position < position and self.read(min(position - self._position, _CHUNK)):
            pass
        return self._position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True


def _decompressor(method: str | None) -> Callable[[Any], Any]:
    # Python may have been built without any of the first three.
    if method == "gzip":
        import gzip

        return gzip.open
    if method == "bzip2":
        import bz2

        return bz2.open
    if method == "xz":
        import lzma

        return lzma.open
    import zstandard

    reader = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW).stream_reader
    return lambda file: io.BufferedReader(cast(Any, reader(file, read_across_frames=True)))
