"""Settings from environment variables, where a bad value warns and the default stands."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable

from pyoffload.errors import OffloadWarning

TYPE_CHECKING = False  # `pyoffload run` gets here before its exec, and typing is slow to import.
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")


def setting(name: str, parse: Callable[[str], T], default: T, *, expected: str) -> T:
    """Return variable `name` as read by `parse`, which raises ValueError on a bad value."""
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    try:
        return parse(text)
    except ValueError:
        message = f"ignoring {name}={text!r}: expected {expected}"
        warnings.warn(message, OffloadWarning, stacklevel=2)
        return default


def switch(name: str, default: bool) -> bool:
    """Return an on/off variable."""
    return setting(name, _parse_switch, default, expected="1 or 0")


def _parse_switch(text: str) -> bool:
    if text.lower() in ("1", "on", "true", "yes"):
        return True
    if text.lower() in ("0", "off", "false", "no"):
        return False
    raise ValueError(text)


def cache_directory() -> str:
    """Return the folder for what can be rebuilt. It may not exist yet, or be writable."""
    if chosen := os.environ.get("PYOFFLOAD_CACHE_DIR"):
        return os.path.abspath(chosen)
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):
        if os.path.isabs(base):
            return os.path.join(base, "pyoffload")
    # This user has no home. Nothing can be stored under the null device.
    return private_directory() or os.path.join(os.devnull, "pyoffload")


def private_directory() -> str:
    """Return a temporary folder that nobody else can write to, as code needs, or ""."""
    folder = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"pyoffload-{os.getuid()}")
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        status = os.lstat(folder)
    except OSError:
        return ""
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return os.path.abspath(folder) if is_private else ""


def chosen_rtls() -> list[str]:
    """Return the names in PYOFFLOAD_PLUGINS, which limits and orders the RTLs if it has any."""
    words = map(str.strip, os.environ.get("PYOFFLOAD_PLUGINS", "").split(","))
    return list(dict.fromkeys(filter(None, words)))
