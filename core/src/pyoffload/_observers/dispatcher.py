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
from pyoffload._device import caller
from pyoffload._device.resource import call_all, this_thread
from pyoffload._engine import items as map_types
from pyoffload._observers.events import (
    DataOpEvent,
    DeviceEvent,
    LoadEvent,
    MapEvent,
    MappedRange,
    SubmitEvent,
    TargetEvent,
    Tool,
)
from pyoffload.errors import OffloadWarning

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.modules import LoadedModule
    from pyoffload._device.observers import Device
    from pyoffload._engine.items import MapItem

_CALLBACKS = [name for name in vars(Tool) if name.startswith(("device_", "target"))]

_MAP_TYPES = {
    name: getattr(map_types, name.upper())
    for name in ("to", "from", "always", "delete", "implicit", "close", "present", "hold", "attach")
}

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


class ToolDispatcher:
    """`listed` hears of each change to `tools`, an expulsion included. It must take no lock."""

    def __init__(self, listed: Callable[[ToolDispatcher], None]) -> None:
        self.wants_maps = False
        self._listed = listed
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

    def device_initialize(self, device: Device) -> None:
        event = DeviceEvent(time=perf_counter_ns(), device=device)
        self._deliver("device_initialize", event, self._attached)

    def device_finalize(self, device: Device, left: Iterable[tuple[MapItem, int]]) -> None:
        mappings = tuple(itertools.starmap(_mapped_range, left))
        event = DeviceEvent(time=perf_counter_ns(), device=device, mappings=mappings)
        self._deliver("device_finalize", event, self._attached)

    def module(self, callback: str, module: LoadedModule) -> None:
        self._deliver(callback, _load_event(module), self._attached)

    def target_map(self, device: Device, items: Iterable[tuple[MapItem, int]]) -> None:
        if not (listeners := self._listeners["target_map"]):
            return
        region = self._thread.region
        event = MapEvent(
            time=perf_counter_ns(),
            target=region.begin if region else None,
            device=device,
            items=tuple(itertools.starmap(_mapped_range, items)),
        )
        self._deliver("target_map", event, listeners)

    def target(self, fields: dict[str, Any]) -> Span:
        """Return the span of a region, to which this thread's operations inside it belong."""
        return Span(self, "target", TargetEvent, fields)

    def data_op(self, fields: dict[str, Any]) -> Span:
        return self._operation("target_data_op", DataOpEvent, fields)

    def submit(self, fields: dict[str, Any]) -> Span:
        return self._operation("target_submit", SubmitEvent, fields)

    def _operation(self, callback: str, record: type, fields: dict[str, Any]) -> Span:
        span = Span(self, callback, record, fields)
        if region := self._thread.region:
            fields["target"], fields["location"] = region.begin, region.fields["location"]
        else:
            fields["target"], fields["location"] = None, caller.python_location()
        return span

    def _list(self, attached: tuple[_Attached, ...]) -> None:
        self._attached = attached
        self._listeners = {
            name: tuple(each for each in attached if name in each.callbacks) for name in _CALLBACKS
        }
        self.wants_maps = bool(self._listeners["target_map"])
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
    )

    def __init__(
        self, hub: ToolDispatcher, callback: str, record: type, fields: dict[str, Any]
    ) -> None:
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


def _mapped_range(item: MapItem, address: int) -> MappedRange:
    return MappedRange(
        name=item.name,
        host_address=item.begin,
        device_address=address,
        size=item.size,
        map_type=frozenset(name for name, bit in _MAP_TYPES.items() if item.flags & bit),
    )


def _warn(message: str) -> None:
    warnings.warn(message, OffloadWarning, stacklevel=2)
