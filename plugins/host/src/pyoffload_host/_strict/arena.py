"""A strict device's memory: one sparse file that both processes map.

Each allocation sits in the middle of a slot of its own, and ends where a page ends. The rest of
the slot is a guard that faults, except for the slack in the first and last page, which holds
canaries. A freed slot is all guard, and waits before it is used again.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import mmap
import os
import struct
import threading
from collections import defaultdict, deque
from collections.abc import Iterable

from pyoffload.errors import BackendError, OutOfMemoryError
from pyoffload.rtl import MemoryKind, StrictBackend
from pyoffload_host._memory_file import MemoryFile
from pyoffload_host._native import ffi, last_error, native
from pyoffload_host._system import PAGE, memory_size

_ALIGNMENT = 16
_SMALLEST_GUARD, _LARGEST_GUARD = 256 << 10, 64 << 20
_QUARANTINE_BYTES, _QUARANTINE_SLOTS = 2 << 30, 4096
_CANARIES_AFTER_EVERY_KERNEL = 32
_HUGE_PAGE = 2 << 20
# Large arrays that lay a power of two apart would compete for the same cache and TLB sets.
_STAGGER = _HUGE_PAGE + 17 * PAGE

_NO_ACCESS, _READ_WRITE = 0, mmap.PROT_READ | mmap.PROT_WRITE
_MAP_NORESERVE = 0x4000
_MADV_REMOVE, _MADV_DONTDUMP, _MADV_POPULATE_WRITE, _MADV_COLLAPSE = 9, 16, 23, 25
_MADV_GUARD_INSTALL, _MADV_GUARD_REMOVE = 102, 103
_AT_RANDOM = 25
_CHANGE = struct.Struct("=QQii")

# Signalling NaNs, so that even `a[n] *= 2` changes them. No pattern is one in both formats.
_FLOAT_CANARIES = struct.pack("<Q", 0x7FA5A5A5_7FA5A5A5) * (PAGE // 8)
_DOUBLE_CANARIES = struct.pack("<Q", 0x7FF5A5A5_7FA5A5A5) * (PAGE // 8)
# Arithmetic changes only the bit that makes one quiet, and that bit tells a float from a double.
_QUIETED_WIDTHS = {0x40: 4, 0x08: 8}

_arenas_made = itertools.count()


class Slot:
    """A place for one allocation, and the last one that it held."""

    __slots__ = ("address", "canaries", "capacity", "live", "size", "start", "zone")

    def __init__(self, zone: _Zone, start: int, capacity: int) -> None:
        self.zone = zone
        self.start = start
        self.capacity = capacity
        self.address = self.size = 0
        self.live = False
        self.canaries: list[tuple[slice, bytes]] = []
        """Where they are in the file, and what they should hold."""

    @property
    def allocation(self) -> range:
        return range(self.address, self.address + self.size)

    @property
    def pages(self) -> tuple[int, int]:
        """The start and the size of the allocation's pages."""
        start = self.address // PAGE * PAGE
        return start, _rounded_up(self.address + self.size, PAGE) - start


