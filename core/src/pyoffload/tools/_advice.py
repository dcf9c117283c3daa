"""The clause that removes a waste, in the language of the program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._observers.spelling import PYTHON, Syntax, syntax_of

if TYPE_CHECKING:
    from pyoffload.tools._waste import Site, Waste, WasteKind


class Residence(NamedTuple):
    """What a variable would need if it stayed mapped."""

    sent: bool
    returned: bool
    refreshed: bool


class Advice(NamedTuple):
    clause: str
    """What to write, or "" where the cure is to take something away."""
    remedy: str
    residence: Residence | None = None


def advise(kind: WasteKind, site: Site, waste: Waste, *, every_time: bool) -> Advice:
    """`every_time` says that no copy of that direction at `site` was needed."""
    syntax = syntax_of(site.location)
    in_map_clause = site.construct not in ("", "update")
    if kind == "copied_back_unchanged":
        if in_map_clause and every_time:
            clause = syntax.clause(_without_from(site, waste), site.variable)
            return Advice(clause, f"use `{clause}`, unless other input makes a kernel change it")
        if in_map_clause and waste.remapped:
            return _keep_mapped(site, waste)
        return _drop_copy(every_time, "a kernel has changed the data")
    if waste.remapped:
        return _keep_mapped(site, waste)
    if waste.aliased:
        return Advice("", "map it once: another item of this construct is the same memory")
    if in_map_clause:
        clause = syntax.update("to", site.variable)
        return Advice(
            clause, f"drop `{syntax.always}`, and use `{clause}` where the two copies differ"
        )
    return _drop_copy(every_time, "the host has changed the data")


def _without_from(site: Site, waste: Waste) -> str:
    """Return the map type that does all but the copy back."""
    histories = waste.histories.values()
    # A data region begins and ends on one line. `target exit data` has its own, and takes no `to`.
    elsewhere = all(history.location.line != site.location.line for history in histories)
    if site.construct == "exit_data" and elsewhere and syntax_of(site.location) is not PYTHON:
        return "release"
    return "to" if any(history.sent for history in histories) else "alloc"


def _drop_copy(every_time: bool, condition: str) -> Advice:
    return Advice("", "remove this copy" if every_time else f"copy only after {condition}")


def _keep_mapped(site: Site, waste: Waste) -> Advice:
    histories = list(waste.histories.values())
    sent = any(history.sent for history in histories)
    returned = any(history.returned for history in histories)
    residence = Residence(sent, returned, any(history.refreshed for history in histories))
    return Advice(*_region_for(syntax_of(site.location), {site.variable: residence}), residence)


def remedies(advice: Sequence[tuple[Site, Advice]]) -> list[str]:
    """Merge the advice on one directive: one region for all that should stay mapped."""
    resident = {site.variable: each.residence for site, each in advice if each.residence}
    others: dict[str, dict[str, None]] = {}
    for site, each in advice:
        if not each.residence:
            others.setdefault(each.remedy, {})[site.variable] = None
    is_one = len({site.variable for site, _ in advice}) == 1
    return [
        *([_region_for(syntax_of(advice[0][0].location), resident)[1]] if resident else []),
        *(
            remedy if is_one or "`" in remedy else f"for {', '.join(names)}, {remedy}"
            for remedy, names in others.items()
        ),
    ]


def _region_for(syntax: Syntax, variables: Mapping[str, Residence]) -> tuple[str, str]:
    by_type: dict[str, list[str]] = {}
    for name, residence in variables.items():
        map_type = "to" * residence.sent + "from" * residence.returned
        by_type.setdefault(map_type or "alloc", []).append(name)
    parts = [(map_type, ", ".join(names)) for map_type, names in sorted(by_type.items())]
    clause, updates = syntax.joint_region(parts), []
    if names := ", ".join(name for name, each in variables.items() if each.refreshed):
        update = syntax.update("to", names)
        updates.append(f"`{update}` where the device needs the host's values again")
    if names := ", ".join(name for name, each in variables.items() if each.returned):
        updates.append(f"`{syntax.update('from', names)}` where the host reads it in between")
    remedy = f"put `{clause}` around all {'its' if len(variables) == 1 else 'their'} uses"
    return clause, f"{remedy}, with {' and '.join(updates)}" if updates else remedy
