"""Holds listings to a policy: which gaps there are, which are excused, and what fails."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pyoffload._binaries import results
from pyoffload._binaries.baseline import Baseline, check_replaceable, new_gaps
from pyoffload._binaries.coverage import Coverage, newest
from pyoffload._binaries.document import at_most
from pyoffload._binaries.gaps import Gap, gaps_in_build, gaps_on_device
from pyoffload._binaries.inspection import Listing, idle_include_message, idle_includes
from pyoffload._binaries.parts import Part, key_of, parts_of
from pyoffload._binaries.policy import Policy
from pyoffload._binaries.report import CheckReport, Failure, Layout, Row
from pyoffload._binaries.results import CheckResult
from pyoffload._binaries.selection import build_remedy
from pyoffload._binaries.targets import Promise, Target
from pyoffload._images.file_names import names_a_library
from pyoffload._text import counted, natural_order
from pyoffload.errors import FormatError

Demand = Target | Promise
"""A column of the table: a device to run on, or an image that the build list promises."""

_NAMES_SHOWN = 3
_NOT_NEEDED = "not needed"


@dataclasses.dataclass
class _Finding:
    """One part against one demand."""

    part: Part
    column: str
    units: int
    gaps: list[Gap]
    """Those that nothing has excused yet."""
    coverage: Coverage | None = None
    excuse: str = ""
    rivalry: str = ""
    """The glob of the alternatives that it is one of."""


@dataclasses.dataclass
class _Package:
    listing: Listing
    findings: list[_Finding]

    @property
    def columns(self) -> set[str]:
        """The demands whose vendor it has kernels for."""
        return {finding.column for finding in self.findings}


class Gate:
    """One run of the check. Faults that unpacking brings out join the listings' errors."""

    def __init__(self, demands: Mapping[str, Demand], policy: Policy) -> None:
        self._demands = demands
        self._policy = policy
        self._baseline = Baseline()
        if policy.write_baseline is not None:
            check_replaceable(policy.write_baseline)
        elif policy.baseline:
            self._baseline = Baseline.read(policy.baseline)
        self._layout = Layout(list(demands))
        self._results: list[CheckResult] = []
        self._failures: list[Failure] = []

    def judge(self, listings: Sequence[Listing]) -> CheckReport:
        packages = [_Package(listing, list(self._findings(listing))) for listing in listings]
        self._layout.errors = sum(len(listing.errors) for listing in listings)
        if self._policy.write_baseline:
            self._write_baseline(self._policy.write_baseline, packages)
        self._apply_baseline(packages)
        for package in packages:
            self._apply_alternatives(package)
            self._record(package, self._expected_of(package, packages))
        self._check_globs(listings)
        self._check_lost_code(packages)
        self._note_lost_members(listings)
        self._name_ways_out(packages)
        devices = [name for name, demand in self._demands.items() if isinstance(demand, Target)]
        return CheckReport(devices, self._results, self._failures, self._layout)

    def _findings(self, listing: Listing) -> Iterator[_Finding]:
        for part in parts_of(listing):
            try:
                found = [self._finding(part, name) for name in self._demands]
            except FormatError as error:
                listing.errors.append(error)
            else:
                yield from (finding for finding in found if finding.units)

    def _finding(self, part: Part, column: str) -> _Finding:
        demand = self._demands[column]
        if isinstance(demand, Promise):
            return _Finding(part, column, *gaps_in_build(part, demand))
        coverage = Coverage(part, demand)
        gaps = list(gaps_on_device(coverage, self._policy)) if coverage.deciding else []
        return _Finding(part, column, len(coverage.deciding), gaps, coverage)

    def _label(self, column: str) -> str:
        """Return what a baseline calls a demand, which is the same for A100 and sm_80."""
        demand = self._demands[column]
        if isinstance(demand, Promise):
            return demand.name
        options = re.findall(r":\w+=[\w.]+", column.lower().replace(" ", ""))
        return demand.info.arch + "".join(o for o in options if o not in demand.info.arch)

    def _distinct(self, findings: Sequence[_Finding]) -> list[_Finding]:
        """Leave out the findings for a second name of the same device."""
        first = {self._label(column): column for column in reversed(list(self._demands))}
        return [finding for finding in findings if finding.column in first.values()]

    def _write_baseline(self, path: str, packages: Sequence[_Package]) -> None:
        for package in packages:
            self._apply_alternatives(package)
            findings = self._distinct(package.findings)
            self._baseline.add((f.part.key, self._label(f.column), f.gaps) for f in findings)
            for f in findings:
                if not (f.part.is_object or f.part.members[0].is_loose):
                    self._baseline.code.setdefault(f.part.key, set()).add(self._label(f.column))
        if self._layout.errors:
            self._layout.notes.append(f"{path} was not written, since not everything could be read")
        else:
            self._baseline.write(path)
            self._layout.notes.append(f"wrote {path}; commit it, and pass it to --baseline")

    def _apply_baseline(self, packages: Sequence[_Package]) -> None:
        unused = self._baseline.allowance()
        known = {member for member, _ in unused}
        for package in packages:
            allowances = {column: self._baseline.allowance() for column in package.columns}
            for finding in package.findings:
                # A binary that is checked alone is the baseline's, whatever it is called today.
                is_sole = len(packages) == len(known) == 1 and package.listing.is_bare
                key = min(known) if is_sole else finding.part.key, self._label(finding.column)
                if allowance := allowances[finding.column].get(key):
                    before = len(finding.gaps)
                    finding.gaps = new_gaps(finding.gaps, allowance)
                    unused[key] &= allowance
                    self._layout.accepted += before - len(finding.gaps)
                    if before and not finding.gaps:
                        finding.excuse = "accepted"
        labels = set(map(self._label, self._demands))
        if stale := sum(sum(left.values()) for (_, on), left in unused.items() if on in labels):
            self._layout.notes.append(
                f"the baseline accepts {counted(stale, 'gap')} that did not occur; "
                "--write-baseline drops them"
            )

    def _apply_alternatives(self, package: _Package) -> None:
        for glob in self._policy.alternatives:
            rivals = [f for f in package.findings if f.part.matches(glob, package.listing)]
            # One whose gaps are only accepted cannot make up for another's new ones.
            served = {f.column for f in rivals if not (f.gaps or f.excuse)}
            for finding in rivals:
                if finding.gaps and finding.column in served:
                    finding.gaps, finding.excuse = [], _NOT_NEEDED
            for finding in rivals:
                finding.rivalry = glob

    def _expected_of(self, package: _Package, packages: Sequence[_Package]) -> list[str]:
        """Return the demands that a package must have kernels for.

        That is all of them, unless each package is for one vendor and the others have the rest.
        """
        if package.listing.holds_packages:
            return [column for column in self._demands if column in package.columns]
        vendors = ({self._demands[column].plugin for column in p.columns} for p in packages)
        if not package.findings or any(len(plugins) > 1 for plugins in vendors):
            return list(self._demands)
        elsewhere = {column for p in packages for column in p.columns} - package.columns
        return [column for column in self._demands if column not in elsewhere]

    def _record(self, package: _Package, expected: Sequence[str]) -> None:
        listing = package.listing
        title = "" if listing.is_bare else listing.path
        rows: dict[int, Row] = {}
        found = []
        for finding in package.findings:
            path, coverage = finding.part.path, finding.coverage
            row = rows.setdefault(id(finding.part), Row(title, listing.name_of(path), path, {}))
            row.cells[finding.column] = _cell(finding)
            if coverage:
                found.append(results.result_of(coverage, finding.column))
            if finding.gaps:
                self._failures.append(_failure(finding))
        unserved = [column for column in expected if column not in package.columns]
        for column in () if listing.errors else unserved:
            rows = rows or {0: Row("", listing.path, listing.path, {})}
            for row in rows.values():
                row.cells[column] = "none"
            demand = self._demands[column]
            details: tuple[str, ...] = ("it has no kernel from that image's vendor",)
            if isinstance(demand, Target):
                found.append(results.nothing_for(listing, column, demand))
                details = found[-1].problems
            self._failures.append(Failure(listing.path, column, "none", details))
        if listing.is_bare:
            found.sort(key=lambda result: list(self._demands).index(result.device))
        self._results += found
        self._layout.rows += rows.values()
        self._note_drivers(package)
        self._check_required(package, expected)
        self._note_omissions(package)

    def _note_drivers(self, package: _Package) -> None:
        """Of alternatives, only the one that asks for the oldest driver has to load."""
        needs: dict[tuple[str, object], list[str]] = {}
        for f in package.findings:
            if f.coverage and f.coverage.taken and f.excuse != _NOT_NEEDED:
                group = f.column, f.rivalry or object()
                needs.setdefault(group, []).append(f.coverage.oldest_driver)
        drivers = self._layout.drivers
        for (column, _), rivals in needs.items():
            drivers[column] = newest([drivers.get(column, ""), min(rivals, key=natural_order)])

    def _check_required(self, package: _Package, expected: Sequence[str]) -> None:
        listing = package.listing
        if listing.holds_packages or listing.errors:
            return
        served = {(m.binary.path, f.column) for f in package.findings for m in f.part.members}
        for glob in self._policy.require:
            members = listing.matching(glob)
            if not members:
                summary = f"no binary matches {glob!r}, which --require names"
                self._failures.append(Failure(listing.path, "", summary))
            for path in (member.binary.path for member in members):
                if lacking := [column for column in expected if (path, column) not in served]:
                    summary = f"it has no kernel for {', '.join(lacking)}, and --require names it"
                    self._fail_member(listing, path, lacking, summary)

    def _check_lost_code(self, packages: Sequence[_Package]) -> None:
        """Fail a library that had kernels for a device when the baseline was written."""
        served = {(f.part.key, f.column) for package in packages for f in package.findings}
        for package in (p for p in packages if self._baseline.code and not p.listing.errors):
            with_code = {finding.part.key for finding in package.findings}
            for member in package.listing.members:
                key = key_of(member)
                had = [
                    c for c in self._demands if self._label(c) in self._baseline.code.get(key, ())
                ]
                if lost := [c for c in had if key not in with_code or (key, c) not in served]:
                    summary = f"it has no kernel for {', '.join(lost)}, and had in the baseline"
                    self._fail_member(package.listing, member.binary.path, lost, summary)

    def _note_lost_members(self, listings: Sequence[Listing]) -> None:
        """This is no failure, since one baseline may serve packages that are checked apart."""
        if any(listing.errors or listing.is_bare for listing in listings):
            return
        here = {key_of(member) for listing in listings for member in listing.members}
        if gone := sorted(self._baseline.code.keys() - here):
            self._layout.notes.append(
                f"{_listed(gone)}: in the baseline, but not in this input; "
                "--require names what must be there"
            )

    def _fail_member(self, listing: Listing, path: str, columns: list[str], summary: str) -> None:
        row = next((row for row in self._layout.rows if row.path == path), None)
        if row is None:
            row = Row("" if listing.is_bare else listing.path, listing.name_of(path), path, {})
            self._layout.rows.append(row)
        row.cells.update(dict.fromkeys(columns, "none"))
        self._failures.append(Failure(path, "", summary))

    def _check_globs(self, listings: Sequence[Listing]) -> None:
        if not all(listing.is_bare or listing.errors for listing in listings):
            said = {detail for failure in self._failures for detail in failure.details}
            messages = map(idle_include_message, idle_includes(listings, self._policy.include))
            self._failures += (Failure("", "", text) for text in messages if text not in said)
        for glob in self._policy.alternatives:
            if not any(listing.matching(glob) for listing in listings):
                self._layout.notes.append(f"--alternatives {glob!r} matches no binary")

    def _note_omissions(self, package: _Package) -> None:
        """Mention what only --require can turn into a failure."""
        listing, notes = package.listing, self._layout.notes
        if self._policy.require or self._policy.baseline or not package.findings:
            return
        paths = (member.binary.path for member in listing.members if not member.binary.units)
        if bare := [listing.name_of(path) for path in paths if names_a_library(path)]:
            notes.append(f"no device code in {_listed(bare)}; --require names what must have some")
        vendors: dict[str, set[object]] = {}
        for finding in package.findings:
            plugin = self._demands[finding.column].plugin
            vendors.setdefault(listing.name_of(finding.part.path), set()).add(plugin)
        most = max(map(len, vendors.values()))
        if fewer := [name for name, plugins in vendors.items() if len(plugins) < most]:
            notes.append(
                f"{_listed(fewer)}: code for fewer vendors than other members have; "
                "--require names what must have every vendor's"
            )
        notes[:] = dict.fromkeys(notes)

    def _name_ways_out(self, packages: Sequence[_Package]) -> None:
        failing = [(p, f) for p in packages for f in p.findings if f.gaps]
        if not failing:
            return
        ways = [
            ("--write-baseline FILE", "accepts these gaps; --baseline FILE fails only new ones")
        ]
        if any(not package.listing.is_bare for package, _ in failing):
            ways.append(("--alternatives GLOB", "names members of which one is enough"))
            ways.append(("--exclude GLOB", "leaves members out, and --include keeps only some"))
        lines = (f"  {option:<22} {effect}" for option, effect in ways)
        self._layout.ways_out += ["If this is intended:", *lines]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(at_most([name.rpartition("/")[2] for name in names], _NAMES_SHOWN))


