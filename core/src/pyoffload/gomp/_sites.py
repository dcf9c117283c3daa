"""Where in the source a construct stands, and what its items are called."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._device.caller import (
    FortranLocation,
    FortranOpenAccLocation,
    Location,
    OpenAccLocation,
)
from pyoffload._images.lines import line_at
from pyoffload.gomp import _stack
from pyoffload.rtl import MemoryFault

if TYPE_CHECKING:
    from pyoffload.errors import OffloadError
    from pyoffload.gomp._binary import Binary
    from pyoffload.gomp._debug_info import DebugInfo

_LOCATIONS = {
    (False, False): Location,
    (False, True): FortranLocation,
    (True, False): OpenAccLocation,
    (True, True): FortranOpenAccLocation,
}
"""By whether the construct is OpenACC's, and whether it is in Fortran."""
_NAME_THE_POINTER = (
    "GCC passes a pointer that no data clause names with its host value, so name what it points "
    "to on this directive, as in present({0}) or copy({0})"
)
_MOST_FRAMES = 6
_MOST_SEARCHES = 64


class Site(NamedTuple):
    location: Location
    what: str

    def __str__(self) -> str:
        if self.location.file:
            return f"{self.location}: in the {self.what}"
        function = f" of {self.location.function}" if self.location.function else ""
        return f"in the {self.what}{function} (build with -g for lines and variable names)"

    @property
    def function_only(self) -> str:
        """What to put before a finding, which by itself names only a line."""
        return "" if self.location.file else f"{self}: "

    def blame(self, error: OffloadError) -> OffloadError:
        """Put this place before the cause, unless a queue has put that of its own work there."""
        if not vars(error).get("_is_placed"):
            error.cause = f"{self}: {error.cause}"
            vars(error)["_is_placed"] = True
            used_host = isinstance(error, MemoryFault) and "used host memory" in error.cause
            if used_host and isinstance(self.location, OpenAccLocation):
                from pyoffload._observers.spelling import syntax_of

                error.remedy = _NAME_THE_POINTER.format(syntax_of(self.location).section("p"))
        return error


class Source:
    def __init__(self, binary_at: Callable[[int], Binary | None]) -> None:
        self._binary_at = binary_at
        self._debug_info: dict[Binary, DebugInfo | None] = {}
        self._names: dict[tuple[int, int], str] = {}
        self._outer_names: dict[tuple[int, int], dict[int, str]] = {}
        self.location = functools.cache(self._location)

    def caller(self, given: int) -> int:
        """Return the program's return address, also behind libgomp's wrappers for Fortran."""
        if self._binary_at(given):
            return given
        return next(filter(self._binary_at, _stack.return_addresses()), given)

    def name(self, caller: int, index: int, address: int, size: int) -> str:
        """Return what the construct that this thread is in calls one of its items, or ""."""
        if name := self._names.get((caller, index)):
            return name
        # A name that its own function lacks holds only for this address.
        outer = self._outer_names.setdefault((caller, index), {})
        if address not in outer and len(outer) < _MOST_SEARCHES:
            depth, name = next(self._names_in_frames(caller, address, size), (-1, ""))
            if depth == 0:
                self._names[caller, index] = name
            binary = self._binary_at(address)
            outer[address] = name or (binary.variable_at(address) if binary else "")
        return outer.get(address, "")

    def _location(self, caller: int, is_openacc: bool) -> Location:
        if (binary := self._binary_at(caller)) is None:
            return _LOCATIONS[is_openacc, False](address=caller)
        file, line = line_at(binary.elf, caller - 1 - binary.bias) or ("", 0)
        symbol = binary.function_at(caller - 1)
        is_fortran = re.search(r"(?i)\.f(or|\d\d)?$" if file else "_MOD_|^MAIN__", file or symbol)
        function = symbol.partition(".")[0].rpartition("_MOD_")[2]
        return _LOCATIONS[is_openacc, bool(is_fortran)](file, line, function, caller)

    def _info(self, binary: Binary) -> DebugInfo | None:
        if binary not in self._debug_info:
            info = None
            if binary.elf.section(".debug_info"):
                from pyoffload.gomp._debug_info import DebugInfo

                info = DebugInfo(binary.elf, binary.bias)
            self._debug_info.setdefault(binary, info)
        return self._debug_info[binary]

    def _names_in_frames(self, caller: int, address: int, size: int) -> Iterator[tuple[int, str]]:
        if not (first := self._binary_at(caller)) or not self._info(first):
            return
        for depth, frame in enumerate(_stack.frames_from(caller, _MOST_FRAMES)):
            info = (binary := self._binary_at(frame.address)) and self._info(binary)
            if info and (name := info.name_of(frame, address, size)):
                yield depth, name
