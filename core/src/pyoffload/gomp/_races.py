"""Finds host data that the program changes while a held queue is yet to copy it."""

from __future__ import annotations

import bisect
import os
import threading
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyoffload._native.ffi import memory_at
from pyoffload._native.loader import NativeLibrary
from pyoffload._observers.findings import Finding
from pyoffload.errors import MappingError

if TYPE_CHECKING:
    from pyoffload._observers.findings import Findings
    from pyoffload.gomp._sites import Site

_PAGE = os.sysconf("SC_PAGE_SIZE")
_msync = NativeLibrary("libc.so.6").function("msync", "int(*)(size_t, size_t, int)")


@dataclass
class _Range:
    checksum: int
    changes: int = 0
    """How often the program was seen to have changed it."""
    copies: int = 0


@dataclass
class QueuedCopy:
    begin: int
    size: int
    name: str
    to_host: bool
    site: Site
    findings: Findings
    changes: int = 0


class HostWatch:
    """The ranges of all devices' queued copies. What those copies write is no change."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._ranges: dict[tuple[int, int], _Range] = {}
        self._order: list[tuple[int, int]] = []
        self._longest = 0
        self._writing: list[tuple[int, int]] = []
        """Where copies to the host are under way."""

    def queued(self, copy: QueuedCopy) -> None:
        key = copy.begin, copy.size
        with self._lock:
            if key not in self._ranges:
                self._ranges[key] = _Range(_checksum(*key))
                bisect.insort(self._order, key)
                self._longest = max(self._longest, copy.size)
            else:
                self._look(key)
            watched = self._ranges[key]
            watched.copies += 1
            copy.changes = watched.changes

    def before(self, copy: QueuedCopy) -> None:
        key, what = (copy.begin, copy.size), copy.name or f"the data at {copy.begin:#x}"
        way = "from the device" if copy.to_host else "to the device"
        if not _is_mapped(*key):
            raise MappingError(
                f"the host freed {what} before its queued copy {way}", remedy="add `acc wait` first"
            )
        with self._lock:
            for other in self._overlapping(copy) if copy.to_host else [key]:
                self._look(other)
            if copy.to_host:
                self._writing.append(key)
            changed = self._ranges[key].changes != copy.changes
        if changed:
            outcome = "overwrites the change" if copy.to_host else "may send the old or the new"
            message = (
                f"{copy.site.function_only}the host changed {what} while its copy {way} was "
                f"queued, and the copy {outcome}"
            )
            remedy = "add `acc wait` before the host writes it, frees it or leaves its function"
            copy.findings.add(
                Finding(
                    "changed_under_copy", "error", copy.name, copy.site.location, message, remedy
                )
            )

    def after(self, copy: QueuedCopy) -> None:
        key = copy.begin, copy.size
        with self._lock:
            watched = self._ranges[key]
            watched.copies -= 1
            if not watched.copies:
                del self._ranges[key], self._order[bisect.bisect_left(self._order, key)]
            if copy.to_host:
                self._writing.remove(key)
                for other in self._overlapping(copy):
                    self._ranges[other].checksum = _checksum(*other)

    def _look(self, key: tuple[int, int]) -> None:
        if any(_overlap(key, other) for other in self._writing):
            return
        watched, now = self._ranges[key], _checksum(*key)
        watched.changes += now != watched.checksum
        watched.checksum = now

    def _overlapping(self, copy: QueuedCopy) -> list[tuple[int, int]]:
        first = bisect.bisect_left(self._order, (copy.begin - self._longest, 0))
        last = bisect.bisect_left(self._order, (copy.begin + copy.size, 0))
        return [key for key in self._order[first:last] if sum(key) > copy.begin]


watch = HostWatch()


def _overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < sum(other) and other[0] < sum(one)


def _is_mapped(begin: int, size: int) -> bool:
    return not _msync(begin - begin % _PAGE, size + begin % _PAGE, 0)


def _checksum(begin: int, size: int) -> int:
    return zlib.crc32(memory_at(begin, size)) if _is_mapped(begin, size) else -1