def _cell(finding: _Finding) -> str:
    coverage = finding.coverage
    if coverage is None:
        whole = "none" if len(finding.gaps) == finding.units else "some" if finding.gaps else "all"
        return finding.excuse or whole
    marks = ", ".join(filter(None, ("JIT" if coverage.compiled else "", finding.excuse)))
    return f"{coverage.verdict} ({marks})" if marks else coverage.verdict


def _failure(finding: _Finding) -> Failure:
    gaps, coverage = finding.gaps, finding.coverage
    kinds = Counter(gap.kind for gap in gaps)
    units = counted(finding.units, "unit")
    if coverage is None:
        builds = Counter(gap.built_for for gap in gaps).most_common()
        lines = (f"{counted(count, 'unit')} with only {images}" for images, count in builds)
        summary = f"the build list promises it, and it is missing from {len(gaps)} of {units}"
        return Failure(finding.part.path, finding.column, summary, tuple(lines))
    texts: list[str] = [coverage.verdict]
    details = list(results.open_modes(coverage, finding.column))
    if kinds["no image"] and coverage.verdict == "some":
        new = " newly" if kinds["no image"] < len(coverage.failed) else ""
        texts.append(f"{kinds['no image']} of {units}{new} without an image")
    details += results.refusals(gap.choice for gap in gaps if gap.choice and not gap.choice.image)
    lacking = [gap.kernels[0] for gap in gaps if gap.kind == "missing kernel"]
    details += results.lacking_kernels(coverage, lacking)
    if kinds["jit"]:
        texts.append(f"{kinds['jit']} of {units} without native code")
        compiled = (gap.choice.image for gap in gaps if gap.choice and gap.choice.image)
        cause = (
            f"{results.names_of(compiled)}: the driver must compile it, against --require-native"
        )
        details.append("; ".join(filter(None, (cause, build_remedy(coverage.target.info)))))
    missing = (name for gap in gaps if gap.kind != "jit" for name in gap.kernels)
    kernels = tuple(sorted(set(missing))) if coverage.verdict == "some" else ()
    return Failure(finding.part.path, finding.column, "; ".join(texts), tuple(details), kernels)
