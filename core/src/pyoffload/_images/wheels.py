"""Wheels and other zip files, whose members are unpacked only if they look worth it."""

from __future__ import annotations

import functools
import stat
import zipfile
from collections.abc import Iterator

from pyoffload._images.archives import Entry, Wanted
from pyoffload._images.bounds import text_of
from pyoffload._images.files import HEAD_SIZE, MemoryFile, map_stream
from pyoffload._images.limits import check_expansion
from pyoffload.errors import FormatError

_LONGEST_LINK = 4096


def wheel_members(data: memoryview) -> Iterator[Entry]:
    try:
        wheel = zipfile.ZipFile(MemoryFile(data))
    except Exception as error:  # zipfile reports corruption through many types.
        raise FormatError(
            f"offset {len(data):#x}: truncated or corrupt: no zip directory ends here ({error})"
        ) from None
    with wheel:
        for member in wheel.infolist():
            if stat.S_ISLNK(member.external_attr >> 16) and member.file_size <= _LONGEST_LINK:
                target = _unpack(wheel, member, lambda head: True) or b""
                yield Entry(member.filename, 0, lambda wanted: None, link=text_of(target))
            elif not member.filename.endswith("/"):
                unpack = functools.partial(_unpack, wheel, member)
                yield Entry(member.filename, member.file_size, unpack)


def _unpack(wheel: zipfile.ZipFile, member: zipfile.ZipInfo, wanted: Wanted) -> memoryview | None:
    try:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile puts no bound on what the other methods unpack at once.
            raise FormatError(f"compression method {member.compress_type} is not supported")
        check_expansion(member.compress_size, member.file_size)
        with wheel.open(member) as stream:
            head = stream.read(HEAD_SIZE)
            if not wanted(memoryview(head)):
                return None
            return memoryview(head) if len(head) < HEAD_SIZE else map_stream(stream, head)
    except Exception as error:
        raise FormatError(
            f"cannot unpack the member at offset {member.header_offset:#x} of the zip: {error}"
        ) from None
