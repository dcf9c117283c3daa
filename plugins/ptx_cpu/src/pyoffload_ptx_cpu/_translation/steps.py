"""A function as a list of C statements, and which registers must outlast its pauses.

A function that can pause returns to the scheduler, and is called again later. After each pause it
loads from its frame the registers that it may read before the next. A register that any pause loads
is stored in the frame wherever it is set.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class Step:
    code: str = ""
    reads: int = 0
    """A bit for each register."""
    writes: int = 0
    label: str = ""
    jumps: Sequence[str] = ()
    falls_through: bool = True
    declares: bool = False
    """Whether later steps use a C variable that it declares."""
    wait: str = ""
    """If it pauses, the C expression of what it waits for."""
    callees: Sequence[object] = ()
    """If it is a call, then `code` is the expression, and it pauses if one of these can."""


def bits_in(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def needed_after(pauses: set[Step], steps: Sequence[Step]) -> dict[Step, int]:
    """Return the registers that may be read after each pause, before they are set or the next."""
    result: dict[Step, int] = {}
    at_label: dict[str, int] = {}
    changed = bool(pauses)
    while changed:
        changed, live = False, 0
        for step in reversed(steps):
            if not step.falls_through:
                live = 0
            for label in step.jumps:
                live |= at_label.get(label, 0)
            if step in pauses:
                result[step], live = live, 0
            live = live & ~step.writes | step.reads
            if step.label and at_label.get(step.label, 0) != live:
                at_label[step.label], changed = live, True
    return result
