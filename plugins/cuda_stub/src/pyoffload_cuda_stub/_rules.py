"""Which NVIDIA code loads on which GPU and driver."""

from __future__ import annotations

from pyoffload.rtl import Image, Verdict
from pyoffload_cuda_stub import _releases
from pyoffload_cuda_stub._code import VENDOR, Code, Version, dotted
from pyoffload_cuda_stub._devices import CudaDevice, gencode

_TEGRA = frozenset({32, 53, 62, 72, 87, 88, 110})
_AMPERE = 8
_RENAMED = {101: 110}
_PREFERENCE = {"cubin": 3, "ptx": 2, "tile-ir": 1, "lto-ir": 1, "bitcode": 1}
_SUFFIXES = ("", "f", "a")


def check_image(image: Image) -> Verdict:
    if image.vendor != VENDOR or image.kind not in _PREFERENCE:
        return Verdict.refuse("it is labelled as NVIDIA code, but is of no known kind")
    return Verdict.accept(f"it is NVIDIA {image.kind}")


def check_device(image: Image, device: CudaDevice) -> Verdict:
    code: Code | None = image.details
    if code is None:
        return Verdict.accept("it names no architecture, and is compiled when loaded", jit=True)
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
    last = _releases.LAST_RELEASES.get(device.sm)
    if last and needed > last:
        return Verdict.refuse(
            f"{cause} needs a driver for CUDA {dotted(needed)}, "
            f"and the last one for {device.arch} is {_releases.described(last)}",
            remedy=other_remedy,
        )
    if device.cuda and device.cuda < needed:
        remedies = f"update to {_releases.described(needed)}", other_remedy
        return Verdict.refuse(
            f"{cause} needs a driver for CUDA {dotted(needed)}, not {dotted(device.cuda)}",
            remedy=", or ".join(filter(None, remedies)),
        )
    return Verdict.accept(
        _how_it_runs(image, code, device),
        rank=(_PREFERENCE[image.kind], code.sm, _SUFFIXES.index(code.suffix)),
        oldest_driver=_releases.described(needed),
        jit=not is_cubin,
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
    if is_cubin and _mixes_tegra(built, actual) and actual // 10 != _AMPERE:
        tegra = device if actual in _TEGRA else code.sm
        return f"sm_{tegra} is a Tegra part, where sharing cubins with others is unsupported"
    return ""


def _mixes_tegra(built: int, device: int) -> bool:
    pair = {_RENAMED.get(built, built), _RENAMED.get(device, device)}
    return len(pair) == 2 and bool(_TEGRA & pair)


def _driver_needed(image: Image, code: Code, device: CudaDevice) -> tuple[Version, str, str]:
    """Return the oldest release that loads it, what asks for that, and another way out."""
    needs = [(_releases.first_to_know(device.sm), device.arch, "")]
    rebuild = f"build with {_flag(image, device)}"
    if image.kind == "ptx":
        remedy = f"{rebuild} on a toolkit no newer than the driver"
        needs.append(
            (_releases.first_to_compile(code.version), f"PTX {dotted(code.version)}", remedy)
        )
    elif image.kind == "tile-ir":
        needs.append((_releases.FIRST_WITH_TILE_IR, "Tile IR", rebuild))
    elif image.kind == "cubin":
        major = _toolkit_major(image, code)
        remedy = "build with a toolkit of the driver's major version"
        needs.append(((major, 0), f"a cubin from CUDA {major}", remedy))
        if _mixes_tegra(code.sm, device.sm):
            cause = f"sharing an {code.arch} cubin with {device.arch}"
            needs.append((_releases.FIRST_TO_MIX_AMPERE_TEGRA, cause, rebuild))
    if code.zstd:
        needs.append((_releases.FIRST_WITH_ZSTD, "zstd compression", "build with --no-compress"))
    return max(needs, key=lambda need: need[0])


def _toolkit_major(image: Image, code: Code) -> int:
    if code.toolkit is None:
        return 0
    if code.toolkit.major is None:
        _ = image.kernels  # Reading them fills it in.
    return code.toolkit.major or 0


def _flag(image: Image, device: CudaDevice) -> str:
    producer = image.labels.get("producer")
    if producer == "gcc":
        return f"-foffload-options=nvptx-none=-misa={device.arch}, or an older one that GCC knows"
    if image.kind == "bitcode" or producer == "openmp":
        return f"--offload-arch={device.arch}"
    return gencode(device.sm)


def _how_it_runs(image: Image, code: Code, device: CudaDevice) -> str:
    if image.kind == "tile-ir" and code.sm != device.sm:
        return f"the driver is assumed to compile it for {device.arch}, as it does PTX"
    if image.kind != "cubin":
        return f"it is compiled for {device.arch} when {'linked' if image.link_input else 'loaded'}"
    if code.sm == device.sm:
        return f"it was built for {device.arch}"
    return f"an {code.arch} cubin runs on {device.arch}"
