"""The ELF wrapper that clang, icx and ifx put around OpenMP code for Intel's GPUs."""

from __future__ import annotations

import re
from collections import defaultdict

from pyoffload.errors import FormatError
from pyoffload.rtl import Elf, Image, Reader, Section
from pyoffload_level_zero._formats.native import Native

_OWNER = "INTELONEOMPOFFLOAD"
_VERSION_NOTE, _COUNT_NOTE, _IMAGE_NOTE = 1, 2, 3
_PAYLOAD = re.compile(r"__openmp_offload_spirv_([0-9]{1,9})(?:_[0-9]+)?")


def identify(wrapper: Image, elf: Elf, reader: Reader) -> list[Image] | None:
    notes: defaultdict[int, list[str]] = defaultdict(list)
    for note in elf.notes():
        if note.owner == _OWNER:
            notes[note.type].append(str(note.data, "utf-8", "replace"))
    if not notes:
        return None
    if (version := _only(notes[_VERSION_NOTE])) != "1.0":
        raise FormatError(f"Intel's offload notes have version {version!r}, and only 1.0 is known")
    payloads: defaultdict[str, list[Section]] = defaultdict(list)
    for section in elf.sections:
        if match := _PAYLOAD.fullmatch(section.name):
            payloads[match[1]].append(section)
    if (count := _only(notes[_COUNT_NOTE])) != str(len(payloads)) or not payloads:
        raise FormatError(f"its notes promise {count!r} images, and it holds {len(payloads)}")
    options = dict(map(_options, notes[_IMAGE_NOTE]))
    images = []
    for index, sections in payloads.items():
        labels = {**wrapper.labels, **options.get(index, {})}
        found = [image for section in sections for image in reader.images(section.data, labels)]
        images += found if len(sections) == 1 else [_joined(wrapper, sections, found)]
    return images


def _only(texts: list[str]) -> str:
    return texts[0].rstrip("\0") if texts else ""


def _options(note: str) -> tuple[str, dict[str, str]]:
    """Return an image's index and options. Its format is here too, but the payload decides."""
    fields = note.split("\0")
    if len(fields) < 4:
        raise FormatError("the note of an image lacks its index, format or options")
    options = {"compile-opts": fields[2], "link-opts": fields[3]}
    return fields[0], {key: text for key, text in options.items() if text}


def _joined(wrapper: Image, sections: list[Section], parts: list[Image]) -> Image:
    """Make one image of native modules that are loaded together."""
    if not parts or not all(isinstance(part.details, Native) for part in parts):
        raise FormatError("an image is split in parts, which only native code can be")
    return parts[0].replace(
        data=wrapper.data,
        kernels=sorted({kernel for part in parts for kernel in part.kernels}),
        details=parts[0].details._replace(source=None, parts=tuple(s.name for s in sections)),
    )
