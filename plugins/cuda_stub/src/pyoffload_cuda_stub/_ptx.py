"""PTX: NVIDIA's portable assembly text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pyoffload.errors import FormatError
from pyoffload_cuda_stub._code import Code

_HEAD = 1 << 20
_COMMENT = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_FILLER = re.compile(rb"\xef\xbb\xbf|\s+|" + _COMMENT, re.DOTALL)
_VERSION = re.compile(rb"\.version\s+(\d{1,3})\.(\d{1,3})")
_TARGET = re.compile(rb"\.target\s[\w, \t]{0,80}?(?:sm|compute)_(\d{2,4})([af]?)")
# Comments and strings are matched so that an `.entry` inside one is passed over.
_ENTRY = re.compile(_COMMENT + rb'|"[^"\n]{0,4096}"|\.entry\s+([\w$%]+)', re.DOTALL)


def code_of(data: memoryview) -> Code | None:
    """Read the two directives that PTX must start with. Return None for anything else."""
    head = data[:_HEAD]
    version = _VERSION.match(head, _after_filler(head, 0))
    if version is None:
        return None
    target = _TARGET.match(head, _after_filler(head, version.end()))
    if target is None:
        raise FormatError("the PTX has no .target directive after its .version")
    return Code(int(target[1]), target[2].decode(), (int(version[1]), int(version[2])))


def kernels(data: memoryview) -> Iterator[str]:
    return (name.decode() for name in _ENTRY.findall(data) if name)


def _after_filler(text: memoryview, position: int) -> int:
    while filler := _FILLER.match(text, position):
        position = filler.end()
    return position
