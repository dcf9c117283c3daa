"""AMD device specs and build lists, as people type them."""

from __future__ import annotations

import re
import warnings

from pyoffload.errors import DeviceSpecError, OffloadWarning
from pyoffload_amdgpu_stub._devices import OVERRIDE, AmdDevice, overriding_processor
from pyoffload_amdgpu_stub._products import EXAMPLES, processor_of
from pyoffload_amdgpu_stub._releases import OLDEST, Release
from pyoffload_amdgpu_stub._target_ids import (
    PORTABLE,
    PROCESSORS,
    TargetId,
    covers,
    features_of,
    is_generic,
)

_HARDWARE = [name for name in PROCESSORS.values() if not is_generic(name)]
_GENERATIONS = {
    "CDNA1": "gfx908",
    "CDNA2": "gfx90a",
    "CDNA3": "gfx942",
    "CDNA4": "gfx950",
    "RDNA1": "gfx101[012]",
    "RDNA2": "gfx103[0-6]",
    "RDNA3": "gfx110[0-3]",
    "RDNA3.5": "gfx115[0-4]",
    "RDNA4": "gfx120[01]",
}
# ROCm's own builds name a family by its number and its market, as in gfx110X-dgpu.
_FAMILY = re.compile(r"(gfx[0-9]{2,3})([0-9a-fx])-(all|dcgpu|dgpu|igpu)")
_DATA_CENTRE = "gfx(90[68a]|942|950|125.)"
_INTEGRATED = "gfx(90[29c]|1013|103[356]|1103|115.)"
_NEVER_SOLD = ("gfx940", "gfx941")


def known() -> list[str]:
    return ["gfx90a", *_HARDWARE, *EXAMPLES.split(", "), *_GENERATIONS]


def generations() -> list[AmdDevice]:
    names = {p: name for name, pattern in _GENERATIONS.items() for p in _matching(pattern)}
    sold = (processor for processor in _HARDWARE if processor not in _NEVER_SOLD)
    return [AmdDevice.of(TargetId(p), None, names.get(p, ""), as_shipped=True) for p in sold]


def parse(spec: str) -> list[AmdDevice] | None:
    model, options = _parts(spec)
    processors, name = _processors(model)
    if not processors:
        return None
    releases = [option for option in options if option.startswith("rocm")]
    rocm = _release(spec, releases) if releases else None
    features = [option for option in options if option not in releases]
    targets = [_target(spec, processor, features) for processor in processors]
    override = overriding_processor()
    if override and processors != [override]:
        warnings.warn(
            f"{OVERRIDE} is set here, so {spec} is judged as a {override}; "
            "unset it to judge that GPU as it is",
            OffloadWarning,
            stacklevel=2,
        )
    return [AmdDevice.of(t, override, name, rocm=rocm, as_shipped=bool(name)) for t in targets]


def promised_images(entry: str) -> list[str] | None:
    """Return the images that an entry of a build list asks the compiler for."""
    model, features = _parts(entry)
    if model == PORTABLE:
        return [f"{PORTABLE} spirv"]
    processors = [model] if is_generic(model) else _processors(model)[0]
    return [f"{_target(entry, processor, features)} hsaco" for processor in processors] or None


def _parts(spec: str) -> tuple[str, list[str]]:
    # File names spell gfx90a:xnack- as gfx90a-xnack-.
    text = re.sub(r"(?<=[0-9a-z+-])-(?=xnack|sramecc)", ":", spec.lower())
    model, *options = (part.strip() for part in text.split(":"))
    return model.removeprefix("amdgcn-amd-amdhsa--"), options


def _processors(model: str) -> tuple[list[str], str]:
    """Return what a name stands for, and the product or generation if it names one."""
    if model in _HARDWARE or model == PORTABLE:
        return [model], ""
    if is_generic(model):
        return [p for p in _matching(".*") if covers(model, p)], ""
    if family := _FAMILY.fullmatch(model):
        members = _matching(family[1] + family[2].replace("x", "."))
        return [p for p in members if family[3] in ("all", _market(p))], ""
    if (generation := model.upper().replace(" ", "")) in _GENERATIONS:
        return _matching(_GENERATIONS[generation]), generation
    product = processor_of(model)
    return ([product[0]], product[1]) if product else ([], "")


def _matching(pattern: str) -> list[str]:
    return [p for p in _HARDWARE if re.fullmatch(pattern, p) and p not in _NEVER_SOLD]


def _market(processor: str) -> str:
    if re.fullmatch(_DATA_CENTRE, processor):
        return "dcgpu"
    return "igpu" if re.fullmatch(_INTEGRATED, processor) else "dgpu"


def _target(spec: str, processor: str, options: list[str]) -> TargetId:
    features = features_of(processor)
    modes = {option[:-1]: option[-1] for option in options if option.endswith(("+", "-"))}
    if len(modes) != len(options) or not modes.keys() <= set(features):
        allowed = " and ".join(f"{feature}+ or {feature}-" for feature in features)
        raise DeviceSpecError(
            f"cannot use the features of {spec!r}",
            remedy=f"{processor} takes {allowed or 'none'}",
        )
    return TargetId(processor, **modes)


def _release(spec: str, options: list[str]) -> Release:
    found = re.fullmatch(r"rocm *= *([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", options[0])
    if found and len(options) == 1 and (release := (int(found[1]), int(found[2] or 0))) >= OLDEST:
        return release
    raise DeviceSpecError(
        f"cannot use {':'.join(options)!r} in {spec!r}",
        remedy="give one ROCm version (4.0 or later), as in gfx90a:rocm=6.2",
    )
