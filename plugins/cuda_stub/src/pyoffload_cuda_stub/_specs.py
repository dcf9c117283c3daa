"""NVIDIA device specs, as people type them."""

from __future__ import annotations

import functools
import re

from pyoffload.errors import DeviceSpecError
from pyoffload_cuda_stub._code import Version
from pyoffload_cuda_stub._devices import CudaDevice
from pyoffload_cuda_stub._releases import CAPABILITIES, OLDEST, provided_by

_PRODUCTS = {
    35: "K20, K40",
    37: "K80",
    52: "M40, M60, GTX 960, GTX 970, GTX 980",
    53: "Jetson Nano, Jetson TX1",
    60: "P100",
    61: "P4, P40, GTX 1050, GTX 1060, GTX 1070, GTX 1080, Titan Xp",
    62: "Jetson TX2",
    70: "V100, V100S, Titan V",
    72: "Jetson Xavier, Jetson AGX Xavier, Jetson Xavier NX",
    75: "T4, GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080, Titan RTX, "
    "Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000",
    80: "A100, A30, A800",
    86: "A2, A10, A10G, A16, A40, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090, "
    "RTX A2000, RTX A4000, RTX A4500, RTX A5000, RTX A6000",
    87: "Jetson Orin, Jetson AGX Orin, Jetson Orin NX, Jetson Orin Nano",
    89: "L4, L20, L40, L40S, RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090, "
    "RTX 2000 Ada, RTX 4000 Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 6000 Ada",
    90: "H100, H200, H20, H800, GH200",
    100: "B100, B200, GB200",
    103: "B300, GB300",
    110: "Jetson Thor, Jetson AGX Thor, Jetson T4000, Jetson T5000",
    120: "RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, "
    "RTX PRO 4000, RTX PRO 4500, RTX PRO 5000, RTX PRO 6000",
    121: "GB10, DGX Spark",
}
# The names that TORCH_CUDA_ARCH_LIST takes, each for several capabilities.
_GENERATIONS = {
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
_NAMES: dict[str, tuple[int, ...]] = {
    **{name: (sm,) for sm, names in _PRODUCTS.items() for name in names.split(", ")},
    **_GENERATIONS,
}
# A suffix describes code, and the device is the same with or without it.
_NUMBER = r"(?:(?:sm|compute)[_-]?)?([1-9][0-9]?)\.?([0-9])[af]?(?:\+ptx|-real|-virtual)?"
# What nvidia-smi prints around a product's name.
_DECORATION = (
    r"\b(?:nvidia|geforce|tesla|ti|super|laptop|gpu|pcie|nvl|sxm\d?|hbm\d\w?|\d+ ?gb|generation)\b"
    r"|(?<=\d) blackwell\b.*"
)
_FUTURE = range(130, 160)


def known() -> list[str]:
    return ["sm_86", *(f"sm_{sm}" for sm in CAPABILITIES), *_NAMES]


def parse(spec: str) -> list[CudaDevice] | None:
    model, *options = (part.strip() for part in spec.lower().split(":"))
    name = ""
    numbers: tuple[int, ...] = ()
    if found := re.fullmatch(_NUMBER, model):
        numbers = (int(found[1] + found[2]),)
        if numbers[0] not in CAPABILITIES and numbers[0] not in _FUTURE:
            raise _no_such_capability(spec, numbers[0])
    elif key := _key(model.removesuffix("+ptx")):
        # "4090" and "Orin" are as clear as "RTX 4090" and "Jetson Orin".
        keys = (series + key for series in ("", "rtx", "gtx", "jetson"))
        name = next(filter(None, map(_by_key().get, keys)), "")
        numbers = _NAMES.get(name, ())
    if not numbers:
        return None
    if len(options) > 1:
        raise DeviceSpecError(f"{spec!r} has several options", remedy="give cuda= or driver= once")
    cuda = _release(spec, options[0]) if options else None
    return [CudaDevice.of(sm, cuda, name) for sm in numbers]


@functools.cache
def _by_key() -> dict[str, str]:
    return {_key(name): name for name in _NAMES}


def _key(name: str) -> str:
    words = re.sub(r"(?<=\d)(ti|super)\b", "", name.lower().replace("_", " "))
    words = words if "+" in words else re.sub(_DECORATION, "", words)
    return re.sub(r"[\s-]", "", words)


def _release(spec: str, option: str) -> Version:
    if found := re.fullmatch(r"cuda *= *([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", option):
        release = int(found[1]), int(found[2] or 0)
        if release >= OLDEST:
            return release
    elif found := re.fullmatch(r"driver *= *r?([0-9]{3})(?:\.[0-9]+)*", option):
        provided = provided_by(int(found[1]))
        if provided:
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
