"""Discovers RTLs and asks them questions, so that one that fails cannot stop the others."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Literal

import pluggy

from pyoffload import _debug
from pyoffload._debug import INIT
from pyoffload._environment import chosen_rtls
from pyoffload._forks import cached_property, delaying_forks
from pyoffload._images.signatures import how_to_get
from pyoffload._native.loader import Attempt, LibraryLoader, attempts_of
from pyoffload._output import diverted
from pyoffload._text import suggestion
from pyoffload.errors import (
    ArgumentError,
    DeviceSpecError,
    FormatError,
    OffloadError,
    OffloadWarning,
    UnavailableError,
)
from pyoffload.rtl import _hooks
from pyoffload.rtl._answers import objection
from pyoffload.rtl._descriptions import API_VERSION, DeviceInfo, RtlInfo
from pyoffload.rtl._entry_points import Advertised, advertised, offer_of

State = Literal["ready", "formats-only", "broken"]

GROUP = "pyoffload.rtl"

# Formats and specs need no inheriting, since the core asks every plugin about those.
_INHERITED = {
    "pyoffload_check_image",
    "pyoffload_check_device",
    "pyoffload_describe_kernel",
    "pyoffload_conformance_kernels",
}


class Plugin:
    """One package's offer of an RTL."""

    def __init__(self, source: Advertised) -> None:
        self.name = source.name
        self._source = source
        self.info = RtlInfo(api_version=API_VERSION)
        self.broken = False
        self.base: Plugin | None = None
        """The plugin that this one extends."""
        self.extensions: list[Plugin] = []
        self._problem: OffloadError | None = None
        self._devices: tuple[DeviceInfo, ...] | None = None
        self._probing = threading.Lock()
        self._loader = LibraryLoader()
        # A manager for each plugin: the core addresses one at a time, and knows whom to blame.
        self._manager = pluggy.PluginManager(_hooks.PROJECT)
        self._manager.add_hookspecs(_hooks)
        with diverted(native=True):
            self._register(source)

    @property
    def package(self) -> str:
        return self._source.package

    @property
    def version(self) -> str:
        return self._source.version

    def ask(self, hook: str, **arguments: object) -> Any:
        """Return the plugin's answer, or None. One that raises or answers nonsense is broken.

        FormatError and DeviceSpecError pass through, since they blame the input, and so does a
        warning that the user asked to be an error.
        """
        answer = self._ask(hook, arguments)
        if answer is None and self.base and hook in _INHERITED and not self.broken:
            answer = self.base.ask(hook, **arguments)
            if self.base.broken:
                self.extend(self.base)
        return answer

    def extend(self, base: Plugin | None) -> None:
        """Link this plugin to the one that it names, or say why it cannot work."""
        name = self.info.extends
        if base is None:
            self._break(f"it extends the {name} plugin, which is not installed", how_to_get(name))
        elif any(plugin.name == self.name for plugin in base.lineage):
            remedy = f"give the entry point of {self.package} a name of its own"
            self._break(f"it extends {name}, and so itself", remedy)
        elif problem := base.broken and base.problem:
            self._break(f"it extends the broken {name} plugin: {problem.cause}", problem.remedy)
        else:
            self.base = base
            base.extensions.append(self)

    @property
    def lineage(self) -> list[Plugin]:
        """This plugin, the one that it extends, and so on."""
        return [self, *(self.base.lineage if self.base else ())]

    def _ask(self, hook: str, arguments: dict[str, object]) -> Any:
        if self.broken:
            return None
        try:
            with diverted():
                answer = getattr(self._manager.hook, hook)(**arguments)
                if isinstance(answer, Iterator):
                    answer = list(answer)
            if answer is None or not (problem := objection(hook, answer)):
                return answer
        except (FormatError, DeviceSpecError, OffloadWarning):
            raise
        except (Exception, SystemExit) as error:
            problem = f"{hook} raised {_described(error)}"
        self._break(problem)
        # Its answers so far were used, so results change from here on.
        message = f"skipping the {self.name} plugin: {self._problem}"
        warnings.warn(message, OffloadWarning, stacklevel=3)
        return None

    @property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """The real devices. The first use asks the driver."""
        if self._driven_by:  # That plugin lists the same GPUs, and can launch on them.
            return ()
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
        if not self.broken and (extension := self._driven_by):
            return UnavailableError(
                f"the {extension.name} plugin lists its devices", remedy="use them through that"
            )
        if self._problem:
            return self._problem
        cause = "it gives verdicts but cannot launch" if self.devices else "it found no device"
        return UnavailableError(cause, remedy="simulate a device to run kernels")

    @property
    def attempts(self) -> list[Attempt]:
        return attempts_of(self._loader)

    @property
    def _driven_by(self) -> Plugin | None:
        extensions = () if self.info.launches else self.extensions
        return next((plugin for plugin in extensions if plugin.state == "ready"), None)

    def _describe(self, spec: str) -> DeviceInfo:
        for plugin in self.lineage:
            try:
                with warnings.catch_warnings():  # They are for a user who types a spec.
                    warnings.simplefilter("ignore", OffloadWarning)
                    answer = plugin.ask("pyoffload_parse_spec", spec=spec)
            except DeviceSpecError:
                continue
            if answer:
                info: DeviceInfo = answer if isinstance(answer, DeviceInfo) else answer[0]
                return info
        raise UnavailableError(
            f"its driver has a {spec}, for which there are no rules",
            remedy=f"update {self.lineage[-1].package}",
        )

    def unmarked_hooks(self) -> list[str]:
        """Return the hooks that the plugin defines without `hookimpl`, which are never called."""
        implementation, hooks = self._manager.get_plugin(self.name), vars(self._manager.hook)
        return [n for n in hooks if hasattr(implementation, n) and not hooks[n].get_hookimpls()]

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
            fail = self._break_as_too_new if _is_too_new(error) else self._break
            fail(f"{step} raised {_described(error)}")
        else:
            if INIT.on:
                INIT.log(f"registered the {self.name} plugin from {self.package} {self.version}")

    def _accept(self, info: object) -> bool:
        if not isinstance(info, RtlInfo) or not isinstance(info.priority, int):
            self._break("it has no pyoffload_rtl hook that returns an RtlInfo")
        elif isinstance(info.api_version, int) and info.api_version > API_VERSION:
            self._break_as_too_new(
                f"it needs plugin API version {info.api_version}, and this core has version "
                f"{API_VERSION}"
            )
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
            hook = self._manager.hook.pyoffload_devices
            with delaying_forks(), diverted(native=True):
                devices = tuple(hook(loader=self._loader, describe=self._describe) or ())
        except UnavailableError as error:
            self._problem = error
            if INIT.on:
                INIT.log(f"the {self.name} plugin has no device: {error}")
        except OffloadWarning as warning:  # The user asked for warnings to be errors.
            self._problem = UnavailableError(str(warning))
        except (Exception, SystemExit) as error:
            fail = self._break_as_too_new if _is_too_new(error) else self._break
            fail(f"pyoffload_devices raised {_described(error)}")
        else:
            if not (problem := objection("pyoffload_devices", devices)):
                return devices
            self._break(problem)
        return ()

    def _break_as_too_new(self, cause: str) -> None:
        self._break(
            f"this pyoffload is too old for it, or it misspells a name: {cause}",
            remedy=f"update pyoffload, or install the {self.package} that was made for this one",
        )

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
        for plugin in self.found:
            if plugin.info.extends and not plugin.broken:
                bases = [p for p in self._offers.get(plugin.info.extends, ()) if p is not plugin]
                itself = plugin if plugin.info.extends == plugin.name else None
                plugin.extend(min(bases, key=lambda base: base.broken, default=itself))

    @classmethod
    @delaying_forks()
    def discover(cls, given: Iterable[object] | None = None) -> Plugins:
        """Find the installed plugins, or take those `given`, of which none may be broken."""
        _debug.configure()
        rtls, tools = advertised(GROUP, "pyoffload.tools")
        found = list(map(Plugin, _selected(rtls) if given is None else _offers(given, rtls)))
        for plugin in found:  # PYOFFLOAD_PLUGINS need not name what its plugins extend.
            if all(other.name != plugin.info.extends for other in found):
                found.extend([Plugin(rtl) for rtl in rtls if rtl.name == plugin.info.extends])
        plugins = cls(found, tools)
        for plugin in () if given is None else found:
            is_installed = bool(plugin.version)  # Then its driver is woken only at need.
            is_broken = plugin.broken if is_installed else plugin.state == "broken"
            if is_broken and (problem := plugin.problem):
                cause = f"the {plugin.name} plugin cannot be used: {problem.cause}"
                raise UnavailableError(cause, remedy=problem.remedy * is_installed)
        _debug.warn_of_unknown_names()
        return plugins

    @cached_property
    def found(self) -> list[Plugin]:
        """Every plugin, the broken ones and unused fallbacks included."""
        return [plugin for offers in self._offers.values() for plugin in offers]

    def __iter__(self) -> Iterator[Plugin]:
        for offers in self._offers.values():
            if len(offers) > 1:  # Only a choice is worth waking a driver for.
                offers = sorted(offers, key=_usefulness)
            working = next((plugin for plugin in offers if not plugin.broken), None)
            if working:
                yield working


