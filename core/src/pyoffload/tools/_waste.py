"""Finds transfers and allocations that a program could do without.

A copy counts as wasted only where the bytes prove it. A kernel may have written to what was sent,
so the device's copy is read back before a second send is called needless.
"""

from __future__ import annotations

import hashlib
from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from pyoffload._api.device import state_of_device
from pyoffload._device.caller import Location
from pyoffload._device.ranges import RangeMap
from pyoffload._engine.items import DESCRIPTORS
from pyoffload._native.ffi import address_of, ffi, memory_at
from pyoffload.errors import OffloadError

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._observers.events import DataOpEvent, MapEvent, TargetEvent

WasteKind = Literal["sent_again", "copied_back_unchanged", "allocated_again"]

# Scalars, reduction results and the pointers in a struct are not worth a data region.
_SMALLEST = 64
_REMEMBERED_VARIABLES = 1 << 16
_READ_SIZE = 4 << 20


class Site(NamedTuple):
    """A variable at one place in the program. `construct` is "" for a direct call."""

    variable: str
    location: Location
    device: Device
    construct: str


@dataclass
class History:
    """What became of one host range over all its mappings on one device."""

    location: Location
    """Where it was last mapped."""
    names: set[str] = field(default_factory=set)
    """What it was mapped as. Each function may have its own name for one array."""
    sent: bool = False
    refreshed: bool = False
    """Whether a later mapping needed other bytes than the one before had left."""
    returned: bool = False
    """Whether a copy back ever changed the host's bytes."""
    left: dict[tuple[int, int], bytes | None] = field(default_factory=dict)
    """The digest of each part that was transferred, as the last mapping ended."""


@dataclass
class Waste:
    count: int = 0
    size: int = 0
    nanoseconds: int = 0
    remapped: bool = False
    """Whether it came of mapping the variable anew, and not of a copy to a standing mapping."""
    aliased: bool = False
    """Whether it came of one construct that names the same memory twice."""
    histories: dict[int, History] = field(default_factory=dict)


class _Key(NamedTuple):
    device: Device
    host_address: int
    size: int


class _Range(NamedTuple):
    begin: int
    end: int


@dataclass
class _Memory:
    """An allocation or an associated range, by its device addresses."""

    begin: int
    end: int
    key: _Key
    history: History
    made_by: TargetEvent | None
    repeats: Waste | None = None
    mapped: bool = False
    """False for a buffer or a firstprivate copy, which no data region would keep."""
    parts: dict[tuple[int, int], tuple[int, bytes, int]] = field(default_factory=dict)
    """For each (host address, size) transferred: its device address, digest and `writes` then."""
    filled: RangeMap[_Range] = field(default_factory=RangeMap)
    """What transfers have covered. The rest may hold anything, even the right bytes."""
    pointers: dict[int, bytes] = field(default_factory=dict)
    """By device address, the host's value of each pointer that the runtime has translated."""

    def fill(self, begin: int, end: int) -> None:
        for touching in list(self.filled.overlapping(begin - 1, end + 1)):
            self.filled.remove(touching)
            begin, end = min(begin, touching.begin), max(end, touching.end)
        self.filled.add(_Range(begin, end))

    def note_pointer(self, event: DataOpEvent) -> None:
        """A construct's copy that comes from elsewhere than the host's twin attaches a pointer."""
        twin = self.key.host_address + event.device_address - self.begin
        if self.key.host_address and event.target and event.host_address != twin:
            self.pointers[event.device_address] = bytes(memory_at(twin, event.size))


