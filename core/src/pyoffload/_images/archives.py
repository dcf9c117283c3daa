"""Tells archives from other files, and reads `ar` ones with GNU, BSD or Windows names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pyoffload._images.bounds import bytes_at, struct_at, text_of
from pyoffload.errors import FormatError

_MAGIC = b"!<arch>\n"
_THIN_MAGIC = b"!<thin>\n"
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_HEADER_SIZE = 60
_LONG_NAME = re.compile(b"[^\n\0]{0,4096}")
_COMPRESSIONS = {
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    **{b"BZh%d1AY" % level: "bzip2" for level in range(1, 10)},
}

Wanted = Callable[[memoryview], bool]


class Entry(NamedTuple):
    """One member of an archive of any kind."""

    name: str
    size: int
    unpack: Callable[[Wanted], memoryview | None]
    """Returns its contents. It may return None instead if their start is not wanted."""
    link: str = ""
    """Of a symbolic link, the target."""

    @classmethod
    def of(cls, name: str, contents: memoryview) -> Entry:
        return cls(name, len(contents), lambda wanted: contents)


def is_archive(head: memoryview) -> bool:
    return head[:8] in (_MAGIC, _THIN_MAGIC)


def is_thin(head: memoryview) -> bool:
    return bytes(head[:8]) == _THIN_MAGIC


def is_tar(head: memoryview) -> bool:
    return bytes(head[257:263]) in (b"ustar\0", b"ustar ")


def compression_of(head: memoryview) -> str | None:
    start = bytes(head[:8])
    return next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)


def is_zip(head: memoryview) -> bool:
    return head[:4] in _ZIP_MAGICS


def archive_members(data: memoryview) -> Iterator[tuple[str, memoryview]]:
    """Yield the name and contents of each member of an `ar` archive."""
    if is_thin(data):
        raise FormatError("a thin archive holds only names", remedy="pass its object files instead")
    if data[:8] != _MAGIC:
        raise FormatError("it is not an ar archive")
    position, long_names = len(_MAGIC), data[:0]
    while position < len(data):
        where = f"the member at offset {position:#x}"
        name, size, end = struct_at(data, position, "16s32x10s2s", where)
        if end != b"`\n" or not size.strip().isdigit():
            raise FormatError(f"{where} has a corrupt header")
        contents = bytes_at(data, position + _HEADER_SIZE, int(size), where)
        position += _HEADER_SIZE + len(contents) + len(contents) % 2
        name = name.rstrip()
        if name == b"//":
            long_names = contents
        elif name.startswith(b"#1/") and name[3:].isdigit():
            length = int(name[3:])
            yield _name_at(contents[:length], 0), contents[length:]
        elif name.startswith(b"/") and name[1:].isdigit():
            yield _name_at(long_names, int(name[1:])), contents
        elif not name.startswith(b"/"):  # The rest are symbol indexes.
            yield text_of(name.removesuffix(b"/")), contents


def _name_at(names: memoryview, offset: int) -> str:
    found = _LONG_NAME.match(names, offset)
    return text_of(found[0]).removesuffix("/") if found else ""
