"""The hooks of the ptx_cpu RTL, which has no device of its own: it executes for simulated ones."""

from __future__ import annotations

import functools
import re

from pyoffload.rtl import (
    Backend,
    BackendOptions,
    DeviceInfo,
    Elf,
    Image,
    RtlInfo,
    Verdict,
    hookimpl,
)
from pyoffload_ptx_cpu import _debug as _debug  # Declares the names that can be selected.
from pyoffload_ptx_cpu._ptx.images import KEEP_PTX, kept_sections


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1, launches=False)


@hookimpl
def pyoffload_gpu_executor(device: DeviceInfo) -> DeviceInfo | None:
    if (found := re.match(r"sm_(\d+)", device.arch)) is None:
        return None
    return DeviceInfo(
        arch=device.arch,
        name="PTX on the CPU",
        open=functools.partial(_open, int(found[1])),
        strict=True,
        # With both, the cubin keeps all of its PTX, that of the device runtime too.
        openmp_flags=("-foffload-lto", "-gline-tables-only"),
    )


@hookimpl
def pyoffload_executable_code(image: Image) -> Image | Verdict | None:
    if image.vendor != "nvidia":
        return None
    if image.kind == "ptx":
        return image
    if image.kind != "cubin":
        return Verdict.refuse(
            f"only PTX can be executed, and this is {image.kind}", remedy=KEEP_PTX
        )
    if (cubin := Elf.of(image.data)) and kept_sections(cubin):
        return image.replace(kind="kept-ptx")
    return Verdict.refuse("the cubin holds only machine code", remedy=KEEP_PTX)


def _open(sm: int, options: BackendOptions) -> Backend:
    from pyoffload_ptx_cpu._backend import PtxBackend

    return PtxBackend(sm, options)
