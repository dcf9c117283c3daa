"""The trace of a compiled program, at awkward moments."""

import json
import signal
import textwrap
from pathlib import Path

import pytest

from tests.openmp.running import SCENES, run
from tests.openmp.test_changes import PRELUDE
from tests.support import compilers, tools
from tests.support.processes import python, quiet_output
from tests.support.sources import line_of
from tests.tools.watching import PROGRAMS, slices

TRACE = ("--trace", "trace.json")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_directives_that_do_the_same_keep_their_own_lines(scenes):
    quiet_output(run(scenes, "twins", options=TRACE))
    updates = [each for each in slices("trace.json") if each["name"].startswith("update")]
    lines = [line_of(PROGRAMS / "scenes.c", f"// the {n} twin") for n in ("first", "second")]
    assert [each["name"] for each in updates] == [f"update scenes.c:{n}" for n in lines] * 10


def test_a_kernel_that_is_killed_after_many_runs_is_on_disk(scenes):
    assert run(scenes, "killed_when_warm", options=TRACE).returncode == -signal.SIGKILL
    unfinished = [each["cat"] for each in slices("trace.json") if each["end"] is None]
    assert unfinished == ["region", "kernel"]


def test_a_mapping_that_outlives_its_region_is_released_at_exit(scenes):
    quiet_output(run(scenes, "adopting", options=TRACE))
    found = slices("trace.json")
    assert [sum(each["cat"] == kind for each in found) for kind in ("alloc", "delete")] == [10, 10]
    last = json.loads(Path("trace.json").read_text())["traceEvents"][-1]
    assert (last["name"], last["args"]) == ("finalize", {"mappings_left": 1})


def test_constructs_inside_a_kernel_are_written_in_order(scenes):
    quiet_output(run(scenes, "nesting", options=TRACE))
    regions = [each for each in slices("trace.json") if each["cat"] == "region"]
    assert [each["depth"] for each in regions] == [0] + [2] * 10


def test_a_signal_handler_may_exit_in_the_middle_of_a_write(scenes):
    done = run(scenes, "exiting", options=TRACE, timeout=20)
    assert done.returncode == signal.SIGXFSZ
    assert len([each for each in slices("trace.json") if each["cat"] == "region"]) == 10


ATTACHED = """
import resource, warnings
from os.path import getsize
from tests.tools.watching import slices

def kernels():
    return [each for each in slices("trace.json") if each["cat"] == "kernel"]

trace = library.runtime.attach(tools.Trace("trace.json"))
double(3)
"""

SCRIPTS = {
    "the trace is detached": """
        library.runtime.detach(trace)
        with open("other", "wb") as other:  # It gets the trace's descriptor.
            double(4)
        assert (len(kernels()), getsize("other"), values[0]) == (3, 0, 128)
    """,
    "the disk fills up": """
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            resource.setrlimit(resource.RLIMIT_FSIZE, (getsize("trace.json") + 100, limits[1]))
            double(2)
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        (warning,) = caught
        assert "File too large" in str(warning.message)
        assert (len(kernels()), values[0]) == (3, 32)
    """,
}


@pytest.mark.parametrize("change", SCRIPTS)
def test_a_change_from_python(change):
    library = compilers.cached_build(SCENES / "library.c", 22, ("-shared", "-fPIC", "-DSTEP=1"))
    script = PRELUDE + ATTACHED + textwrap.dedent(SCRIPTS[change])
    quiet_output(python(script, library, env={"PYTHONPATH": str(tools.ROOT)}))
