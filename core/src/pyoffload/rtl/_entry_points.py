"""Finds entry points without importlib.metadata, whose import doubles a program's start-up."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple


class Advertised(NamedTuple):
    """One entry point of an installed package."""

    name: str
    target: str
    package: str
    version: str

    def load(self) -> Any:
        module, _, attributes = self.target.partition("[")[0].partition(":")
        path = filter(None, attributes.strip().split("."))
        return functools.reduce(getattr, path, importlib.import_module(module.strip()))


def advertised(group: str) -> list[Advertised]:
    """Return the entry points of `group`. Of a package installed twice, the first counts."""
    found: list[Advertised] = []
    seen: set[str] = set()
    for folder in sys.path:
        for package, version, entry_points in _packages(folder or ".", group):
            if (key := package.lower().replace("_", "-")) not in seen:
                seen.add(key)
                found += (Advertised(*pair, package, version) for pair in entry_points)
    return found


def _packages(folder: str, group: str) -> Iterator[tuple[str, str, list[tuple[str, str]]]]:
    try:
        names = sorted(os.listdir(folder))
    except NotADirectoryError:
        yield from _zipped_packages(folder, group)
        return
    except (OSError, ValueError):
        return
    for name in names:
        stem, extension = os.path.splitext(name)
        if extension not in (".dist-info", ".egg-info"):
            continue
        record = os.path.join(folder, name)
        if pairs := _section(_read(record, "entry_points.txt"), group):
            metadata = _read(record, "METADATA") or _read(record, "PKG-INFO")
            package, _, version = stem.partition("-")
            yield _field(metadata, "Name", package), _field(metadata, "Version", version), pairs


def _zipped_packages(path: str, group: str) -> Iterator[tuple[str, str, list[tuple[str, str]]]]:
    from importlib.metadata import distributions

    for package in distributions(path=[path]):
        if pairs := _section(package.read_text("entry_points.txt") or "", group):
            yield package.name, package.version, pairs


def _read(record: str, name: str) -> str:
    try:
        with open(os.path.join(record, name), "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _section(text: str, group: str) -> list[tuple[str, str]]:
    pairs = []
    for line in map(str.strip, text.partition(f"[{group}]")[2].splitlines()):
        if line.startswith("["):
            break
        name, equals, target = line.partition("=")
        if equals and not line.startswith(("#", ";")):
            pairs.append((name.strip(), target.strip()))
    return pairs


def _field(metadata: str, key: str, default: str) -> str:
    return f"\n{metadata}".partition(f"\n{key}:")[2].partition("\n")[0].strip() or default
