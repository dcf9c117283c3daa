"""The hooks of the amdgpu_stub RTL, which reads AMD's formats and launches nothing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload.rtl import (
    DeviceInfo,
    HostFile,
    Image,
    KernelDescription,
    Reader,
    RtlInfo,
    Unit,
    Verdict,
    hookimpl,
)
from pyoffload_amdgpu_stub import _images

if TYPE_CHECKING:
    from pyoffload_amdgpu_stub._devices import AmdDevice


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1, launches=False)


@hookimpl
def pyoffload_identify_image(image: Image, reader: Reader) -> Image | None:
    return _images.identify(image, reader)


@hookimpl
def pyoffload_read_host(host: HostFile, reader: Reader) -> Sequence[Unit]:
    return _images.moved_by_kpack(host, reader)


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    from pyoffload_amdgpu_stub import _rules

    # A payload that nobody knows still counts against the devices that it is labelled for.
    labelled = image.vendor == _images.UNKNOWN and "-amd-" in image.labels.get("triple", "")
    return _rules.check_image(image) if image.vendor == _images.VENDOR or labelled else None


@hookimpl
def pyoffload_check_device(image: Image, device: AmdDevice) -> Verdict:
    from pyoffload_amdgpu_stub import _rules

    return _rules.check_device(image, device)


@hookimpl
def pyoffload_devices() -> Sequence[DeviceInfo]:
    from pyoffload_amdgpu_stub import _devices

    return _devices.detect()


@hookimpl
def pyoffload_parse_spec(spec: str) -> Sequence[DeviceInfo] | None:
    from pyoffload_amdgpu_stub import _specs

    return _specs.parse(spec)


@hookimpl
def pyoffload_known_specs() -> Sequence[str]:
    from pyoffload_amdgpu_stub import _specs

    return _specs.known()


@hookimpl
def pyoffload_describe_kernel(image: Image, name: str) -> KernelDescription | None:
    from pyoffload_amdgpu_stub import _signatures

    return _signatures.describe(image, name)


@hookimpl
def pyoffload_generations() -> Sequence[DeviceInfo]:
    from pyoffload_amdgpu_stub import _specs

    return _specs.generations()


@hookimpl
def pyoffload_promised_images(entry: str) -> Sequence[str] | None:
    from pyoffload_amdgpu_stub import _specs

    return _specs.promised_images(entry)


@hookimpl
def pyoffload_conformance_kernels() -> str:
    # Prebuilt. Its source, beside it, says how to rebuild it.
    return os.path.join(os.path.dirname(__file__), "conformance_kernels", "kernels.hsaco")
