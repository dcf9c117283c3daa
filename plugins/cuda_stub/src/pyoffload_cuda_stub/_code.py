"""What the rules need to know about an NVIDIA image."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

VENDOR = "nvidia"
TRIPLE = "nvptx64-nvidia-cuda"

Version = tuple[int, int]


class Toolkit:
    """The CUDA toolkit that built a cubin. Some cubins tell it only once they are unpacked."""

    __slots__ = ("major",)

    def __init__(self, major: int | None) -> None:
        self.major = major
        """None until it has been read, and 0 if the cubin does not say."""


class Code(NamedTuple):
    """The `details` of an image."""

    sm: int
    suffix: str = ""
    """``a`` for one capability only, ``f`` for one family."""
    version: Version = (0, 0)
    """Of PTX, the ISA version."""
    zstd: bool = False
    toolkit: Toolkit | None = None
    """Of a cubin."""

    @property
    def arch(self) -> str:
        return f"sm_{self.sm}{self.suffix}"


@functools.lru_cache(256)
def code_named(arch: str) -> Code | None:
    found = re.fullmatch(r"(?:sm|compute)_([0-9]{2,4})([af]?)", arch)
    return Code(int(found[1]), found[2]) if found else None


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
