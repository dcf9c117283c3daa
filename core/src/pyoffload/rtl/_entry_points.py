"""Finds the entry points of installed packages."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import metadata
from types import ModuleType
from typing import Any, NamedTuple


class Advertised(NamedTuple):
    """One entry point of an installed package."""

    name: str
    target: str
    distribution: metadata.Distribution | None = None
    """Its metadata is slow to parse, so it is read only for a message or a listing."""
    given: object = None
    """What a program passed in place of an entry point."""

    @property
    def package(self) -> str:
        module = self.target.partition(":")[0].removesuffix(".plugin")
        return self._field("Name") or module.rpartition(".")[2]

    @property
    def version(self) -> str:
        return self._field("Version")

    def _field(self, name: str) -> str:
        about: Any = self.distribution.metadata if self.distribution else {}
        return str(about.get(name, ""))

    def load(self) -> Any:
        if self.given is not None:
            return self.given
        return metadata.EntryPoint(self.name, self.target, "").load()


def advertised(*groups: str) -> list[list[Advertised]]:
    """Return the entry points of each group. Of a package installed twice, the first counts."""
    installed = metadata.entry_points()
    return [
        [Advertised(point.name, point.value, point.dist) for point in installed.select(group=group)]
        for group in groups
    ]


def offer_of(plugin: object, installed: Iterable[Advertised]) -> Advertised:
    """Describe a plugin that a program passed. Its `name` is the RTL's, if it has one."""
    if isinstance(plugin, ModuleType):
        target = plugin.__name__
        if known := next((offer for offer in installed if offer.target == target), None):
            return known
    else:
        target = type(plugin).__name__
    offer, name = Advertised("", target, given=plugin), getattr(plugin, "name", None)
    default = offer.package.removeprefix("pyoffload_").lower()
    return offer._replace(name=name if isinstance(name, str) else default)
