import fcntl
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from pyoffload.tools import Report, Trace
from tests.openmp.running import ABORTED, run
from tests.support import tools
from tests.support.cli import PYOFFLOAD
from tests.support.processes import quiet_output
from tests.support.sources import line_of
from tests.tools.watching import PROGRAMS, slices

SOURCE = PROGRAMS / "scenes.c"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report_of(*command, options=(), env=None):
    quiet_output(run(*command, options=[*options, "--report-json", "report.json"], env=env))
    with open("report.json") as file:
        return json.load(file)


@pytest.mark.parametrize("options", [(), ("--strict",)])
def test_ten_sends_are_told_by_name_and_line(scenes, options):
    done = run(scenes, "wasteful", options=["--report", *options])
    where = f"{SOURCE}:{line_of(SOURCE, '// the step')}"
    assert (done.returncode, done.stdout) == (0, "")
    assert f"field, weights at {where}: the same bytes sent again 18 times (" in done.stderr
    assert done.stderr.count("put `") == 1
    assert "put `target data map(to: weights) map(tofrom: field)` around all their" in done.stderr


@pytest.mark.parametrize("scene", ["frugal", "resetting"])
def test_nothing_is_told_once_there_is_a_data_region(scenes, scene):
    report = report_of(scenes, scene)
    assert report["waste"] == report["left_mapped"] == []
    assert report["variables"]


def test_leftovers_fallbacks_and_needless_copies_back(scenes):
    report = report_of(scenes, "careless")
    rows = {
        "left_mapped": ("scratch", "// never unmapped"),
        "waste": ("weights", "// maps both ways"),
    }
    for section, (variable, marker) in rows.items():
        (row,) = report[section]
        assert (row["variable"], row["line"]) == (variable, line_of(SOURCE, marker))
    assert report["waste"][0]["clause"] == "map(to: weights)"
    fallback = report["regions"][-1]
    assert (fallback["line"], fallback["device"]) == (line_of(SOURCE, "// on the host"), None)
    assert fallback["fallback"] == "the program chose the host"


def test_an_array_is_followed_from_one_name_to_another(scenes):
    (row,) = report_of(scenes, "renamed")["waste"]
    assert (row["kind"], row["variable"]) == ("sent_again", "in[0:N]")


def test_an_array_that_one_construct_names_twice_is_not_blamed_on_always(scenes):
    (row,) = report_of(scenes, "aliased")["waste"]
    assert row["remedy"].startswith("map it once")


def test_the_clause_that_drops_a_copy_back_suits_its_directive(scenes):
    clauses = {row["clause"] for row in report_of(scenes, "unchanged")["waste"]}
    assert clauses == {"map(release: weights)", "map(to: field)", "map(alloc: scratch)"}


def test_an_attached_pointer_does_not_make_its_struct_look_changed(scenes):
    rows = [row for row in report_of(scenes, "pointing")["waste"] if row["variable"] == "grid"]
    assert {row["kind"] for row in rows} == {"sent_again", "allocated_again"}
    assert {row["remedy"] for row in rows} == {
        "put `target data map(to: grid)` around all its uses"
    }


def test_disabled_offload_is_reported_as_a_fallback(scenes):
    environment = {"OMP_TARGET_OFFLOAD": "disabled"}
    report = report_of(scenes, "wasteful", options=["--trace", "trace.json"], env=environment)
    (region,) = report["regions"]
    assert (region["calls"], region["fallback"]) == (10, "OMP_TARGET_OFFLOAD is disabled")
    assert {each["process"] for each in slices("trace.json")} == {"host (regions that fell back)"}


def test_without_debug_information_it_says_what_it_can(build):
    program = build("scenes.c", "-fopenmp-version=51", "-g0")
    text = run(program, "wasteful", options=["--report"]).stderr
    assert f"> at line {line_of(SOURCE, '// the step')} of step: the same bytes sent again" in text
    assert "Build with -g" in text


def test_both_files_are_whole_after_a_fatal_error(scenes):
    done = run(scenes, "absent", options=["--trace", "trace.json", "--report-json", "report.json"])
    assert done.returncode == ABORTED
    failed = [each for each in slices("trace.json") if "error" in each["args"]]
    assert [each["name"] for each in failed] == [f"target scenes.c:{line_of(SOURCE, '// fails')}"]
    with open("report.json") as file:
        assert sum(region["failures"] for region in json.load(file)["regions"]) == 1


def test_the_trace_shows_the_kernel_that_was_killed(scenes):
    assert run(scenes, "killed", options=["--trace", "trace.json"]).returncode == -signal.SIGKILL
    region, kernel = (each for each in slices("trace.json") if each["end"] is None)
    assert region["name"] == f"target scenes.c:{line_of(SOURCE, '// is killed')}"
    assert kernel["cat"] == "kernel"