def _selected(offers: list[Advertised]) -> list[Advertised]:
    """Apply PYOFFLOAD_PLUGINS, which limits and orders the RTLs."""
    wanted = chosen_rtls()
    if not wanted:
        return sorted(offers, key=lambda offer: (offer.name, offer.target))
    installed = sorted({offer.name for offer in offers})
    for name in wanted:
        if name not in installed:
            hint = suggestion(name, installed) or f"installed: {', '.join(installed) or 'none'}"
            message = f"PYOFFLOAD_PLUGINS names {name!r}, which is not installed; {hint}"
            warnings.warn(message, OffloadWarning, stacklevel=2)
    return [offer for name in wanted for offer in offers if offer.name == name]


def _offers(given: Iterable[object], installed: list[Advertised]) -> list[Advertised]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ArgumentError(f"plugins is {given!r}", remedy="pass a list, as in plugins=[plugin]")
    offers: list[Advertised] = []
    for plugin in given:
        if plugin is None:
            raise ArgumentError("one of the plugins is None", remedy="pass an object or a name")
        if isinstance(plugin, type):
            raise ArgumentError(f"{plugin.__name__} is a class", remedy="pass an instance of it")
        if not isinstance(plugin, str):
            offers.append(offer_of(plugin, installed))
        elif named := [offer for offer in installed if offer.name == plugin]:
            offers += named
        else:
            hint = suggestion(plugin, [offer.name for offer in installed]) or how_to_get(plugin)
            raise UnavailableError(f"no plugin named {plugin!r} is installed", remedy=hint)
    if len({offer[:3] for offer in offers}) < len(offers):
        raise ArgumentError(
            f"two of the plugins have one name: {', '.join(offer.name for offer in offers)}",
            remedy="list each once, and give objects of one class each a `name`",
        )
    return offers


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _usefulness(plugin: Plugin) -> int:
    """Lowest first. A backend that has no driver yields to a plugin that is made to need none."""
    return 0 if plugin.state == "ready" else 2 if plugin.info.launches else 1


def _is_too_new(error: BaseException) -> bool:
    """Return whether a plugin asked for a name, field, hook or argument that this core lacks."""
    if isinstance(error, pluggy.PluginValidationError):
        return True
    if isinstance(error, ImportError):
        return (error.name or "").partition(".")[0] == "pyoffload"
    if isinstance(error, AttributeError):
        owner = getattr(error, "obj", None)  # The class or module that lacks the name.
        home = getattr(owner, "__module__", None) or getattr(owner, "__name__", "")
        return isinstance(owner, type | ModuleType) and home.partition(".")[0] == "pyoffload"
    return isinstance(error, TypeError) and bool(
        re.match(r"(RtlInfo|DeviceInfo)\.__init__\(\) got an unexpected keyword", str(error))
    )
