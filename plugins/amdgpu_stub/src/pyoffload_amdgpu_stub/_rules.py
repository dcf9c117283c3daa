"""Which AMD code loads on which GPU."""

from __future__ import annotations

from pyoffload.rtl import Image, Verdict
from pyoffload_amdgpu_stub._devices import OVERRIDE, AmdDevice
from pyoffload_amdgpu_stub._images import VENDOR
from pyoffload_amdgpu_stub._target_ids import TargetId, covers, is_generic

_BITCODE, _SPIRV, _GENERIC, _EXACT = range(4)


def check_image(image: Image) -> Verdict:
    if image.vendor != VENDOR:
        return Verdict.refuse("it is labelled as AMD code, but is of no known kind")
    if image.kind == "kpack":
        return Verdict.refuse(
            f"kpack moved the code to {image.details}, so this file cannot answer for it",
            remedy="check the library as it was before it was split",
        )
    if image.kind == "hsaco" and image.details is None:
        return Verdict.refuse(
            "it is for a processor that is not known here", remedy="update pyoffload-amdgpu-stub"
        )
    return Verdict.accept(f"it is AMD {image.kind}")


def check_device(image: Image, device: AmdDevice) -> Verdict:
    built: TargetId | None = image.details
    actual = device.target
    if built is None:
        rank = _SPIRV if image.kind == "spirv" else _BITCODE
        return Verdict.accept(f"it is compiled for {actual.processor} when loaded", rank=(rank,))
    aside = f" ({OVERRIDE} makes the device a {actual.processor})" if device.overridden else ""
    if built.processor != actual.processor and not covers(built.processor, actual.processor):
        if is_generic(built.processor):
            reason = f"{built.processor} does not cover {actual.processor}"
        else:
            reason = f"it is for another processor than {actual.processor}"
        return Verdict.refuse(reason + aside, remedy=f"build with {device.compile_with}")
    for feature, mode in built.modes.items():
        if actual.modes.get(feature, mode) != mode:
            fitting = built._replace(**{name: actual.modes[name] for name in built.modes})
            return Verdict.refuse(
                f"it needs {feature}{mode}, and the device is {actual}{aside}",
                remedy=f"build with --offload-arch={fitting}",
            )
    if is_generic(built.processor):
        rank, reason = _GENERIC, f"{built.processor} covers {actual.processor}"
    else:
        rank, reason = _EXACT, f"it was built for {built}"
    if image.kind == "bitcode":
        rank = _BITCODE
    return Verdict.accept(reason + aside, rank=(rank, len(built.modes)))
