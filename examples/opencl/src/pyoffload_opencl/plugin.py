"""The hooks. Every pyoffload command imports this module, so pyopencl is imported on use."""

from __future__ import annotations

import os

from pyoffload.rtl import DeviceInfo, Image, RtlInfo, Verdict, bytes_at, hookimpl

SPIRV_MAGIC = b"\x03\x02\x23\x07"
AMD_GENERATOR = b"\xff\xff\0\0"  # AMD's flavour of SPIR-V is for its own runtime only.


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1)


@hookimpl
def pyoffload_identify_image(image: Image) -> Image | None:
    if image.vendor != "unknown" or image.data[:4] != SPIRV_MAGIC:
        return None
    if bytes_at(image.data, 0, 20, "the SPIR-V header")[8:12] == AMD_GENERATOR:
        return None
    # level_zero uses the same names, so it does not matter which plugin is asked first.
    return image.replace(vendor="spirv", kind="spirv", arch="spirv64", triple="spirv64")


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    if (image.vendor, image.kind) != ("spirv", "spirv"):
        return None
    if image.arch != "spirv64":
        return Verdict.refuse("it is not 64-bit SPIR-V", remedy="build with --target=spirv64")
    return Verdict.accept("it is SPIR-V")


@hookimpl
def pyoffload_check_device(image: Image, device: DeviceInfo) -> Verdict:
    version, known = f"{image.data[6]}.{image.data[5]}", str(device.properties["spirv"]).split()
    if version in known:
        return Verdict.accept(f"the driver compiles SPIR-V {version}")
    return Verdict.refuse(
        f"it is SPIR-V {version}, and the driver takes {', '.join(known)}",
        remedy=f"build with --target=spirv64v{max(known)}",
    )


@hookimpl
def pyoffload_devices() -> list[DeviceInfo]:
    from pyoffload_opencl.backend import find_devices

    return find_devices()


@hookimpl
def pyoffload_conformance_kernels() -> str:
    return os.path.join(os.path.dirname(__file__), "kernels.spv")
