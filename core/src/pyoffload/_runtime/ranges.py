"""An ordered map of disjoint address ranges."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

_RUN_LENGTH = 512


class Range(Protocol):
    @property
    def begin(self) -> int: ...
    @property
    def end(self) -> int: ...


R = TypeVar("R", bound=Range)


class RangeMap(Generic[R]):
    """Ranges by their first address. The caller keeps them disjoint, and locks."""

    __slots__ = ("_by_begin", "_firsts", "_runs")

    def __init__(self) -> None:
        self._by_begin: dict[int, R] = {}
        # Short sorted runs, because inserting into one long list takes linear time.
        self._runs: list[list[int]] = []
        self._firsts: list[int] = []

    def __len__(self) -> int:
        return len(self._by_begin)

    def __iter__(self) -> Iterator[R]:
        return iter([self._by_begin[begin] for run in self._runs for begin in run])

    # Python raises KeyboardInterrupt only around calls, so there is none between two changes.
    def add(self, item: R) -> None:
        begin = item.begin
        if not self._runs:
            self._by_begin[begin], self._runs, self._firsts = item, [[begin]], [begin]
            return
        index = max(bisect_right(self._firsts, begin) - 1, 0)
        run = self._runs[index]
        position = bisect_right(run, begin)
        run[position:position] = (begin,)
        self._by_begin[begin], self._firsts[index] = item, run[0]
        if len(run) > 2 * _RUN_LENGTH:
            self._runs[index : index + 1] = run[:_RUN_LENGTH], run[_RUN_LENGTH:]
            self._firsts[index : index + 1] = run[0], run[_RUN_LENGTH]

    def remove(self, item: R) -> None:
        begin = item.begin
        index = bisect_right(self._firsts, begin) - 1
        run = self._runs[index]
        del run[bisect_right(run, begin) - 1], self._by_begin[begin]
        if run:
            self._firsts[index] = run[0]
        else:
            del self._runs[index], self._firsts[index]

    def at_or_after(self, address: int) -> R | None:
        """Return the range that holds `address`, else the next one."""
        if (item := self._by_begin.get(address)) is not None:
            return item
        index = bisect_right(self._firsts, address) - 1
        if index >= 0:
            run = self._runs[index]
            position = bisect_right(run, address)
            item = self._by_begin[run[position - 1]]
            if address < item.end:
                return item
            if position < len(run):
                return self._by_begin[run[position]]
        return self._by_begin[self._firsts[index + 1]] if index + 1 < len(self._firsts) else None

    def overlapping(self, begin: int, end: int) -> Iterator[R]:
        item = self.at_or_after(begin)
        while item is not None and item.begin < end:
            yield item
            item = self.at_or_after(item.end)

    def containing(self, begin: int, end: int) -> R | None:
        item = self.at_or_after(begin)
        return item if item is not None and item.begin <= begin and end <= item.end else None
