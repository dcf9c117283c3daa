"""Delivers events to the attached tools. Imported only when there is one."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from pyoffload._debug import TOOL
from pyoffload._runtime import caller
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
from pyoffload._runtime.resource import call_all, this_thread
from pyoffload.errors import OffloadWarning

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.map_items import MapItem, Mapping
    from pyoffload._runtime.modules import LoadedModule

_CALLBACKS = [name for name in vars(Tool) if name.startswith(("device_", "target"))]
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

_ids = itertools.count(1)


class _Attached:
    """A tool, and the lock that keeps its callbacks apart and before its `close`."""

    __slots__ = ("callbacks", "lock", "open", "tool")

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.lock = threading.RLock()
        self.open = True
        self.callbacks = {
            name: method
            for name in _CALLBACKS
            if getattr(method := getattr(tool, name), "__func__", None) is not getattr(Tool, name)
        }


class _ThisThread(threading.local):
    region: _RegionSpan | None = None


class Hub:
    def __init__(self) -> None:
        self._attached: tuple[_Attached, ...] = ()
        self._listeners: dict[str, tuple[_Attached, ...]] = dict.fromkeys(_CALLBACKS, ())
        self._lock = threading.Lock()
        self._thread = _ThisThread()

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(attached.tool for attached in self._attached)

    def attach(self, tool: Tool, contexts: Iterable[Context]) -> None:
        if TOOL.on:
            TOOL.log(f"attached {type(tool).__name__}")
        new = _Attached(tool)
        # Listed at once, so that it misses nothing, but other threads wait until it has caught up.
        with new.lock:
            with self._lock:
                self._set((*self._attached, new))
            for context in contexts:
                opened = DeviceEvent(time=perf_counter_ns(), device=context.device)
                self._deliver("device_initialize", opened, [new])
                for module in context.modules():
                    self._deliver("device_load", _load_event(module), [new])

    def detach(self, tool: Tool) -> None:
        with self._lock:
            leaving = next((each for each in self._attached if each.tool is tool), None)
            if leaving is None:
                return
            self._set(tuple(each for each in self._attached if each is not leaving))
        if TOOL.on:
            TOOL.log(f"detached {type(tool).__name__}")
        with leaving.lock:
            leaving.open = False
        try:
            tool.close()
        except Exception as error:
            _warn(f"the tool {type(tool).__name__} raised {error!r} in close")

    def device_initialize(self, context: Context) -> None:
        event = DeviceEvent(time=perf_counter_ns(), device=context.device)
        self._deliver("device_initialize", event, self._attached)

    def device_finalize(self, context: Context, left: Iterable[Mapping]) -> None:
        mappings = tuple(_mapped_range(mapping.item, mapping) for mapping in left)
        event = DeviceEvent(time=perf_counter_ns(), device=context.device, mappings=mappings)
        self._deliver("device_finalize", event, self._attached)

    def module(self, callback: str, module: LoadedModule) -> None:
        self._deliver(callback, _load_event(module), self._attached)

    def target_map(
        self, context: Context, items: Sequence[MapItem], mappings: Sequence[Mapping | None]
    ) -> None:
        if not (listeners := self._listeners["target_map"]):
            return
        if region := self._thread.region:
            if region.mapped:  # A target region unmaps what it has already told of.
                return
            region.mapped = True
        event = MapEvent(
            time=perf_counter_ns(),
            target=region.begin if region else None,
            device=context.device,
            items=tuple(map(_mapped_range, items, mappings)),
        )
        self._deliver("target_map", event, listeners)

    def target(self, **fields: Any) -> Span:
        """Return the span of a region, to which this thread's operations inside it belong."""
        return _RegionSpan(self, "target", TargetEvent, fields)

    def data_op(self, **fields: Any) -> Span:
        return self._operation("target_data_op", DataOpEvent, fields)

    def submit(self, **fields: Any) -> Span:
        return self._operation("target_submit", SubmitEvent, fields)

    def _operation(self, callback: str, record: type, fields: dict[str, Any]) -> Span:
        if region := self._thread.region:
            fields["target"], fields["location"] = region.begin, region.fields["location"]
        else:
            fields["target"], fields["location"] = None, _python_caller()
        return Span(self, callback, record, fields)

    def _set(self, attached: tuple[_Attached, ...]) -> None:
        self._attached = attached
        self._listeners = {
            name: tuple(each for each in attached if name in each.callbacks) for name in _CALLBACKS
        }

    def _deliver(
        self,
        callback: str,
        event: object,
        listeners: Iterable[_Attached],
        told: list[_Attached] | None = None,
    ) -> None:
        """Call each listener, and add it to `told`. An interrupt is raised after the last."""
        could_wait, this_thread.may_wait = this_thread.may_wait, False
        failures = []
        try:
            for listener in listeners:
                try:
                    with listener.lock:
                        if listener.open and callback in listener.callbacks:
                            if told is not None:
                                told.append(listener)
                            listener.callbacks[callback](event)
                except BaseException as error:
                    failures.append((listener.tool, error))
        finally:
            this_thread.may_wait = could_wait
        if failures:
            call_all(functools.partial(self._expel, callback, *failure) for failure in failures)

    def _expel(self, callback: str, tool: Tool, error: BaseException) -> None:
        if not isinstance(error, Exception):
            raise error
        self.detach(tool)
        _warn(f"detached the tool {type(tool).__name__}, whose {callback} raised {error!r}")


class Span:
    """A begin/end pair around the work in its `with`. Add to `fields` what the end learns."""

    __slots__ = ("_callback", "_hub", "_record", "_told", "begin", "fields")

    def __init__(self, hub: Hub, callback: str, record: type, fields: dict[str, Any]) -> None:
        fields["id"] = next(_ids)
        self.fields = fields
        self._hub = hub
        self._callback = callback
        self._record = record
        self._told: list[_Attached] = []  # A tool that attaches in between gets neither half.

    def __enter__(self) -> Span:
        hub, callback = self._hub, self._callback
        self.begin = self._event("begin", None)
        try:
            hub._deliver(callback, self.begin, hub._listeners[callback], self._told)
        except BaseException as error:
            Span.__exit__(self, None, error, None)
            raise
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._hub._deliver(self._callback, self._event("end", error), self._told)

    def _event(self, endpoint: str, error: BaseException | None) -> Any:
        # A frozen dataclass's own constructor would be most of the cost of an event.
        event: Any = object.__new__(self._record)
        event.__dict__.update(self.fields, endpoint=endpoint, error=error, time=perf_counter_ns())
        return event


class _RegionSpan(Span):
    __slots__ = ("_outer", "mapped")

    def __enter__(self) -> Span:
        Span.__enter__(self)
        thread = self._hub._thread
        self.mapped = False
        self._outer, thread.region = thread.region, self
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._hub._thread.region = self._outer
        Span.__exit__(self, _type, error, _traceback)


def _python_caller() -> caller.Location:
    """Return the user's line, of which a call from a C program has none."""
    location = caller.location()
    return caller.Location() if location.file.startswith(_PACKAGE) else location


def _load_event(module: LoadedModule) -> LoadEvent:
    return LoadEvent(
        time=perf_counter_ns(),
        device=module.context.device,
        module_id=module.id,
        library=module.library,
        image=module.image,
    )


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
