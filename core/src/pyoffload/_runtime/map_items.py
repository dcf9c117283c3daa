"""What a construct asks of the mapping table, and what the table holds."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._native.ffi import memory_at
from pyoffload._runtime.ranges import RangeMap

if TYPE_CHECKING:
    from pyoffload._runtime.resource import Resource

# clang's map-type bits. The table ignores those not listed, MEMBER_OF included: OpenMP changes a
# reference count once for each construct, however many of its items lie in one mapping.
TO = 0x1
FROM = 0x2
ALWAYS = 0x4
DELETE = 0x8
PTR_AND_OBJ = 0x10
IMPLICIT = 0x200
CLOSE = 0x400
PRESENT = 0x1000
HOLD = 0x2000
ATTACH = 0x4000

MAP_TYPE_BITS = {
    "to": TO,
    "from": FROM,
    "always": ALWAYS,
    "delete": DELETE,
    "implicit": IMPLICIT,
    "close": CLOSE,
    "present": PRESENT,
    "hold": HOLD,
    "attach": ATTACH,
}

POINTER_SIZE = 8


class MapItem(NamedTuple):
    """One host range of a map clause."""

    base: int
    """Where the variable starts. With PTR_AND_OBJ or ATTACH, the address of a pointer to that."""
    begin: int
    size: int
    flags: int
    name: str = ""
    owner: object = None
    """Keeps the host memory alive."""

    def host_base(self) -> int:
        if self.flags & (PTR_AND_OBJ | ATTACH):
            return int.from_bytes(memory_at(self.base, POINTER_SIZE), sys.byteorder)
        return self.base

    def __str__(self) -> str:
        extent = f"[{self.begin:#x}, {self.begin + self.size:#x}), {self.size} bytes"
        return f"{self.name} ({extent})" if self.name else f"the host range {extent}"


class Attachment:
    """A pointer inside a mapping whose device copy points to device memory."""

    __slots__ = ("begin", "end", "value")

    def __init__(self, begin: int, value: int) -> None:
        self.begin = begin
        self.end = begin + POINTER_SIZE
        self.value = value


class Mapping:
    """A host range and its device copy, which lies at the host address plus `offset`."""

    __slots__ = (
        "attached",
        "base",
        "begin",
        "count",
        "end",
        "holds",
        "item",
        "memory",
        "offset",
        "permanent",
        "pointers",
    )

    def __init__(
        self, item: MapItem, address: int, memory: Resource, *, permanent: bool = False
    ) -> None:
        self.item = item
        self.base = item.host_base()
        self.begin = item.begin
        self.end = item.begin + item.size
        self.offset = address - item.begin
        self.memory = memory
        self.permanent = permanent
        self.count = 0
        self.holds = 0
        self.attached: RangeMap[Attachment] | None = None
        # Mappings made only so that a pointer to this one could be attached. They go with it.
        self.pointers: tuple[Mapping, ...] = ()

    @property
    def referenced(self) -> bool:
        return self.permanent or self.count > 0 or self.holds > 0

    @property
    def reach(self) -> tuple[int, int]:
        """Where a pointer leads to it: the part of its variable before the section counts too."""
        return min(self.base, self.begin), self.end

    def attach(self, pointer: int, value: int) -> bool:
        """Record the device value of the pointer at host address `pointer`. Say if it changed."""
        if self.attached is None:
            self.attached = RangeMap()
        if known := self.attached.containing(pointer, pointer + POINTER_SIZE):
            changed, known.value = known.value != value, value
            return changed
        self.attached.add(Attachment(pointer, value))
        return True

    def spans(self, begin: int, size: int) -> Iterator[tuple[int, int]]:
        """Yield the (begin, size) parts of a host range that a copy moves.

        They lie inside this mapping and leave out attached pointers, so each side keeps its own.
        """
        begin, end = max(begin, self.begin), min(begin + size, self.end)
        if self.attached is not None:
            for pointer in self.attached.overlapping(begin, end):
                if begin < pointer.begin:
                    yield begin, pointer.begin - begin
                begin = pointer.end
        if begin < end:
            yield begin, end - begin

    def __str__(self) -> str:
        return str(self.item)


def held_items(items: Iterable[MapItem], found: Iterable[Mapping | None]) -> list[MapItem]:
    """Return the items whose exit undoes this entry, whatever other threads map meanwhile."""
    return [
        item if item.size or item.begin >= mapping.begin else item._replace(begin=mapping.begin)
        for item, mapping in zip(items, found, strict=True)
        if mapping
    ]
