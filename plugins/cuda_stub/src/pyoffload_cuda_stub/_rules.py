"""Which NVIDIA code loads on which GPU and driver."""

from __future__ import annotations

from pyoffload.rtl import Image, Verdict
from pyoffload_cuda_stub import _cubin, _releases
from pyoffload_cuda_stub._code import VENDOR, Code, Version, dotted
from pyoffload_cuda_stub._devices import CudaDevice, gencode

_TEGRA = frozenset({32, 53, 62, 72, 87, 88, 110})
_RENAMED = {101: 110}
_PREFERENCE = {"cubin": 3, "ptx": 2, "lto-ir": 1, "bitcode": 1}
_SUFFIXES = ("", "f", "a")


def check_image(image: Image) -> Verdict:
    if image.vendor != VENDOR or image.kind not in _PREFERENCE:
        return Verdict.refuse("it is labelled as NVIDIA code, but is of no known kind")
    return Verdict.accept(f"it is NVIDIA {image.kind}")


def check_device(image: Image, device: CudaDevice) -> Verdict:
    code: Code | None = image.details
    if code is None:
        return Verdict.accept("it names no architecture, and is compiled when loaded")
    is_cubin = image.kind == "cubin"
    if is_cubin and device.ignores_cubins:
        flag = f"-gencode arch=compute_{device.sm},code=compute_{device.sm}"
        return Verdict.refuse(
            "CUDA_FORCE_PTX_JIT=1 makes the driver ignore cubins",
            remedy=f"unset it, or build with {flag}",
        )
    if obstacle := _obstacle(code, device.sm, is_cubin):
        return Verdict.refuse(obstacle, remedy=f"build with {_flag(image, device)}")
    needed, cause, other_remedy = _driver_needed(image, code, device)
    if device.cuda and device.cuda < needed:
        return Verdict.refuse(
            f"{cause} needs a driver for CUDA {dotted(needed)}, not {dotted(device.cuda)}",
            remedy=f"update to {_releases.described(needed)}{other_remedy}",
        )
    return Verdict.accept(
        _how_it_runs(image, code, device),
        rank=(_PREFERENCE[image.kind], code.sm, _SUFFIXES.index(code.suffix)),
        oldest_driver=_releases.described(needed),
    )


def _obstacle(code: Code, device: int, is_cubin: bool) -> str:
    """Say why the hardware rules this code out, or return ""."""
    built, actual = _RENAMED.get(code.sm, code.sm), _RENAMED.get(device, device)
    if built == actual:
        return ""
    if code.suffix == "a":
        return f"{code.arch} code runs only on sm_{code.sm}"
    same_major = built // 10 == actual // 10
    if code.suffix == "f" and not same_major:
        return f"{code.arch} code runs only within the sm_{built // 10}x family"
    if is_cubin and not same_major:
        return f"a cubin runs only within its major version, and sm_{device} is {actual // 10}.x"
    if code.sm > actual:
        return f"it is for a newer GPU than sm_{device}"
    if is_cubin and _TEGRA & {built, actual}:
        tegra = device if actual in _TEGRA else code.sm
        return f"sm_{tegra} is a Tegra part, where sharing cubins with others is unsupported"
    return ""


def _driver_needed(image: Image, code: Code, device: CudaDevice) -> tuple[Version, str, str]:
    """Return the oldest release that loads it, what asks for that, and another way out."""
    needs = [(_releases.first_to_know(device.sm), device.arch, "")]
    if image.kind == "ptx":
        remedy = f", or build with {_flag(image, device)} on a toolkit no newer than the driver"
        needs.append(
            (_releases.first_to_compile(code.version), f"PTX {dotted(code.version)}", remedy)
        )
    elif image.kind == "cubin":
        major = code.toolkit or _cubin.toolkit_in_notes(image.data)
        remedy = ", or build with a toolkit of the driver's major version"
        needs.append(((major, 0), f"a cubin from CUDA {major}", remedy))
    if code.zstd:
        needs.append(
            (_releases.FIRST_WITH_ZSTD, "zstd compression", ", or build with --no-compress")
        )
    return max(needs, key=lambda need: need[0])


def _flag(image: Image, device: CudaDevice) -> str:
    if image.kind == "bitcode" or image.labels.get("producer") == "openmp":
        return f"--offload-arch={device.arch}"
    return gencode(device.sm)


def _how_it_runs(image: Image, code: Code, device: CudaDevice) -> str:
    if image.kind != "cubin":
        return f"it is compiled for {device.arch} when {'linked' if image.link_input else 'loaded'}"
    if code.sm == device.sm:
        return f"it was built for {device.arch}"
    return f"an {code.arch} cubin runs on {device.arch}"
