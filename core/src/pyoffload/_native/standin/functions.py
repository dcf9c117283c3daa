"""The stand-in's own functions, as Python calls them."""

from __future__ import annotations

import functools
from typing import Any

from pyoffload._native.standin import load_standin

_SIGNATURES = {
    "abort": "void(*)(void)",
    "bind": "void(*)(void *)",
    "default_device": "int(*)(void)",
    "drop_first_change": "void(*)(void)",
    "first_change": "intptr_t(*)(void)",
    "free": "void(*)(intptr_t)",
    "free_components": "void(*)(int64_t *)",
    "malloc": "intptr_t(*)(size_t)",
    "replay_block": "int(*)(int, uint64_t *, int64_t, int64_t, int64_t)",
    "replay_install": "int(*)(int, uint64_t *)",
    "replay_news": "int64_t(*)(int)",
    "replay_retire": "void(*)(int, uint64_t *)",
    "set_device_count": "void(*)(int)",
    "trace_append": "int(*)(int64_t *, char *, size_t)",
    "trace_stop": "int(*)(int64_t *)",
    "unbind": "int(*)(void)",
}


@functools.cache
def standin(name: str) -> Any:
    return load_standin().function(f"pyoffload_{name}", _SIGNATURES[name])
