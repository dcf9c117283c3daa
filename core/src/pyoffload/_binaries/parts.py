"""Regroups a listing into the parts that get a verdict each.

Code that a program loads by itself often comes as one file or array for each architecture. Those
are alternatives, like the images of a fatbin, so they become one unit here.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pyoffload._binaries.inspection import Listing, Member
from pyoffload._images.globs import matches
from pyoffload._images.records import EmbeddedUnit, Image, Unit
from pyoffload.errors import FormatError

# What a new version, Python or platform changes in a member's path.
_CHANGING = (
    (r"\.(cpython-|cp\d|pypy|abi3)[^/!.]*(?=\.(so|pyd))", ""),
    (r"-[0-9a-f]{8}(?=(\.\d+)*\.so)|-[0-9a-f]{32}(?=\.dll)", ""),
    (r"(?<=\.so)(\.\d+)+(?=$|!)", ""),
    (r"(?<=python)3\.\d+", "3"),
    (r"-\d+(\.\d+)+[^/!]*(?=/)|-\d+(\.\d+)+(?=\.(so|dll|a)\b)", ""),
)


class Part(NamedTuple):
    """A binary, or the loose files that differ only by architecture."""

    path: str
    """For several files, a glob."""
    key: str
    """What it is called in any build of its package."""
    units: tuple[Unit, ...]
    members: tuple[Member, ...]
    neighbours: Sequence[Unit] = ()
    """The units of its whole listing, which may export what it imports."""

    @property
    def is_object(self) -> bool:
        return all(member.binary.is_object for member in self.members)

    @property
    def loadable_images(self) -> list[Image]:
        """Those that count, which link inputs do only in an object."""
        is_object = self.is_object
        return [i for unit in self.units for i in unit.images if is_object or not i.link_input]

    def matches(self, glob: str, listing: Listing) -> bool:
        return any(matches(glob, member.binary.path, listing.root) for member in self.members)


def parts_of(listing: Listing) -> list[Part]:
    """Return the parts with device code. Faults that unpacking brings out join the errors."""
    groups: dict[Hashable, list[Member]] = {}
    for member in listing.members:
        try:
            if member.binary.units:
                groups.setdefault(_likeness(member, listing), []).append(member)
        except FormatError as error:
            listing.errors.append(error)
    parts = []
    units = [unit for group in groups.values() for m in group for unit in m.binary.units]
    for group in groups.values():
        for members in [group] if _are_alternatives(group, listing) else [[m] for m in group]:
            try:
                parts.append(_part(members, listing)._replace(neighbours=units))
            except FormatError as error:
                listing.errors.append(error)
    return parts


def key_of(member: Member) -> str:
    key = member.installed_as
    for pattern, replacement in _CHANGING:
        key = re.sub(pattern, replacement, key)
    return _without_arch(key, member.binary.images) if member.is_loose else key


def _likeness(member: Member, listing: Listing) -> Hashable:
    """Return a value that is equal for loose files that may be alternatives."""
    binary = member.binary
    if not member.is_loose or len(binary.units) != 1 or listing.is_bare:
        return object()
    if pattern := _pattern(member, listing):
        return os.path.splitext(pattern)[0]
    return os.path.dirname(listing.name_of(binary.path)), _kernels(binary.images) or object()


def _are_alternatives(group: Sequence[Member], listing: Listing) -> bool:
    """Where only the kernels are alike, a second file for one architecture is no alternative."""
    names = [str(image) for member in group for image in member.binary.images]
    return len(group) == 1 or bool(_pattern(group[0], listing)) or len(set(names)) == len(names)


def _pattern(member: Member, listing: Listing) -> str:
    name = listing.name_of(member.binary.path)
    pattern = _without_arch(name, member.binary.images)
    return pattern if pattern != name else ""


def _part(members: Sequence[Member], listing: Listing) -> Part:
    first = members[0]
    if len(members) == 1:
        return Part(first.binary.path, key_of(first), tuple(_merged(first.binary.units)), (first,))
    name = listing.name_of(first.binary.path)
    glob = _pattern(first, listing) or _glob_of([listing.name_of(m.binary.path) for m in members])
    unit = Unit(image for member in members for image in member.binary.images)
    path = first.binary.path.removesuffix(name) + glob
    return Part(path, min(map(key_of, members)), (unit,), tuple(members))


def _glob_of(names: Sequence[str]) -> str:
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    extensions = {os.path.splitext(name)[1] for name in names}
    extension = extensions.pop() if len(extensions) == 1 else ""
    return f"{''.join(letters[0] for letters in shared)}*{extension}"


def _merged(units: Iterable[Unit]) -> Iterator[Unit]:
    alike: dict[Hashable, list[Image]] = {}
    for unit in units:
        is_single = isinstance(unit, EmbeddedUnit) and len({i.arch for i in unit.images}) == 1
        if is_single and (kernels := _kernels(unit.images)):
            alike.setdefault((unit.images[0].vendor, kernels), []).extend(unit.images)
        else:
            yield unit
    yield from map(EmbeddedUnit, alike.values())


def _kernels(images: Sequence[Image]) -> frozenset[str]:
    return frozenset(_without_arch(name, [image]) for image in images for name in image.kernels)


def _without_arch(text: str, images: Iterable[Image]) -> str:
    """Put a star for each image's architecture, however the text spells it."""
    for arch in sorted({image.arch for image in images}, key=len, reverse=True):
        processor, *modes = arch.split(":")
        # sm_90a may be written sm90a, or sm_90.
        if numbered := re.fullmatch(r"([a-z]+)_(\d+)[a-z]?", processor):
            spelling = rf"{numbered[1]}[_-]?{numbered[2]}[a-z]?"
        else:
            spelling = re.escape(processor)
        spelling += "".join(f"([-_:]{re.escape(mode)})?" for mode in modes)
        text = re.sub(rf"(?<![a-z]){spelling}(?![a-z0-9])", "*", text, flags=re.IGNORECASE)
    return text
