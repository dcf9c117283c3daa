"""OpenMP's `link` variables, for the host version of a region.

libgomp maps one anywhere, and stores the address in a pointer that a GPU's code follows. The host
version of a function uses the variable's own place instead, so the data is moved there while a
region runs.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyoffload._engine.items import POINTER_SIZE
from pyoffload._native.ffi import memory_at

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload.gomp._binary import Variable
    from pyoffload.gomp._constructs import Construct
    from pyoffload.gomp._memory import Block, Memory


@dataclass
class _Mapped:
    block: Block
    storage: range
    """Where libgomp has the section."""
    place: int
    """Where the device's copy of the binary has it."""


class Links:
    def __init__(self, context: Context, memory: Memory) -> None:
        self._context, self._memory = context, memory
        self._declared: dict[int, Variable] = {}
        self._mapped: dict[int, _Mapped] = {}

    def __bool__(self) -> bool:
        return bool(self._declared)

    def declare(self, variable: Variable, place: int) -> None:
        self._declared[place] = variable

    def forget(self, place: int) -> None:
        self._declared.pop(place, None)
        self._mapped.pop(place, None)

    def note_copy(self, target: int, source: int, construct: Construct | None) -> bool:
        """Return whether this is libgomp storing a variable's address, which needs no copy."""
        if (variable := self._declared.get(target)) is None:
            return False
        storage = int.from_bytes(memory_at(source, POINTER_SIZE), sys.byteorder)
        items = (item for item in (construct.items if construct else ()) if item.is_data)
        section = next((i for i in items if 0 <= i.begin - variable.address < variable.size), None)
        skipped, size = (
            (section.begin - variable.address, section.size) if section else (0, variable.size)
        )
        if block := self._memory.block_at(storage):
            size = min(size, block.end - storage)
            self._mapped[target] = _Mapped(block, range(storage, storage + size), target + skipped)
        return True

    def note_freed(self, block: Block) -> None:
        for place, mapped in list(self._mapped.items()):
            if mapped.block is block:
                del self._mapped[place]

    @contextlib.contextmanager
    def in_place(self, arguments: list[int]) -> Iterator[None]:
        """Move the mapped variables for the `with`, and make the arguments lead to them."""
        moved, copy = list(self._mapped.values()), self._context.backend.copy
        for each in moved:
            copy(each.place, each.storage.start, len(each.storage), "on_device", None)
            for index, value in enumerate(arguments):
                if value in each.storage:
                    arguments[index] += each.place - each.storage.start
        yield
        for each in moved:
            copy(each.storage.start, each.place, len(each.storage), "on_device", None)
