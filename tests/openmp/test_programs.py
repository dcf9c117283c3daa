"""The same binaries give the same results on LLVM's runtime and on ours."""

import re
import subprocess

import pytest

from tests.openmp.catalogue import programs
from tests.openmp.running import run
from tests.support import compilers
from tests.tools.watching import slices

BUILDS = [
    pytest.param(program, version, id=f"{program.name}-clang{version}")
    for program in programs()
    for version in compilers.CLANG_VERSIONS
    if program.builds_with(version)
]
# Clang 19 differs in how it attaches pointers and lists variables, which strict devices examine.
STRICT_BUILDS = [
    build
    for build in BUILDS
    if build.id.endswith("clang22") or build.id.startswith(("pointer_attachment", "declare_target"))
]
REPORT = {"REPORT_RUNTIME": "1"}
# To show what was copied and what was not, the programs lose writes and update absent data.
ON_PURPOSE = re.compile(
    r"pyoffload: warning: \S+ (the copy back overwrote|the update of|a kernel ch)"
)
OURS = "runtime: libpyoffload-openmp.so\n"


@pytest.fixture
def executable(program, version):
    return compilers.cached_build(program.source, version, program.flags)


def run_here(executable, program, *options, **variables):
    environment = {**REPORT, "OMP_TARGET_OFFLOAD": "mandatory", **variables}
    done = run(executable, options=options, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line[3:] for line in done.stdout.splitlines() if line[:3] == "ok "] == program.cases
    return done


@pytest.mark.parametrize(("program", "version"), BUILDS)
def test_program_agrees_with_llvm(executable, program, version):
    ours = run_here(executable, program)
    assert ours.stderr == OURS
    if program.llvm_runs_away:
        return

    environment = {**compilers.llvm_environment(version), **REPORT}
    theirs = subprocess.run(
        [executable], env=environment, capture_output=True, text=True, timeout=120
    )
    if version in program.llvm_fails:
        assert theirs.returncode != 0, f"LLVM has been fixed: {program.llvm_fails_reason}"
    else:
        assert theirs.stderr == f"runtime: libomptarget.so.{version}.1\n"
        assert (theirs.returncode, theirs.stdout) == (0, ours.stdout)


@pytest.mark.parametrize(("program", "version"), STRICT_BUILDS)
def test_program_passes_on_strict_devices(executable, program, version):
    *notes, runtime = run_here(executable, program, "--strict").stderr.splitlines(keepends=True)
    assert runtime == OURS
    if "unified-shared-memory" in program.needs:
        (note,) = notes
        assert note.startswith("pyoffload: note: ")
        assert "requires unified_shared_memory" in note
    else:
        assert [note for note in notes if not ON_PURPOSE.match(note)] == []


@pytest.mark.parametrize(
    "program",
    [p for p in programs() if p.name in ("firstprivate", "mappers", "strided_updates", "structs")],
    ids=lambda program: program.name,
)
def test_a_trace_is_the_same_with_and_without_the_engines_journal(program, tmp_path):
    """A report must hear of each step as it happens, so beside it nothing comes in bulk."""
    executable, traces = compilers.cached_build(program.source, 22, program.flags), []
    for name, options in ("bulk", []), ("single", ["--report-json", tmp_path / "report.json"]):
        run_here(executable, program, "--trace", tmp_path / name, *options)
        found = slices(tmp_path / name)
        assert [each["ts"] for each in found] == sorted(each["ts"] for each in found)
        traces.append([(each["depth"], each["name"], each["args"].get("bytes")) for each in found])
    assert traces[0] == traces[1]
