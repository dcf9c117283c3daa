"""Where the bytes of device code go: by architecture, and by kernel."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyoffload._images.records import PORTABLE_KINDS, Image
from pyoffload._text import natural_order

MACHINE_CODE, PORTABLE_CODE = "machine code", "portable code"


class Total(NamedTuple):
    arch: str
    kind: str
    images: int
    stored_size: int
    size: int


class KernelSize(NamedTuple):
    name: str
    kind: str
    """Machine code, or portable code such as PTX."""
    size: int
    """Unpacked, over all the images that have it."""
    images: int


def total(images: Sequence[Image], arch: str = "total", kind: str = "") -> Total:
    sizes = sum(image.stored_size for image in images), sum(image.size for image in images)
    return Total(arch, kind, len(images), *sizes)


def totals_by_arch(images: Iterable[Image]) -> list[Total]:
    """Return a total for each architecture and kind, with portable code last."""
    groups: dict[tuple[str, str], list[Image]] = {}
    for image in images:
        groups.setdefault((image.arch, image.kind), []).append(image)
    order = sorted(groups, key=lambda key: (key[1] in PORTABLE_KINDS, natural_order(" ".join(key))))
    return [total(groups[key], *key) for key in order]


def totals_by_portability(images: Sequence[Image]) -> list[Total]:
    groups = (
        (k, [i for i in images if _portability(i) == k]) for k in (MACHINE_CODE, PORTABLE_CODE)
    )
    return [total(group, kind=kind) for kind, group in groups if group]


def largest_kernels(images: Iterable[Image], count: int) -> list[KernelSize]:
    """Return the `count` largest kernels in machine code, and then in portable code."""
    sizes: dict[str, dict[str, list[int]]] = {MACHINE_CODE: {}, PORTABLE_CODE: {}}
    for image in images:
        for name, size in image.kernel_sizes.items():
            if size:  # GCC gives its kernels none.
                sizes[_portability(image)].setdefault(name, []).append(size)
    return [
        KernelSize(name, kind, sum(each), len(each))
        for kind, by_name in sizes.items()
        for name, each in heapq.nlargest(count, by_name.items(), key=lambda item: sum(item[1]))
    ]


def _portability(image: Image) -> str:
    return PORTABLE_CODE if image.kind in PORTABLE_KINDS else MACHINE_CODE
