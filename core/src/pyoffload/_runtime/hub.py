"""Delivers events to the attached tools. Imported only when there is one."""

from __future__ import annotations

import functools
import itertools
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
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

_ids = itertools.count(1)
_new: Callable[[type], Any] = object.__new__
_set = object.__setattr__


class _Attached:
    """A tool, and the lock that keeps its callbacks apart and before its `close`."""

    __slots__ = ("callbacks", "lock", "tool")

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.lock = threading.RLock()
        self.callbacks = {
            name: method
            for name in _CALLBACKS
            if getattr(method := getattr(tool, name), "__func__", None) is not getattr(Tool, name)
        }


class _ThisThread(threading.local):
    region: Span | None = None


class Hub:
    """`listed` hears of each change to `tools`, an expulsion included. It must take no lock."""

    def __init__(self, listed: Callable[[Hub], None] = lambda hub: None) -> None:
        self._listed = listed
        self._attached: tuple[_Attached, ...] = ()
        self._listeners: dict[str, tuple[_Attached, ...]] = dict.fromkeys(_CALLBACKS, ())
        self._lock = threading.Lock()
        self._thread = _ThisThread()

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(attached.tool for attached in self._attached)

    @property
    def region(self) -> Span | None:
        """The construct that this thread is in."""
        return self._thread.region

    def attach(self, tool: Tool, contexts: Iterable[Context]) -> None:
        if TOOL.on:
            TOOL.log(f"attached {type(tool).__name__}")
        new = _Attached(tool)
        # Listed at once, so that it misses nothing, but other threads wait until it has caught up.
        with new.lock:
            with self._lock:
                self._list((*self._attached, new))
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
            self._list(tuple(each for each in self._attached if each is not leaving))
        if TOOL.on:
            TOOL.log(f"detached {type(tool).__name__}")
        with leaving.lock:
            leaving.callbacks = {}
        try:
            tool.close()
        except (Exception, SystemExit) as error:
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
        return Span(self, "target", TargetEvent, fields)

    def data_op(self, **fields: Any) -> Span:
        return self._operation("target_data_op", DataOpEvent, fields)

    def submit(self, **fields: Any) -> Span:
        return self._operation("target_submit", SubmitEvent, fields)

    def _operation(self, callback: str, record: type, fields: dict[str, Any]) -> Span:
        span = Span(self, callback, record, fields)
        if region := self._thread.region:
            fields["target"], fields["location"] = region.begin, region.fields["location"]
            if region.operations is not None:
                region.operations.append(span)
        else:
            fields["target"], fields["location"] = None, caller.python_location()
        return span

    def _list(self, attached: tuple[_Attached, ...]) -> None:
        self._attached = attached
        self._listeners = {
            name: tuple(each for each in attached if name in each.callbacks) for name in _CALLBACKS
        }
        self._listed(self)

    def _deliver(self, callback: str, event: object, listeners: Iterable[_Attached]) -> None:
        """Call each listener. An interrupt is raised after the last, so that pairs stay whole."""
        could_wait, this_thread.may_wait = this_thread.may_wait, False
        failures: tuple[tuple[Tool, BaseException], ...] = ()
        try:
            for listener in listeners:
                try:
                    with listener.lock:
                        if method := listener.callbacks.get(callback):
                            method(event)
                except BaseException as error:
                    failures += ((listener.tool, error),)
        finally:
            this_thread.may_wait = could_wait
        if failures:
            self._expel(callback, failures)

    def _expel(self, callback: str, failures: Sequence[tuple[Tool, BaseException]]) -> None:
        bugs = [(tool, error) for tool, error in failures if isinstance(error, Exception)]
        call_all(functools.partial(self.detach, tool) for tool, _ in bugs)
        for tool, error in failures:
            if not isinstance(error, Exception):
                raise error
            _warn(f"detached the tool {type(tool).__name__}, whose {callback} raised {error!r}")


class Span:
    """A begin/end pair around the work in its `with`. Add to `fields` what the end learns.

    Events are made without their constructors, which would be most of the cost of a trace.
    """

    __slots__ = (
        "_callback",
        "_hub",
        "_listeners",
        "_outer",
        "_record",
        "begin",
        "fields",
        "mapped",
        "operations",
    )

    def __init__(self, hub: Hub, callback: str, record: type, fields: dict[str, Any]) -> None:
        fields["id"] = next(_ids)
        self.fields = fields
        self._hub = hub
        self._callback = callback
        self._record = record

    def __enter__(self) -> Span:
        hub, callback = self._hub, self._callback
        self._listeners = hub._listeners[callback]  # One that attaches later gets neither half.
        self._outer = hub._thread.region
        fields = self.fields.copy()
        fields["endpoint"], fields["time"] = "begin", perf_counter_ns()
        self.begin: Any = _new(self._record)
        _set(self.begin, "__dict__", fields)
        try:
            hub._deliver(callback, self.begin, self._listeners)
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        if callback == "target":
            self.mapped = False
            self.operations: list[Span] | None = None
            """Where the region's operations are collected, for whoever wants them."""
            hub._thread.region = self
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._hub._thread.region = self._outer
        fields = self.fields
        fields["endpoint"], fields["time"], fields["error"] = "end", perf_counter_ns(), error
        end = _new(self._record)
        _set(end, "__dict__", fields)
        self._hub._deliver(self._callback, end, self._listeners)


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
