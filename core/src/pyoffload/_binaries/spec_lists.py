"""Splits lists of devices and architectures, as build systems and vendors' tools write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from pyoffload.errors import DeviceSpecError

# Each is the syntax around a list's entries, and what stands for it. They are applied in order.
_SYNTAX = (
    (r"\((\d{1,2}), *(\d)\)", r"\1.\2"),  # A capability as Python prints it.
    (r"\(UUID:[^()\n]*\)", ""),
    (r"^[\s\ufeff]*(GPU \d+|(Marketing |Product )?Name) *: +", ""),
    # nvidia-smi's CSV has a header, and a column for the memory.
    (r"^\ufeff?name(, *memory\.total( \[MiB\])?)?\s*$|, *\d+ ?[MG]i?B *(?=[,;\r]|$)", ""),
    (r"(-gencode|--generate-code)[= ]+arch=\w+,code=|(?<![\w-])--?(offload-arch|arch)[= ]", ","),
    # Brackets and quotes that open inside an entry, as in acme[2], are a plugin's own syntax.
    (r"""((?<=[\w=:])\[[^\[\],;]*\]|=(["'])[^"',;]*\2)|\\?["'\[\]\ufeff]""", r"\1"),
)


def entries_of(lists: str | Iterable[str]) -> Iterator[str]:
    """Yield the entries. One may still hold several that spaces separate."""
    for text in lists if isinstance(lists, Iterable) and not isinstance(lists, str) else [lists]:
        if not isinstance(text, str):
            raise DeviceSpecError(f"a device spec is text such as 'sm_86', not {text!r}")
        if re.search(r"[^\w,;.+]", text):  # Most lists are plain, and every program parses one.
            for pattern, replacement in _SYNTAX:
                text = re.sub(pattern, replacement, text, flags=re.MULTILINE | re.IGNORECASE)
        yield from filter(None, map(str.strip, re.split("[,;\n]", text)))
