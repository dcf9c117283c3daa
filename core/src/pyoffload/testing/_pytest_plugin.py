"""The fixtures that pytest finds once pyoffload is installed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

import pyoffload

if TYPE_CHECKING:
    from pyoffload import Runtime


@pytest.fixture
def simulated_machine() -> Iterator[Callable[..., Runtime]]:
    """Make a Runtime with exactly the devices named, which is closed when the test ends.

    ``simulated_machine("sm_86", "gfx906")``; keyword arguments go to `pyoffload.Runtime`.
    """
    with contextlib.ExitStack() as runtimes:

        def make(*specs: str, **options: Any) -> Runtime:
            return runtimes.enter_context(pyoffload.Runtime(simulate=specs, **options))

        yield make
