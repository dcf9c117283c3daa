"""The two ways in which a fatbin entry is compressed: a bare LZ4 block, or a zstd frame."""

from __future__ import annotations

from pyoffload.errors import FormatError
from pyoffload.rtl import decompress

_LZ4_MAX_RATIO = 255
_LZ4_MIN_MATCH = 4
_LZ4_LONG = 15
_LZ4_CORRUPT = "the LZ4 block is corrupt"
_ZSTD_MAX_WINDOW = 1 << 30


def unpack(data: memoryview, *, size: int, zstd: bool) -> memoryview:
    return decompress(data, "zstd", size) if zstd else _lz4(data, size)


def unpack_start(data: memoryview, *, size: int, zstd: bool) -> memoryview:
    """Return only the first `size` bytes, or all if there are fewer."""
    return memoryview(_zstd_start(data, size) if zstd else _lz4_start(data, size))


def _lz4(data: memoryview, size: int) -> memoryview:
    import cramjam

    if size <= _LZ4_MAX_RATIO * len(data):
        plain = bytearray(size)
        try:
            if cramjam.lz4.decompress_block_into(data, plain, output_len=size) == size:
                return memoryview(plain).toreadonly()
        except cramjam.DecompressionError:
            raise FormatError(_LZ4_CORRUPT) from None
    raise FormatError(f"the LZ4 block does not unpack to the {size} bytes promised")


def _lz4_start(data: memoryview, size: int) -> bytes:
    """No library for Python stops early, and whole blocks would make a listing ten times slower."""
    plain, position = b"", 0
    try:
        while len(plain) < size:
            token = data[position]
            count, position = _lz4_count(data, position + 1, token >> 4)
            plain += data[position : position + min(count, size)]
            position += count
            if position == len(data) or len(plain) >= size:
                break
            distance = data[position] | data[position + 1] << 8
            count, position = _lz4_count(data, position + 2, token & _LZ4_LONG)
            if not 0 < distance <= len(plain):
                raise FormatError(_LZ4_CORRUPT)
            count = min(count + _LZ4_MIN_MATCH, size)
            plain += (plain[-distance:] * (count // distance + 1))[:count]
    except IndexError:
        raise FormatError(_LZ4_CORRUPT) from None
    return plain[:size]


def _lz4_count(data: memoryview, position: int, count: int) -> tuple[int, int]:
    more = count == _LZ4_LONG
    while more:
        count += data[position]
        more = data[position] == 0xFF
        position += 1
    return count, position


def _zstd_start(data: memoryview, size: int) -> bytes:
    import zstandard

    try:
        decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_MAX_WINDOW)
        return decompressor.stream_reader(data).read(size)
    except zstandard.ZstdError as error:
        raise FormatError(f"the zstd stream is corrupt ({error})") from None
