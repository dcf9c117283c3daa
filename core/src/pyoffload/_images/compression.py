"""zlib and zstd streams of a known unpacked size."""

from __future__ import annotations

from typing import Literal

from pyoffload._images.bounds import bytes_at, struct_at
from pyoffload._images.limits import check_expansion
from pyoffload.errors import FormatError

Compression = Literal["zlib", "zstd"]

_CHUNK = 1 << 16
_ZSTD_MAGIC = 0xFD2FB528
_ZSTD_RUN_BLOCK = 1


def decompress(data: memoryview, method: Compression, size: int) -> memoryview:
    """Unpack the stream that `data` starts with, which must give exactly `size` bytes."""
    return decompress_stream(data, method, size)[0]


def decompress_stream(data: memoryview, method: Compression, size: int) -> tuple[memoryview, int]:
    """Like `decompress`, and also return the length of the stream."""
    plain, length = _zstd(data, size) if method == "zstd" else _zlib(data, size)
    if len(plain) != size:
        raise FormatError(f"the {method} stream does not unpack to the {size} bytes promised")
    return memoryview(plain).toreadonly(), length


def _zlib(data: memoryview, size: int) -> tuple[bytes | bytearray, int]:
    import zlib

    check_expansion(len(data), size)
    stream, plain, position = zlib.decompressobj(), bytearray(), 0
    while not stream.eof and len(plain) <= size:
        chunk = data[position : position + _CHUNK]
        if not chunk:
            raise FormatError("the zlib stream is truncated")
        position += len(chunk)
        try:
            plain += stream.decompress(chunk, size + 1 - len(plain))
        except zlib.error as error:
            raise FormatError(f"the zlib stream is corrupt ({error})") from None
    return plain, position - len(stream.unused_data)


def _zstd(data: memoryview, size: int) -> tuple[bytes | bytearray, int]:
    import zstandard

    try:
        if struct_at(data, 0, "<I", "a zstd header")[0] != _ZSTD_MAGIC:
            raise FormatError("the zstd stream is corrupt (it has the wrong magic number)")
        header = zstandard.get_frame_parameters(data)
        length = _end_of_blocks(data, zstandard.frame_header_size(data)) + 4 * header.has_checksum
        frame = bytes_at(data, 0, length, "the zstd stream")
        check_expansion(length, size)
        # The library allocates whatever the frame asks for.
        if header.content_size not in (size, zstandard.CONTENTSIZE_UNKNOWN):
            raise FormatError(f"the zstd stream holds {header.content_size} bytes, not {size}")
        return zstandard.ZstdDecompressor().decompress(frame, max_output_size=size), length
    except zstandard.ZstdError as error:
        raise FormatError(f"the zstd stream is corrupt ({error})") from None


def _end_of_blocks(data: memoryview, position: int) -> int:
    """Find where a frame ends, which some containers do not record and the library cannot say."""
    while True:
        low, high = struct_at(data, position, "<HB", "a zstd block")
        last, kind, length = low & 1, low >> 1 & 3, (low | high << 16) >> 3
        position += 3 + (1 if kind == _ZSTD_RUN_BLOCK else length)
        if last:
            return position
