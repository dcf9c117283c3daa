"""The tools that the options of `pyoffload run` ask for, on both sides of its exec."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from pyoffload.errors import ArgumentError
from pyoffload.tools._files import claim, prepare
from pyoffload.tools._report import Report
from pyoffload.tools._trace import Trace, check_path

if TYPE_CHECKING:
    from pyoffload._api.runtime import Runtime


def settings(trace: str | None, report: bool, report_json: str | None) -> dict[str, str]:
    """Check the options, clear the way for their files, and return what the program inherits."""
    if "-" in (trace, report_json):
        raise ArgumentError("'-' is no file to write", remedy="name one, or /dev/stdout for JSON")
    if trace is not None:
        check_path(trace)
    paths = [path if path is None else os.path.abspath(path) for path in (trace, report_json)]
    if paths[0] and paths[0] == paths[1]:
        raise ArgumentError(
            f"cannot write both the trace and the report to {trace}", remedy="name two files"
        )
    for path in filter(None, paths):
        prepare(path)
    return {"TOOLS": json.dumps([report, *paths])}


def attach_requested(runtime: Runtime) -> None:
    report, trace, report_json = json.loads(os.environ["PYOFFLOAD_RUN_TOOLS"])
    if trace:
        runtime.attach(Trace(claim(trace)))
    if report or report_json:
        runtime.attach(Report(report_json and claim(report_json), quiet=not report))
