"""Chooses the image of a unit that a device takes. `check` and the runtime both come here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyoffload._binaries.targets import Target
from pyoffload._images.payloads import CPU
from pyoffload._images.records import UNKNOWN, Image, Unit
from pyoffload._images.signatures import SIGNATURES, signature_of_image
from pyoffload.rtl._descriptions import DeviceInfo, Verdict
from pyoffload.rtl._plugins import Plugin

_MOST_NAMES = 4
_NOT_LINKED = Verdict.refuse(
    "it is a link input, which a device cannot load", remedy="link it into a program or library"
)


class Choice(NamedTuple):
    image: Image | None
    """The best image, if the device is sure to take one."""
    concerns: bool
    """False if the unit holds nothing loadable from the device's vendor."""
    verdicts: tuple[tuple[Image, Verdict], ...]
    """One for every image of the unit."""
    by_variant: tuple[Image | None, ...]
    """The best image for each of the device's variants; just `image` if it has none."""
    own: frozenset[Image]
    """The images that the device's plugin knows as its vendor's."""


def choose(
    unit: Unit,
    target: Target,
    *,
    link_inputs: bool = False,
    neighbours: Sequence[Unit] | None = None,
) -> Choice:
    """Ask the target's plugin about each image. With `link_inputs`, those count as loadable.

    With `neighbours`, those must export what an image imports. A runtime may get an exporter later.
    """
    plugin, device = target
    variants = device.variants or (device,)
    answers = [plugin.ask("pyoffload_check_image", image=image) for image in unit.images]
    own = frozenset(image for image, answer in zip(unit.images, answers, strict=True) if answer)
    rows: list[list[Verdict]] = []
    for image, general in zip(unit.images, answers, strict=True):
        if general is None:
            # Where there is code from its own vendor, the verdict on that has the better remedy.
            general = _foreign(image, device, "" if own else build_remedy(device))
        elif image.link_input and not link_inputs:
            general = _NOT_LINKED
        rows.append([_on_device(plugin, image, variant, general) for variant in variants])
        if neighbours is not None and any(verdict.imports for verdict in rows[-1]):
            rows[-1] = [_linked(verdict, neighbours, target) for verdict in rows[-1]]
    best = tuple(_best(unit.images, [row[i] for row in rows]) for i in range(len(variants)))
    chosen = best[0] if all(best) else None
    verdicts = tuple(
        (image, row[0] if chosen else _whatever_the_variant(row, device))
        for image, row in zip(unit.images, rows, strict=True)
    )
    concerns = any(link_inputs or not image.link_input for image in own)
    return Choice(chosen, concerns, verdicts, best, own)


def missing_plugin_hint(units: Iterable[Unit], plugins: Iterable[Plugin]) -> str:
    """Say what to install for the images that no plugin here understands, or return ""."""
    present = {plugin.name for plugin in plugins}
    if all(signature.rtl in present for signature in SIGNATURES):
        return ""
    wanted = set()
    for image in (image for unit in units for image in unit.images):
        if image.vendor == CPU:
            wanted.add("host")
        elif image.vendor == UNKNOWN and (signature := signature_of_image(image)):
            wanted.add(signature.rtl)
    return "; ".join(s.remedy for s in SIGNATURES if s.rtl in wanted - present)


def build_remedy(device: DeviceInfo) -> str:
    return f"build with {device.compile_with}" if device.compile_with else ""


def _foreign(image: Image, device: DeviceInfo, remedy: str) -> Verdict:
    if image.vendor == UNKNOWN:
        return Verdict.refuse("no plugin here recognises it")
    reason = f"it is {image.vendor} code, which {device.arch} does not run"
    return Verdict.refuse(reason, remedy=remedy)


def _on_device(plugin: Plugin, image: Image, device: DeviceInfo, general: Verdict) -> Verdict:
    if not general.accepted:
        return general
    verdict: Verdict | None = plugin.ask("pyoffload_check_device", image=image, device=device)
    if plugin.broken:
        return Verdict.refuse(f"the {plugin.name} plugin failed: {plugin.problem}")
    return verdict or general


def _linked(verdict: Verdict, neighbours: Sequence[Unit], target: Target) -> Verdict:
    absent = set(verdict.imports)
    for choice in (choose(unit, target) for unit in neighbours if absent):
        absent.difference_update(*(v.exports for i, v in choice.verdicts if i is choice.image))
    if not absent:
        return verdict
    names = sorted(absent)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return Verdict.refuse(
        f"it imports {', '.join(names[:_MOST_NAMES])}{more}, which nothing beside it exports",
        remedy="link their definitions in, or check a folder or wheel that has both images",
    )


def _best(images: Sequence[Image], verdicts: Sequence[Verdict]) -> Image | None:
    accepted = [index for index, verdict in enumerate(verdicts) if verdict.accepted]
    return images[max(accepted, key=lambda index: verdicts[index].rank)] if accepted else None


def _whatever_the_variant(verdicts: Sequence[Verdict], device: DeviceInfo) -> Verdict:
    if len({verdict.accepted for verdict in verdicts}) == 1:
        return verdicts[0]
    pairs = zip(device.variants, verdicts, strict=True)
    takers = " or ".join(variant.arch for variant, verdict in pairs if verdict.accepted)
    return Verdict.refuse(
        f"it loads only if the device is {takers}",
        remedy=", or ".join(filter(None, ("name the device in full", build_remedy(device)))),
    )
