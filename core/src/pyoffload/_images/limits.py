"""Limits that keep a corrupt or hostile file from costing much time or memory."""

from __future__ import annotations

from pyoffload._text import byte_size
from pyoffload.errors import FormatError

MAX_DEPTH = 8
MAX_ITEMS = 2_000_000
MAX_UNPACKED = 16 << 30
MAX_RATIO = 1100  # Just above the most that deflate can reach.
ANY_RATIO_UP_TO = 256 << 20
_LEAST_COST = 4096  # Empty items take time too.


class TooDeepError(FormatError):
    """No sound file nests so deeply, so this is a fault even in an archive of mere data."""


def check_expansion(stored: int, size: int) -> None:
    """Refuse a stream of `stored` bytes that claims to unpack to too much."""
    limit = min(MAX_UNPACKED, max(ANY_RATIO_UP_TO, stored * MAX_RATIO))
    if size > limit:
        raise FormatError(
            f"{byte_size(stored)} would unpack to {byte_size(size)}, "
            f"over the limit of {byte_size(limit)}"
        )


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TooDeepError(f"containers are nested deeper than the limit of {MAX_DEPTH}")


class Budget:
    """What one file on disk may unfold into, however its parts nest or overlap."""

    def __init__(self, file_size: int) -> None:
        self._limit = ANY_RATIO_UP_TO + file_size * MAX_RATIO
        self._bytes = 0
        self._items = 0

    @property
    def exhausted(self) -> bool:
        return self._bytes > self._limit or self._items > MAX_ITEMS

    def spend(self, size: int) -> None:
        """Account for one container, member or image."""
        self._bytes += size + _LEAST_COST
        self._items += 1
        if self._items > MAX_ITEMS:
            raise FormatError(f"it has more parts than the limit of {MAX_ITEMS}")
        if self._bytes > self._limit:
            raise FormatError(f"its parts add up to over the limit of {byte_size(self._limit)}")
