"""Delivers events to the attached tools. Imported only when there is one."""

from __future__ import annotations

import itertools
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from pyoffload._debug import TOOL
from pyoffload._runtime.events import (
    DataOpEvent,
    DeviceEvent,
    LoadEvent,
    MapEvent,
    MappedRange,
    SubmitEvent,
    TargetEvent,
    Tool,
)
from pyoffload._runtime.map_items import MAP_TYPE_BITS
from pyoffload._runtime.resource import this_thread
from pyoffload.errors import OffloadWarning

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.map_items import MapItem, Mapping
    from pyoffload._runtime.modules import LoadedModule

_ids = itertools.count(1)


class _OpenRegion(threading.local):
    id: int | None = None


class Hub:
    def __init__(self) -> None:
        self.tools: tuple[Tool, ...] = ()
        self._lock = threading.Lock()
        self._region = _OpenRegion()

    def attach(self, tool: Tool, contexts: Iterable[Context]) -> None:
        with self._lock:
            self.tools += (tool,)
        if TOOL.on:
            TOOL.log(f"attached {type(tool).__name__}")
        for context in contexts:
            self.device_initialize(context, [tool])
            for module in context.modules():
                self.module("device_load", module, [tool])

    def detach(self, tool: Tool) -> None:
        with self._lock:
            if tool not in self.tools:
                return
            self.tools = tuple(other for other in self.tools if other is not tool)
        try:
            tool.close()
        except Exception as error:
            _warn(f"the tool {type(tool).__name__} raised {error!r} in close")

    def device_initialize(self, context: Context, tools: Sequence[Tool] = ()) -> None:
        event = DeviceEvent(time=perf_counter_ns(), device=context.device)
        self.deliver("device_initialize", event, tools or self.tools)

    def device_finalize(self, context: Context, left: Iterable[Mapping]) -> None:
        mappings = tuple(_mapped_range(mapping.item, mapping) for mapping in left)
        event = DeviceEvent(time=perf_counter_ns(), device=context.device, mappings=mappings)
        self.deliver("device_finalize", event, self.tools)

    def module(self, callback: str, module: LoadedModule, tools: Sequence[Tool] = ()) -> None:
        event = LoadEvent(
            time=perf_counter_ns(),
            device=module.context.device,
            module_id=module.id,
            library=module.library,
            image=module.image,
        )
        self.deliver(callback, event, tools or self.tools)

    def target_map(
        self, context: Context, items: Sequence[MapItem], mappings: Sequence[Mapping | None]
    ) -> None:
        event = MapEvent(
            time=perf_counter_ns(),
            target_id=self._region.id,
            device=context.device,
            items=tuple(map(_mapped_range, items, mappings)),
        )
        self.deliver("target_map", event, self.tools)

    def target(self, **fields: Any) -> Span:
        """Return the span of a region, to which this thread's operations inside it belong."""
        return _RegionSpan(self, "target", TargetEvent, fields)

    def data_op(self, **fields: Any) -> Span:
        return Span(self, "target_data_op", DataOpEvent, {"target_id": self._region.id, **fields})

    def submit(self, **fields: Any) -> Span:
        return Span(self, "target_submit", SubmitEvent, {"target_id": self._region.id, **fields})

    def deliver(self, callback: str, event: object, tools: Sequence[Tool]) -> None:
        could_wait, this_thread.may_wait = this_thread.may_wait, False
        try:
            for tool in tools:
                if tool in self.tools:
                    self._call(tool, callback, event)
        finally:
            this_thread.may_wait = could_wait

    def _call(self, tool: Tool, callback: str, event: object) -> None:
        try:
            getattr(tool, callback)(event)
        except Exception as error:
            self.detach(tool)
            _warn(f"detached the tool {type(tool).__name__}, whose {callback} raised {error!r}")


class Span:
    """A begin/end pair around the work in its `with`. Add to `fields` what the end learns."""

    def __init__(
        self, hub: Hub, callback: str, record: Callable[..., object], fields: dict[str, Any]
    ) -> None:
        self.fields = fields
        self._hub = hub
        self._callback = callback
        self._record = record
        self._id = next(_ids)

    def __enter__(self) -> Span:
        self._tools = self._hub.tools  # One that attaches in between gets neither half.
        self._emit("begin", None)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._emit("end", error)

    def _emit(self, endpoint: str, error: BaseException | None) -> None:
        event = self._record(
            time=perf_counter_ns(), endpoint=endpoint, id=self._id, error=error, **self.fields
        )
        self._hub.deliver(self._callback, event, self._tools)


class _RegionSpan(Span):
    def __enter__(self) -> Span:
        super().__enter__()
        self._outer, self._hub._region.id = self._hub._region.id, self._id
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._hub._region.id = self._outer
        super().__exit__(_type, error, _traceback)


def _mapped_range(item: MapItem, mapping: Mapping | None) -> MappedRange:
    return MappedRange(
        name=item.name,
        host_address=item.begin,
        device_address=item.begin + mapping.offset if mapping else 0,
        size=item.size,
        map_type=frozenset(name for name, bit in MAP_TYPE_BITS.items() if item.flags & bit),
    )


def _warn(message: str) -> None:
    warnings.warn(message, OffloadWarning, stacklevel=2)
