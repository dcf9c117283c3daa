"""NVIDIA device specs, as people type them."""

from __future__ import annotations

import re
import warnings

from pyoffload.errors import DeviceSpecError, OffloadWarning
from pyoffload_cuda_stub._code import Version
from pyoffload_cuda_stub._devices import CudaDevice, ptx_is_forced
from pyoffload_cuda_stub._products import EXAMPLES, capability_of, plain_words
from pyoffload_cuda_stub._releases import CAPABILITIES, NEWEST_BRANCH, OLDEST, provided_by

# The names that TORCH_CUDA_ARCH_LIST takes, each for several capabilities.
_GENERATIONS: dict[str, tuple[int, ...]] = {
    "Kepler": (35,),
    "Kepler+Tesla": (37,),
    "Maxwell": (50, 52),
    "Maxwell+Tegra": (53,),
    "Pascal": (60, 61),
    "Volta": (70,),
    "Volta+Tegra": (72,),
    "Turing": (75,),
    "Ampere": (80, 86),
    "Ampere+Tegra": (87,),
    "Ada": (89,),
    "Hopper": (90,),
    "Blackwell": (100, 103, 120, 121),
    "Blackwell+Tegra": (110,),
}
_GENERATION_KEYS = {name.lower(): name for name in _GENERATIONS}
# A suffix describes code, and the device is the same with or without it.
_NUMBER = re.compile(
    r"(?:(sm|compute|cc)[_-]?)?([1-9][0-9]?)(\.?)([0-9])([af]?)(\+ptx|-real|-virtual)?"
)
_FUTURE = range(130, 160)
# What nvcc and CMake mean by `all` and `all-major`, as of CUDA 13.0.
_ALL = {
    "all": (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121),
    "all-major": (75, 80, 90, 100, 110, 120),
}


def known() -> list[str]:
    return ["sm_86", *(f"sm_{sm}" for sm in CAPABILITIES), *EXAMPLES.split(", "), *_GENERATIONS]


def generations() -> list[CudaDevice]:
    names = {sm: name.replace("+", " ") for name, group in _GENERATIONS.items() for sm in group}
    names |= {30: "Kepler", 37: "Kepler", 101: "Blackwell Tegra", 107: "Rubin"}
    names |= {32: "Kepler Tegra", 62: "Pascal Tegra", 88: "Ampere Tegra"}
    return [CudaDevice.of(sm, None, names[sm]) for sm in CAPABILITIES]


def parse(spec: str) -> list[CudaDevice] | None:
    model, *options = (part.strip() for part in spec.lower().split(":"))
    name, bare = "", model.removesuffix("+ptx")
    numbers: tuple[int, ...]
    if product := capability_of(bare):
        numbers, name = product[:1], product[1]
    elif found := _NUMBER.fullmatch(model):
        numbers = (_capability(spec, found),)
    elif name := _generation(bare):
        numbers = _GENERATIONS[name]
    elif model in _ALL:
        numbers = _ALL[model]
    else:
        return None
    if len(options) > 1:
        raise DeviceSpecError(f"{spec!r} has several options", remedy="give cuda= or driver= once")
    cuda = _release(spec, options[0]) if options else None
    if forces_ptx := ptx_is_forced():
        message = "CUDA_FORCE_PTX_JIT=1 is set here, so no named NVIDIA GPU takes a cubin"
        warnings.warn(f"{message}; unset it to judge them as they are", OffloadWarning, 2)
    return [CudaDevice.of(sm, cuda, name, ignores_cubins=forces_ptx) for sm in numbers]


def promised_images(entry: str) -> list[str] | None:
    """Return the images that an entry of a build list asks the compiler for."""
    entry = entry.lower()
    if found := _NUMBER.fullmatch(entry):
        prefix, _, dot, _, suffix, ending = found.groups()
        if ending == "-virtual" or prefix == "compute":
            kinds = ["ptx"]
        elif ending == "+ptx" or not (prefix or dot or ending):  # CMake's 80 is both.
            kinds = ["cubin", "ptx"]
        else:
            kinds = ["cubin"]
        return [f"sm_{_capability(entry, found)}{suffix} {kind}" for kind in kinds]
    if entry in _ALL:
        return [*(f"sm_{sm} cubin" for sm in _ALL[entry]), f"sm_{_ALL['all-major'][-1]} ptx"]
    if entry.endswith("+ptx") and (devices := parse(entry)):
        return [*(f"{device.arch} cubin" for device in devices), f"{devices[-1].arch} ptx"]
    return [f"{device.arch} cubin" for device in parse(entry) or ()] or None


def _generation(name: str) -> str:
    # Tesla is decoration, except in Kepler+Tesla.
    words = name.removeprefix("nvidia ").split() if "+" in name else plain_words(name)
    return _GENERATION_KEYS.get("".join(words), "")


def _capability(spec: str, number: re.Match[str]) -> int:
    sm = int(number[2] + number[4])
    if sm not in CAPABILITIES and sm not in _FUTURE:
        raise _no_such_capability(spec, sm)
    return sm


def _release(spec: str, option: str) -> Version | None:
    """Return None for a driver that is newer than any in the table."""
    if found := re.fullmatch(r"cuda *= *([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", option):
        release = int(found[1]), int(found[2] or 0)
        if release >= OLDEST:
            return release
    elif found := re.fullmatch(r"driver *= *r?([0-9]{3})(?:\.[0-9]+)*", option):
        if int(found[1]) > NEWEST_BRANCH:
            return None
        if provided := provided_by(int(found[1])):
            return provided
    raise DeviceSpecError(
        f"cannot use {option!r} in {spec!r}",
        remedy="give the driver's CUDA version (9.0 or later) as in sm_86:cuda=12.2, "
        "or its number as in sm_86:driver=535",
    )


def _no_such_capability(spec: str, sm: int) -> DeviceSpecError:
    nearest = sorted(CAPABILITIES, key=lambda known: abs(known - sm))[:2]
    if (swapped := int(str(sm)[::-1])) in CAPABILITIES:
        nearest = [swapped, *(known for known in nearest if known != swapped)]
    names = " or ".join(f"sm_{known}" for known in nearest)
    return DeviceSpecError(f"unknown device {spec!r}", remedy=f"did you mean {names}?")
