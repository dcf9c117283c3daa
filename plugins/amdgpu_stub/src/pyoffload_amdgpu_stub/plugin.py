"""The hooks of the amdgpu_stub RTL, which reads AMD's formats and launches nothing."""

from __future__ import annotations

from collections.abc import Sequence

from pyoffload.rtl import DeviceInfo, HostFile, Image, Reader, RtlInfo, Unit, Verdict, hookimpl
from pyoffload_amdgpu_stub import devices, images, rules


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1, launches=False)


@hookimpl
def pyoffload_identify_image(image: Image, reader: Reader) -> Image | None:
    return images.identify(image, reader)


@hookimpl
def pyoffload_read_host(host: HostFile, reader: Reader) -> Sequence[Unit]:
    return images.moved_by_kpack(host, reader)


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    # A payload that nobody knows still counts against the devices that it is labelled for.
    labelled = image.vendor == images.UNKNOWN and "-amd-" in image.labels.get("triple", "")
    return rules.check_image(image) if image.vendor == images.VENDOR or labelled else None


@hookimpl
def pyoffload_check_device(image: Image, device: devices.AmdDevice) -> Verdict:
    return rules.check_device(image, device)


@hookimpl
def pyoffload_devices() -> Sequence[DeviceInfo]:
    return devices.detect()


@hookimpl
def pyoffload_parse_spec(spec: str) -> DeviceInfo | None:
    from pyoffload_amdgpu_stub import specs

    return specs.parse(spec)


@hookimpl
def pyoffload_known_specs() -> Sequence[str]:
    from pyoffload_amdgpu_stub import specs

    return specs.known()


@hookimpl
def pyoffload_conformance_kernels() -> str:
    from pyoffload_amdgpu_stub.conformance import kernels

    return kernels()
