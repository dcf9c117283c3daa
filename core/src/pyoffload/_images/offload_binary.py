"""LLVM's OffloadBinary: images with a few strings each."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pyoffload._images.bounds import StringTable, bytes_at, struct_at
from pyoffload.errors import FormatError

if TYPE_CHECKING:
    from pyoffload._images.reader import Reader
    from pyoffload._images.records import Image

MAGIC = b"\x10\xff\x10\xad"
PRODUCERS = {"none": 0, "openmp": 1, "cuda": 2, "hip": 4, "sycl": 8, "openacc": 16}

_HEADER = struct.Struct("<4sIQQQ")
_ENTRY = struct.Struct("<HHIQQQQ")
_PRODUCER_NAMES = {number: name for name, number in PRODUCERS.items()} | {3: "hip"}
_IMAGE_KINDS = {"bitcode": 2, "cubin": 3, "fatbin": 4, "ptx": 5, "spirv": 6}
_OBJECT = 1
_METADATA_ONLY = 1


def read(data: memoryview, reader: Reader) -> tuple[int, list[Image]]:
    _, version, size, table, extent = struct_at(data, 0, _HEADER.format, "the header")
    if version not in (1, 2):
        raise FormatError(f"version {version} is unknown; versions 1 and 2 can be read")
    if size < _HEADER.size:
        raise FormatError(f"its size of {size} bytes is less than its header's")
    pack = bytes_at(data, 0, size, "the pack")
    count = 1 if version == 1 else extent
    entries = bytes_at(pack, table, count * _ENTRY.size, "the entry table")
    strings = StringTable(pack)
    layout = struct.Struct("<QQ" if version == 1 else "<QQQ")
    images, map_bytes = [], 0
    for _, producer, flags, map_at, pairs, image_at, image_size in _ENTRY.iter_unpack(entries):
        if version == 2 and flags & _METADATA_ONLY:
            continue
        map_bytes += pairs * layout.size
        if map_bytes > size:
            raise FormatError("its string maps are corrupt or overlap")
        records = layout.iter_unpack(bytes_at(pack, map_at, pairs * layout.size, "the string map"))
        labels = {strings.at(key): strings.at(*value) for key, *value in records}
        labels["producer"] = _PRODUCER_NAMES.get(producer, str(producer))
        images += reader.images(bytes_at(pack, image_at, image_size, "an image"), labels)
    return size, images


def write(payload: memoryview, kind: str, producer: str, strings: Mapping[str, str]) -> bytes:
    """Return a version 1 pack, which every LLVM release reads."""
    map_at = _HEADER.size + _ENTRY.size
    text_at = map_at + 16 * len(strings)
    offsets, text = bytearray(), bytearray(1)
    for string in (string for pair in strings.items() for string in pair):
        offsets += struct.pack("<Q", text_at + len(text))
        text += string.encode(errors="surrogateescape") + b"\0"
    text += bytes(-len(text) % 8)
    image_at, padding = text_at + len(text), bytes(-len(payload) % 8)
    size = image_at + len(payload) + len(padding)
    header = _HEADER.pack(MAGIC, 1, size, _HEADER.size, _ENTRY.size)
    kinds = _IMAGE_KINDS.get(kind, _OBJECT), PRODUCERS[producer]
    entry = _ENTRY.pack(*kinds, 0, map_at, len(strings), image_at, len(payload))
    return b"".join((header, entry, offsets, text, payload, padding))
