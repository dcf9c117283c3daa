"""Finds the PTX in an image: the text itself, or what a debug flag left in a cubin."""

from __future__ import annotations

from pyoffload.errors import NoImageError
from pyoffload.rtl import Elf, Section

KEEP_PTX = (
    "keep its PTX: build it with -lineinfo (nvcc), with lineinfo=True (Numba), or with the flags "
    "that `pyoffload flags --for SPEC` prints (OpenMP: -foffload-lto -gline-tables-only)"
)


def kept_sections(cubin: Elf) -> list[Section]:
    return [section for section in cubin.sections if section.name.startswith(".nv_debug_ptx_txt")]


def texts_of(image: memoryview) -> list[str]:
    cubin = Elf.of(image)
    if cubin is None:
        return [bytes(image).rstrip(b"\0").decode("utf-8-sig", errors="replace")]
    if not (sections := kept_sections(cubin)):
        raise NoImageError("this cubin holds only machine code", remedy=KEEP_PTX)
    return [bytes(s.data).replace(b"\0", b"\n").decode(errors="replace") for s in sections]
