"""Packs launches as the `struct frame` of native/launch.h."""

from __future__ import annotations

import struct
from collections.abc import Callable

from pyoffload.rtl import Launch

_SLOTS = {
    **dict.fromkeys("bhiq", "q"),
    **dict.fromkeys("BHIQP", "Q"),
    "e": "e6x",
    "f": "f4x",
    "d": "d",
}

_HEAD = "=16s6q"
_GRID_KERNEL = 1 << 63


class Kernel:
    """A kernel's handle. `kernel.packers[launch.types](launch)` is a launch's frame."""

    def __init__(self, name: str, address: int, *, is_grid: bool) -> None:
        self.name = name
        self.address = address
        self.native = address | _GRID_KERNEL * is_grid
        self.packers = _Packers(address, is_grid)


class _Packers(dict[str, Callable[[Launch], bytes]]):
    def __init__(self, address: int, is_grid: bool) -> None:
        self._address = address
        self._is_grid = is_grid

    def __missing__(self, types: str) -> Callable[[Launch], bytes]:
        slots = "".join(_SLOTS[letter] for letter in types)
        pack = struct.Struct(f"{_HEAD}{slots}{len(types)}s").pack
        head = struct.pack("=QII", self._address, self._is_grid, len(types))
        tail = types.encode()

        def frame(launch: Launch) -> bytes:
            return pack(head, *launch.groups, *launch.group_size, *launch.values, tail)

        self[types] = frame
        return frame
