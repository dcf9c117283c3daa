"""What a runtime holds: its plugins, devices, registered programs and attached tools."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pyoffload._api.ending import at_exit, watch_worker
from pyoffload._binaries.selection import missing_plugin_hint
from pyoffload._debug import INTERFACE
from pyoffload._device import machine
from pyoffload._device.program import Program
from pyoffload._device.registration import Origin, Registration
from pyoffload._device.resource import Resource, call_all
from pyoffload.errors import NoImageError

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.state import DeviceState
    from pyoffload._images.records import Unit
    from pyoffload._observers.dispatcher import ToolDispatcher
    from pyoffload._observers.events import Tool
    from pyoffload.rtl._plugins import Plugins

open_runtimes: dict[RuntimeState, None] = {}


class RuntimeState(Resource):
    def __init__(self, plugins: Plugins, *, strict: bool, simulated: bool) -> None:
        super().__init__()
        self.plugins = plugins
        self.strict = strict
        self.simulated = simulated
        self.devices: list[DeviceState] = []
        self.tools: ToolDispatcher | None = None
        """None unless a tool is attached."""
        self.kept_open_by: Callable[[], str] = str
        """Names what needs this runtime, such as C libraries bound to it, or returns ""."""
        self._dispatcher: ToolDispatcher | None = None
        self._programs: dict[Program, None] = {}
        watch_worker()

    def __str__(self) -> str:
        return "the runtime"

    def contexts(self) -> list[Context]:
        """Return those of the devices that are open."""
        contexts = (device.newest_context for device in self.devices)
        return [context for context in contexts if context and not context.closed]

    def observe(self, context: Context) -> None:
        if context.device.strict:
            from pyoffload._observers.strict import StrictChecker

            context.checker = StrictChecker(context)
        context.set_tools(self.tools)

    def register(self, units: Sequence[Unit], name: str, origin: Origin) -> Program:
        """Raise NoImageError if no device takes any image."""
        if INTERFACE.on:
            INTERFACE.log(f"registering {name}")
        registration = Registration(units, self.devices, origin)
        if not registration.placements:
            raise self._refusal(units, name, registration)
        return Program(name, registration, self._programs)

    def attach(self, tool: Tool) -> None:
        from pyoffload._observers.dispatcher import ToolDispatcher

        # No device opens meanwhile, so the tool hears of each exactly once.
        with contextlib.ExitStack() as locks:
            for device in self.devices:
                locks.enter_context(device.opening)
            dispatcher = self._dispatcher = self._dispatcher or ToolDispatcher(self._follow)
            if all(other is not tool for other in dispatcher.tools):
                dispatcher.attach(tool, self.contexts())

    def detach(self, tool: Tool) -> None:
        if (tools := self.tools) and not self.inherited:
            tools.detach(tool)

    def detach_all(self) -> None:
        attached = self.tools.tools if self.tools else ()
        call_all(functools.partial(self.detach, tool) for tool in attached)

    def close(self, *, wait: bool = True) -> None:
        open_runtimes.pop(self, None)
        if self.inherited:
            return
        steps = [worker.stop for context in self.contexts() for worker in list(context.workers)]
        steps.append(super().close)
        steps += (program.close for program in reversed(list(self._programs)))
        steps += (device.close for device in self.devices)
        call_all([*steps, self.detach_all])

    def _refusal(self, units: Sequence[Unit], name: str, verdicts: Registration) -> NoImageError:
        missing = missing_plugin_hint(units, self.plugins)
        if not self.devices:
            why = machine.why_no_device(self.plugins, self.strict)
            return NoImageError(f"nothing can run {name}: {why.cause}", remedy=why.remedy)
        if not any(unit.images for unit in units):
            remedy = missing or "build it with offloading, as with -fopenmp-targets"
            return NoImageError(f"{name} holds no device image", remedy=remedy)
        cause = f"no device takes any image of {name}:\n{verdicts.explain(self.devices)}"
        if not self.simulated and (unusable := machine.unusable_plugins(self.plugins)):
            cause += f"\nplugins without devices:\n{unusable}"
        remedy = missing or "add an image for one of these devices, or simulate one that fits"
        return NoImageError(cause, remedy=remedy)

    def _follow(self, dispatcher: ToolDispatcher) -> None:
        """Called when tools come or go. It takes no lock, because one may go in mid-operation."""
        self.tools = dispatcher if dispatcher.tools else None
        for context in self.contexts():
            context.set_tools(self.tools)


def _close_open_runtimes() -> None:
    # One that is kept open is closed by its keeper, or left to the operating system.
    call_all(r.close for r in reversed(list(open_runtimes)) if not r.kept_open_by())


def _disown_devices() -> None:
    """In a forked child, make every use of the parent's devices raise instead of hanging."""
    for runtime in open_runtimes:
        for context in runtime.contexts():
            context.closed = True
    open_runtimes.clear()


at_exit(_close_open_runtimes)
os.register_at_fork(after_in_child=_disown_devices)
