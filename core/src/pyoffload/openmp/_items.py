"""Reads a construct's map clauses from clang's arrays, and runs its user-defined mappers."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

from pyoffload._native.ffi import ffi
from pyoffload._native.standin.functions import standin
from pyoffload._runtime.caller import Location
from pyoffload._runtime.map_items import (
    ALWAYS,
    CLOSE,
    DELETE,
    FROM,
    HOLD,
    PRESENT,
    PTR_AND_OBJ,
    TO,
    MapItem,
)
from pyoffload.errors import MappingError
from pyoffload.openmp import _strides
from pyoffload.openmp._abi import WORDS, rows_at, text_at, words_at

# The map-type bits that concern this layer. The others are the mapping table's.
TARGET_PARAM = 0x20
RETURN_PARAM = 0x40
PRIVATE = 0x80
LITERAL = 0x100
NON_CONTIG = 1 << 44
_MEMBER_OF_SHIFT = 48

_MAPPER = ffi.typeof("void(*)(int64_t *, intptr_t, intptr_t, int64_t, int64_t, intptr_t)")
_COMPONENTS = ffi.typeof("int64_t[3]")
_COMPONENT_WORDS = 5
_MOTION = TO | FROM | PRESENT
# A mapper passes on only the direction of its clause, though the modifiers hold for it too.
_INHERITED = ALWAYS | DELETE | CLOSE | HOLD


class Clauses:
    """The items of one construct, as clang listed them and as the mapping table needs them."""

    __slots__ = ("_bases", "is_plain", "listed", "mapped", "positions", "site")

    def __init__(self, address: int, source: int) -> None:
        count, *columns = words_at(address, 7)
        self._bases = columns[0]
        self.site = source, columns[4]
        """The addresses of the construct's source location and of its variables' names."""
        self.listed: list[MapItem] = []
        self.mapped: list[MapItem] = []
        self.positions: list[int] = []
        """For each listed item, where its own start in `mapped`."""
        self.is_plain = True
        """Whether clang's arrays say it all: there is no mapper and no strided section."""
        rows = zip(*[words_at(column, count) for column in columns], strict=True)
        for base, begin, size, flags, name, mapper in rows:
            item = MapItem(base, begin, size, flags, variable_name(name))
            self.listed.append(item)
            self.positions.append(len(self.mapped))
            if size < 0:
                raise _negative(item)
            if flags & (LITERAL | PRIVATE):
                continue
            parts: Iterable[MapItem] = (item,)
            if mapper or flags & NON_CONTIG:
                self.is_plain = False
            if flags & NON_CONTIG:
                parents = list(map(_parent, words_at(columns[3], count)))
                parts = self._runs(item, parents.count(_parent(flags)))
            if mapper and size:
                parts = [part for whole in parts for part in _components(mapper, whole, name)]
            self.mapped += parts

    def give_back(self, index: int, address: int) -> None:
        """Hand the program the device address of a use_device_ptr or use_device_addr item."""
        ffi.cast(WORDS, self._bases)[index] = address

    def _runs(self, item: MapItem, siblings: int) -> Iterator[MapItem]:
        dimensions, element_size = _strides.read_section(item.begin, item.size, item.name)
        origin = item.host_base()
        if (parent := _parent(item.flags)) and not item.flags & PTR_AND_OBJ:
            # The base is the struct's. Only the item that covers its members knows the array's.
            if siblings > 1:
                raise MappingError(
                    f"clang does not say where in its struct {item.name or 'a section'} lies",
                    remedy="update each strided member in a directive of its own",
                )
            origin = self.listed[parent - 1].begin - sum(d.start for d in dimensions)
        for offset, size in _strides.runs(dimensions, element_size):
            yield MapItem(origin, origin + offset, size, item.flags & _MOTION, item.name)


def is_literal(item: MapItem) -> bool:
    """Whether the item is a value, as opposed to an address. A lambda's capture has both bits."""
    return item.flags & (LITERAL | PTR_AND_OBJ) == LITERAL


def _parent(flags: int) -> int:
    """Return one more than the index of the item that this is a member of, or 0."""
    return flags >> _MEMBER_OF_SHIFT & 0xFFFF


def _components(mapper: int, item: MapItem, name: int) -> list[MapItem]:
    handle = ffi.new(_COMPONENTS)
    try:
        ffi.cast(_MAPPER, mapper)(handle, item.base, item.begin, item.size, item.flags, name)
        rows = rows_at(handle[0], handle[1], _COMPONENT_WORDS)
    finally:
        standin("free_components")(handle)
    components = []
    for base, begin, size, flags, own_name in rows:
        flags |= item.flags & (_INHERITED if flags & PTR_AND_OBJ else _INHERITED | PRESENT)
        components.append(MapItem(base, begin, size, flags, variable_name(own_name) or item.name))
        if size < 0:
            raise _negative(components[-1])
    return components or [item._replace(size=0)]


def _negative(item: MapItem) -> MappingError:
    return MappingError(
        f"{item.name or 'a mapped section'} has a size of {item.size} bytes",
        remedy="check the length in its map clause",
    )


@functools.cache
def variable_name(address: int) -> str:
    """Return the expression of ``;expression;file;line;column;;``."""
    expression = text_at(address)[1:].partition(";")[0]
    return "" if expression == "unknown" else expression


@functools.cache
def source_location(address: int) -> Location:
    """Read ``;file;function;line;column;;``."""
    fields = text_at(address)[1:].rsplit(";", 5)
    if len(fields) < 6 or fields[0] == "unknown" or not fields[2].isdigit():
        return Location()
    return Location(fields[0], int(fields[2]), fields[1])


def forget_addresses() -> None:
    """Call when a library goes, since another may come to the same addresses."""
    variable_name.cache_clear()
    source_location.cache_clear()
