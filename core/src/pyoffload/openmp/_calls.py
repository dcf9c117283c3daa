"""The calls into C that `pyoffload.openmp` has under way, each with its first offload error.

An error on the calling thread belongs to that call. One on a thread of libomp's could have come
from any of them, so it fails them all.
"""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload._runtime.map_items import ATTACH, HOLD, MapItem, Mapping
from pyoffload.errors import OffloadError

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context

_under_way: dict[Call, int] = {}
"""The thread of each call, oldest first."""


class Call:
    """Latches the first offload error inside its `with`, and raises it at the end."""

    __slots__ = ("error", "references")

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.references: Counter[tuple[Context, Mapping, int]] = Counter()
        """Those that it has taken and not dropped."""

    def __enter__(self) -> None:
        _under_way[self] = threading.get_ident()

    def __exit__(self, *_exception: object) -> None:
        del _under_way[self]
        if self.error:
            self._drop_references()
            raise self.error

    def _drop_references(self) -> None:
        """The ends of its data regions did nothing, and a later call must not find their data."""
        for context, mapping, hold in list(self.references.elements()):
            with contextlib.suppress(OffloadError):
                if context.table.find(mapping.begin, 0) is mapping:
                    context.table.exit([mapping.item._replace(flags=hold)])


def current() -> list[Call]:
    """Return the calls that this thread may be working for."""
    if not _under_way:
        return []
    calls, thread = _under_way.copy(), threading.get_ident()
    return [call for call in calls if calls[call] == thread][-1:] or list(calls)


def latch(error: BaseException) -> bool:
    """Keep `error` for the current calls, and say whether there is any."""
    calls = current()
    for call in calls:
        call.error = call.error or error
    return bool(calls)


def has_failed() -> bool:
    """Whether this thread's offload calls must do nothing."""
    error = next((call.error for call in current() if call.error), None)
    return error is not None and latch(error)


def any_has_failed() -> bool:
    return any(call.error for call in _under_way.copy())


def note_entry(context: Context, items: Sequence[MapItem], found: Sequence[Mapping | None]) -> None:
    if len(calls := current()) == 1:
        calls[0].references.update(_references(context, items, found))


def note_exit(context: Context, items: Sequence[MapItem]) -> None:
    if len(calls := current()) == 1 and (references := calls[0].references):
        found = [context.table.find(item.begin, 0) for item in items]
        for key in _references(context, items, found):
            references[key] -= 1
            if references[key] <= 0:
                del references[key]


def _references(
    context: Context, items: Sequence[MapItem], found: Sequence[Mapping | None]
) -> set[tuple[Context, Mapping, int]]:
    pairs = zip(items, found, strict=True)
    return {(context, m, item.flags & HOLD) for item, m in pairs if m and not item.flags & ATTACH}
