"""What a new build has lost and gained since an old one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pyoffload._binaries.kernel_names import stable
from pyoffload._binaries.parts import Part
from pyoffload._binaries.support import LEVELS, Support, Survey
from pyoffload._binaries.targets import Target
from pyoffload._images.records import Image
from pyoffload._text import natural_order

_Kernel = tuple[str, str]
"""A member and a kernel, by names that survive a rebuild."""


class GpuChange(NamedTuple):
    arch: str
    old: str
    new: str
    kernels: int = 0
    """How many kernels of both builds it concerns."""


class SizeChange(NamedTuple):
    name: str
    old: int
    new: int


class Differences(NamedTuple):
    gpus_lost: list[GpuChange]
    turned_jit: list[GpuChange]
    drivers_raised: list[GpuChange]
    gpus_gained: list[GpuChange]
    kernels_lost: list[str]
    bytes_by_arch: list[SizeChange]
    bytes_by_member: list[SizeChange]

    @property
    def lost(self) -> bool:
        return bool(self.gpus_lost or self.turned_jit or self.drivers_raised or self.kernels_lost)


def differences(old: Survey, new: Survey, gpus: Iterable[Target]) -> Differences:
    old_kernels, new_kernels = _kernels(old), _kernels(new)
    # A kernel that has appeared in another member has only moved.
    moved = {kernel for _, kernel in new_kernels.keys() - old_kernels.keys()}
    gone = {old_kernels[key] for key in old_kernels.keys() - new_kernels if key[1] not in moved}
    found = Differences(
        gpus_lost=[],
        turned_jit=[],
        drivers_raised=[],
        gpus_gained=[],
        kernels_lost=sorted(gone),
        bytes_by_arch=_sizes(old, new, lambda member, image: str(image)),
        bytes_by_member=_sizes(old, new, lambda member, image: member),
    )
    kept = set(new_kernels)
    for gpu in gpus:
        _compare(old.support(gpu), new.support(gpu), kept, found)
    return found


def _compare(old: Support, new: Support, kept: set[_Kernel], found: Differences) -> None:
    change = GpuChange(old.target.info.arch, old.level, new.level)
    (could_load, was_native), (can_load, is_native) = _loadable(old), _loadable(new)
    unloadable = (could_load & kept) - can_load
    compiled = (was_native & can_load) - is_native
    worse = LEVELS.index(new.level) - LEVELS.index(old.level)
    if unloadable or (worse > 0 and new.level != "jit"):
        found.gpus_lost.append(change._replace(kernels=len(unloadable)))
    elif worse < 0:
        found.gpus_gained.append(change)
    if compiled or (worse > 0 and new.level == "jit"):
        found.turned_jit.append(change._replace(kernels=len(compiled)))
    if old.level != "none" and natural_order(new.oldest_driver) > natural_order(old.oldest_driver):
        drivers = old.oldest_driver or "any", new.oldest_driver
        found.drivers_raised.append(GpuChange(change.arch, *drivers))


def _loadable(support: Support) -> tuple[set[_Kernel], set[_Kernel]]:
    """Return the kernels that a GPU can load, and those of them that need no compiling."""
    loadable: set[_Kernel] = set()
    native: set[_Kernel] = set()
    for member, coverage in support.coverages:
        compiled = {image for _, image, _ in coverage.compiled}
        for _, image, _ in coverage.taken:
            kernels = {(member, stable(name)) for name in image.kernels}
            loadable |= kernels
            native |= set() if image in compiled else kernels
    return loadable, native


def _kernels(survey: Survey) -> dict[_Kernel, str]:
    """Return each kernel with its name in this build."""
    return {
        (member, stable(name)): name
        for member, part in survey.named_parts()
        for name in {name for image in part.loadable_images for name in image.kernels}
    }


def _sizes(old: Survey, new: Survey, name_of: Callable[[str, Image], str]) -> list[SizeChange]:
    def totals(parts: Iterable[tuple[str, Part]]) -> Counter[str]:
        sizes: Counter[str] = Counter()
        for member, part in parts:
            for image in (image for unit in part.units for image in unit.images):
                sizes[name_of(member, image)] += image.stored_size
        return sizes

    is_one_file = all(listing.is_bare for survey in (old, new) for listing, _ in survey.parts)
    only = next((part.key for _, part in (*new.parts, *old.parts) if is_one_file), "")
    before, after = (totals((only or p.key, p) for _, p in survey.parts) for survey in (old, new))
    names = sorted(before.keys() | after.keys(), key=natural_order)
    return [SizeChange(name, before[name], after[name]) for name in names]
