"""ODBG-style debug output: a component, a category and a level for each line."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from typing import TYPE_CHECKING, Any

from pyoffload._environment import setting
from pyoffload._text import printable, suggestion
from pyoffload.errors import OffloadWarning

if TYPE_CHECKING:
    from collections.abc import Mapping, MutableMapping

_CORE = "omptarget"
_FORMS = ("text", "json", "structlog", "logging")
_VARIABLES = ("LIBOMPTARGET_DEBUG", "LIBOFFLOAD_DEBUG")

# The categories that `info` selects: those that LIBOMPTARGET_INFO has a bit for.
_INFO_CATEGORIES = frozenset(
    {
        "kernelargs",
        "mappingexists",
        "dumptable",
        "mappingchanged",
        "pluginkernel",
        "datatransfer",
        "emptymapping",
    }
)
_INFO_LEVEL = 3
# LLVM knows these too, so asking for one is no typing error.
_SILENT_NAMES = ("all", "info", "default", "Error", "Interop", "PluginInterface")

_categories: list[DebugCategory] = []
_levels: dict[str, int] = {}


class DebugCategory:
    """One component's lines of one category. Creating it declares the names.

    Guard each call, so that it costs one test while the output is off::

        if MODULE.on:
            MODULE.log(f"built {name}", seconds=elapsed)
    """

    __slots__ = ("_level", "component", "name", "on")

    def __init__(self, component: str, name: str) -> None:
        self.component = component
        self.name = name
        self._select(_levels)
        _categories.append(self)

    def log(self, text: str, level: int = 1, **fields: object) -> None:
        """Write a line if `level` (1 normal to 5 dumping) is selected."""
        if level <= self._level:
            _logger().debug(
                text, component=self.component, category=self.name, level=level, **fields
            )

    def _select(self, levels: Mapping[str, int]) -> None:
        names = ["all", self.component.lower(), self.name.lower()]
        if self.name.lower() in _INFO_CATEGORIES:
            names.append("info")
        self._level = max(levels.get(name, 0) for name in names)
        self.on = self._level > 0


def configure() -> None:
    """Read the selection from the environment."""
    _levels.clear()
    _levels.update(_parse(_selection()[1]))
    _logger.cache_clear()
    for category in _categories:
        category._select(_levels)  # noqa: SLF001


def is_on() -> bool:
    return any(category.on for category in _categories)


def warn_of_unknown_names() -> None:
    """Warn of selected names that nothing declares. Call it once the plugins are imported."""
    known = {*_SILENT_NAMES, *(c.name for c in _categories), *(c.component for c in _categories)}
    for name in sorted(_levels.keys() - {name.lower() for name in known}):
        hint = suggestion(name, known) or f"known names: {', '.join(sorted(known))}"
        message = f"{_selection()[0]} names no debug category or component {name!r}; {hint}"
        warnings.warn(message, OffloadWarning, stacklevel=2)


def _selection() -> tuple[str, str]:
    variable = next((name for name in _VARIABLES if name in os.environ), _VARIABLES[0])
    return variable, os.environ.get(variable, "")


def _parse(selection: str) -> dict[str, int]:
    if (level := _level(selection, -1)) >= 0:
        return {"all": level}
    levels: dict[str, int] = {}
    for item in selection.split(","):
        name, _, text = item.lower().partition(":")
        if name := name.strip():
            level = _level(text, _INFO_LEVEL if name == "info" else 1)
            levels[name] = max(level, levels.get(name, 0))
    return levels


def _level(text: str, default: int) -> int:
    try:
        return max(int(text), 0)
    except ValueError:
        return default


@functools.cache
def _logger() -> Any:
    import structlog

    form = _FORMS[setting("PYOFFLOAD_DEBUG_FORMAT", _FORMS.index, 0, expected=" or ".join(_FORMS))]
    if form == "structlog":
        return _Routed(structlog.get_logger("pyoffload"))
    # A logger built by hand neither reads nor changes the application's configuration.
    if form == "logging":
        import logging

        return structlog.BoundLogger(logging.getLogger("pyoffload"), [_render_record], {})
    render: Any = _render_text if form == "text" else structlog.processors.JSONRenderer()
    return structlog.BoundLogger(_StandardError(), [render], {})


def _render_record(logger: object, method: str, event: MutableMapping[str, Any]) -> dict[str, Any]:
    """Nest the fields, since some have the names of a log record's own."""
    return {"extra": {"offload": dict(event)}, "msg": _render_text(logger, method, event)}


def _render_text(_logger: object, _method: str, event: MutableMapping[str, Any]) -> str:
    component, text = event.pop("component"), event.pop("event")
    del event["category"], event["level"]
    fields = "".join(f" {key}={value}" for key, value in event.items())
    return printable(f"{component} --> {text}{fields}")


class _Routed:
    """The application's structlog logger, to which "level" means the severity."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger

    def debug(self, text: str, level: int, **fields: object) -> None:
        self._logger.debug(text, verbosity=level, **fields)


class _StandardError:
    """Writes whole lines to whatever standard error is at the time."""

    def debug(self, line: str) -> None:
        if sys.stderr:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()


configure()

INIT = DebugCategory(_CORE, "Init")
DEINIT = DebugCategory(_CORE, "Deinit")
DEVICE = DebugCategory(_CORE, "Device")
MODULE = DebugCategory(_CORE, "Module")
ALLOC = DebugCategory(_CORE, "Alloc")
DATA_TRANSFER = DebugCategory(_CORE, "DataTransfer")
KERNEL = DebugCategory(_CORE, "Kernel")
KERNEL_ARGS = DebugCategory(_CORE, "KernelArgs")
PLUGIN_KERNEL = DebugCategory(_CORE, "PluginKernel")
MAPPING = DebugCategory(_CORE, "Mapping")
MAPPING_EXISTS = DebugCategory(_CORE, "MappingExists")
MAPPING_CHANGED = DebugCategory(_CORE, "MappingChanged")
EMPTY_MAPPING = DebugCategory(_CORE, "EmptyMapping")
DUMP_TABLE = DebugCategory(_CORE, "DumpTable")
SYNC = DebugCategory(_CORE, "Sync")
INTERFACE = DebugCategory(_CORE, "Interface")
TOOL = DebugCategory(_CORE, "Tool")
