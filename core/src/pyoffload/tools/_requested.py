"""The tools that the options of `pyoffload run` ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyoffload.tools._files import claim
from pyoffload.tools._report import Report
from pyoffload.tools._trace import Trace

if TYPE_CHECKING:
    from pyoffload._runtime.runtime import Runtime


def attach_requested(runtime: Runtime, trace: str, report: str, report_json: str) -> None:
    """Each argument is its option's value, or "" where the option was not given."""
    if trace:
        runtime.attach(Trace(claim(trace)))
    if report or report_json:
        runtime.attach(Report(claim(report_json) if report_json else None, quiet=not report))
