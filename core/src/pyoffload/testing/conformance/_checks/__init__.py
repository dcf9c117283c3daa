"""The checks. Each module is an area, and each of its public functions is a check."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING

from pyoffload.testing.conformance._checks import (
    acc,
    discovery,
    errors,
    events,
    launch,
    leaks,
    lifetimes,
    mapping,
    memory,
    native,
    queues,
    threads,
    tool_events,
    variables,
    verdicts,
)

if TYPE_CHECKING:
    from pyoffload.testing.conformance._rig import Rig

_AREAS = {
    "discovery": discovery,
    "verdicts": verdicts,
    "memory": memory,
    "mapping": mapping,
    "launch": launch,
    "globals": variables,
    "queues": queues,
    "events": events,
    "native": native,
    "acc": acc,
    "lifetimes": lifetimes,
    "tool_events": tool_events,
    "errors": errors,
    "threads": threads,
    "leaks": leaks,
}

BY_NAME: dict[str, Callable[[Rig], None]] = {
    f"{area}.{name}": check
    for area, module in _AREAS.items()
    for name, check in vars(module).items()
    if inspect.isfunction(check) and check.__module__ == module.__name__ and name[0] != "_"
}

END_THE_PROCESS = {name for name in BY_NAME if name.startswith("leaks.exit_")}
"""The suite watches how the process exits after each of these."""
SPOIL_THE_PROCESS = {name for name in BY_NAME if name.endswith("_a_kernels_failure")}
DESCRIBE = "describe"
"""Not a check, but a request for the device's title."""
