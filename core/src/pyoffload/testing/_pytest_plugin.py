"""The fixtures that pytest finds once pyoffload is installed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

import pyoffload.testing

if TYPE_CHECKING:
    from pyoffload import Queue, Runtime
    from pyoffload.testing import Gate


@pytest.fixture
def simulated_machine(_pyoffload_cleanup: contextlib.ExitStack) -> Callable[..., Runtime]:
    """Make a Runtime with exactly the devices named, which is closed when the test ends.

    ``simulated_machine("sm_86", "gfx906")``; keyword arguments go to `pyoffload.Runtime`.
    """

    def make(*specs: str, **options: Any) -> Runtime:
        return _pyoffload_cleanup.enter_context(pyoffload.Runtime(simulate=specs, **options))

    return make


@pytest.fixture
def queue_gate(_pyoffload_cleanup: contextlib.ExitStack) -> Callable[..., Gate]:
    """Hold a queue still until the gate is opened, or the test ends: ``queue_gate(queue)``."""

    def make(queue: Queue, timeout: float = 30.0) -> Gate:
        return _pyoffload_cleanup.enter_context(pyoffload.testing.Gate(queue, timeout))

    return make


@pytest.fixture
def _pyoffload_cleanup() -> Iterator[contextlib.ExitStack]:
    """One stack for both, so that a gate opens before the machine behind it closes."""
    with contextlib.ExitStack() as stack:
        yield stack