class WasteFinder:
    def __init__(self) -> None:
        self.found: dict[tuple[WasteKind, Site], Waste] = {}
        self.copies: Counter[tuple[str, Site]] = Counter()
        """How many copies each site made in each direction, needed or not."""
        self._memory: dict[Device, RangeMap[_Memory]] = {}
        self._histories: OrderedDict[_Key, History] = OrderedDict()
        self._writes: Counter[Device] = Counter()
        self._before: dict[int, bytes | None] = {}
        self._releasing: dict[int, Waste | None] = {}

    def note_write(self, device: Device) -> None:
        """Note that anything in the device's memory may have changed."""
        self._writes[device] += 1

    def note_mappings(self, event: MapEvent) -> None:
        for item in event.items:
            memory = self._holding(event.device, item.device_address, 1)
            if memory and memory.key.host_address and not memory.mapped:
                memory.mapped = True
                self._histories.pop(memory.key, None)  # The newest go last.
                self._histories[memory.key] = memory.history
        while len(self._histories) > _REMEMBERED_VARIABLES:
            self._histories.popitem(last=False)

    def where_mapped(self, device: Device) -> dict[int, Location]:
        """Return the last place at which each host address was mapped."""
        pairs = self._histories.items()
        return {key.host_address: seen.location for key, seen in pairs if key.device is device}

    def forget_memory(self, device: Device) -> None:
        self._memory.pop(device, None)

    def begin(self, event: DataOpEvent) -> None:
        """Look at what the operation is about to overwrite or free."""
        memory = self._holding(event.device, event.device_address, event.size)
        if memory is None:
            return
        if event.kind in ("delete", "disassociate"):
            self._release(event, memory)
        elif event.kind in ("to_device", "to_host") and event.size >= _SMALLEST:
            first = event.device_address
            if not memory.filled.containing(first, first + event.size):
                return
            if event.kind == "to_device":
                self._before[event.id] = _device_digest(memory, first, event.size)
            else:
                self._before[event.id] = _host_digest(event)

    def end(self, event: DataOpEvent, site: Site, nanoseconds: int) -> None:
        before = self._before.pop(event.id, None)
        if event.kind in ("fill", "on_device") or event.error:
            self.note_write(event.device)
        elif event.kind in ("alloc", "associate"):
            self._acquire(event, site, nanoseconds)
        elif event.kind in ("to_device", "to_host"):
            memory = self._holding(event.device, event.device_address, event.size)
            if memory and event.size >= _SMALLEST:
                self._copied(event, site, nanoseconds, memory, before)
            elif event.kind == "to_device":
                self.note_write(event.device)
                if memory:
                    memory.note_pointer(event)

    def released(self, event: DataOpEvent, nanoseconds: int) -> None:
        """Finish a release, whose time is lost too if its allocation's was."""
        if waste := self._releasing.pop(event.id, None):
            waste.nanoseconds += nanoseconds

    def _holding(self, device: Device, address: int, size: int) -> _Memory | None:
        ranges = self._memory.get(device)
        return ranges.containing(address, address + size) if ranges else None

    def _acquire(self, event: DataOpEvent, site: Site, nanoseconds: int) -> None:
        begin, end = event.device_address, event.device_address + event.size
        ranges = self._memory.setdefault(event.device, RangeMap())
        if next(ranges.overlapping(begin, end), None):  # It is associated with a known buffer.
            return
        key = _Key(event.device, event.host_address, event.size)
        history = self._histories.get(key) or History(event.location)
        history.location = event.location
        memory = _Memory(begin, end, key, history, event.target)
        ranges.add(memory)
        # Under a new name it may be another variable, in a reused part of the stack or heap.
        if event.name in history.names and event.kind == "alloc" and event.size >= _SMALLEST:
            memory.repeats = self._add("allocated_again", site, event, nanoseconds, memory, True)
        history.names.add(event.name)

    def _release(self, event: DataOpEvent, memory: _Memory) -> None:
        if event.host_address != memory.key.host_address:  # Only an association with it ends.
            return
        # Not at the end event, by which time another thread may have been given these addresses.
        self._memory[event.device].remove(memory)
        self._releasing[event.id] = memory.repeats
        if not (memory.mapped and event.kind == "delete"):
            return
        history = memory.history
        history.left = {}
        if event.target is None:  # The device is closing.
            return
        for part, (address, digest, writes) in memory.parts.items():
            stale = writes != self._writes[event.device]
            history.left[part] = _device_digest(memory, address, part[1]) if stale else digest

    def _copied(
        self,
        event: DataOpEvent,
        site: Site,
        nanoseconds: int,
        memory: _Memory,
        before: bytes | None,
    ) -> None:
        history, part, digest = (
            memory.history,
            (event.host_address, event.size),
            _host_digest(event),
        )
        self.copies[event.kind, site] += 1
        if event.kind == "to_host":
            if before == digest:
                remapped = memory.repeats is not None
                self._add("copied_back_unchanged", site, event, nanoseconds, memory, remapped)
            else:
                history.returned = True
        else:
            if before == digest:
                waste = self._add("sent_again", site, event, nanoseconds, memory, False)
                waste.aliased |= event.target is not None and event.target is memory.made_by
            elif before is None and history.left.get(part) == digest:
                self._add("sent_again", site, event, nanoseconds, memory, True)
            elif before is None and (history.left or memory.repeats):
                history.refreshed = True
            history.sent = True
            if before not in (None, digest):
                self.note_write(event.device)
        memory.fill(event.device_address, event.device_address + event.size)
        if memory.key.host_address and (part in memory.parts or _is_construct_copy(event)):
            memory.parts[part] = event.device_address, digest, self._writes[event.device]

    def _add(
        self,
        kind: WasteKind,
        site: Site,
        event: DataOpEvent,
        nanoseconds: int,
        memory: _Memory,
        remapped: bool,
    ) -> Waste:
        if event.name == DESCRIPTORS:  # No clause keeps flang from sending them.
            return Waste()
        waste = self.found.setdefault((kind, site), Waste())
        waste.count += 1
        waste.size += event.size
        waste.nanoseconds += nanoseconds
        waste.remapped |= remapped
        waste.histories[id(memory.history)] = memory.history
        return waste


def _is_construct_copy(event: DataOpEvent) -> bool:
    """Whether a later mapping may repeat it. Updates are left out: there may be no end of them."""
    return event.target is not None and event.target.kind != "update"


def _host_digest(event: DataOpEvent) -> bytes:
    return hashlib.sha256(memory_at(event.host_address, event.size)).digest()


def _device_digest(memory: _Memory, address: int, size: int) -> bytes | None:
    """Read beneath the runtime, so that no tool sees the copy. None if the device has failed."""
    context = state_of_device(memory.key.device).newest_context
    assert context
    digest, staging = hashlib.sha256(), ffi.new("char[]", min(size, _READ_SIZE))
    try:
        for done in range(0, size, _READ_SIZE):
            part = min(size - done, _READ_SIZE)
            context.backend.copy(address_of(staging), address + done, part, "to_host", None)
            read = ffi.buffer(staging, part)
            for pointer, on_host in memory.pointers.items():
                if 0 <= (at := pointer - address - done) <= part - len(on_host):
                    read[at : at + len(on_host)] = on_host
            digest.update(read)
    except OffloadError:
        return None
    return digest.digest()
