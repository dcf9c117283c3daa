"""The memory of an observed device.

libgomp keeps the mapping table, and asks a plugin only for bytes. Where a construct shows which
variable those are for, they also get an entry in the engine's table, so that tools and strict
checks see it as they do any other.
"""

from __future__ import annotations

import bisect
import contextlib
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._device.ranges import RangeMap
from pyoffload._device.resource import InFlight, Resource, without_waiting
from pyoffload._engine.items import DELETE, FROM, TO, UNPADDED, MapItem
from pyoffload.errors import MappingError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pyoffload._device.context import Context
    from pyoffload._device.worker import Worker
    from pyoffload.rtl import Direction


class Expected(NamedTuple):
    """A variable for which libgomp is about to allocate."""

    begin: int
    size: int
    alignment: int
    name: str
    most_after: int = 0
    """The bytes of descriptors and pointers that may share its allocation."""
    is_returned: bool = False

    def spare_in(self, size: int) -> int:
        """libgomp asks for enough to align the start itself."""
        return size - (self.size + self.alignment - 1)


@dataclass(eq=False)
class Block:
    """A range of device addresses."""

    begin: int
    end: int
    hold: InFlight
    memory: Resource | None
    """What must be closed to free it. None where that is the table's entry, or an image."""
    starts: Sequence[int] = ()
    """The host addresses of the items that it may hold."""
    variable: _Variable | None = None


class _Variable(NamedTuple):
    begin: int
    end: int
    address: int
    name: str
    block: Block
    is_associated: bool


class Memory:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.RLock()
        self._blocks: RangeMap[Block] = RangeMap()
        self._variables: RangeMap[_Variable] = RangeMap()
        self._starts: list[int] = []
        self._held: set[Block] = set()

    def allocate(self, size: int, expected: Expected | None, starts: Sequence[int]) -> int:
        with self._lock:
            if expected and not self._make_way(expected):
                expected = None
            block = self._as_entry(expected) if expected and not expected.spare_in(size) else None
            if block is None:
                memory = self._context.allocate(max(size, 1), "device")
                block = Block(
                    memory.address, memory.address + memory.size, InFlight([memory]), memory
                )
                if expected:
                    self._associate(
                        block, expected, block.begin + -block.begin % expected.alignment
                    )
            block.hold.hold()
            self._held.add(block)
            block.starts = [expected.begin] if expected else starts
            for start in block.starts:
                bisect.insort(self._starts, start)
            self._blocks.add(block)
            return block.begin

    def declare(self, variable: Expected, address: int) -> None:
        """Note the device copy of a `declare` variable."""
        with self._lock:
            if self._make_way(variable):
                block = Block(address, address + variable.size, InFlight(()), None)
                self._associate(block, variable, address)
                self._blocks.add(block)

    def remove(self, address: int) -> Block | None:
        """Forget the block that starts at an address. Its memory stays until `release`."""
        with self._lock:
            block = self._blocks.containing(address, address + 1)
            if block is None or block.begin != address:
                return None
            self._blocks.remove(block)
            for start in block.starts:
                del self._starts[bisect.bisect_left(self._starts, start)]
            self._unmap(block)
            if block.memory:
                block.memory.close(wait=False)
            return block

    def release(self, block: Block) -> None:
        self._held.discard(block)
        block.hold.done = True
        block.hold.release()

    def let_go(self) -> None:
        """Leave all that remains to the closing of the device."""
        for block in list(self._held):
            self.release(block)

    def block_at(self, address: int) -> Block | None:
        with self._lock:
            return self._blocks.containing(address, address + 1)

    def starts_within(self, begin: int, end: int) -> list[int]:
        """Return where mappings that libgomp may still have begin, in a host range."""
        with self._lock:
            first, last = (bisect.bisect_left(self._starts, at) for at in (begin, end))
            return self._starts[first:last]

    def name_at(self, address: int) -> str:
        block = self.block_at(address)
        variable = block and block.variable
        return (
            variable.name
            if variable and address < variable.address + variable.end - variable.begin
            else ""
        )

    def copy(
        self,
        target: int,
        source: int,
        size: int,
        way: Direction,
        name: str,
        queue: Worker | None = None,
        owner: object = None,
    ) -> None:
        address, host = (target, source) if way == "to_device" else (source, target)
        block = self.block_at(address)
        variable = block.variable if block and way != "on_device" else None
        if (
            variable
            and host - variable.begin == address - variable.address
            and host + size <= variable.end
        ):
            item = MapItem(variable.begin, host, size, TO if way == "to_device" else FROM, name)
            self._context.table.perform("update", [item], queue)
        else:
            self._context.copy(target, source, size, way, (), name, queue, owner)

    def _make_way(self, new: Expected) -> bool:
        """libgomp frees a queued construct's memory late, and may map the range again before."""
        for old in list(self._variables.overlapping(new.begin, new.begin + new.size)):
            self._unmap(old.block)
        # Code from another compiler, or Python, may have mapped it on this device.
        return not any(map(self._context.table.holds, (new.begin, new.begin + new.size - 1)))

    def _as_entry(self, new: Expected) -> Block | None:
        """Give it exactly its size, so that a strict device's guards are next to it."""
        table = self._context.table
        try:
            table.perform(
                "enter_data",
                [
                    MapItem(
                        new.begin, new.begin, new.size, UNPADDED | FROM * new.is_returned, new.name
                    )
                ],
                None,
            )
        except MappingError:
            return None
        entry = table.find(new.begin, new.size)
        assert entry
        block = Block(entry.address, entry.address + new.size, InFlight([entry]), None)
        self._note(block, new, entry.address, is_associated=False)
        if entry.address % new.alignment:
            self._unmap(block)
            return None
        return block

    def _associate(self, block: Block, new: Expected, address: int) -> None:
        with contextlib.suppress(MappingError):
            self._context.table.associate(
                MapItem(new.begin, new.begin, new.size, 0, new.name), address
            )
            self._note(block, new, address, is_associated=True)

    def _note(self, block: Block, new: Expected, address: int, *, is_associated: bool) -> None:
        end = new.begin + new.size
        block.variable = _Variable(new.begin, end, address, new.name, block, is_associated)
        self._variables.add(block.variable)

    def _unmap(self, block: Block) -> None:
        if (variable := block.variable) is None:
            return
        block.variable = None
        self._variables.remove(variable)
        size = variable.end - variable.begin
        with without_waiting():
            if variable.is_associated:
                self._context.table.disassociate(variable.begin)
            else:
                item = MapItem(variable.begin, variable.begin, size, DELETE, variable.name)
                self._context.table.perform("exit_data", [item], None)
