"""Rewrites the items that Intel's compiler adds to a target region as the engine's own."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyoffload._engine.engine import ffi
from pyoffload._engine.items import (
    BYTES,
    FIRSTPRIVATE,
    LITERAL,
    POINTER,
    PTR_AND_OBJ,
    TARGET_PARAM,
    TO,
    MapItem,
)
from pyoffload._native.ffi import memory_at
from pyoffload.errors import UnavailableError

if TYPE_CHECKING:
    from pyoffload._device.modules import LoadedKernel

_LOOPS = 0x800
"""No argument: it describes the loops whose iterations are the kernel's grid."""
_ZEROED = 0x4000
"""Private memory that starts as zeros. LLVM later gave this bit to ATTACH."""
_FOR_EACH_TEAM = 0x10000
"""Private memory whose size is that of one team's part."""
TYPES = _LOOPS | _ZEROED | _FOR_EACH_TEAM

_EVERY_TYPE = (1 << 64) - 1
_LOOP_HEAD, _LOOP = struct.Struct("=2i"), struct.Struct("=3q")
_REMEDY = "build with icx 2025"


def foreign_types(kernel: LoadedKernel) -> int:
    """Return the map types with which a launch of `kernel` needs `translate`."""
    if kernel.entry.choose_grid:
        return _EVERY_TYPE
    return TYPES | PTR_AND_OBJ if kernel.module.abi.extensions == "intel" else 0


def translate(kernel: LoadedKernel, launch: Any, items: Sequence[Any]) -> list[Any]:
    """Settle the grid and rewrite the items. Return what must outlive the launch."""
    loops: tuple[Sequence[int], int] = (), 0
    for item in (item for item in items if item.type & _LOOPS):
        loops, item.type = _loops(item), LITERAL
    if choose_grid := kernel.entry.choose_grid:
        launch.groups, launch.group_size = choose_grid(
            launch.groups[0], launch.group_size[0], *loops
        )
    elif loops[0] or any(item.type & _FOR_EACH_TEAM for item in items):
        raise UnavailableError(
            f"{kernel.module.context} cannot choose the grid for a region of Intel's compiler",
            remedy="use a Level Zero device, or build with -fopenmp-targets=x86_64",
        )
    kept = []
    for item in items:
        if item.type & (_ZEROED | _FOR_EACH_TEAM) and not item.type & FIRSTPRIVATE:
            raise UnavailableError(
                f"{MapItem.of(item)} has the map type {item.type:#x}, which ifx and later "
                "versions of icx use in a way that is not supported",
                remedy=_REMEDY,
            )
        if item.type & _FOR_EACH_TEAM:
            item.size *= launch.groups[0] * launch.groups[1] * launch.groups[2]
        if item.type & _ZEROED:
            kept.append(ffi.new("char[]", item.size))
            item.base = item.begin = int(ffi.cast("uintptr_t", kept[-1]))
            item.type |= TO
        if item.type & (PTR_AND_OBJ | TARGET_PARAM | LITERAL) == PTR_AND_OBJ | TARGET_PARAM:
            item.type |= POINTER  # LLVM would pass what it points to.
        item.type &= ~TYPES
    arguments = (item for item in items if item.type & TARGET_PARAM)
    for item, parameter in zip(arguments, kernel.entry.signature or (), strict=False):
        if parameter.kind == "struct":
            item.type = TARGET_PARAM | LITERAL | BYTES
    return kept


def _loops(item: Any) -> tuple[list[int], int]:
    """Return the iterations along each axis, and the first axis that teams divide."""
    data = memory_at(item.begin, item.size)
    count, axis = _LOOP_HEAD.unpack_from(data) if item.size >= _LOOP_HEAD.size else (0, 0)
    if 0 <= axis < count <= 3 and item.size == _LOOP_HEAD.size + count * _LOOP.size:
        levels = list(_LOOP.iter_unpack(data[_LOOP_HEAD.size :]))
        # The compiler normalises every loop, so no other form could be tried on Intel's runtime.
        if all(first == 0 and step == 1 for first, _, step in levels):
            return [max(last + 1, 0) for _, last, _ in levels], axis
    raise UnavailableError(
        f"Intel's loop descriptor has a form that is not known: {bytes(data[:80]).hex(' ', -8)}",
        remedy=_REMEDY,
    )
