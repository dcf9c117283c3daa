"""Finds uninitialised device memory in a copy back, and where it came from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pyoffload._native.ffi import memory_at
from pyoffload.rtl import StrictBackend

if TYPE_CHECKING:
    from pyoffload._observers.sections import Mapped
    from pyoffload._observers.shadow import DeviceShadow

_POISON = StrictBackend.POISON
# A shorter run may be the padding of a struct, which correct programs never write.
_POISON_RUN = _POISON * 4
_SCAN_STEP = 256 << 10


def first_poison(begin: int, size: int) -> int | None:
    """Return the address of the first poison that cannot be padding."""
    run = _POISON_RUN[: size // len(_POISON) * len(_POISON)]
    memory = memory_at(begin, size)
    for start in range(0, size if run else 0, _SCAN_STEP):
        found = bytes(memory[start : start + _SCAN_STEP + len(run)]).find(run)
        if found >= 0:
            return begin + start + found
    return None


def remedy_for(output: Mapped, arguments: Iterable[Mapped], shadow: DeviceShadow) -> str:
    """Arithmetic passes poison on, so an input that was never copied in is the likelier cause."""
    syntax, name = output.section.syntax, output.section.name or "..."
    for mapped in arguments:
        section = mapped.section
        if mapped is output or mapped.was_sent or mapped.asks_for_return:
            continue
        view = shadow.view(section.host.start + section.offset, len(section.host))
        if view and first_poison(view, len(section.host)) is not None:
            clause = section.syntax.clause("to", section.name or "...")
            where = f" at {section.location}" if section.location.file else ""
            return (
                f"it was probably computed from {section}, which is mapped{where} without a copy "
                f"and was not written since, so use {clause}"
            )
    if output.was_sent:
        return "it was computed from such memory, so copy in all that the kernel reads"
    return f"write all of it on the device, or use {syntax.clause('tofrom', name)}"
