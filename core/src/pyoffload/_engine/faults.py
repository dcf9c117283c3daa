"""The wording of what the engine reports as a status."""

from __future__ import annotations

from typing import Any

from pyoffload._engine._bindings import ffi
from pyoffload._engine.items import MapItem, name_at
from pyoffload.errors import ArgumentError, MappingError, OffloadError, OutOfMemoryError


def status_of(fault: Any) -> str:
    """Return the name of a `struct engine_fault`'s status, such as "OVERLAP"."""
    name: str = ffi.typeof("enum engine_status").elements[fault.status]
    return name.removeprefix("ENGINE_")


def range_of(part: Any) -> MapItem:
    """Read the item or the entry of a fault."""
    return MapItem(part.begin, part.begin, part.size, 0, name_at(part.name))


def table_error(fault: Any, device: object) -> OffloadError:
    item, entry = range_of(fault.item), range_of(fault.entry)
    match status_of(fault):
        case "ABSENT":
            return MappingError(
                f"{item} must be present on {device}, but is not mapped",
                remedy="map it first, or drop the present modifier",
            )
        case "OVERLAP":
            return MappingError(
                f"{item} overlaps {entry}, which is mapped on {device}, without lying inside it",
                remedy="map the whole range first, or unmap the other one",
            )
        case "NEGATIVE_SIZE":
            size = int(ffi.cast("int64_t", item.size))
            return MappingError(
                f"{item.name or 'a mapped section'} has a size of {size} bytes",
                remedy="check the length in its map clause",
            )
        case "REENTERED":
            return MappingError(
                f"{entry} is needed by a callback of the construct that is copying it",
                remedy="do not call the runtime from a tool, a backend or a finalizer",
            )
        case "NOT_ASSOCIATED":
            return MappingError(f"no associated range starts at {item.begin:#x} on {device}")
        case "HELD":
            return MappingError(f"{entry} is held by an open ompx_hold region")
        case "NOT_ALLOCATED":
            return ArgumentError(
                f"{item.begin:#x} is not an allocation of {device}",
                remedy="free each allocation once, with the device number that made it",
            )
    return OutOfMemoryError(
        f"the host has no memory left for the mapping table of {device}", remedy="map less at once"
    )
