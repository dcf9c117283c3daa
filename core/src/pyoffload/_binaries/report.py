"""The answer of `check`, and how it is laid out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyoffload._binaries.document import Block, Lines, Table, Title, as_text, at_most
from pyoffload._binaries.kernel_names import demangled, shortened
from pyoffload._binaries.results import CheckResult
from pyoffload._text import counted

# How much is shown without --verbose.
_ROWS, _FAILURES, _REASONS, _KERNELS, _NAMES, _PASSES = 16, 6, 3, 3, 3, 4


class Failure(NamedTuple):
    """One reason why the check failed."""

    path: str
    device: str
    """A spec, an image that the build list promises, or "" where it concerns no device."""
    summary: str
    details: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()


class Row(NamedTuple):
    package: str
    """Empty for a binary that the user named."""
    name: str
    path: str
    cells: dict[str, str]


class CheckReport:
    """Binaries against devices. It is true if the check passed, and prints as a table."""

    def __init__(
        self,
        devices: Iterable[str],
        results: Iterable[CheckResult],
        failures: Iterable[Failure],
        layout: Layout,
    ) -> None:
        self.devices = tuple(devices)
        self.results = tuple(results)
        self.failures = tuple(failures)
        self.passed = bool(layout.rows) and not self.failures and not layout.errors
        self._layout = layout

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return as_text(self._layout.blocks(self, verbose=False))

    def __repr__(self) -> str:
        verdicts = Counter(result.verdict for result in self.results)
        return f"<CheckReport: {', '.join(f'{n} {name}' for name, n in verdicts.items())}>"


class Layout:
    """What a report shows beside its results and failures."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.rows: list[Row] = []
        self.drivers: dict[str, str] = {}
        """The oldest driver that each device can have."""
        self.notes: list[str] = []
        self.ways_out: list[str] = []
        self.errors = 0
        """How many inputs or members could not be read."""
        self.accepted = 0
        """How many gaps the baseline accepted."""

    def blocks(self, report: CheckReport, *, verbose: bool) -> list[Block]:
        names = self._names()
        return [
            *self._tables(report, verbose),
            Lines(list(_failures(report.failures, names, verbose))),
            Lines(list(_passes(report, self.drivers, names, verbose))),
            Lines([f"note: {note}" for note in self.notes]),
            Lines(self.ways_out),
            Title(self._last_line(report)),
        ]

    def _names(self) -> dict[str, str]:
        """Call a member by its own name, unless another package has one of that name."""
        repeats = Counter(name for name, _ in {(row.name, row.package) for row in self.rows})
        return {row.path: row.name if repeats[row.name] == 1 else row.path for row in self.rows}

    def _tables(self, report: CheckReport, verbose: bool) -> Iterator[Table]:
        failing = {failure.path for failure in report.failures}
        rows = sorted(self.rows, key=lambda row: row.path not in failing)
        shown = rows if verbose or len(rows) <= _ROWS + 1 else rows[:_ROWS]
        packages: dict[str, list[list[str]]] = {}
        for row in shown:
            cells = (row.cells.get(column, "-") for column in self.columns)
            packages.setdefault(row.package, []).append([row.name, *cells])
        for number, (package, table) in enumerate(packages.items(), 1):
            if number == len(packages) and (rest := rows[len(shown) :]):
                failed = sum(row.path in failing or "none" in row.cells.values() for row in rest)
                which = f"{failed} of them failing" if failed else "all passing"
                table.append([f"and {len(rest)} more, {which}", *("" for _ in self.columns)])
            yield Table([package or "file", *self.columns], table)

    def _last_line(self, report: CheckReport) -> str:
        binaries = _binaries(len(self.rows))
        if report.passed:
            scope = [
                f"on {counted(len(report.devices), 'device')}" if report.devices else "",
                "as the build list says" if len(self.columns) > len(report.devices) else "",
            ]
            accepted = f", with {counted(self.accepted, 'gap')} accepted" if self.accepted else ""
            return f"PASS: {binaries} {' and '.join(filter(None, scope))}{accepted}"
        causes = [
            f"{counted(len(report.failures), 'failure')} in {binaries}" if report.failures else "",
            f"{counted(self.errors, 'file')} could not be read" if self.errors else "",
        ]
        return f"FAIL: {', and '.join(filter(None, causes)) or 'there was nothing to check'}"


def blocks_of(report: CheckReport, *, verbose: bool) -> list[Block]:
    return report._layout.blocks(report, verbose=verbose)  # noqa: SLF001


def notes_of(report: CheckReport) -> list[str]:
    return report._layout.notes  # noqa: SLF001


def kernel_lines(kernels: Iterable[str], limit: int | None) -> list[str]:
    """Return kernels' names for people: in full, or the first `limit` and cut to one line each."""
    names = list(kernels)
    if limit is None:
        return list(map(demangled, names))
    return at_most([*map(shortened, names[: limit + 1]), *names[limit + 1 :]], limit)


def _binaries(count: int) -> str:
    return "1 binary" if count == 1 else f"{count} binaries"


def _failures(failures: Sequence[Failure], names: dict[str, str], verbose: bool) -> Iterator[str]:
    alike: dict[tuple[str, str, tuple[str, ...]], list[Failure]] = {}
    for failure in failures:
        alike.setdefault((failure.device, failure.summary, failure.details), []).append(failure)
    groups = list(alike.items())
    shown = groups if verbose else groups[:_FAILURES]
    for (device, summary, details), group in shown:
        paths = dict.fromkeys(names.get(failure.path, failure.path) for failure in group)
        subject = ", ".join(at_most(list(paths), None if verbose else _NAMES))
        yield ": ".join(filter(None, (f"{subject} on {device}" if device else subject, summary)))
        yield from (f"  {line}" for line in at_most(details, None if verbose else _REASONS))
        if kernels := sorted({kernel for failure in group for kernel in failure.kernels}):
            yield f"  {counted(len(kernels), 'kernel')} would be missing:"
            yield from (f"    {n}" for n in kernel_lines(kernels, None if verbose else _KERNELS))
    if rest := sum(len(group) for _, group in groups[len(shown) :]):
        yield f"and {rest} more; --verbose shows every failure"


def _passes(
    report: CheckReport, oldest: dict[str, str], names: dict[str, str], verbose: bool
) -> Iterator[str]:
    """Say what each device takes, or only which driver it needs if that would be long."""
    failing = {(failure.path, failure.device) for failure in report.failures}
    if not verbose and len(report.results) > _PASSES:
        drivers: dict[str, list[str]] = {}
        for device in report.devices:
            drivers.setdefault(oldest.get(device, ""), []).append(device)
        yield from (f"oldest driver on {', '.join(ds)}: {d}" for d, ds in drivers.items() if d)
        return
    for result in report.results:
        if verbose or (result.path, result.device) not in failing:
            summary = [f"{names.get(result.path, result.path)} on {result.device}"]
            summary[0] += f": {result.verdict}"
            if result.units > 1 and result.chosen:
                summary.append(f"{len(result.chosen)} of {result.units} units take an image")
            if result.oldest_driver:
                summary.append(f"oldest driver {result.oldest_driver}")
            yield "; ".join(summary)
            takes = [f"takes {reason}" for reason in result.why_chosen]
            lines = [*takes, *result.reasons] if verbose else at_most(takes, _REASONS)
            yield from (f"  {line}" for line in lines)
