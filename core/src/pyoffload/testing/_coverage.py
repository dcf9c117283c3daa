"""An assertion that a binary has code for a list of devices."""

from __future__ import annotations

from collections.abc import Iterable

from pyoffload._binaries.checking import check
from pyoffload._binaries.reading import Source
from pyoffload._binaries.results import CheckReport


def assert_covers(
    source: Source | list[Source],
    devices: str | Iterable[str],
    *,
    include: str | Iterable[str] = (),
    allow_partial: bool = False,
) -> CheckReport:
    """Fail with the table of `pyoffload check` unless the check passes. A list is of files."""
    __tracebackhide__ = True
    sources = source if isinstance(source, list) else [source]
    if not sources:
        raise AssertionError("there is no file to check")
    report = check(*sources, devices=devices, include=include, allow_partial=allow_partial)
    if not report.passed:
        raise AssertionError(f"not every device is covered\n\n{report}")
    return report
