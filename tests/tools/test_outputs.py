"""A trace or a report is never lost to another run, and a full disk costs no more than the file."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from pyoffload.errors import OffloadWarning
from pyoffload.tools import Report, Trace
from tests.openmp.running import SCENES, run
from tests.support import compilers
from tests.support.cli import PYOFFLOAD
from tests.support.processes import quiet_output
from tests.tools.watching import slices

OUTPUTS = ["--trace", "trace.json", "--report-json", "report.json"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def guest():
    return compilers.cached_build(SCENES / "guest.c", 22)


def contents():
    return {name: Path(name).read_bytes() for name in os.listdir()}


@pytest.mark.parametrize("command", [["./mistyped"], ["env", "./mistyped"], ["./script"], ["true"]])
def test_a_run_that_writes_nothing_removes_nothing(command):
    for name in ("trace.json", "trace.rank1.json"):
        Trace(name).close()
    Report("report.json", quiet=True).close()
    Path("script").write_text("#!/nonexistent\n")
    os.chmod("script", 0o755)
    before = contents()
    assert run(*command, options=OUTPUTS).stderr
    assert contents() == before


def test_a_second_run_writes_beside_a_live_one(guest):
    command = [*PYOFFLOAD, "run", *OUTPUTS, "--", guest, "await_input"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        second = run(guest, "close_and_leave", options=OUTPUTS)
        first.communicate()
    assert "trace.json is still being written" in second.stderr
    counts = [sum(s["cat"] == "kernel" for s in slices(p)) for p in sorted(Path().glob("trace*"))]
    assert counts == [2, 1]
    reports = [json.loads(path.read_text()) for path in sorted(Path().glob("report*"))]
    assert [report["regions"][0]["calls"] for report in reports] == [2, 1]


@pytest.mark.parametrize("tool", [Trace, lambda path: Report(path, quiet=True)])
def test_a_second_tool_writes_beside_a_live_one(tool):
    first = tool("out.json")
    with pytest.warns(OffloadWarning, match="still being written"):
        second = tool("out.json")
    first.close(), second.close()
    assert sorted(map(os.path.abspath, os.listdir())) == [first.path, second.path]
    assert all(json.loads(text) for text in contents().values())


def test_ranks_that_start_together_replace_a_larger_runs_files(guest):
    for rank in range(6):
        Trace(f"trace.rank{rank}.json").close()
    script = "for rank in 0 1 2; do PMI_RANK=$rank $0 close_and_leave & done; wait"
    quiet_output(run("sh", "-c", script, guest, options=OUTPUTS[:2]))
    assert sorted(os.listdir()) == [f"trace.rank{rank}.json" for rank in range(3)]
    assert all(map(slices, os.listdir()))


def test_a_disk_that_fills_leaves_a_whole_trace_and_a_running_program(guest):
    done = run("sh", "-c", "trap '' XFSZ; $0 fill_the_disk", guest, options=OUTPUTS[:2])
    assert (done.returncode, done.stdout) == (0, "device\n")
    (line,) = done.stderr.splitlines()
    assert "trace.json: File too large; make room" in line
    assert slices("trace.json")


def test_a_disk_that_is_full_from_the_start_is_named(guest):
    environment = {"OMP_TARGET_OFFLOAD": "disabled", "PYTHONDONTWRITEBYTECODE": "1"}
    done = run(guest, "start_on_a_full_disk", options=OUTPUTS, env=environment)
    assert (done.returncode, done.stdout) == (0, "host\n")
    trace, report = done.stderr.splitlines()
    assert "this run has no trace: cannot write" in trace
    assert "report.json: File too large; make room" in report


def test_a_full_stream_is_named(guest):
    done = run(guest, "close_and_leave", options=["--report", "--report-json", "/dev/full"])
    assert (done.returncode, done.stdout) == (0, "device\n")
    assert "cannot write /dev/full: No space left on device" in done.stderr
    assert "scenes.h" in done.stderr  # The printed report is not lost with it.
