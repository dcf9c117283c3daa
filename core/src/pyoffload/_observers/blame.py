"""Finds the variable behind a bad access, and the clause that would fix it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._engine.items import POINTER_SIZE
from pyoffload._observers import host_memory
from pyoffload._observers.spelling import PYTHON
from pyoffload.rtl import MemoryFault, StrictBackend

if TYPE_CHECKING:
    from pyoffload._observers.sections import MappedSection
    from pyoffload._observers.spelling import Syntax

_SEARCH_IN_EACH, _SEARCH_IN_ALL = 1 << 20, 16 << 20
_NEGATIVE_INDEX_REACH = 64
_OVERRUN_REACH = 4096
_POISONED_INDEX = int.from_bytes(StrictBackend.POISON, "little")
_LARGEST_ELEMENT = 256


class Blame(NamedTuple):
    finding: str
    remedy: str


def blame(
    fault: MemoryFault,
    mapped: Sequence[MappedSection],
    unmapped: Sequence[MappedSection],
    arguments: Mapping[int, str],
    syntax: Syntax,
) -> Blame:
    """`unmapped` has the newest first, and `arguments` the kernel's values with known names.

    `syntax` is that of the launch. Advice on a section is in the language that mapped it.
    """
    if found := _far_index(fault, mapped, arguments, syntax):
        return found
    if fault.kind == "out_of_bounds":
        return out_of_bounds(fault.address, _mirrored_by(fault.allocation, mapped))
    if fault.kind == "freed":
        return _freed(_mirrored_by(fault.allocation, unmapped))
    if fault.kind == "poisoned":
        both = f"s, {syntax.section(syntax.member('s', 'pointer'))}"
        return Blame(
            "the data that holds the pointer was mapped without a copy, or never written",
            f"map what the pointer points to as well, as in {syntax.clause('to', both)}",
        )
    if fault.kind == "null":
        return Blame("", "if it is a global pointer or a link variable, add a map clause for it")
    return _outside_the_device(fault, mapped, unmapped, arguments, syntax)


def _far_index(
    fault: MemoryFault,
    mapped: Sequence[MappedSection],
    arguments: Mapping[int, str],
    syntax: Syntax,
) -> Blame | None:
    """Recognise an index into an argument that is too far off for its guards to explain it."""
    address, near = fault.address, fault.allocation
    if near and near.start - _OVERRUN_REACH <= address < near.stop + _OVERRUN_REACH:
        return None
    passed = {s.base + s.offset: s for s in mapped if s.base + s.offset in arguments}
    for pointer in filter(None, arguments):
        element, rest = divmod(address - pointer, _POISONED_INDEX)
        if 0 < element <= _LARGEST_ELEMENT and rest < element:
            array = passed[pointer].variable if pointer in passed else ""
            return Blame(
                f"the index into {array or hex(pointer)} was read from uninitialised device memory",
                "copy the data that holds the index to the device, as with "
                + syntax.clause("to", "..."),
            )
    for section in sorted(passed.values(), key=lambda s: abs(address - s.offset - s.host.start)):
        # On the host, the same index would have stayed in the memory around the section.
        on_host = address - section.offset
        if on_host >= section.base and on_host in (host_memory.region_at(section.host.start) or ()):
            return out_of_bounds(address, section)
    return None


def _mirrored_by(
    allocation: range | None, sections: Sequence[MappedSection]
) -> MappedSection | None:
    return next((s for s in sections if s.host.start + s.offset in (allocation or ())), None)


def out_of_bounds(address: int, section: MappedSection | None) -> Blame:
    if section is None:
        return Blame("", "correct the index, or allocate more")
    byte = address - section.offset - section.base
    first, last = section.host[0] - section.base, section.host[-1] - section.base
    variable, syntax = section.variable, section.syntax
    if syntax.has_sections:
        fix = f"widen the section, as in {syntax.clause('', syntax.section(variable or 'array'))}"
    else:
        fix = "map a larger array"
    return Blame(
        f"that is byte {byte} of {variable or section}, and only bytes {first} to {last} are mapped"
        + (f", by {section.name}" if variable != section.name else ""),
        f"correct the index, or {fix}",
    )


def _freed(section: MappedSection | None) -> Blame:
    if section is None:
        return Blame("", "free it only after the last kernel that uses it")
    keep = section.syntax.region("", section.name or "...")
    return Blame(
        f"that was the device copy of {section}, which has been unmapped",
        f"keep it mapped while kernels use it, with an enclosing {keep}",
    )


def _outside_the_device(
    fault: MemoryFault,
    mapped: Sequence[MappedSection],
    unmapped: Sequence[MappedSection],
    arguments: Mapping[int, str],
    syntax: Syntax,
) -> Blame:
    address = fault.address
    region = host_memory.region_at(address)
    if region is None:
        return Blame(
            "the host cannot use that address either",
            "look for a wild pointer, or one that belongs to another device",
        )
    if (symbol := host_memory.symbol_at(address)) and symbol.is_function:
        return _host_function(symbol.name, arguments.get(symbol.extent.start, ""), syntax)
    # The pointer that was followed is most likely the nearest one below the address.
    reach = range(region.start, address + _NEGATIVE_INDEX_REACH)
    suspects: list[tuple[int, MappedSection | None, int]] = [
        (value, None, 0) for value in arguments if value in reach
    ]
    suspects += _stored_pointers(mapped, reach)
    value, holder, place = min(
        suspects, key=lambda s: (s[0] > address, abs(address - s[0])), default=(0, None, 0)
    )
    if holder:
        return _stored_pointer(fault, holder, place, _holding(address, mapped))
    name = syntax.variable(arguments.get(value, ""))
    finding = f"{name or 'the kernel'} {'points to' if name else 'used'} host memory"
    if section := _holding(address, mapped):
        return Blame(
            f"{finding}: {section} is mapped, but this is its host address",
            "pass the mapped variable itself, or translate the pointer with "
            + syntax.device_address(section.variable or "..."),
        )
    earlier = _holding(address, unmapped)
    finding += " that is not mapped" + (f" ({earlier} was, earlier)" if earlier else "")
    if name:
        return Blame(finding, f"add {_whole(syntax, name)} to the construct")
    how = syntax.region("tofrom", "array") if syntax is PYTHON else _whole(syntax, "pointer")
    return Blame(
        finding,
        f"map it, as in `{how}`, and pass that variable: an address in {syntax.untranslated} is "
        "not translated",
    )


def _host_function(function: str, pointer: str, syntax: Syntax) -> Blame:
    pointer = syntax.variable(pointer) or "the pointer"
    return Blame(
        f"{pointer} holds the host's address of the function {function}, which no map translates",
        f"give the device its own with `{syntax.device_function(function)}`, and take its address "
        + ("from that" if syntax is PYTHON else "inside the region"),
    )


def _whole(syntax: Syntax, pointer: str) -> str:
    return syntax.clause("tofrom", syntax.section(pointer))


def _stored_pointer(
    fault: MemoryFault, holder: MappedSection, place: int, target: MappedSection | None
) -> Blame:
    syntax, variable = holder.syntax, holder.variable
    if named := holder.members.get(place):
        return Blame(
            f"{named} is mapped, but still points to host memory",
            f"add {_whole(syntax, named)} to the construct",
        )
    offset = place - holder.base
    member = fault.name_pointer(variable, offset) if fault.name_pointer and variable else None
    whole = len(holder.host) == POINTER_SIZE and not offset and variable == holder.name != ""
    if whole and syntax is not PYTHON and not (member or "").startswith(f"{variable}."):
        return Blame(
            f"{variable} is mapped as a pointer, without the host memory that it points to",
            f"use {_whole(syntax, variable)} in its place",
        )
    pointer = member or f"the pointer at byte {offset} of {holder}"
    finding = f"{holder} is mapped, but {pointer} still points to host memory"
    if target:
        finding += f" ({target}, which was mapped apart from it)"
    if syntax is PYTHON:
        address = syntax.device_address("target")
        return Blame(finding, f"map the target too, and store {address} there")
    member = member or syntax.member(variable or "struct", "<member>")
    return Blame(finding, f"add {_whole(syntax, member)} beside the map of {holder}")


def _holding(address: int, sections: Sequence[MappedSection]) -> MappedSection | None:
    return next((section for section in sections if address in section.host), None)


def _stored_pointers(
    sections: Sequence[MappedSection], reach: range
) -> Iterator[tuple[int, MappedSection, int]]:
    """Yield the value, the holder and the host address of each mapped word within `reach`."""
    budget = _SEARCH_IN_ALL
    # Through the kernel, because the program may have freed memory that it left mapped.
    with contextlib.suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:
        for section in sorted(sections, key=lambda section: len(section.host)):
            start = section.host.start + -section.host.start % POINTER_SIZE
            size = min(section.host.stop - start, _SEARCH_IN_EACH, budget)
            if size < POINTER_SIZE:
                continue
            budget -= size
            with contextlib.suppress(OSError):
                data = os.pread(memory.fileno(), size, start)
                words = memoryview(data)[: len(data) - len(data) % POINTER_SIZE].cast("Q")
                for index, value in enumerate(words):
                    place = start + index * POINTER_SIZE
                    if value in reach and place not in section.attached:
                        yield value, section, place
