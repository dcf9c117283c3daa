"""Explains what a strict device caught, in the program's own terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pyoffload.errors import KernelError

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.map_items import Mapping
    from pyoffload.rtl import Launch


class Sentry:
    """Watches the mappings and launches of one strict device."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def mapped(self, mapping: Mapping) -> None:
        """A mapping entered the table, and nothing is copied yet. The table is locked."""

    def unmapped(self, mapping: Mapping) -> None:
        """A mapping left the table. The table is locked."""

    def copy_back(self, mapping: Mapping, begin: int, size: int, copy: Callable[[], None]) -> None:
        """Call `copy`, which overwrites that host range. Runs when the copy is due."""
        copy()

    def explain(self, error: KernelError, kernel: str, launch: Launch) -> KernelError:
        """Return the error to raise for a launch that failed."""
        return error
