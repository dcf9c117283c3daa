"""What the checks of a strict device remember of a mapping."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pyoffload._device.mapping import Export
from pyoffload._observers.spelling import PYTHON, Syntax, syntax_of

if TYPE_CHECKING:
    from pyoffload._device.caller import Location
    from pyoffload._device.mapping import MapEntry


class MappedSection(NamedTuple):
    """A mapping, without its hold on the host's memory or the device's."""

    name: str
    base: int
    host: range
    offset: int
    location: Location
    """Where it was mapped."""
    syntax: Syntax
    attached: frozenset[int]
    """The host addresses of the pointers in it that were translated."""
    members: dict[int, str]
    """The names of its members by host address. Clang leaves the struct itself unnamed."""

    @classmethod
    def of(
        cls, entry: MapEntry, members: dict[int, str] | None, location: Location
    ) -> MappedSection:
        return cls(
            entry.item.name,
            entry.item.base,
            range(entry.begin, entry.begin + entry.item.size),
            entry.offset,
            location,
            PYTHON if isinstance(entry.item.owner, Export) else syntax_of(location),
            frozenset(entry.attached_pointers()),
            dict(members or ()),
        )

    @property
    def variable(self) -> str:
        return self.syntax.variable(self.name)

    def __str__(self) -> str:
        if self.members:
            return f"the struct that holds {self.members[min(self.members)]}"
        return self.name or f"the host data at {self.host.start:#x}"
