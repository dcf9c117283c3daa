"""Decides which of a runtime's devices a program from GCC gets, and says what they will not do."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload._binaries.reading import formats_of
from pyoffload._binaries.selection import choose
from pyoffload._embedding.messages import Note
from pyoffload._images.limits import Budget
from pyoffload._images.payloads import CPU
from pyoffload._images.records import Image, Unit
from pyoffload._images.units import read_binary
from pyoffload.errors import NoImageError, OffloadWarning

if TYPE_CHECKING:
    from pyoffload._device.state import DeviceState
    from pyoffload.gomp._binary import Binary
    from pyoffload.rtl._plugins import Plugins

_REQUIREMENTS = {0x20: "unified_shared_memory", 0x80: "reverse_offload"}
_DIRECTIVE = r"(?im)^[ \t]*(?:#[ \t]*pragma|!\$)[ \t]*omp[ \t]+"
_REQUIRES = rf"{_DIRECTIVE}requires\b.*\b({'|'.join(_REQUIREMENTS.values())})"


def runs_cpu_code(device: DeviceState, image: Image) -> bool:
    runner = device.executors.get("cpu") if device.simulated else device.target
    return runner is not None and choose(Unit([image]), runner).image is not None


def gpu_images(binary: Binary, plugins: Plugins) -> list[Image]:
    """Return what GCC's offload compilers have put in it."""
    if "GOMP_offload_register_ver" not in binary.imports:
        return []
    data = binary.elf.data
    found = read_binary(binary.path, data, formats_of(plugins), Budget(len(data)), search_data=True)
    return [image for image in (found.images if found else ()) if image.vendor != CPU]


def image_taken(device: DeviceState, binary: Binary, images: Sequence[Image]) -> Image | None:
    """Give a simulated GPU's verdict on a binary: its image, None if it has none, or an error."""
    if not device.simulated:
        return None
    if not images:
        text = f"{binary} has no GPU image for {device} to judge, and it runs the host version"
        warnings.warn(f"{text} of each region", Note, stacklevel=1)
        return None
    # The images of one vendor are linked together, so the device needs them all.
    choices = [choose(Unit([image]), device.target) for image in images]
    own = [choice for choice in choices if choice.concerns] or choices
    if refused := next((choice for choice in own if choice.image is None), None):
        image, verdict = refused.verdicts[0]
        cause = f"{device} refuses the {image} image of {binary}: {verdict.reason}"
        remedy = verdict.remedy if refused.concerns else "add its target to -foffload"
        raise NoImageError(cause, remedy=remedy)
    image, verdict = max(own, key=lambda c: len(c.verdicts[0][0].kernels)).verdicts[0]
    warnings.warn(
        f"{device} accepts the {image} image of {binary} ({verdict.reason}), but GCC's GPU images "
        "are not executed: it runs the host version of each region",
        Note,
        stacklevel=1,
    )
    return image


def check_requirements(binary: Binary) -> None:
    for bit, name in _REQUIREMENTS.items():
        if binary.record.requirements & bit:
            raise NoImageError(
                f"{binary} requires {name}, which no device offers to GCC's programs",
                remedy="drop the requirement",
            )


def _unrecorded_requirement(binary: Binary) -> str:
    """Only a GPU image records `requires`. A source's directive may be under an `#if`."""
    if "GOMP_target_ext" in binary.imports and "GOMP_offload_register_ver" not in binary.imports:
        for path, text in binary.sources():
            if found := re.search(_REQUIRES.encode(), text):
                return f"{path} requires {found[1].decode().lower()}"
    return ""


def warn_of_untruths(binary: Binary) -> None:
    """Say what will be wrong in the regions of a binary that is about to run one."""
    if binary.has_folded_on_device():
        warnings.warn(
            f"acc_on_device answers as on the host in the regions of {binary}, because GCC worked "
            "it out at compile time; build with -fno-builtin-acc_on_device",
            OffloadWarning,
            stacklevel=1,
        )
    if required := _unrecorded_requirement(binary):
        warnings.warn(
            f"{required}, which no device offers to GCC's programs, so regions of {binary} may "
            "crash or give wrong results; drop the requirement, or set OMP_TARGET_OFFLOAD=disabled",
            OffloadWarning,
            stacklevel=1,
        )
    if not binary.has_table:
        warnings.warn(
            f"{binary} has no offload table, so any `declare` variables that it has cannot be "
            "mapped or updated; link it without --gc-sections, by a GCC that supports offloading",
            OffloadWarning,
            stacklevel=1,
        )
