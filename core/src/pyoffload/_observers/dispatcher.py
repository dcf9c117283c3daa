"""Keeps the list of attached tools, and makes their events. Imported only when there is one."""

from __future__ import annotations

import functools
import itertools
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING

from pyoffload._debug import TOOL
from pyoffload._device.resource import call_all
from pyoffload._engine import items as map_types
from pyoffload._observers.delivery import (
    CALLBACKS,
    Channel,
    ConstructSpan,
    Failure,
    Listener,
    Span,
    current,
)
from pyoffload._observers.events import DeviceEvent, LoadEvent, MapEvent, MappedRange, Tool
from pyoffload.errors import OffloadWarning

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.modules import LoadedModule
    from pyoffload._device.observers import Device, Step
    from pyoffload._engine.items import MapItem

_CHANNELS = *CALLBACKS, "steps"
_MAP_TYPES = {
    name: getattr(map_types, name.upper())
    for name in ("to", "from", "always", "delete", "implicit", "close", "present", "hold", "attach")
}


class ToolDispatcher:
    """`listed` hears of each change to `tools`, an expulsion included. It must take no lock."""

    def __init__(self, listed: Callable[[ToolDispatcher], None]) -> None:
        self.wants_maps = self.takes_steps = False
        self._listed = listed
        self._attached: tuple[Listener, ...] = ()
        self._channels = channels = {name: Channel(name, (), self._expel) for name in _CHANNELS}
        self._lock = threading.Lock()
        self.target = functools.partial(ConstructSpan, channels, "target")
        self.data_op = functools.partial(Span, channels, "target_data_op")
        self.submit = functools.partial(Span, channels, "target_submit")

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(attached.tool for attached in self._attached)

    def attach(self, tool: Tool, contexts: Iterable[Context]) -> None:
        if TOOL.on:
            TOOL.log(f"attached {type(tool).__name__}")
        new = Listener(tool)
        # Listed at once, so that it misses nothing, but other threads wait until it has caught up.
        with new.lock:
            with self._lock:
                self._list((*self._attached, new))
            for context in contexts:
                opened = DeviceEvent(time=perf_counter_ns(), device=context.device)
                Channel("device_initialize", [new], self._expel).send(opened)
                for module in context.modules():
                    Channel("device_load", [new], self._expel).send(_load_event(module))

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
        self._channels["device_initialize"].send(event)

    def device_finalize(self, device: Device, left: Iterable[tuple[MapItem, int]]) -> None:
        mappings = tuple(itertools.starmap(_mapped_range, left))
        event = DeviceEvent(time=perf_counter_ns(), device=device, mappings=mappings)
        self._channels["device_finalize"].send(event)

    def module(self, callback: str, module: LoadedModule) -> None:
        self._channels[callback].send(_load_event(module))

    def target_map(self, device: Device, items: Iterable[tuple[MapItem, int]]) -> None:
        event = MapEvent(
            time=perf_counter_ns(),
            target=current.construct,
            device=device,
            items=tuple(itertools.starmap(_mapped_range, items)),
        )
        self._channels["target_map"].send(event)

    def steps(self, device: Device, steps: Sequence[Step]) -> None:
        self._channels["steps"].send((device, current.construct, steps))

    def _list(self, attached: tuple[Listener, ...]) -> None:
        self._attached = attached
        self._channels.update({name: Channel(name, attached, self._expel) for name in _CHANNELS})
        self.wants_maps = self._channels["target_map"].is_heard
        self.takes_steps = all("steps" in each.callbacks for each in attached)
        self._listed(self)

    def _expel(self, callback: str, failures: Sequence[Failure]) -> None:
        bugs = [(tool, error) for tool, error in failures if isinstance(error, Exception)]
        call_all(functools.partial(self.detach, tool) for tool, _ in bugs)
        for tool, error in failures:
            if not isinstance(error, Exception):
                raise error
            _warn(f"detached the tool {type(tool).__name__}, whose {callback} raised {error!r}")


def _load_event(module: LoadedModule) -> LoadEvent:
    return LoadEvent(
        time=perf_counter_ns(),
        device=module.context.device,
        module_id=module.id,
        library=module.library,
        image=module.image,
        executed=module.executed,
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
