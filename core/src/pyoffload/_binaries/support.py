"""Which GPUs an input runs on, with no device named."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pyoffload._binaries.coverage import Coverage, newest
from pyoffload._binaries.inspection import Listing
from pyoffload._binaries.parts import Part, parts_of
from pyoffload._binaries.targets import Target
from pyoffload._images.globs import refuse_empty
from pyoffload._text import natural_order
from pyoffload.errors import FormatError

Level = Literal["native", "jit", "partial", "none"]
LEVELS: tuple[Level, ...] = ("native", "jit", "partial", "none")
"""The best first."""


class Support(NamedTuple):
    target: Target
    level: Level
    oldest_driver: str
    coverages: list[tuple[str, Coverage]]
    """What decided it, each with its part's key or the glob of its alternatives."""


class Survey:
    """The parts of one input. Faults that unpacking brings out join its listings' errors."""

    def __init__(self, listings: Sequence[Listing], alternatives: Sequence[str]) -> None:
        refuse_empty("--alternatives", alternatives)
        self.parts: list[tuple[Listing, Part]] = []
        self._groups: dict[object, tuple[str, list[Part]]] = {}
        for listing in listings:
            for part in parts_of(listing):
                try:
                    _unpack(part)
                except FormatError as error:
                    listing.errors.append(error)
                    continue
                self.parts.append((listing, part))
                glob = next((g for g in alternatives if part.matches(g, listing)), "")
                # Two files that the user named are two builds of one thing, whatever their names.
                name = glob or ("" if listing.is_bare else part.key)
                group = (listing.path, glob) if glob else object()
                self._groups.setdefault(group, (name, []))[1].append(part)
        self._concerned: dict[tuple[int, str], bool] = {}

    def named_parts(self) -> Iterator[tuple[str, Part]]:
        return ((name, part) for name, parts in self._groups.values() for part in parts)

    def support(self, target: Target) -> Support:
        coverages = []
        for name, parts in self._groups.values():
            if rivals := list(self._coverages(parts, target)):
                coverages.append((name, min(rivals, key=_merit)))
        levels = {level_of(coverage) for _, coverage in coverages} or {"none"}
        worst = max(levels, key=LEVELS.index)
        level = "partial" if worst == "none" and len(levels) > 1 else worst
        driver = newest(coverage.oldest_driver for _, coverage in coverages)
        return Support(target, level, driver, coverages)

    def _coverages(self, parts: Iterable[Part], target: Target) -> Iterator[Coverage]:
        """Skip the parts that are of another vendor, as an earlier GPU of the plugin showed."""
        for part in parts:
            key = id(part), target.plugin.name
            if self._concerned.get(key, True):
                coverage = Coverage(part, target)
                self._concerned[key] = any(choice.concerns for _, choice in coverage.every)
                if coverage.deciding:
                    yield coverage


def level_of(coverage: Coverage) -> Level:
    extent = coverage.by_variant[0]
    if extent == "all":
        return "jit" if coverage.compiled else "native"
    return "partial" if extent == "some" else "none"


def _merit(coverage: Coverage) -> tuple[int, str]:
    return LEVELS.index(level_of(coverage)), natural_order(coverage.oldest_driver)


def _unpack(part: Part) -> None:
    """Nearly every image is some GPU's choice, so let a corrupt one fail its part at the start."""
    for image in part.loadable_images:
        _ = image.kernels
