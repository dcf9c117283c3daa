"""Which AMD code loads on which GPU."""

from __future__ import annotations

from pyoffload.rtl import Image, Verdict
from pyoffload_amdgpu_stub import _releases
from pyoffload_amdgpu_stub._devices import OVERRIDE, AmdDevice
from pyoffload_amdgpu_stub._images import VENDOR, Code
from pyoffload_amdgpu_stub._releases import Release, described
from pyoffload_amdgpu_stub._target_ids import PORTABLE, TargetId, covers, is_generic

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
    if image.kind == "hsaco" and not image.details.for_hsa:
        return Verdict.refuse(
            "it is for a graphics driver, and HIP loads only HSA code objects",
            remedy="build with --target=amdgcn-amd-amdhsa",
        )
    return Verdict.accept(f"it is AMD {image.kind}")


def check_device(image: Image, device: AmdDevice) -> Verdict:
    code: Code | None = image.details
    verdict = _check_target(image, code.target, device) if code else _check_portable(image, device)
    if not verdict.accepted:
        return verdict
    needed, cause, other_remedy = _rocm_needed(image, code, device)
    if device.rocm and device.rocm < needed:
        return Verdict.refuse(
            f"{cause} needs {described(needed)}, not {described(device.rocm)}",
            remedy=", or ".join(filter(None, (f"update to {described(needed)}", other_remedy))),
        )
    return Verdict.accept(
        verdict.reason,
        rank=verdict.rank,
        oldest_driver=described(needed) if needed > _releases.OLDEST else "",
        jit=image.kind != "hsaco",
    )


def _check_portable(image: Image, device: AmdDevice) -> Verdict:
    rank = _SPIRV if image.kind == "spirv" else _BITCODE
    return Verdict.accept(f"it is compiled for {device.target.processor} when loaded", rank=(rank,))


def _check_target(image: Image, built: TargetId, device: AmdDevice) -> Verdict:
    actual = device.target
    aside = f" ({OVERRIDE} makes the device a {actual.processor})" if device.overridden else ""
    is_gcc = image.labels.get("producer") == "gcc"
    flag = "-foffload-options=amdgcn-amdhsa=-march" if is_gcc else "--offload-arch"
    if built.processor != actual.processor and not covers(built.processor, actual.processor):
        if is_generic(built.processor):
            reason = f"{built.processor} does not cover {actual.processor}"
        else:
            reason = f"it is for another processor than {actual.processor}"
        return Verdict.refuse(reason + aside, remedy=f"build with {flag}={actual.processor}")
    for feature, mode in built.modes.items():
        if actual.modes.get(feature, mode) != mode:
            fitting = built._replace(**{name: actual.modes[name] for name in built.modes})
            return Verdict.refuse(
                f"it needs {feature}{mode}, and the device is {actual}{aside}",
                remedy=f"build for {fitting}" if is_gcc else f"build with {flag}={fitting}",
            )
    if is_generic(built.processor):
        rank, reason = _GENERIC, f"{built.processor} covers {actual.processor}"
    else:
        rank, reason = _EXACT, f"it was built for {built}"
    if image.kind == "bitcode":
        rank = _BITCODE
    return Verdict.accept(reason + aside, rank=(rank, len(built.modes)))


def _rocm_needed(image: Image, code: Code | None, device: AmdDevice) -> tuple[Release, str, str]:
    """Return the oldest release that loads it, what asks for that, and another way out."""
    processor = device.target.processor
    rebuild = f"build with --offload-arch={processor}"
    needs = [(_releases.first_to_know(processor), processor, "")]
    if image.kind == "spirv":
        needs.append((_releases.SPIRV, PORTABLE, rebuild))
    if code and is_generic(code.target.processor):
        needs.append((_releases.GENERIC_TARGETS, "a generic target", rebuild))
    if code and (first := _releases.CODE_OBJECTS.get(code.version)):
        remedy = f"build with -mcode-object-version={code.version - 1}"
        needs.append((first, f"code object v{code.version}", remedy))
    version = image.labels.get("compressed-bundle", "")
    if first := _releases.COMPRESSED_BUNDLES.get(version):
        remedy = "build with --no-offload-compress"
        needs.append((first, f"a compressed bundle of version {version}", remedy))
    return max(needs, key=lambda need: need[0])
