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
    package: str
    version: str
    given: object = None
    """What a program passed in place of an entry point."""

    def load(self) -> Any:
        if self.given is not None:
            return self.given
        return metadata.EntryPoint(self.name, self.target, "").load()


def advertised(*groups: str) -> list[list[Advertised]]:
    """Return the entry points of each group. Of a package installed twice, the first counts."""
    installed = metadata.entry_points()
    return [list(map(_described, installed.select(group=group))) for group in groups]


def offer_of(plugin: object, installed: Iterable[Advertised]) -> Advertised:
    """Describe a plugin that a program passed. Its `name` is the RTL's, if it has one."""
    if isinstance(plugin, ModuleType):
        target = plugin.__name__
        if known := next((offer for offer in installed if offer.target == target), None):
            return known
        package = target.removesuffix(".plugin").rpartition(".")[2]
    else:
        target = package = type(plugin).__name__
    name = getattr(plugin, "name", None)
    default = package.removeprefix("pyoffload_").lower()
    return Advertised(name if isinstance(name, str) else default, target, package, "", plugin)


def _described(point: metadata.EntryPoint) -> Advertised:
    about: Any = point.dist.metadata if point.dist else {}
    return Advertised(
        point.name, point.value, about.get("Name", point.module), about.get("Version", "")
    )
