"""The clause that removes a waste, in the words of OpenMP or of the Python API."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyoffload.tools._waste import Site, Waste, WasteKind


class Advice(NamedTuple):
    clause: str
    """What to write, or "" where the cure is to take something away."""
    remedy: str


class _Words:
    """Spells directives for the language of one site."""

    def __init__(self, site: Site) -> None:
        # Only compiled code has a return address, and only Python has a line without one.
        self.python = bool(site.location.file) and not site.location.address
        self._name = site.variable

    def map(self, map_type: str) -> str:
        if self.python:
            return f"{_keyword(map_type)}=[{self._name}]"
        return f"map({map_type}: {self._name})"

    def region(self, map_type: str) -> str:
        if self.python:
            return f"with device.map({self.map(map_type)})"
        return f"target data {self.map(map_type)}"

    def update(self, direction: str) -> str:
        if self.python:
            return f"device.update({self.map(direction)})"
        return f"target update {direction}({self._name})"


def advise(kind: WasteKind, site: Site, waste: Waste, *, every_time: bool) -> Advice:
    """`every_time` says that no copy of that direction at `site` was needed."""
    words = _Words(site)
    in_map_clause = site.construct not in ("", "update")
    if kind == "copied_back_unchanged":
        if in_map_clause and every_time:
            clause = words.map(_without_from(site, waste, words))
            return Advice(clause, f"use `{clause}`, unless other input makes a kernel change it")
        if in_map_clause and waste.remapped:
            return _keep_mapped(words, waste)
        return _drop_copy(every_time, "a kernel has changed the data")
    if waste.remapped:
        return _keep_mapped(words, waste)
    if waste.aliased:
        return Advice("", "map it once: another item of this construct is the same memory")
    if in_map_clause:
        clause = words.update("to")
        return Advice(clause, f"drop `always`, and use `{clause}` where the two copies differ")
    return _drop_copy(every_time, "the host has changed the data")


def _without_from(site: Site, waste: Waste, words: _Words) -> str:
    """Return the map type that does all but the copy back."""
    histories = waste.histories.values()
    # A data region begins and ends on one line. `target exit data` has its own, and takes no `to`.
    elsewhere = all(history.location.line != site.location.line for history in histories)
    if site.construct == "exit_data" and elsewhere and not words.python:
        return "release"
    return "to" if any(history.sent for history in histories) else "alloc"


def _drop_copy(every_time: bool, condition: str) -> Advice:
    return Advice("", "remove this copy" if every_time else f"copy only after {condition}")


def _keep_mapped(words: _Words, waste: Waste) -> Advice:
    histories = list(waste.histories.values())
    sent = any(history.sent for history in histories)
    returned = any(history.returned for history in histories)
    clause = words.region(("to" if sent else "") + ("from" if returned else "") or "alloc")
    updates = []
    if any(history.refreshed for history in histories):
        updates.append(f"`{words.update('to')}` where the device needs the host's values again")
    if returned:
        updates.append(f"`{words.update('from')}` where the host reads it in between")
    remedy = f"put `{clause}` around all its uses"
    return Advice(clause, f"{remedy}, with {' and '.join(updates)}" if updates else remedy)


def _keyword(map_type: str) -> str:
    return "from_" if map_type == "from" else map_type
