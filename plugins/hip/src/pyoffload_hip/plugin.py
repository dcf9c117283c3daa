"""The hooks of the hip RTL. Formats, specs, verdicts and signatures are those of amdgpu_stub."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable

from pyoffload.rtl import DeviceInfo, Image, LibraryLoader, RtlInfo, Verdict, hookimpl

_SONAMES = ("libamdhip64.so.7", "libamdhip64.so.6")


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1, extends="amdgpu_stub")


@hookimpl
def pyoffload_devices(
    loader: LibraryLoader, describe: Callable[[str], DeviceInfo]
) -> list[DeviceInfo]:
    # Two copies of HIP cannot share a process, so one that PyTorch has loaded comes first.
    loaded = list(filter(_is_loaded, _SONAMES))
    library = loader.load(
        *(loaded or _candidates()),
        override="PYOFFLOAD_HIP_LIBRARY",
        remedy="install ROCm 6 or 7, or name its folder in ROCM_PATH",
    )
    # Only now, so that a machine with no ROCm pays for nothing more.
    from pyoffload_hip._discovery import find_devices

    return find_devices(library, describe, just_loaded=not loaded)


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    if image.vendor == "amd" and image.kind in ("bitcode", "spirv") and not image.link_input:
        return Verdict.refuse(
            f"it is {image.kind}, and this backend loads only code objects",
            remedy="name the GPU in --offload-arch, and build without -fopenmp-target-jit",
        )
    return None


@hookimpl
def pyoffload_conformance_kernels() -> str:
    # Prebuilt from the stub's source, for every processor. The script beside it does that.
    return os.path.join(os.path.dirname(__file__), "conformance_kernels", "kernels.hipfb")


def _candidates() -> list[str]:
    chosen = os.environ.get("ROCM_PATH")
    roots = [chosen, None] if chosen else [None, "/opt/rocm"]
    return [
        os.path.join(root, "lib", name) if root else name for root in roots for name in _SONAMES
    ]


def _is_loaded(soname: str) -> bool:
    try:
        ctypes.CDLL(soname, os.RTLD_NOLOAD)
    except (OSError, AttributeError):  # Windows has no such flag.
        return False
    return True
