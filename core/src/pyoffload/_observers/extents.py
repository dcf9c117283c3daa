"""Finds a section that is longer than the host memory that it starts in."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from pyoffload._observers import host_memory
from pyoffload._observers.shadow import library

if TYPE_CHECKING:
    from pyoffload._engine.items import MapItem
    from pyoffload._observers.spelling import Syntax

_ELEMENT_SIZES = (2, 4, 8, 16)


def overrun_of(item: MapItem, syntax: Syntax) -> tuple[str, str] | None:
    """Return the message and the remedy, if the item is too long."""
    block = library().shadow_heap_block(item.begin)
    if block.end:
        room, holder = block.end - item.begin, f"heap block of {block.end - block.begin} bytes"
    else:
        room, holder = _room_elsewhere(item.begin, item.size)
    if item.size <= room:
        return None
    subject = item.name or f"the section at {item.begin:#x}"
    if not room:
        return f"{subject} is not memory of the host's", "look for a null, freed or device pointer"
    remedy = "shorten the section"
    if syntax.has_sections:
        remedy += (
            f", as in {syntax.clause('', syntax.section(syntax.variable(item.name) or 'array'))}"
        )
        if any(item.size == room * element for element in _ELEMENT_SIZES):
            remedy += ": its length counts elements, not bytes"
    return (
        f"{subject} is {item.size} bytes long, but its {holder} ends after {room} of them",
        remedy,
    )


def _room_elsewhere(begin: int, size: int) -> tuple[int, str]:
    if variable := _variable_at(begin):
        return variable.extent.stop - begin, f"variable, {variable.name},"
    if library().shadow_is_memory(begin, size):
        return size, ""
    region = host_memory.region_at(begin)
    return (region.stop - begin if region else 0), "host memory"


def _variable_at(address: int) -> host_memory.HostSymbol | None:
    # The cache only spares the search for the stack and the like. A library may be unloaded.
    return host_memory.symbol_at(address) if _is_in_binary(address) else None


@functools.lru_cache(maxsize=4096)
def _is_in_binary(address: int) -> bool:
    return host_memory.binary_at(address) is not None
