"""PTX: NVIDIA's portable assembly text."""

from __future__ import annotations

import re

from pyoffload.errors import FormatError
from pyoffload_cuda_stub._code import Code

_HEAD = 1 << 20
_COMMENT = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_FILLER = re.compile(rb"\xef\xbb\xbf|\s+|" + _COMMENT, re.DOTALL)
_VERSION = re.compile(rb"\.version\s+(\d{1,3})\.(\d{1,3})")
_TARGET = re.compile(rb"\.target\s[\w, \t]{0,80}?(?:sm|compute)_(\d{2,4})([af]?)")
_STRING_OR_COMMENT = re.compile(_COMMENT + rb'|"[^"\n]{0,4096}"', re.DOTALL)
_ENTRY = re.compile(rb"\.entry\s+([\w$%]+)")
_LONGEST_LINE_START = 4096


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


def kernels(data: memoryview) -> dict[str, int]:
    """Return the length of each kernel's text."""
    text = data.tobytes()
    if b"/*" in text:  # Compilers write none, and removing them is slow.
        text = _STRING_OR_COMMENT.sub(lambda found: b" " * len(found[0]), text)
    entries = [entry for entry in _ENTRY.finditer(text) if not _is_quoted(text, entry.start())]
    limits = [*(entry.start() for entry in entries[1:]), len(text)]
    sizes = {}
    for entry, limit in zip(entries, limits, strict=False):
        # Only a function's own closing brace stands alone at the start of a line.
        end = text.find(b"\n}\n", entry.end(), limit)
        sizes[entry[1].decode()] = (limit if end < 0 else end + 2) - entry.start()
    return sizes


def _is_quoted(text: bytes, position: int) -> bool:
    line = text[max(position - _LONGEST_LINE_START, 0) : position].rpartition(b"\n")[2]
    return b"//" in line or line.count(b'"') % 2 == 1


def _after_filler(text: memoryview, position: int) -> int:
    while filler := _FILLER.match(text, position):
        position = filler.end()
    return position
