"""AMD device specs, as people type them."""

from __future__ import annotations

import re

from pyoffload.errors import DeviceSpecError
from pyoffload_amdgpu_stub._devices import AmdDevice, overriding_processor
from pyoffload_amdgpu_stub._target_ids import PROCESSORS, TargetId, covers, features_of, is_generic

_PRODUCTS = {
    "gfx803": "RX 470, RX 480, RX 570, RX 580",
    "gfx900": "MI25, RX Vega 56, RX Vega 64",
    "gfx906": "MI50, MI60, Radeon VII",
    "gfx908": "MI100",
    "gfx90a": "MI200, MI210, MI250, MI250X",
    "gfx942": "MI300, MI300A, MI300X, MI308X, MI325X",
    "gfx950": "MI350, MI350X, MI355X",
    "gfx1010": "RX 5600, RX 5700",
    "gfx1012": "RX 5500",
    "gfx1030": "RX 6800, RX 6900, RX 6950, W6800, V620",
    "gfx1031": "RX 6700, RX 6750",
    "gfx1032": "RX 6600, RX 6650, W6600",
    "gfx1034": "RX 6400, RX 6500",
    "gfx1035": "Radeon 680M",
    "gfx1100": "RX 7900, W7800, W7900",
    "gfx1101": "RX 7700, RX 7800, W7700, V710",
    "gfx1102": "RX 7600, W7500, W7600",
    "gfx1103": "Radeon 780M",
    "gfx1150": "Radeon 890M",
    "gfx1151": "Radeon 8060S, Strix Halo",
    "gfx1200": "RX 9060",
    "gfx1201": "RX 9070, R9700",
}
_NAMES = {name: gfx for gfx, names in _PRODUCTS.items() for name in names.split(", ")}
_HARDWARE = [name for name in PROCESSORS.values() if not is_generic(name)]
_DECORATION = (
    r"\b(?:amd|instinct|radeon|pro|ai|oam|vf|graphics)\b|/ ?mi250$|\brx|(?:xtx?|gre)$|[\s_-]"
)


def known() -> list[str]:
    return ["gfx90a", *_HARDWARE, *_NAMES]


def parse(spec: str) -> AmdDevice | None:
    model, *options = (part.strip() for part in spec.lower().split(":"))
    model = model.removeprefix("amdgcn-amd-amdhsa--")
    if is_generic(model):
        members = ", ".join(name for name in _HARDWARE if covers(model, name))
        raise DeviceSpecError(f"{model} names code, not a device", remedy=f"name one of {members}")
    key = _key(model)
    name = "" if model in _HARDWARE else next((n for n in _NAMES if _key(n) == key), "")
    processor = _NAMES.get(name, model)
    if processor not in _HARDWARE:
        return None
    features = features_of(processor)
    modes = {option[:-1]: option[-1] for option in options if option.endswith(("+", "-"))}
    if len(modes) != len(options) or not modes.keys() <= set(features):
        allowed = " and ".join(f"{feature}+ or {feature}-" for feature in features)
        raise DeviceSpecError(
            f"cannot use the features of {spec!r}",
            remedy=f"{processor} takes {allowed or 'none'}",
        )
    return AmdDevice.of(TargetId(processor, **modes), overriding_processor(), name)


def _key(name: str) -> str:
    return re.sub(_DECORATION, "", name.lower())
