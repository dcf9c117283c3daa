"""Helpers for tests. Every pytest run imports this package, so it loads the rest on use."""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {"Gate": "pyoffload.testing._gate", "assert_covers": "pyoffload.testing._coverage"}

if TYPE_CHECKING:
    from pyoffload.testing._coverage import assert_covers as assert_covers
    from pyoffload.testing._gate import Gate as Gate
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
