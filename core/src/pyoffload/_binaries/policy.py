"""What a project asks of the gate, and how pyproject.toml says it."""

from __future__ import annotations

import dataclasses
import os
import re
import sys
from typing import Any

from pyoffload._images.globs import refuse_empty
from pyoffload._text import suggestion
from pyoffload.errors import ArgumentError

_TABLE = "[tool.pyoffload.check]"
_NEARLY = r"(tools?\.)?pyoffload([-_.]check)?"
_SPELLINGS = {"device": "devices"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy:
    devices: tuple[str, ...] | None = None
    built_for: tuple[str, ...] | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    alternatives: tuple[str, ...] = ()
    require_native: bool = False
    allow_partial: bool = False
    baseline: str | None = None
    write_baseline: str | None = None

    def __post_init__(self) -> None:
        refuse_empty("--require", self.require)
        refuse_empty("--alternatives", self.alternatives)


def project_settings(folder: str) -> tuple[str, dict[str, Any]]:
    """Return the nearest pyproject.toml at or above `folder`, and its fields for a Policy."""
    folder = os.path.abspath(folder)
    while not os.path.isfile(path := os.path.join(folder, "pyproject.toml")):
        if folder == (folder := os.path.dirname(folder)):
            return "", {}
    settings: dict[str, Any] = {}
    for key, stated in _table(path).items():
        name, value = _setting(path, key, stated)
        if name in settings:
            cause = f"{path}: {key} under {_TABLE} repeats a key in another spelling"
            raise ArgumentError(cause, remedy="keep one of the two")
        settings[name] = value
    return path, settings


def _table(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        data = file.read()
    if (
        b"pyoffload" not in data.replace(b"\0", b"").lower()
    ):  # Another tool's mistakes are not ours.
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        table: Any = tomllib.loads(text_as_saved(data))
    except ValueError as error:
        raise ArgumentError(f"{path}: it is not valid TOML: {error}") from None
    _refuse_misnamed(path, table)
    for name in ("tool", "pyoffload", "check"):
        if name == "check" and (unknown := sorted(set(table) - {name})):
            cause = f"{path}: [tool.pyoffload] has the unknown key {unknown[0]!r}"
            raise ArgumentError(cause, remedy=f"put the policy under {_TABLE}")
        table = table.get(name, {})
        if not isinstance(table, dict):
            raise ArgumentError(f"{path}: {_TABLE} must be a table")
    return dict(table)


def _refuse_misnamed(path: str, document: dict[str, Any]) -> None:
    """A policy that was passed over would let through what it was written to stop."""
    names = list(document)
    for outer, inner in document.items():
        names += (f"{outer}.{key}" for key in inner) if isinstance(inner, dict) else ()
    for name in names:
        if name != "tool.pyoffload" and re.fullmatch(_NEARLY, name, re.IGNORECASE):
            cause = f"{path}: [{name}] is not read"
            raise ArgumentError(cause, remedy=f"put the policy under {_TABLE}")


def text_as_saved(data: bytes) -> str:
    """Decode a file that an editor or PowerShell may have given a byte order mark."""
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")


def _setting(path: str, key: str, value: object) -> tuple[str, object]:
    name = key.replace("-", "_")
    name = _SPELLINGS.get(name, name)
    where = f"{path}: {key} under {_TABLE}"
    defaults = dataclasses.asdict(Policy())
    if name == "write_baseline":
        cause = f"{where} would accept every gap on every run"
        raise ArgumentError(cause, remedy="set baseline there, and pass --write-baseline once")
    if name not in defaults:
        known = [field.replace("_", "-") for field in defaults if field != "write_baseline"]
        remedy = suggestion(key, known) or f"the keys are {', '.join(known)}"
        raise ArgumentError(f"{where} is unknown", remedy=remedy)
    if isinstance(defaults[name], bool):
        if not isinstance(value, bool):
            raise ArgumentError(f"{where} must be true or false, not {value!r}")
        return name, value
    if name == "baseline":
        if not isinstance(value, str):
            raise ArgumentError(f"{where} must be a path in quotes, not {value!r}")
        return name, os.path.join(os.path.dirname(path), value)
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ArgumentError(f"{where} must be text in quotes or a list of that, not {value!r}")
    return name, tuple(items)