def test_the_trace_streams_and_is_whole_wherever_the_program_stops(scenes):
    command = [*PYOFFLOAD, "run", "--trace", "trace.json", "--", scenes, "endless"]
    with subprocess.Popen(command) as program:
        try:
            while not os.path.exists("trace.json") or os.path.getsize("trace.json") < 2000:
                assert program.poll() is None
                time.sleep(0.005)
            counts = []
            for _ in range(10):
                program.send_signal(signal.SIGSTOP)
                os.waitpid(program.pid, os.WUNTRACED)
                counts.append(len(slices("trace.json")))
                program.send_signal(signal.SIGCONT)
                size = os.path.getsize("trace.json")
                while os.path.getsize("trace.json") == size:
                    time.sleep(0.001)
        finally:
            program.kill()
    assert counts == sorted(counts)
    assert counts[0] < counts[-1]


@pytest.mark.parametrize("outermost", ["mpirun", "pyoffload"])
def test_each_mpi_rank_has_its_own_files(scenes, outermost):
    mpirun = [tools.require("mpirun"), "-n", "2"]
    ours = [*PYOFFLOAD, "run", "--trace", "trace.json", "--report-json", "report.json", "--"]
    environment = {
        **os.environ,
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    command = [*mpirun, *ours] if outermost == "mpirun" else [*ours, *mpirun]
    subprocess.run([*command, scenes, "wasteful"], env=environment, check=True, timeout=60)
    names = [f"{stem}.rank{rank}.json" for stem in ("report", "trace") for rank in (0, 1)]
    assert sorted(os.listdir()) == names
    assert slices("trace.rank1.json")[0]["process"].startswith("rank 1: device 0")


def test_programs_of_one_run_keep_apart_and_a_new_run_replaces_them(scenes):
    for name in ("trace.rank7.json", "trace.json.bak", "trace.old.json"):
        Trace(name).close()
    script = '"$0" wasteful; "$0" frugal'
    quiet_output(run("sh", "-c", script, scenes, options=["--trace", "trace.json"]))
    first, *others, second = sorted(os.listdir())
    assert (first, others) == ("trace.json", ["trace.json.bak", "trace.old.json"])
    assert slices(first)[0]["name"].startswith("target")
    assert slices(second)[0]["name"].startswith("enter data")
    quiet_output(run(scenes, "wasteful", options=["--trace", "trace.json"]))
    assert sorted(os.listdir()) == [first, *others]


def test_a_run_removes_only_what_pyoffload_wrote(scenes):
    theirs = {"out.rank0.json": '{"traceEvents": []}', "out.pid1.json": "", "out.pid2.json": "x"}
    for name, text in theirs.items():
        Path(name).write_text(text)
    Report("out.pid3.json", quiet=True).close()
    Trace("kept.json").close()
    os.symlink("kept.json", "out.pid4.json")
    os.mkdir("out.pid5.json")
    os.mkfifo("out.pid6.json")
    before = set(os.listdir())
    script = 'OMPI_COMM_WORLD_RANK=0 exec "$0" wasteful'
    quiet_output(run("sh", "-c", script, scenes, options=["--trace", "out.json"]))
    assert before - set(os.listdir()) == {"out.pid3.json"}
    assert {name: Path(name).read_text() for name in theirs} == theirs
    assert slices("kept.json") == []
    (written,) = set(os.listdir()) - before
    assert slices(written)


@pytest.mark.parametrize("options", [("--trace", "heat"), ("--report-json", "link")])
def test_another_programs_file_is_not_replaced(options):
    Path("heat").write_text("the program, named where FILE was forgotten")
    os.symlink("heat", "link")
    done = run("echo", "started", options=options)
    assert (done.returncode, done.stdout) == (2, "")
    assert "will not replace" in done.stderr
    assert Path("link").read_text().startswith("the program")


def test_an_empty_file_and_a_link_are_written_in_place(scenes):
    Path("private.json").touch(0o600)
    os.symlink("private.json", "report.json")
    assert report_of(scenes, "wasteful")["waste"]
    assert not report_of(scenes, "frugal")["waste"]
    assert sorted(os.listdir()) == ["private.json", "report.json"]
    assert os.stat("private.json").st_mode & 0o777 == 0o600


def test_an_empty_file_that_a_running_program_holds_is_left_to_it(scenes):
    with open("report.json", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        quiet_output(run(scenes, "frugal", options=["--report-json", "report.json"]))
    assert [os.path.getsize(name) > 0 for name in sorted(os.listdir())] == [False, True]


def test_the_json_can_go_to_standard_output(scenes):
    done = run(scenes, "wasteful", options=["--report-json", "/dev/stdout"])
    assert len(json.loads(quiet_output(done))["waste"]) == 4


@pytest.mark.parametrize(
    "options",
    [
        ("--trace", "absent/trace.json"),
        ("--trace", "/dev/stdout"),
        ("--trace", ""),
        ("--report-json", "."),
        ("--trace", "both.json", "--report-json", "./both.json"),
    ],
)
def test_a_bad_path_stops_the_run_before_it_starts(options):
    done = run("echo", "started", options=options)
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot write" in done.stderr


def test_with_no_tool_none_of_this_is_imported(scenes):
    done = run(scenes, "wasteful", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyoffload.openmp._constructs" in imported
    ours = {"tools", "_observers.dispatcher", "_observers.events", "openmp._ompt"}
    assert not imported & {f"pyoffload.{name}" for name in ours}
