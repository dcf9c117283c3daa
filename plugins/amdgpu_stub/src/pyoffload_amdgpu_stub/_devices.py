"""AMD GPUs: what the rules know of one, and how to find those in this machine."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass

from pyoffload.errors import UnavailableError
from pyoffload.rtl import DeviceInfo, setting
from pyoffload_amdgpu_stub._releases import Release
from pyoffload_amdgpu_stub._target_ids import (
    PROCESSORS,
    TargetId,
    features_of,
    processor_of_version,
)

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"

_TOPOLOGY = "/sys/class/kfd/kfd/topology"
_SRAM_ECC = 1 << 26
_USUAL_FIRST = {"sramecc": "+-", "xnack": "-+"}
_NO_GPU_REMEDY = "name devices by spec, such as gfx90a, or load the amdgpu driver"


@dataclass(frozen=True, kw_only=True, eq=False)
class AmdDevice(DeviceInfo):
    overridden: bool
    target: TargetId
    """What code is matched against, which an override makes differ from `arch`."""
    rocm: Release | None
    """Its runtime's release. None stands for the newest."""

    @classmethod
    def of(
        cls,
        target: TargetId,
        override: str | None,
        name: str = "",
        *,
        rocm: Release | None = None,
        as_shipped: bool = False,
    ) -> AmdDevice:
        """With `as_shipped`, a mode that `target` leaves open is the usual one."""
        processor = override or target.processor
        features = features_of(processor)
        unsaid = [feature for feature in features if feature not in target.modes]
        choices = itertools.product(*(_USUAL_FIRST[feature] for feature in unsaid))
        variants = [target._replace(**dict(zip(unsaid, c, strict=True))) for c in choices if c]
        if as_shipped:
            del variants[1:]
        properties = {"override": override, "rocm": rocm and f"{rocm[0]}.{rocm[1]}"}
        return cls(
            arch=str(target),
            name=name,
            properties={key: value for key, value in properties.items() if value},
            compile_with=f"--offload-arch={processor}",
            openmp_flags=(f"--offload-arch={processor}",),
            variants=tuple(cls.of(variant, override, name, rocm=rocm) for variant in variants),
            rocm=rocm,
            overridden=processor != target.processor,
            target=TargetId(processor, **{f: target.modes.get(f, "") for f in features}),
        )


def overriding_processor(variable: str = OVERRIDE) -> str | None:
    return setting(variable, _processor_of, None, expected="a processor's version, such as 10.3.0")


def detect() -> list[AmdDevice]:
    """Read the GPUs from the kernel driver's topology, which needs no ROCm library."""
    nodes = os.path.join(os.environ.get("PYOFFLOAD_KFD_TOPOLOGY") or _TOPOLOGY, "nodes")
    try:
        numbers = sorted(int(name) for name in os.listdir(nodes) if name.isdecimal())
    except OSError as error:
        raise UnavailableError(
            f"cannot read {nodes} ({error.strerror})", remedy=_NO_GPU_REMEDY
        ) from None
    devices = [device for number in numbers if (device := _device(nodes, number))]
    if not devices:
        raise UnavailableError(f"{nodes} lists no GPU that can be used", remedy=_NO_GPU_REMEDY)
    return devices


def _device(nodes: str, number: int) -> AmdDevice | None:
    lines = map(str.split, _text(f"{nodes}/{number}/properties").splitlines())
    values = {line[0]: int(line[1]) for line in lines if len(line) == 2 and line[1].isdecimal()}
    version = values.get("gfx_target_version", 0)
    if not version:  # A CPU, or a GPU that this container may not use.
        return None
    processor = processor_of_version(version // 10000, version // 100 % 100, version % 100)
    # The topology does not say which xnack mode a process gets.
    xnack = setting("HSA_XNACK", lambda text: "-+"[("0", "1").index(text)], "", expected="1 or 0")
    modes = {"sramecc": "+" if values.get("capability", 0) & _SRAM_ECC else "-", "xnack": xnack}
    target = TargetId(processor, **{feature: modes[feature] for feature in features_of(processor)})
    override = overriding_processor(f"{OVERRIDE}_{number}") or overriding_processor()
    return AmdDevice.of(target, override, _text(f"{nodes}/{number}/name").strip())


def _text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _processor_of(version: str) -> str:
    major, minor, stepping = map(int, version.split("."))
    processor = processor_of_version(major, minor, stepping)
    if processor not in PROCESSORS.values():
        raise ValueError(version)
    return processor
