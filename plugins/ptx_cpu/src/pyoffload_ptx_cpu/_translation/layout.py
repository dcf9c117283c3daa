"""What one kernel's functions share: numbered sites and symbols, and a place in shared memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyoffload_ptx_cpu._ptx.program import Program
from pyoffload_ptx_cpu._ptx.records import Function, Variable

FRAME_HEADER = 16
# With checks on, an index that runs off a shared variable lands in a gap, not in the next one.
_SHARED_GAP = 4160
# Where cooperative groups keep the barriers of tiles that span warps. It starts as zeros.
RESERVED_SHARED = Variable("%reserved_smem_offset_1", 0, "shared", "b8", size=1024, alignment=16)


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def slots(variables: Sequence[Variable]) -> tuple[int, ...]:
    """Return where a function's result and parameters are in its frame, and where they end."""
    offsets = [FRAME_HEADER]
    for variable in variables:
        offsets.append(offsets[-1] + aligned(variable.size, 16))
    return tuple(offsets)


def parameter_offsets(kernel: Function) -> list[int]:
    """Return where each parameter is in the buffer of a launch, and where the last ends."""
    offsets = [0]
    for parameter in kernel.parameters:
        offsets[-1] = aligned(offsets[-1], parameter.alignment)
        offsets.append(offsets[-1] + parameter.size)
    return offsets


def most_threads(kernel: Function) -> int:
    return min(
        math.prod(kernel.tuning.get("reqntid") or kernel.tuning.get("maxntid") or [1024]), 1024
    )


class Site(NamedTuple):
    """An instruction at which a thread can fault or wait."""

    function: str
    line: int
    source: str
    verb: str = ""
    offset: int = 0
    size: int = 0
    leader: int = -1
    """For an access, the site that checks it together with its neighbours."""


@dataclass
class Layout:
    """Numbers stand for all of these in the C, so that no text of the PTX is ever in it."""

    program: Program
    checked: bool
    sites: list[Site] = field(default_factory=list)
    symbols: dict[Variable | Function, int] = field(default_factory=dict)
    shared: dict[Variable, int] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    indirect: dict[tuple[int, ...], list[Function]] = field(default_factory=dict)
    """The functions that an indirect call can reach, by the slots of its arguments."""
    roundings: dict[str, str] = field(default_factory=dict)
    """The name of each C function that rounds in a direction, by the arguments of ROUNDED."""
    shared_end: int = 0
    dynamic_name: str = ""

    def symbol(self, item: Variable | Function) -> str:
        return f"u->symbols[{self.symbols.setdefault(item, len(self.symbols))}]"

    def function(self, function: Function) -> str:
        if function not in self.functions:
            self.functions.append(function)
        return f"function{self.functions.index(function)}"

    def rounded(self, definition: str) -> str:
        return self.roundings.setdefault(definition, f"rounded{len(self.roundings)}")

    def shared_offset(self, variable: Variable) -> str:
        if variable.linkage == "extern":
            self.dynamic_name = variable.name
            return "DYNAMIC_SHARED"
        if variable not in self.shared:
            self.shared[variable] = self.next_shared(variable.alignment)
            self.shared_end = self.shared[variable] + variable.size
        return str(self.shared[variable])

    def next_shared(self, alignment: int) -> int:
        return aligned(self.shared_end + _SHARED_GAP * self.checked, alignment)
