"""Sums the choices for a part's units up into one verdict for a device."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Literal

from pyoffload._binaries.kernel_names import could_be_kernel
from pyoffload._binaries.parts import Part
from pyoffload._binaries.selection import Choice, choose
from pyoffload._binaries.targets import Target
from pyoffload._images.host_strings import is_mangled
from pyoffload._images.records import PORTABLE_KINDS, Image, RegisteredUnit, Unit
from pyoffload._text import natural_order
from pyoffload.rtl._descriptions import Verdict

Extent = Literal["all", "some", "none", "depends"]
Choices = Sequence[tuple[Unit, Choice]]

_SMALL_IMAGE = 256 << 10


class Coverage:
    """How one part fares on one device. Raises FormatError if an image cannot be unpacked."""

    def __init__(self, part: Part, target: Target) -> None:
        self.part = part
        self.target = target
        self.every = [
            (unit, choose(unit, target, link_inputs=part.is_object, neighbours=part.neighbours))
            for unit in part.units
        ]
        own = [(unit, choice) for unit, choice in self.every if choice.concerns]
        self.deciding = [(u, c) for u, c in own if u.entries or has_kernels(c.own, c.image)]
        """The units from the device's vendor that have kernels. Without any there is no verdict."""
        self.lacking = _entries_lacking(self.deciding) | _registrations_lacking(part, own)
        """The kernels that the host will ask for, each with the chosen image that lacks it."""
        if self.lacking and not self.deciding:
            self.deciding = own

    @property
    def failed(self) -> Choices:
        return [(unit, choice) for unit, choice in self.deciding if choice.image is None]

    @property
    def taken(self) -> list[tuple[Unit, Image, Verdict]]:
        return [
            (unit, image, verdict)
            for unit, choice in self.deciding
            for image, verdict in choice.verdicts
            if image is choice.image
        ]

    @property
    def compiled(self) -> list[tuple[Unit, Image, Verdict]]:
        """Those of `taken` that the driver must compile."""
        return [(u, i, v) for u, i, v in self.taken if v.jit or i.kind in PORTABLE_KINDS]

    @property
    def by_variant(self) -> list[Extent]:
        columns = zip(*(choice.by_variant for _, choice in self.deciding), strict=True)
        complete = not self.lacking
        return ["all" if all(c) and complete else "some" if any(c) else "none" for c in columns]

    @property
    def verdict(self) -> Extent:
        extents = self.by_variant
        return extents[0] if len(set(extents)) == 1 else "depends"

    @property
    def oldest_driver(self) -> str:
        return newest(verdict.oldest_driver for _, _, verdict in self.taken)


def newest(drivers: Iterable[str]) -> str:
    return max(set(drivers), key=natural_order, default="")


def has_kernels(images: Iterable[Image], likeliest: Image | None = None) -> bool:
    if likeliest and likeliest.kernels:
        return True
    # Any function of a CPU's library can be launched, whether or not a plugin here lists it.
    return any(i.hides_kernels or i.kind == "elf" or i.kernels for i in _cheapest_first(images))


def kernels_of(images: Iterable[Image]) -> tuple[str, ...]:
    """The images of a unit hold much the same kernels, so unpack as few as will do."""
    return next((image.kernels for image in _cheapest_first(images) if image.kernels), ())


def _cheapest_first(images: Iterable[Image]) -> list[Image]:
    return sorted(images, key=lambda image: (image.size, str(image)))


def _entries_lacking(choices: Choices) -> dict[str, Image]:
    lacking = {}
    for unit, choice in choices:
        image = choice.image
        if unit.entries and image and not image.hides_kernels:
            present = set(image.kernels)
            lacking.update({entry: image for entry in unit.entries if entry not in present})
    return lacking


def _registrations_lacking(part: Part, choices: Choices) -> dict[str, Image]:
    """Find the kernels that the host registers by name, and that no chosen image has.

    No table lists them. A string in the host counts if it names a kernel of an image that was not
    chosen, lies in a row with kernels' names, or has a launch stub.
    """
    units = [(u, c) for u, c in choices if isinstance(u, RegisteredUnit)]
    chosen = [(unit, choice, choice.image) for unit, choice in units if choice.image]
    if not chosen or any(image.hides_kernels for _, _, image in chosen):
        return {}
    host = units[0][0].host
    present = {name for _, _, image in chosen for name in image.kernels}
    lacking: dict[str, Image] = {}

    def compare(chosen_image: Image, others: Iterable[Image]) -> None:
        absent = {name for other in others for name in other.kernels if name not in present}
        lacking.update({name: chosen_image for name in absent if host.holds(name)})

    # Unpacking every image of a large library would take longer than all the rest. The host's
    # strings show a missing C++ kernel, so only units that are small or have C names are compared.
    for _, choice, image in chosen:
        if image.size < _SMALL_IMAGE or not all(map(is_mangled, image.kernels)):
            compare(image, choice.own)
    strays = set(filter(could_be_kernel, host.mangled - present - lacking.keys()))
    # The kernels of a unit that takes no image are reported with it.
    for unit in set(part.units) - {unit for unit, _, _ in chosen} if strays else ():
        loadable = (image for image in unit.images if part.is_object or not image.link_input)
        strays.difference_update(*(image.kernels for image in loadable))
    # Newer architectures have the most kernels, so they settle the question soonest.
    newest_first = [sorted(c.own, key=lambda i: natural_order(i.arch))[::-1] for _, c, _ in chosen]
    for layer in itertools.zip_longest(*newest_first):
        for (_, _, image), other in zip(chosen, layer, strict=True):
            if other and not strays <= lacking.keys():
                compare(image, [other])
    if strays := strays - lacking.keys():
        registered = strays & host.beside(present) | host.with_stubs(strays)
        lacking.update(dict.fromkeys(registered, chosen[0][2]))
    return lacking
