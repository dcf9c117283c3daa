"""The runtime, as Python code uses it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from pyoffload._api.device import Device, state_of_device
from pyoffload._api.library import Library
from pyoffload._api.runtime_state import RuntimeState, open_runtimes
from pyoffload._binaries.abi import abi_of_file
from pyoffload._binaries.reading import copy_of, units_in
from pyoffload._device import machine
from pyoffload._device.registration import Origin
from pyoffload._forks import delaying_forks
from pyoffload.errors import ArgumentError, OffloadError, OffloadWarning
from pyoffload.rtl._plugins import Plugins

if TYPE_CHECKING:
    from pyoffload._native.ffi import BufferLike
    from pyoffload._observers.events import Tool

AnyTool = TypeVar("AnyTool", bound="Tool")


class Runtime:
    """The devices of this machine or of a simulated one. It lives until `close`, or exit.

    `simulate` lists device specs such as "sm_86", and the machine then has exactly those.
    `strict` uses only devices with an address space of their own; it defaults to true for
    simulated GPUs alone. `time_limit` is the seconds that a kernel may run on a strict device.
    `execute` says which image a simulated GPU executes. By default that is "cpu" if the binary has
    a CPU image, and else "gpu". `plugins` takes the place of the installed ones: each is a module
    or an object with hooks, or the name of an installed plugin.
    """

    def __init__(
        self,
        *,
        simulate: str | Iterable[str] | None = None,
        strict: bool | None = None,
        time_limit: float | None = None,
        execute: machine.Execute | None = None,
        plugins: Iterable[object] | None = None,
    ) -> None:
        if execute is not None and simulate is None:
            raise ArgumentError(
                "execute applies only to simulated devices", remedy='add simulate="sm_80"'
            )
        found = Plugins.discover(plugins)
        self._state = state = RuntimeState(
            found, strict=bool(strict), simulated=simulate is not None
        )
        if simulate is None:
            slots = machine.real_slots(found, bool(strict), time_limit)
        else:
            slots = machine.simulated_slots(found, simulate, strict, time_limit, execute)
        self.devices = tuple(Device(state, index, slot) for index, slot in enumerate(slots))
        """GPUs first, or in the order of `simulate`."""
        state.devices += map(state_of_device, self.devices)
        for each in state.devices:
            each.device_count = len(state.devices)
        positive = isinstance(time_limit, int | float) and time_limit > 0
        if time_limit is not None and not (positive and any(d.strict for d in self.devices)):
            raise ArgumentError(
                f"a time limit of {time_limit!r} s cannot be kept",
                remedy="pass a positive limit, and ask for strict devices, which can be stopped",
            )
        open_runtimes[state] = None
        self._attach_installed_tools()

    def load(self, source: str | os.PathLike[str] | BufferLike) -> Library:
        """Register a binary, given as a path or as bytes, on the devices that accept an image."""
        self._state.check()
        with delaying_forks():
            name, data = copy_of(source)
            units = units_in(name, data, self._state.plugins)
            abi = abi_of_file(name, data, units)
        return Library(self._state.register(units, name, Origin(abi)), self.devices)

    def attach(self, tool: AnyTool) -> AnyTool:
        """Send events to `tool` until it is detached or the runtime closes. Return the tool."""
        from pyoffload._observers.events import Tool

        self._state.check()
        if not isinstance(tool, Tool):
            raise ArgumentError(f"{tool!r} is no tool", remedy="subclass pyoffload.tools.Tool")
        self._state.attach(tool)
        return tool

    def detach(self, tool: Tool) -> None:
        """Stop sending events to `tool`, and call its `close`."""
        self._state.detach(tool)

    def close(self) -> None:
        """Finish the queued work, and release every library and device."""
        if not self._state.inherited and (users := self._state.kept_open_by()):
            raise OffloadError(f"the runtime is in use by {users}", remedy="close those first")
        self._state.close()

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _attach_installed_tools(self) -> None:
        for entry in self._state.plugins.tools:
            try:
                if (tool := entry.load()()) is not None:
                    self.attach(tool)
            except (Exception, SystemExit) as error:
                message = f"skipping the tool {entry.name} of {entry.package}: {error!r}"
                warnings.warn(message, OffloadWarning, stacklevel=3)


def state_of_runtime(runtime: Runtime) -> RuntimeState:
    """Return what the rest of the core works with."""
    return runtime._state  # noqa: SLF001
