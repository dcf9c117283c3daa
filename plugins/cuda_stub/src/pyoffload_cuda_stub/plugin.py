"""The hooks of the cuda_stub RTL, which reads NVIDIA's formats and launches nothing."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pyoffload.rtl import (
    Container,
    DeviceInfo,
    Elf,
    Image,
    KernelDescription,
    LibraryLoader,
    RtlInfo,
    Verdict,
    hookimpl,
)
from pyoffload_cuda_stub import _cubin, _fatbin, _ptx
from pyoffload_cuda_stub._code import TRIPLE, VENDOR, code_named

if TYPE_CHECKING:
    from pyoffload_cuda_stub._devices import CudaDevice


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1, launches=False)


@hookimpl
def pyoffload_containers() -> Sequence[Container]:
    return [_fatbin.FATBIN]


@hookimpl
def pyoffload_identify_image(image: Image) -> Image | None:
    if image.kind == "bitcode":
        if not image.triple.startswith("nvptx"):
            return None
        return image.replace(vendor=VENDOR, details=code_named(image.arch))
    kernels: Callable[[memoryview], dict[str, int]]
    if elf := Elf.of(image.data, machine=_cubin.MACHINE):
        kind, code = "cubin", _cubin.code_of(elf)
        kernels = functools.partial(_cubin.kernels, code)
    elif text := _ptx.code_of(image.data):
        kind, code, kernels = "ptx", text, _ptx.kernels
    else:
        return None
    return image.replace(
        vendor=VENDOR, kind=kind, arch=code.arch, triple=TRIPLE, kernels=kernels, details=code
    )


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    from pyoffload_cuda_stub import _rules

    # A payload that nobody knows still counts against the devices that it is labelled for.
    labelled = image.vendor == "unknown" and image.labels.get("triple", "").startswith("nvptx")
    return _rules.check_image(image) if image.vendor == VENDOR or labelled else None


@hookimpl
def pyoffload_check_device(image: Image, device: CudaDevice) -> Verdict:
    from pyoffload_cuda_stub import _rules

    return _rules.check_device(image, device)


@hookimpl
def pyoffload_devices(loader: LibraryLoader) -> Sequence[DeviceInfo]:
    from pyoffload_cuda_stub import _devices

    return _devices.detect(loader)


@hookimpl
def pyoffload_parse_spec(spec: str) -> Sequence[DeviceInfo] | None:
    from pyoffload_cuda_stub import _specs

    return _specs.parse(spec)


@hookimpl
def pyoffload_known_specs() -> Sequence[str]:
    from pyoffload_cuda_stub import _specs

    return _specs.known()


@hookimpl
def pyoffload_describe_kernel(image: Image, name: str) -> KernelDescription | None:
    from pyoffload_cuda_stub import _signatures

    return _signatures.describe(image, name)


@hookimpl
def pyoffload_generations() -> Sequence[DeviceInfo]:
    from pyoffload_cuda_stub import _specs

    return _specs.generations()


@hookimpl
def pyoffload_promised_images(entry: str) -> Sequence[str] | None:
    from pyoffload_cuda_stub import _specs

    return _specs.promised_images(entry)


@hookimpl
def pyoffload_conformance_kernels() -> str:
    # Prebuilt. Its source, beside it, says how to rebuild it.
    return os.path.join(os.path.dirname(__file__), "conformance_kernels", "kernels.ptx")
