"""An ordered map of disjoint address ranges."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar


class Range(Protocol):
    @property
    def begin(self) -> int: ...
    @property
    def end(self) -> int: ...


R = TypeVar("R", bound=Range)
_END = operator.attrgetter("end")


class RangeMap(Generic[R]):
    """Ranges in order of address. The caller keeps them disjoint, and locks."""

    def __init__(self) -> None:
        self._ranges: list[R] = []

    def __len__(self) -> int:
        return len(self._ranges)

    def __iter__(self) -> Iterator[R]:
        return iter(self._ranges.copy())

    def add(self, item: R) -> None:
        self._ranges.insert(bisect_right(self._ranges, item.begin, key=_END), item)

    def remove(self, item: R) -> None:
        del self._ranges[bisect_right(self._ranges, item.begin, key=_END)]

    def at_or_after(self, address: int) -> R | None:
        """Return the range that holds `address`, else the next one."""
        index = bisect_right(self._ranges, address, key=_END)
        return self._ranges[index] if index < len(self._ranges) else None

    def overlapping(self, begin: int, end: int) -> Iterator[R]:
        item = self.at_or_after(begin)
        while item is not None and item.begin < end:
            yield item
            item = self.at_or_after(item.end)

    def containing(self, begin: int, end: int) -> R | None:
        item = self.at_or_after(begin)
        return item if item is not None and item.begin <= begin and end <= item.end else None
