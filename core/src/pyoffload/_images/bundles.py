"""Clang's offload bundles, plain and compressed."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from pyoffload._images.bounds import bytes_at, struct_at, text_of
from pyoffload.errors import FormatError

if TYPE_CHECKING:
    from pyoffload._images.compression import Compression
    from pyoffload._images.reader import FileReader, Reader
    from pyoffload._images.records import Image

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
SECTION_PREFIX = MAGIC.decode()
VERSION_LABEL = "compressed-bundle"

_COMPRESSED_HEADERS = {1: "<8xI8x", 2: "<8xII8x", 3: "<8xQQ8x"}
_METHODS: dict[int, Compression] = {0: "zlib", 1: "zstd"}
_ENVIRONMENTS = ("", "unknown", "gnu", "musl", "msvc", "elf")


def read(data: memoryview, reader: Reader) -> tuple[int, list[Image]]:
    (count,) = struct_at(data, len(MAGIC), "<Q", "the header")
    position, end = len(MAGIC) + 8, 0
    bytes_at(data, position, 24 * count, "the entry table")
    images = []
    for _ in range(count):
        offset, size, length = struct_at(data, position, "<QQQ", "an entry")
        name = text_of(bytes_at(data, position + 24, length, "an entry's id"))
        position += 24 + length
        if size:
            images += read_entry(name, bytes_at(data, offset, size, f"image {name}"), reader)
            end = max(end, offset + size)
    # Nothing records the total size.
    return max(position, end), images


def read_entry(name: str, data: memoryview, reader: Reader) -> list[Image]:
    """Read what is filed under an id such as ``hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-``."""
    producer, *parts = name.split("-", 4)
    if producer == "host":
        return []
    target = parts.pop() if len(parts) == 4 else ""
    environment, _, rest = target.partition("-")
    if environment in _ENVIRONMENTS:  # Old ids leave this part out.
        target = rest
    labels = {"producer": producer.removesuffix("v4"), "triple": "-".join(parts), "arch": target}
    return reader.images(data, labels)


def read_compressed(data: memoryview, reader: Reader, file: FileReader) -> tuple[int, list[Image]]:
    version, method = struct_at(data, 4, "<HH", "the header")
    if version not in _COMPRESSED_HEADERS:
        raise FormatError(f"version {version} is unknown; versions 1 to 3 can be read")
    if method not in _METHODS:
        raise FormatError(f"compression method {method} is unknown; zlib and zstd can be read")
    layout = _COMPRESSED_HEADERS[version]
    *total, size = struct_at(data, 0, layout, "the header")
    start = struct.calcsize(layout)
    if total:
        data = bytes_at(data, 0, total[0], "the bundle")
    length, images = file.decompressed(
        data[start:], _METHODS[method], size, lambda plain: _read_plain(plain, reader)
    )
    for image in images:  # An older runtime cannot unpack a newer version.
        image.labels = {**image.labels, VERSION_LABEL: str(version)}
    return len(data) if total else start + length, images


def _read_plain(data: memoryview, reader: Reader) -> list[Image]:
    if data[: len(MAGIC)] != MAGIC:
        raise FormatError("it does not unpack to a bundle")
    return read(data, reader)[1]
