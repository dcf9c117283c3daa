"""Packs launches as the `struct frame` of native/launch.h."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable

from pyoffload.rtl import Launch
from pyoffload_host._native import ffi

_SLOTS = {
    **dict.fromkeys("bhiq", "q"),
    **dict.fromkeys("BHIQP", "Q"),
    "e": "e6x",
    "f": "f4x",
    "d": "d",
}

_KERNEL = struct.Struct("=5Q")
_HEAD = f"={_KERNEL.size + 8}s6q"

ONCE, FOR_GROUPS, WITH_ARRAY, IN_TEAMS, AFTER_CLAUSES = range(5)
"""How a kernel is called, as in `enum kernel_style`."""


class Kernel:
    """A kernel's handle. `kernel.packers[launch.types](launch)` is a launch's frame."""

    def __init__(self, name: str, address: int, style: int, helpers: Iterable[int] = ()) -> None:
        self.name = name
        self.address = address
        record = _KERNEL.pack(address, style, *[*helpers, 0, 0, 0][:3])
        self._record = ffi.new("char[]", record)
        self.native = int(ffi.cast("uintptr_t", self._record))
        self.packers = _Packers(record)


class _Packers(dict[str, Callable[[Launch], bytes]]):
    def __init__(self, kernel: bytes) -> None:
        self._kernel = kernel

    def __missing__(self, types: str) -> Callable[[Launch], bytes]:
        slots = "".join(_SLOTS[letter] for letter in types)
        pack = struct.Struct(f"{_HEAD}{slots}{len(types)}s").pack
        head = self._kernel + struct.pack("=Q", len(types))
        tail = types.encode()

        def frame(launch: Launch) -> bytes:
            return pack(head, *launch.groups, *launch.group_size, *launch.values, tail)

        self[types] = frame
        return frame
