"""The file of accepted gaps.

A unit has no name that survives a rebuild, so a gap is known by one of its kernels. Where many
units are built alike, as in cuBLAS, they are only counted, which keeps the file small.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, get_args

from pyoffload._binaries.gaps import Gap, Kind
from pyoffload._binaries.kernel_names import plain
from pyoffload._binaries.policy import text_as_saved
from pyoffload._binaries.writing import write_output
from pyoffload._text import natural_order
from pyoffload.errors import ArgumentError, FormatError

VERSION = 1
_MOST_NAMED = 5
_REWRITE = "write it with --write-baseline"


class Entry(NamedTuple):
    """Gaps that are alike. It has either a kernel or the images that they were built for."""

    kind: str
    kernel: str = ""
    built_for: str = ""


Accepted = dict[tuple[str, str], Counter[Entry]]
"""By member and device."""


class Baseline:
    def __init__(self) -> None:
        self.accepted: Accepted = {}
        self.code: dict[str, set[str]] = {}
        """The devices that each library holds code for, so that losing all of it is a gap too."""

    def add(self, package: Iterable[tuple[str, str, Sequence[Gap]]]) -> None:
        """Accept one package's gaps, given by member and device."""
        merged: dict[tuple[str, str], list[Gap]] = {}
        for member, device, gaps in package:
            merged.setdefault((member, device), []).extend(gaps)
        for key, gaps in merged.items():
            if gaps:
                self.accepted[key] = self.accepted.get(key, Counter()) | _entries(gaps)

    def allowance(self) -> Accepted:
        """Return a copy of the accepted gaps, for one package to use up."""
        return {key: entries.copy() for key, entries in self.accepted.items()}

    def write(self, path: str) -> None:
        """Write JSON with a line for each entry, in a fixed order, so that diffs stay small."""
        devices: dict[str, dict[tuple[Entry, int], list[str]]] = {}
        for (member, device), entries in self.accepted.items():
            for entry in entries.items():
                devices.setdefault(member, {}).setdefault(entry, []).append(device)
        code = (f"{json.dumps(m)}: {json.dumps(_sorted(self.code[m]))}" for m in sorted(self.code))
        gaps = (
            f"{json.dumps(member)}: {_lines(_records(devices[member]), '[]', 2)}"
            for member in sorted(devices)
        )
        fields = (
            f'"version": {VERSION}',
            f'"code": {_lines(code, "{}", 1)}',
            f'"gaps": {_lines(gaps, "{}", 1)}',
        )
        write_output(path, f"{_lines(fields, '{}', 0)}\n".encode())

    @classmethod
    def read(cls, path: str) -> Baseline:
        try:
            with open(path, "rb") as file:
                stored = json.loads(text_as_saved(file.read()))
        except OSError as error:
            cause = f"{path}: cannot read the baseline: {error.strerror}"
            raise FormatError(cause, remedy=_REWRITE) from None
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{path}: it is no baseline: {error}", remedy=_REWRITE) from None
        version = stored.get("version") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > VERSION:
            cause = f"{path}: the baseline has version {version}, and only {VERSION} is known"
            raise FormatError(cause, remedy="update pyoffload")
        try:
            _expect(version == VERSION, "it has no version")
            return cls._parsed(stored)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)
            raise FormatError(f"{path}: it is no baseline: {cause}", remedy=_REWRITE) from None

    @classmethod
    def _parsed(cls, stored: Any) -> Baseline:
        baseline = cls()
        baseline.code = {member: set(_names(names)) for member, names in stored["code"].items()}
        for member, records in stored["gaps"].items():
            for record in records:
                entry = Entry(record["gap"], record.get("kernel", ""), record.get("built_for", ""))
                _expect(entry.kind in get_args(Kind), f"the gap {entry.kind!r} is unknown")
                _expect(isinstance(record["count"], int), "a count is not a whole number")
                for device in _names(record["on"]):
                    accepted = baseline.accepted.setdefault((member, device), Counter())
                    accepted[entry] += record["count"]
        return baseline


def check_replaceable(path: str) -> None:
    """Refuse to overwrite another kind of file, as `--write-baseline dist/*.whl` would."""
    if not path:
        raise ArgumentError("the baseline's name is empty", remedy="name a file to write it to")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            head = file.read(4096).replace(b"\0", b"")  # It may be UTF-16.
        if head.strip() and not (b'"version"' in head and b'"code"' in head):
            cause = f"{path} is no baseline, and would be lost"
            raise ArgumentError(cause, remedy="name another file after --write-baseline")


def new_gaps(gaps: Sequence[Gap], allowance: Counter[Entry]) -> list[Gap]:
    """Return the gaps that `allowance` does not cover, and use it up on the others."""

    def take(entries: Iterable[Entry]) -> bool:
        entry = next((entry for entry in entries if allowance[entry] > 0), None)
        if entry:
            allowance[entry] -= 1
        return entry is not None

    left = [gap for gap in gaps if not take([Entry(gap.kind, built_for=gap.built_for)])]
    # A unit that gained kernels is still the same one, but an exact match has the first claim.
    for count in (1, None):
        if any(entry.kernel and unused for entry, unused in allowance.items()):
            left = [g for g in left if not take(Entry(g.kind, name) for name in _plain(g)[:count])]
    return left


def _entries(gaps: Sequence[Gap]) -> Counter[Entry]:
    alike = Counter((gap.kind, gap.built_for) for gap in gaps)
    return Counter(
        Entry(gap.kind, kernel=_plain(gap)[0])
        if gap.kernels and alike[gap.kind, gap.built_for] <= _MOST_NAMED
        else Entry(gap.kind, built_for=gap.built_for)
        for gap in gaps
    )


def _plain(gap: Gap) -> list[str]:
    return sorted(set(map(plain, gap.kernels)))


def _records(entries: dict[tuple[Entry, int], list[str]]) -> Iterator[str]:
    for (entry, count), devices in sorted(entries.items()):
        what = {"kernel": entry.kernel} if entry.kernel else {"built_for": entry.built_for}
        yield json.dumps({"gap": entry.kind, "on": _sorted(devices), "count": count, **what})


def _sorted(devices: Iterable[str]) -> list[str]:
    return sorted(devices, key=natural_order)


def _lines(items: Iterable[str], brackets: str, depth: int) -> str:
    indent = "  " * depth
    body = ",".join(f"\n{indent}  {item}" for item in items)
    return f"{brackets[0]}{body}\n{indent}{brackets[1]}" if body else brackets


def _names(value: Any) -> list[str]:
    is_list = isinstance(value, list) and all(isinstance(name, str) for name in value)
    _expect(is_list, f"{value!r} is not a list of devices")
    return list(value)


def _expect(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
