"""What the checks of a strict device remember of a mapping."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload._device.caller import Location
from pyoffload._device.mapping import Export
from pyoffload._observers.spelling import PYTHON, Syntax, syntax_of

if TYPE_CHECKING:
    from pyoffload._device.observers import TargetKind
    from pyoffload._engine.items import MapItem

_NOWHERE = Location()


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
    """The names of its members by host address. Clang may leave the struct itself unnamed."""

    @classmethod
    def of(cls, item: MapItem, offset: int, location: Location) -> MappedSection:
        host = range(item.begin, item.begin + item.size)
        syntax = PYTHON if isinstance(item.owner, Export) else syntax_of(location)
        return cls(item.name, item.base, host, offset, location, syntax, frozenset(), {})

    @property
    def variable(self) -> str:
        return self.syntax.variable(self.name)

    def __str__(self) -> str:
        if self.members and not self.name:
            return f"the struct that holds {self.members[min(self.members)]}"
        return self.name or f"the host data at {self.host.start:#x}"


class Construct:
    """A directive of a compiled program. Python's calls say more plainly what they copy."""

    def __init__(self, location: Location, kind: TargetKind) -> None:
        self.location = location
        self.kind = kind
        self.too_long: set[int] = set()
        self.has_result = False
        """Whether a copy back has changed the host's memory."""


@dataclass(eq=False)
class Mapped:
    """A mapping and what has been done with it, from which advice is made."""

    section: MappedSection
    asks_for_return: bool = False
    """Whether the clause that made it would copy it back."""
    has_own_exit: bool = False
    """Whether a directive other than the one that made it has ended it."""
    is_associated: bool = False
    """Whether its device memory outlives it."""
    was_sent: bool = False
    is_by_defaultmap: bool = False
    """Whether no clause names it, and `defaultmap` has turned its copy back off."""
    made_by: Construct | None = None
    skipped_in: Location | None = None
    """The last update to the device, if that had a stride."""
    skipped_back: Location | None = None
    """The last update from the device, if that had a stride and no kernel has run since."""
    launches_before: int = 0
    returned_at: Location = _NOWHERE
    returned_in: Construct | None = None
    """The construct that last copied any of it back."""
    ended_at: Location = _NOWHERE
    copied_nothing_in: Location | None = None
    """The last clause that would have copied it in, had it not been mapped."""
    copied_nothing_back: Location | None = None
    region: Any = None
    """Its `struct shadow_region`, until it ends."""

    @property
    def may_be_working_copy(self) -> bool:
        """Whether one target region got it as input, and has returned its result in other data."""
        region = self.made_by
        is_input = self.was_sent and self.returned_in is None
        return bool(is_input and region and region.kind == "target" and region.has_result)

    def name_at(self, offset: int) -> str:
        """Return its name or, for a struct, that of the member at an offset from its start."""
        section = self.section
        members = section.members.copy()
        before = [at for at in members if at <= section.host.start + offset]
        if before:
            return members[max(before)]
        return section.name or (members[min(members)] if members else "")

    def clause_that_returns(self, what: str) -> str:
        if self.has_own_exit:
            return self.section.syntax.unmap("from", what)
        return self.section.syntax.clause("tofrom" if self.was_sent else "from", what)
