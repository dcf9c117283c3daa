"""Finds device code that a host file keeps as plain data, and hands to a driver itself."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyoffload._images.bounds import struct_at
from pyoffload._images.elf import Elf, extent_of
from pyoffload._images.payloads import processor_of_elf
from pyoffload._images.reader import FileReader
from pyoffload._images.records import UNKNOWN, Image
from pyoffload._images.signatures import SIGNATURES, signature_of_image
from pyoffload.errors import FormatError

_ELF_START = Elf.MAGIC + b"\2\1\1"  # Every GPU's is 64-bit and little-endian.
# Assembly text has no magic number, but it must start with these two directives.
_TEXT_MARKER = b".version"
_TEXT_START = re.compile(rb"\.version\s+\d+\.\d+\s+(?://[^\n]*\s+){0,16}\.target\s+\w+_\d\d")
_TEXT_END = re.compile(rb"[\0-\x08]")
_PREAMBLE = re.compile(rb"\s*(?://[^\n]*\n\s*)*")
_LONGEST_PREAMBLE = 4096
_PLAUSIBLE_VERSIONS = range(1, 64)


class Embedded(NamedTuple):
    start: int
    end: int
    images: Sequence[Image]
    """The alternatives of one container, or one bare image."""


def embedded_code(data: memoryview, reader: FileReader) -> Iterator[Embedded]:
    """Yield each container, ELF image and assembly text in `data`, in order."""
    # A container is confirmed where its start is found, and those that start alike share a pass.
    magics = {_ELF_START, _TEXT_MARKER, *(c.magic[:8] for c in reader.formats.containers)}
    # Each magic number is searched for alone, which is far quicker than for all at once.
    ahead = [(start, magic) for magic in magics if (start := _find(data, magic, 0)) >= 0]
    heapq.heapify(ahead)
    end = 0
    while ahead:
        start, magic = heapq.heappop(ahead)
        if start >= end and (found := _attempt(data, start, magic, reader)):
            end = found.end
            yield found
        if (following := _find(data, magic, max(start + 1, end))) >= 0:
            heapq.heappush(ahead, (following, magic))


def _find(data: memoryview, magic: bytes, position: int) -> int:
    found = re.compile(re.escape(magic)).search(data, position)
    return found.start() if found else -1


def _attempt(data: memoryview, start: int, magic: bytes, reader: FileReader) -> Embedded | None:
    reader.budget.spend(0)
    rest = data[start:]
    try:
        if magic == _TEXT_MARKER:
            return _text(data, start, reader)
        if magic == _ELF_START:
            length, images = _elf(rest, reader)
        elif container := reader.formats.container_at(rest):
            magic = container.magic
            length, images = reader.container(container, rest)
        else:
            return None
    except FormatError as error:
        if reader.budget.exhausted:
            raise
        # Code that reads a format holds its magic number too, but with no header after it.
        if _has_a_header(rest, magic):
            cause = error.cause.removeprefix(f"{reader.path}: ")
            reader.warn(f"its data holds device code that is corrupt, and is not checked: {cause}")
        return None
    return Embedded(start, start + length, images) if images else None


def _has_a_header(data: memoryview, magic: bytes) -> bool:
    if len(data) < 64:
        return False
    if magic == _ELF_START:
        return Elf(data).machine in (signature.machine for signature in SIGNATURES)
    return struct_at(data, len(magic), "<H", "a version")[0] in _PLAUSIBLE_VERSIONS


def _elf(data: memoryview, reader: FileReader) -> tuple[int, Sequence[Image]]:
    elf = Elf(data)
    if processor_of_elf(elf):
        return 0, ()
    length = extent_of(elf)
    return length, _recognised(reader.images(data[:length]), reader)


def _text(data: memoryview, marker: int, reader: FileReader) -> Embedded | None:
    if not _TEXT_START.match(data, marker):
        return None
    before = data[max(marker - _LONGEST_PREAMBLE, 0) : marker].tobytes().rpartition(b"\0")[2]
    # Other data may run straight into the comments at the start.
    comments = before[before.find(b"//") :] if b"//" in before else b""
    start = marker - len(comments) if _PREAMBLE.fullmatch(comments) else marker
    terminator = _TEXT_END.search(data, marker)
    end = terminator.start() if terminator else len(data)
    images = _recognised(reader.images(data[start:end]), reader)
    return Embedded(start, end, images) if images else None


def _recognised(images: Sequence[Image], reader: FileReader) -> list[Image]:
    """Keep what a plugin knows, or would know if it were installed."""

    def awaits_a_plugin(image: Image) -> bool:
        signature = signature_of_image(image)
        return signature is not None and signature.rtl not in reader.formats.rtls

    return [image for image in images if image.vendor != UNKNOWN or awaits_a_plugin(image)]
