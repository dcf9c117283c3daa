"""Discovers RTLs and asks them questions, so that one that fails cannot stop the others."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import pluggy

from pyoffload import _debug
from pyoffload._debug import INIT
from pyoffload._environment import chosen_rtls
from pyoffload._native.loader import Attempt, LibraryLoader
from pyoffload._text import suggestion
from pyoffload.errors import (
    DeviceSpecError,
    FormatError,
    OffloadError,
    OffloadWarning,
    UnavailableError,
)
from pyoffload.rtl import _hooks
from pyoffload.rtl._answers import objection
from pyoffload.rtl._descriptions import API_VERSION, DeviceInfo, RtlInfo
from pyoffload.rtl._entry_points import Advertised, advertised

State = Literal["ready", "formats-only", "broken"]

GROUP = "pyoffload.rtl"


class Plugin:
    """One package's offer of an RTL."""

    def __init__(self, source: Advertised) -> None:
        self.name = source.name
        self.package = source.package
        self.version = source.version
        self.info = RtlInfo(api_version=API_VERSION)
        self.broken = False
        self._problem: OffloadError | None = None
        self._devices: tuple[DeviceInfo, ...] | None = None
        self._probing = threading.Lock()
        self._loader = LibraryLoader()
        # A manager for each plugin: the core addresses one at a time, and knows whom to blame.
        self._manager = pluggy.PluginManager(_hooks.PROJECT)
        self._manager.add_hookspecs(_hooks)
        self._register(source)

    def ask(self, hook: str, **arguments: object) -> Any:
        """Return the plugin's answer, or None. One that raises or answers nonsense is broken.

        FormatError and DeviceSpecError pass through, since they blame the input.
        """
        if self.broken:
            return None
        try:
            answer = getattr(self._manager.hook, hook)(**arguments)
            if isinstance(answer, Iterator):
                answer = list(answer)
            if answer is None or not (problem := objection(hook, answer)):
                return answer
        except (FormatError, DeviceSpecError):
            raise
        except (Exception, SystemExit) as error:
            problem = f"{hook} raised {_described(error)}"
        self._break(problem)
        # Its answers so far were used, so results change from here on.
        message = f"skipping the {self.name} plugin: {self._problem}"
        warnings.warn(message, OffloadWarning, stacklevel=2)
        return None

    @property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """The real devices. The first use asks the driver."""
        with self._probing:
            if self._devices is None:
                self._devices = () if self.broken else self._probe()
        return () if self.broken else self._devices

    @property
    def state(self) -> State:
        if any(device.open for device in self.devices):
            return "ready"
        return "broken" if self.broken else "formats-only"

    @property
    def problem(self) -> OffloadError | None:
        """Why the plugin is not ready, with the remedy."""
        if self.state == "ready":
            return None
        if self._problem:
            return self._problem
        cause = "it gives verdicts but cannot launch" if self.devices else "it found no device"
        return UnavailableError(cause, remedy="simulate a device to run kernels")

    @property
    def attempts(self) -> list[Attempt]:
        return self._loader._attempts

    def _register(self, source: Advertised) -> None:
        step = f"importing {source.target}"
        try:
            implementation = source.load()
            step = "registering its hooks"
            self._manager.register(implementation, self.name)
            step = "pyoffload_rtl"
            if not self._accept(self._manager.hook.pyoffload_rtl()):
                return
            step = "checking its hooks"
            self._manager.check_pending()
        except (Exception, SystemExit) as error:
            self._break(f"{step} raised {_described(error)}")
        else:
            if INIT.on:
                INIT.log(f"registered the {self.name} plugin from {self.package} {self.version}")

    def _accept(self, info: object) -> bool:
        if not isinstance(info, RtlInfo) or not isinstance(info.priority, int):
            self._break("it has no pyoffload_rtl hook that returns an RtlInfo")
        elif info.api_version != API_VERSION:
            self._break(
                f"it needs plugin API version {info.api_version!r}, and this core has version "
                f"{API_VERSION}",
                remedy=f"install matching versions of {self.package} and pyoffload",
            )
        else:
            self.info = info
        return not self.broken

    def _probe(self) -> tuple[DeviceInfo, ...]:
        try:
            devices = tuple(self._manager.hook.pyoffload_devices(loader=self._loader) or ())
        except UnavailableError as error:
            self._problem = error
            if INIT.on:
                INIT.log(f"the {self.name} plugin has no device: {error}")
        except OffloadWarning as warning:  # The user asked for warnings to be errors.
            self._problem = UnavailableError(str(warning))
        except (Exception, SystemExit) as error:
            self._break(f"pyoffload_devices raised {_described(error)}")
        else:
            if not (problem := objection("pyoffload_devices", devices)):
                return devices
            self._break(problem)
        return ()

    def _break(self, cause: str, remedy: str = "") -> None:
        self.broken = True
        remedy = remedy or f"update or uninstall {self.package}"
        self._problem = OffloadError(cause, remedy=remedy)
        if INIT.on:
            INIT.log(f"skipping the {self.name} plugin from {self.package}: {cause}")


class Plugins:
    """The RTLs found. Iterating gives the working plugin of each name, in order."""

    def __init__(self, found: Iterable[Plugin], tools: Iterable[Advertised] = ()) -> None:
        self.tools = list(tools)
        """The installed tools, which the same scan finds."""
        self._offers: dict[str, list[Plugin]] = {}
        for plugin in found:
            self._offers.setdefault(plugin.name, []).append(plugin)
        for offers in self._offers.values():
            offers.sort(key=lambda plugin: -plugin.info.priority)

    @classmethod
    def discover(cls) -> Plugins:
        _debug.configure()
        rtls, tools = advertised(GROUP, "pyoffload.tools")
        plugins = cls(map(Plugin, _selected(rtls)), tools)
        _debug.warn_of_unknown_names()
        return plugins

    @functools.cached_property
    def found(self) -> list[Plugin]:
        """Every plugin, the broken ones and unused fallbacks included."""
        return [plugin for offers in self._offers.values() for plugin in offers]

    def __iter__(self) -> Iterator[Plugin]:
        for offers in self._offers.values():
            if len(offers) > 1:  # Only a choice is worth waking a driver for.
                offers = sorted(offers, key=lambda plugin: plugin.state != "ready")
            working = next((plugin for plugin in offers if not plugin.broken), None)
            if working:
                yield working


def _selected(offers: list[Advertised]) -> list[Advertised]:
    """Apply PYOFFLOAD_PLUGINS, which limits and orders the RTLs."""
    wanted = chosen_rtls()
    if not wanted:
        return sorted(offers)
    installed = sorted({offer.name for offer in offers})
    for name in wanted:
        if name not in installed:
            hint = suggestion(name, installed) or f"installed: {', '.join(installed) or 'none'}"
            message = f"PYOFFLOAD_PLUGINS names {name!r}, which is not installed; {hint}"
            warnings.warn(message, OffloadWarning, stacklevel=2)
    return [offer for name in wanted for offer in offers if offer.name == name]


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
