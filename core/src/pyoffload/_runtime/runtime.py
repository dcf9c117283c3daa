"""The runtime: plugins, devices, registered libraries and attached tools."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from pyoffload._binaries.reading import name_of, read_units
from pyoffload._binaries.selection import missing_plugin_hint
from pyoffload._debug import INTERFACE
from pyoffload._runtime import machine
from pyoffload._runtime.device import Device
from pyoffload._runtime.library import Library
from pyoffload._runtime.registration import Registration
from pyoffload._runtime.resource import Resource, call_all
from pyoffload.errors import ArgumentError, NoImageError, OffloadError, OffloadWarning
from pyoffload.rtl._entry_points import advertised
from pyoffload.rtl._plugins import Plugins

if TYPE_CHECKING:
    from pyoffload._images.records import Unit
    from pyoffload._native.ffi import BufferLike
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.events import Tool
    from pyoffload._runtime.hub import Hub

AnyTool = TypeVar("AnyTool", bound="Tool")

_open_runtimes: dict[Runtime, None] = {}


class _Lifetime(Resource):
    def __str__(self) -> str:
        return "the runtime"


class Runtime:
    """The devices of this machine or of a simulated one. It lives until `close`, or exit.

    `simulate` lists device specs such as "sm_86", and the machine then has exactly those.
    `strict` uses only devices with an address space of their own; it defaults to true for
    simulated GPUs alone. `time_limit` is the seconds that a kernel may run on a strict device.
    """

    def __init__(
        self,
        *,
        simulate: str | Iterable[str] | None = None,
        strict: bool | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._lifetime = _Lifetime()
        self._plugins = Plugins.discover()
        self._strict = bool(strict)
        self._simulated = simulate is not None
        self._hub: Hub | None = None
        """`_only_hub` while a tool is attached, else None."""
        self._only_hub: Hub | None = None
        self._libraries: dict[Library, None] = {}
        self._kept_open_by: Callable[[], str] = str
        """Names what needs this runtime, such as C libraries bound to it, or returns ""."""
        if simulate is None:
            slots = machine.real_slots(self._plugins, self._strict, time_limit)
        else:
            slots = machine.simulated_slots(self._plugins, simulate, strict, time_limit)
        self.devices = tuple(Device(self, index, *slot) for index, slot in enumerate(slots))
        """GPUs first, or in the order of `simulate`."""
        positive = isinstance(time_limit, int | float) and time_limit > 0
        if time_limit is not None and not (positive and any(d.strict for d in self.devices)):
            raise ArgumentError(
                f"a time limit of {time_limit!r} s cannot be kept",
                remedy="pass a positive limit, and ask for strict devices, which can be stopped",
            )
        _open_runtimes[self] = None
        self._attach_installed_tools()

    def load(self, source: str | os.PathLike[str] | BufferLike) -> Library:
        """Register a binary, given as a path or as bytes, on the devices that accept an image."""
        self._lifetime.check()
        return self._register(read_units(source, self._plugins), name_of(source))

    def attach(self, tool: AnyTool) -> AnyTool:
        """Send events to `tool` until it is detached or the runtime closes. Return the tool."""
        from pyoffload._runtime.events import Tool
        from pyoffload._runtime.hub import Hub

        self._lifetime.check()
        if not isinstance(tool, Tool):
            raise ArgumentError(f"{tool!r} is no tool", remedy="subclass pyoffload.tools.Tool")
        # No device opens meanwhile, so the tool hears of each exactly once.
        with contextlib.ExitStack() as locks:
            for device in self.devices:
                locks.enter_context(device._opening)
            hub = self._only_hub = self._only_hub or Hub(self._follow)
            if all(other is not tool for other in hub.tools):
                hub.attach(tool, self._contexts())
        for context in self._contexts():
            context.table.drop_caches()  # A replay would pass the tools by.
        return tool

    def detach(self, tool: Tool) -> None:
        """Stop sending events to `tool`, and call its `close`."""
        if (hub := self._hub) and not self._lifetime.inherited:
            hub.detach(tool)
            for context in self._contexts():
                context.table.drop_caches()  # A replay that made room for the tool can be faster.

    def close(self) -> None:
        """Finish the queued work, and release every library and device."""
        if not self._lifetime.inherited and (users := self._kept_open_by()):
            raise OffloadError(f"the runtime is in use by {users}", remedy="close those first")
        self._close()

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _close(self) -> None:
        _open_runtimes.pop(self, None)
        if self._lifetime.inherited:
            return
        steps = [worker.stop for context in self._contexts() for worker in list(context.workers)]
        steps.append(self._lifetime.close)
        steps += (library.close for library in reversed(list(self._libraries)))
        steps += (functools.partial(_close_device, device) for device in self.devices)
        steps += (functools.partial(self.detach, t) for t in (self._hub.tools if self._hub else ()))
        call_all(steps)

    def _register(self, units: Sequence[Unit], name: str) -> Library:
        """Register units that are already read. Raise NoImageError if no device takes any."""
        if INTERFACE.on:
            INTERFACE.log(f"registering {name}")
        registration = Registration(units, self.devices)
        if not registration.placements:
            raise self._refusal(units, name, registration)
        library = Library(self, name, registration)
        self._libraries[library] = None
        return library

    def _refusal(self, units: Sequence[Unit], name: str, verdicts: Registration) -> NoImageError:
        missing = missing_plugin_hint(units, self._plugins)
        if not self.devices:
            why = machine.why_no_device(self._plugins, self._strict)
            return NoImageError(f"nothing can run {name}: {why.cause}", remedy=why.remedy)
        if not any(unit.images for unit in units):
            remedy = missing or "build it with offloading, as with -fopenmp-targets"
            return NoImageError(f"{name} holds no device image", remedy=remedy)
        cause = f"no device takes any image of {name}:\n{verdicts.explain(self.devices)}"
        if not self._simulated and (unusable := machine.unusable_plugins(self._plugins)):
            cause += f"\nplugins without devices:\n{unusable}"
        remedy = missing or "add an image for one of these devices, or simulate one that fits"
        return NoImageError(cause, remedy=remedy)

    def _contexts(self) -> list[Context]:
        contexts = (device._newest_context for device in self.devices)
        return [context for context in contexts if context and not context.closed]

    def _follow(self, hub: Hub) -> None:
        """Called when tools come or go. It takes no lock, because one may go in mid-operation."""
        self._hub = hub if hub.tools else None
        for context in self._contexts():
            context.hub = self._hub

    def _attach_installed_tools(self) -> None:
        for entry in advertised("pyoffload.tools"):
            try:
                if (tool := entry.load()()) is not None:
                    self.attach(tool)
            except (Exception, SystemExit) as error:
                message = f"skipping the tool {entry.name} of {entry.package}: {error!r}"
                warnings.warn(message, OffloadWarning, stacklevel=3)


def _close_device(device: Device) -> None:
    with device._opening:
        context = device._newest_context
    if context:
        context.close()


@atexit.register
def _close_open_runtimes() -> None:
    # One that is kept open is closed by its keeper, or left to the operating system.
    call_all(r._close for r in reversed(list(_open_runtimes)) if not r._kept_open_by())


def _disown_devices() -> None:
    """In a forked child, make every use of the parent's devices raise instead of hanging."""
    for runtime in _open_runtimes:
        for context in runtime._contexts():
            context.closed = True
    _open_runtimes.clear()


os.register_at_fork(after_in_child=_disown_devices)
