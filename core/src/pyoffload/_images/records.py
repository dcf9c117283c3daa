"""The records that readers produce."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Image:
    """Code for one kind of device."""

    vendor: str
    kind: str
    arch: str
    data: memoryview
    kernels: tuple[str, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.data.nbytes

    def __str__(self) -> str:
        return f"{self.arch} {self.kind}"


@dataclass(frozen=True, eq=False)
class Unit:
    """A set of alternatives, of which a device needs one."""

    images: tuple[Image, ...]
