"""Lists the OpenMP test programs.

A program may open with marks, one comment line each:

    // needs-clang: 22                 the oldest clang that compiles it correctly
    // flags: -fopenmp-version=45      extra compiler flags
    // needs: several-devices          what the machine must offer, from NEEDS
    // llvm-fails: 22 19: reason       the LLVM runtimes that get this correct program wrong
    // llvm-runs-away: reason          LLVM's runtime may never end it, so it is not tried there
"""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.compilers import CLANG_VERSIONS

PROGRAMS_DIR = Path(__file__).parent / "programs"
NEEDS = frozenset({"several-devices", "shared-allocations", "unified-shared-memory"})

_MARK = re.compile(r"^// ([a-z-]+): (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Program:
    source: Path
    oldest_clang: int
    flags: tuple[str, ...]
    needs: frozenset[str]
    llvm_fails: frozenset[int]
    llvm_fails_reason: str
    llvm_runs_away: bool

    @property
    def name(self):
        return self.source.stem

    @property
    def cases(self):
        return cases_of(self.source)

    def builds_with(self, version):
        return version >= self.oldest_clang


def programs():
    sources = [*PROGRAMS_DIR.glob("*.c"), *PROGRAMS_DIR.glob("*.cpp")]
    return [_read_program(source) for source in sorted(sources)]


def _read_program(source):
    marks = dict(_MARK.findall(source.read_text().partition("#include")[0]))
    versions, _, reason = marks.pop("llvm-fails", "").partition(": ")
    program = Program(
        source=source,
        oldest_clang=int(marks.pop("needs-clang", min(CLANG_VERSIONS))),
        flags=tuple(marks.pop("flags", "").split()),
        needs=frozenset(marks.pop("needs", "").split()),
        llvm_fails=frozenset(map(int, versions.split())),
        llvm_fails_reason=reason,
        llvm_runs_away=bool(marks.pop("llvm-runs-away", "")),
    )
    if unknown := {*marks, *(program.needs - NEEDS)}:
        raise ValueError(f"{source.name} has unknown marks: {', '.join(sorted(unknown))}")
    return program


def cases_of(source):
    """The named cases in running order; each prints `ok NAME` when it passes."""
    cases = re.findall(r"(?<!define )\bCASE\((\w+)\)", source.read_text())
    assert cases
    return cases
