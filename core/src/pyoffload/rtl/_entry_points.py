"""Finds the entry points of installed packages."""

from __future__ import annotations

from importlib import metadata
from typing import Any, NamedTuple


class Advertised(NamedTuple):
    """One entry point of an installed package."""

    name: str
    target: str
    package: str
    version: str

    def load(self) -> Any:
        return metadata.EntryPoint(self.name, self.target, "").load()


def advertised(*groups: str) -> list[list[Advertised]]:
    """Return the entry points of each group. Of a package installed twice, the first counts."""
    installed = metadata.entry_points()
    return [list(map(_described, installed.select(group=group))) for group in groups]


def _described(point: metadata.EntryPoint) -> Advertised:
    about: Any = point.dist.metadata if point.dist else {}
    return Advertised(
        point.name, point.value, about.get("Name", point.module), about.get("Version", "")
    )
