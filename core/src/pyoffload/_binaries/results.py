"""The answers of `check`, and their table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pyoffload._images.records import Image
from pyoffload._text import counted, printable, table

Coverage = Literal["all", "some", "none", "depends"]

_KERNELS_SHOWN = 8
_NAME_WIDTH = 90


class CheckResult(NamedTuple):
    """How one binary fares on one device."""

    path: str
    device: str
    """The spec as it was given."""
    arch: str
    verdict: Coverage
    units: int
    """How many units hold code from the device's vendor."""
    chosen: tuple[Image, ...]
    """The image taken, for each unit that has one."""
    why_chosen: tuple[str, ...]
    problems: tuple[str, ...]
    """Why the verdict is not ``all``, with remedies."""
    reasons: tuple[str, ...]
    """The problems, and then why each other image is left."""
    missing_kernels: tuple[str, ...] = ()
    """What a verdict of ``some`` leaves out."""
    oldest_driver: str = ""


class CheckReport:
    """Binaries against devices. It is true if the check passed, and prints as a table."""

    def __init__(
        self, devices: Iterable[str], results: Iterable[CheckResult], *, allow_partial: bool
    ) -> None:
        self.devices = tuple(devices)
        self.results = tuple(results)
        self._allow_partial = allow_partial
        passing = ("all", "some") if allow_partial else ("all",)
        self.passed = bool(self.results) and all(r.verdict in passing for r in self.results)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return render(self, verbose=False)

    def __repr__(self) -> str:
        verdicts = Counter(result.verdict for result in self.results)
        return f"<CheckReport: {', '.join(f'{n} {name}' for name, n in verdicts.items())}>"


def render(report: CheckReport, *, verbose: bool) -> str:
    devices = report.devices
    rows: dict[tuple[str, int], dict[str, str]] = {}
    repeats: Counter[tuple[str, str]] = Counter()  # An archive can hold one name twice.
    for result in report.results:
        repeats[result.path, result.device] += 1
        row = rows.setdefault((result.path, repeats[result.path, result.device]), {})
        row[result.device] = result.verdict
    cells = ([path, *(row.get(d, "-") for d in devices)] for (path, _), row in rows.items())
    details = (line for result in report.results for line in _details(result, verbose))
    lines = [table(["file", *devices], cells), "", *map(printable, details)]
    if report._allow_partial and len(rows) > 1 and any(r.verdict == "none" for r in report.results):
        lines += ["", "A verdict of none never passes. --include selects the members to check."]
    return "\n".join(lines)


def _details(result: CheckResult, verbose: bool) -> Iterator[str]:
    summary = [f"{result.path} on {result.device}: {result.verdict}"]
    if result.units > 1 and result.chosen:
        summary.append(f"{len(result.chosen)} of {result.units} units take an image")
    if result.oldest_driver:
        summary.append(f"oldest driver {result.oldest_driver}")
    yield "; ".join(summary)
    yield from (f"  takes {reason}" for reason in result.why_chosen)
    yield from (f"  {reason}" for reason in (result.reasons if verbose else result.problems))
    if missing := result.missing_kernels:
        shown = missing if verbose else [_shortened(name) for name in missing[:_KERNELS_SHOWN]]
        yield f"  {counted(len(missing), 'kernel')} would be missing:"
        yield from (f"    {name}" for name in shown)
        if len(shown) < len(missing):
            yield f"    and {len(missing) - len(shown)} more"


def _shortened(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else f"{name[:_NAME_WIDTH]}..."
