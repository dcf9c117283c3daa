"""Python's map, unmap and update, expressed as constructs on the mapping table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pyoffload._api.host_arrays import described, host_item, is_freed
from pyoffload._device import caller
from pyoffload._device.mapping import Export
from pyoffload._engine.items import ALWAYS, FROM, PRESENT, MapItem
from pyoffload.errors import MappingError

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.worker import Worker


class DataRegion:
    """The arrays of one `Device.map`, like OpenMP's `target data`.

    A `with` that ends in an exception unmaps them without copying anything back.
    """

    def __init__(self, context: Context, items: Sequence[MapItem], queue: Worker | None) -> None:
        construct(context, "enter_data", items, queue)
        self._context = context
        self._items = items
        self._queue = queue

    def close(self) -> None:
        """Unmap the arrays, on the queue that mapped them if it is still open."""
        self._end(PRESENT)

    def __enter__(self) -> DataRegion:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.close()
        elif not self._context.closed:
            self._end(PRESENT | FROM)

    def _end(self, without: int) -> None:
        items, self._items = self._items, ()
        items = [item._replace(flags=item.flags & ~without) for item in items]
        # A closed device has let go of them already, which is a loss only if results were due.
        if not items or (self._context.closed and not any(i.flags & FROM for i in items)):
            return
        queue = self._queue if self._queue and not self._queue.closed else None
        construct(self._context, "exit_data", items, queue)


def items_of(
    context: Context,
    clauses: Iterable[tuple[str, Any, int]],
    *,
    always: bool = False,
    present: bool = False,
) -> list[MapItem]:
    """Turn (keyword, arrays, map type) clauses into items. A clause may be one bare array."""
    modifiers = (ALWAYS if always else 0) | (PRESENT if present else 0)
    named = context.tools is not None or context.checker is not None
    items = []
    for keyword, arrays, flags in clauses:
        listed = isinstance(arrays, list | tuple)
        for index, array in enumerate(arrays if listed else [arrays]):
            label = f"{keyword}[{index}]" if listed else keyword
            entry = context.table.by_object.get(id(array))
            if entry and is_freed(entry.item):  # The table knows it by its old address.
                item = entry.item._replace(flags=flags | modifiers, name=label)
            else:
                item = host_item(array, label, flags | modifiers, named=named)
            if item.size:
                items.append(item)
    return items


def construct(
    context: Context,
    kind: Literal["enter_data", "exit_data", "update"],
    items: Sequence[MapItem],
    queue: Worker | None,
) -> None:
    lost = list(filter(is_freed, items))
    if lost and kind != "exit_data":
        raise _resized(lost[0], "unmap it with release=, and map it again")
    if lost:  # They are unmapped all the same, since other arrays may come to lie there.
        items = [i._replace(flags=i.flags & ~FROM) if is_freed(i) else i for i in items]
    with context.construct(kind, caller.location):
        context.table.perform(kind, items, queue)
    for item in lost:
        if item.flags & FROM:
            raise _resized(item, "nothing was copied back into it; unmap it before a resize")


def _resized(item: MapItem, remedy: str) -> MappingError:
    assert isinstance(item.owner, Export)
    return MappingError(
        f"{described(item.owner.source, item.name)} was resized or moved while it was mapped",
        remedy=remedy,
    )
