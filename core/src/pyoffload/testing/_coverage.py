"""An assertion that a binary has code for a list of devices."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pyoffload._binaries.checking import check
from pyoffload._binaries.reading import Source
from pyoffload._binaries.report import CheckReport
from pyoffload._images.globs import Globs


def assert_covers(
    source: Source | list[Source],
    devices: str | Iterable[str] | None = None,
    *,
    include: Globs = (),
    allow_partial: bool = False,
    exclude: Globs = (),
    require: Globs = (),
    alternatives: Globs = (),
    require_native: bool = False,
    built_for: str | Iterable[str] | None = None,
    baseline: str | os.PathLike[str] | None = None,
    write_baseline: str | os.PathLike[str] | None = None,
) -> CheckReport:
    """Fail with the table of `pyoffload check` unless the check passes. A list is of files."""
    __tracebackhide__ = True
    sources = source if isinstance(source, list) else [source]
    if not sources:
        raise AssertionError("there is no file to check")
    report = check(
        *sources,
        devices=devices,
        include=include,
        allow_partial=allow_partial,
        exclude=exclude,
        require=require,
        alternatives=alternatives,
        require_native=require_native,
        built_for=built_for,
        baseline=baseline,
        write_baseline=write_baseline,
    )
    if not report.passed:
        raise AssertionError(f"not every device is covered\n\n{report}")
    return report
