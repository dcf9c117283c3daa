"""Fortran through flang 22, built with the line that `pyoffload flags` prints."""

import functools
import json
import re
import shlex
import tempfile
from pathlib import Path

import pytest

from pyoffload._observers.spelling import FORTRAN
from tests.compilers.toolchains import SOURCES
from tests.openmp.running import fatal_message, run
from tests.support import compilers, nvidia, tools
from tests.support.cli import pyoffload as command
from tests.support.processes import execute, python, quiet_output
from tests.support.sources import SHARED, line_of

ARRAYS = SOURCES / "arrays.f90"
# More threads than a small machine has cores, so that the shares of a loop are uneven.
THREADS = {"OMP_NUM_THREADS": "3", "KMP_TEAMS_THREAD_LIMIT": "8", "OMP_TARGET_OFFLOAD": "mandatory"}
RESULTS = """\
resident 1200 10800
derived 560 F
reductions 501501 5000150001
nested 1 1
threads 3 2
teams {teams}
barrier 101
"""


@functools.cache
def build(source, *flags):
    flang = tools.require("flang-22")
    line = shlex.split(quiet_output(command("flags", "--compiler", flang)))
    modules = tools.ROOT / "build" / "fortran-modules"
    modules.mkdir(parents=True, exist_ok=True)
    return nvidia.cached(flang, "-O1", *line, "-module-dir", modules, *flags, source)


@pytest.mark.parametrize("mode", ["--no-strict", "--strict"])
def test_loops_run_on_every_thread(mode):
    assert quiet_output(run(build(ARRAYS), options=[mode], env=THREADS)) == RESULTS.format(teams=3)


def test_the_same_binary_runs_on_llvms_runtime_as_one_team():
    done = execute(build(ARRAYS), env=compilers.llvm_environment(22) | THREADS)
    assert quiet_output(done) == RESULTS.format(teams=1)


def test_a_short_section_gets_advice_in_fortran():
    message = fatal_message(run(build(ARRAYS), "short", options=["--strict"]))
    assert f"arrays.f90:{line_of(ARRAYS, '<- short')}: in the target region" in message
    assert "byte 4000 of heat, and only bytes 0 to 3999 are mapped" in message
    assert "map(heat(<first>:<last>))" in message
    assert "for file and variable names" not in message


def test_a_failed_data_construct_names_its_variable_and_line():
    message = fatal_message(run(build(ARRAYS, "-g"), "absent"))
    assert f"arrays.f90:{line_of(ARRAYS, '<- absent')}: in the target update: rate(2:3)" in message


def test_without_debug_information_a_data_construct_has_only_its_file():
    done = run(build(ARRAYS), "thrifty", options=["--report"], env={"LIBOMPTARGET_INFO": "1"})
    assert f"{ARRAYS} with " in done.stderr
    assert not re.search(r"f90:(0|None)", done.stderr)
    message = fatal_message(run(build(ARRAYS), "absent"))
    assert "arrays.f90: in the target update (build with -g for its line): rate(2:3)" in message


def report_of(scene):
    with tempfile.NamedTemporaryFile("r") as file:
        assert run(build(ARRAYS), scene, options=["--report-json", file.name]).returncode == 0
        return json.loads(Path(file.name).read_text())


def test_the_report_keeps_variables_apart():
    report = report_of("wasteful")
    (region,) = report["regions"]
    assert (region["file"], region["line"]) == (str(ARRAYS), line_of(ARRAYS, "<- wasteful"))
    resent = {w["variable"]: w["count"] for w in report["waste"] if w["kind"] == "sent_again"}
    assert resent == {"rate": 3, "u": 3, "heat": 3}


def test_arrays_that_no_clause_names_are_kept_apart_by_their_addresses():
    resent = [w["variable"] for w in report_of("implicit")["waste"] if w["kind"] == "sent_again"]
    assert len({name for name in resent if name.startswith("<0x")}) == 2


def test_the_descriptors_that_flang_always_sends_are_no_waste():
    assert report_of("thrifty")["waste"] == []


def test_a_library_has_teams_and_kernels_by_their_names():
    script = """
        import sys, numpy as np, pyoffload, pyoffload.openmp
        teams = np.zeros(7, np.int32)
        with pyoffload.openmp.load(sys.argv[1]) as library:
            for wanted in 3, 0:
                library.deal(teams, 7, wanted)
                print(*teams, sep="")
        values = np.arange(4, dtype=np.int32)
        kernel = pyoffload.Runtime().load(sys.argv[1]).kernel("twice")
        with kernel.device.map(tofrom=[values]):
            kernel.launch(values)
        print(*values, sep="")
    """
    done = python(script, build(SOURCES / "library.f90", *SHARED), env=THREADS)
    assert quiet_output(done) == "0001122\n0000000\n0223\n"


@pytest.mark.parametrize(
    ("expression", "variable"),
    [("x", "x"), ("x(1:n)", "x"), ("f(2)%v(:,1:size(w))", "f(2)%v"), ("x(i)", "x(i)"), ("", "")],
)
def test_a_section_is_dropped_from_a_name(expression, variable):
    assert FORTRAN.variable(expression) == variable
