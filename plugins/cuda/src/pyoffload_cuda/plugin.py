"""The hooks of the cuda RTL. Formats, specs, verdicts and signatures are those of cuda_stub."""

from __future__ import annotations

from collections.abc import Callable

from pyoffload.rtl import DeviceInfo, Image, LibraryLoader, RtlInfo, Verdict, hookimpl


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1, extends="cuda_stub")


@hookimpl
def pyoffload_devices(
    loader: LibraryLoader, describe: Callable[[str], DeviceInfo]
) -> list[DeviceInfo]:
    library = loader.load(
        "libcuda.so.1",
        "libcuda.so",
        override="PYOFFLOAD_CUDA_LIBRARY",
        remedy="install NVIDIA's driver or, in a container, pass the GPU in",
    )
    # Only now, so that a machine with no driver pays for nothing more.
    from pyoffload_cuda._discovery import find_devices

    return find_devices(library, describe)


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    if image.vendor == "nvidia" and image.kind in ("bitcode", "lto-ir") and not image.link_input:
        return Verdict.refuse(
            f"it is {image.kind}, and this backend loads only cubins and PTX",
            remedy="build without -fopenmp-target-jit, or link the device code",
        )
    return None