class _Zone:
    """A quarter of the arena.

    In a spacious zone guards are wide and made by mprotect, which costs two of the kernel's
    limited map entries for each allocation. A crowded one takes the rest, with narrow guards
    made by madvise where the kernel can.
    """

    def __init__(self, start: int, size: int, *, crowded: bool, host_visible: bool) -> None:
        self.start = start
        self.size = size
        self.crowded = crowded
        self.host_visible = host_visible
        self._slots: list[Slot] = []
        self._starts: list[int] = []
        self._freed: dict[int, deque[Slot]] = defaultdict(deque)
        self._frontier = start

    def take(self, span: int) -> Slot | None:
        guard = PAGE if self.crowded else min(max(span, _SMALLEST_GUARD), _LARGEST_GUARD)
        capacity = 1 << (span + 2 * guard - 1).bit_length()
        freed = self._freed[capacity]
        full = self._frontier + capacity > self.start + self.size
        if full or len(freed) > min(_QUARANTINE_BYTES // capacity + 1, _QUARANTINE_SLOTS):
            return freed.popleft() if freed else None
        self._slots.append(Slot(self, self._frontier, capacity))
        self._starts.append(self._frontier)
        self._frontier += capacity
        return self._slots[-1]

    def give_back(self, slot: Slot) -> None:
        self._freed[slot.capacity].append(slot)

    def slot_at(self, address: int) -> Slot | None:
        if address >= self._frontier:
            return None
        return self._slots[bisect.bisect_right(self._starts, address) - 1]


class Arena:
    def __init__(self) -> None:
        self._native = native()
        self._lock = threading.Lock()
        self._live: set[Slot] = set()
        self._live_bytes = 0
        self._spacious_left = _spacious_allocations()
        self._changes: list[bytes] = []
        address_space: int = 1 << self._native.getauxval(_AT_RANDOM).bit_length()
        self.size = address_space // 256
        self.base = self._window = 0
        self.file = MemoryFile("pyoffload-memory")
        try:
            os.ftruncate(self.file.descriptor, self.size)
            self._reserve(address_space)
            self._window = self._map(self._aligned_gap(), _READ_WRITE)
        except BaseException:
            self.close()
            raise
        self._bytes = ffi.buffer(ffi.cast("char *", self._window), self.size)
        quarter = self.size // 4
        self._zones = [
            _Zone(self.base + n * quarter, quarter, crowded=n % 2 == 1, host_visible=n >= 2)
            for n in range(4)
        ]
        for zone in self._zones:
            if zone.crowded:
                self._protect(zone, zone.start, zone.size, _READ_WRITE)

    def close(self) -> None:
        for address in filter(None, (self.base, self._window)):
            self._native.munmap(address, self.size)
        self.file.close()

    def allocate(self, size: int, kind: MemoryKind) -> int:
        span = _rounded_up(size, PAGE)
        with self._lock:
            zone = self._zones[2 * (kind != "device") + (self._spacious_left == 0)]
            # Poison touches every page, so the system would rather kill us than refuse.
            slot = zone.take(span) if self._live_bytes + span <= memory_size() // 2 else None
            if slot is None:
                raise OutOfMemoryError(
                    f"a strict device that holds {self._live_bytes} bytes has no room for {size}"
                )
            if zone.crowded and not slot.size:
                self._advise(slot.start, slot.capacity, _MADV_GUARD_INSTALL)
            margin = (slot.capacity - span) // 2
            if _is_large(zone, span):
                margin -= len(self._live) * _STAGGER % (margin // 2)
            start = slot.start + margin // PAGE * PAGE
            slot.address, slot.size = start + span - _rounded_up(size, _ALIGNMENT), size
            self._poison(slot)
            self._set_live(slot, True)
        return slot.address

    def narrow(self, slot: Slot, padding: int) -> None:
        with self._lock:
            slot.address += padding
            slot.size -= padding
            self._place_canaries(slot)

    def free(self, slot: Slot) -> None:
        with self._lock:
            self._set_live(slot, False)
            self._native.madvise(self.view(slot.start), slot.capacity, _MADV_REMOVE)
            slot.zone.give_back(slot)

    def holds(self, address: int) -> bool:
        return 0 <= address - self.base < self.size

    def slot_at(self, address: int) -> Slot | None:
        if not self.holds(address):
            return None
        return self._zones[(address - self.base) * 4 // self.size].slot_at(address)

    def view(self, address: int) -> int:
        """Return where this process can reach a device address."""
        return self._window + address - self.base

    @property
    def change_count(self) -> int:
        return len(self._changes)

    def take_changes(self) -> bytes:
        """Return the changes of protection that the device's process has yet to make."""
        with self._lock:
            changes, self._changes = self._changes, []
        return b"".join(changes)

    def damage_after_kernel(self, arguments: Iterable[float]) -> int | None:
        """Check all canaries or, where that would be slow, those of a kernel's arguments."""
        with self._lock:
            slots: Iterable[Slot | None] = self._live
            if len(self._live) > _CANARIES_AFTER_EVERY_KERNEL:
                slots = (self.slot_at(value) for value in arguments if isinstance(value, int))
            for slot in slots:
                if slot and slot.live and slot.canaries and (address := self.damage(slot)):
                    return address
        return None

    def damage(self, slot: Slot) -> int | None:
        """Repair the canaries, and return the damaged address nearest to the allocation."""
        for place, expected in slot.canaries:
            found = self._bytes[place]
            if found != expected:
                self._place_canaries(slot)
                start: int = self.base + place.start
                changed = [n for n, byte in enumerate(found) if byte != expected[n]]
                nearest = changed[-1] if start < slot.address else changed[0]
                width = _QUIETED_WIDTHS.get(found[nearest] ^ expected[nearest], 1)
                address = (start + nearest) // width * width
                return start + nearest if address in slot.allocation else address
        return None

    def _poison(self, slot: Slot) -> None:
        start, span = slot.pages
        if _is_large(slot.zone, span):
            self._use_huge_pages(start, span)
        if span > PAGE:
            self._native.madvise(self.view(start), span, _MADV_POPULATE_WRITE)
        poison = StrictBackend.POISON
        self._native.fill(self.view(slot.address), poison, len(poison), slot.size)
        self._place_canaries(slot)

    def _place_canaries(self, slot: Slot) -> None:
        pattern = _FLOAT_CANARIES if slot.size % 8 else _DOUBLE_CANARIES
        start = slot.address - self.base
        end = start + slot.size
        before, after = start % PAGE, -end % PAGE
        slot.canaries = [
            (slice(offset, offset + size), _part(pattern, offset % PAGE, size))
            for offset, size in ((end, after), (start - before, before))
            if size
        ]
        for place, canaries in slot.canaries:
            self._bytes[place] = canaries

    def _use_huge_pages(self, start: int, span: int) -> None:
        """Cover a range, and a little of its guards. Old kernels refuse, harmlessly."""
        pages = range(start // _HUGE_PAGE * _HUGE_PAGE, start + span, _HUGE_PAGE)
        for page in pages:  # The kernel collapses only what is not empty.
            self._bytes[page - self.base] = b"\0"
        self._native.madvise(self.view(pages.start), len(pages) * _HUGE_PAGE, _MADV_COLLAPSE)

    def _set_live(self, slot: Slot, live: bool) -> None:
        slot.live = live
        (self._live.add if live else self._live.remove)(slot)
        start, span = slot.pages
        self._live_bytes += span if live else -span
        if slot.zone.crowded:
            self._advise(start, span, _MADV_GUARD_REMOVE if live else _MADV_GUARD_INSTALL)
        else:
            self._spacious_left -= 1 if live else -1
            self._protect(slot.zone, start, span, _READ_WRITE if live else _NO_ACCESS)

    def _protect(self, zone: _Zone, start: int, size: int, protection: int) -> None:
        self._changes.append(_CHANGE.pack(start, size, protection, 0))
        if zone.host_visible and self._native.mprotect(start, size, protection):
            raise protection_error(last_error())

    def _advise(self, start: int, size: int, advice: int) -> None:
        self._changes.append(_CHANGE.pack(start, size, 0, advice))

    def _reserve(self, address_space: int) -> None:
        """Take addresses that the system gives to nobody, and that no recent device has had."""
        places = range(address_space // 4, address_space * 5 // 8, self.size)
        for _ in places:
            wanted = places[next(_arenas_made) % len(places)]
            self.base = self._map(wanted, _NO_ACCESS)
            if self.base == wanted:
                return
            self._native.munmap(self.base, self.size)
            self.base = 0
        raise BackendError(
            f"all {len(places)} address ranges for strict devices are in use",
            remedy="close a runtime, or turn strict mode off",
        )

    def _aligned_gap(self) -> int:
        """Return a free address at which the file can have huge pages, if there is one."""
        size, flags = self.size + _HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        address: int = self._native.mmap(0, size, _NO_ACCESS, flags, -1, 0)
        self._native.munmap(address, size)
        return _rounded_up(address, _HUGE_PAGE)

    def _map(self, wanted: int, protection: int) -> int:
        flags = mmap.MAP_SHARED | _MAP_NORESERVE
        address: int = self._native.mmap(
            wanted, self.size, protection, flags, self.file.descriptor, 0
        )
        if address == -1:
            raise BackendError(
                f"cannot reserve addresses for a strict device: {last_error().strerror}",
                remedy="lift ulimit -v, or turn strict mode off",
            )
        self._native.madvise(address, self.size, _MADV_DONTDUMP)
        return address


def protection_error(error: OSError) -> BackendError:
    return BackendError(
        f"cannot guard a strict device's memory: {error.strerror}", remedy="raise vm.max_map_count"
    )


@functools.lru_cache(maxsize=1024)
def _part(pattern: bytes, start: int, size: int) -> bytes:
    """Cached, so that allocations of one size share a copy."""
    return pattern[start : start + size]


def _is_large(zone: _Zone, span: int) -> bool:
    """Whether the guards leave room to stagger the allocation and round it out to huge pages."""
    return span >= 2 * _HUGE_PAGE and not zone.crowded


def _spacious_allocations() -> int:
    try:
        with open("/proc/sys/vm/max_map_count", "rb") as limit:
            return min(int(limit.read()) // 4, 16384)
    except OSError:
        return 16384


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
