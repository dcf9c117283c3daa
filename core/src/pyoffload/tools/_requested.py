"""The tools that the options of `pyoffload run` ask for, on both sides of its exec."""

from __future__ import annotations

import json
import os
import warnings
from typing import TYPE_CHECKING

from pyoffload.errors import ArgumentError, OffloadWarning
from pyoffload.tools._files import claim, prepare
from pyoffload.tools._report import Report
from pyoffload.tools._trace import Trace, check_path

if TYPE_CHECKING:
    from pyoffload._api.runtime import Runtime


def settings(trace: str | None, report: bool, report_json: str | None) -> dict[str, str]:
    """Check the options and their files, and return what the program inherits."""
    if "-" in (trace, report_json):
        raise ArgumentError("'-' is no file to write", remedy="name one, or /dev/stdout for JSON")
    if trace is not None:
        check_path(trace)
    paths = [path if path is None else os.path.abspath(path) for path in (trace, report_json)]
    if paths[0] and paths[0] == paths[1]:
        raise ArgumentError(
            f"cannot write both the trace and the report to {trace}", remedy="name two files"
        )
    stamps = [stamp for path in filter(None, paths) for stamp in prepare(path)]
    return {"TOOLS": json.dumps([report, *paths, stamps], separators=(",", ":"))}


def attach_requested(runtime: Runtime) -> None:
    """A file that cannot be written costs the run that file, and nothing else."""
    report, trace, report_json, stamps = json.loads(os.environ["PYOFFLOAD_RUN_TOOLS"])
    if trace:
        try:
            runtime.attach(Trace(claim(trace, stamps)))
        except (OSError, ArgumentError) as error:
            _warn("trace", error)
    if report_json:
        try:
            runtime.attach(Report(claim(report_json, stamps), quiet=not report))
            return
        except (OSError, ArgumentError) as error:
            _warn("JSON report", error)
    if report:
        runtime.attach(Report())


def _warn(output: str, error: Exception) -> None:
    reason = getattr(error, "strerror", None) or error
    warnings.warn(f"this run has no {output}: {reason}", OffloadWarning, stacklevel=2)
