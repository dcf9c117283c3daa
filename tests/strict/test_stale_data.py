"""Programs that were built with `pyoffload flags --for strict`."""

import re
import subprocess

import pytest

from tests.openmp.running import run
from tests.strict.conftest import PROGRAMS
from tests.support import compilers
from tests.support.manual import blocks
from tests.support.tools import require_library

# By scene: the kind, the variable, a part of the message and a part of the remedy.
BUGS = {
    "missing_update_to": ("stale_on_device", "in", "byte 56 ", "target update to(in[0:N])"),
    "stale_across_pages": ("stale_on_device", "bytes", "byte 4089 ", "update to(bytes[0:8192])"),
    "missing_update_from": ("stale_on_host", "out", "byte 24 ", "target update from(out[0:N])"),
    "initialised_after_mapping": ("stale_on_host", "out", "byte 40 ", "update from(out[0:N])"),
    "result_dropped": ("stale_on_host", "out", "not copied back", "map(tofrom: out[0:N])"),
    "changed_after_strided_update": ("stale_on_host", "out", "byte 8 ", "map(tofrom: out[0:N])"),
    "half_returned": ("stale_on_host", "out", "byte 7992 ", "exit data map(from: out[0:N])"),
    "written_to_a_file": ("stale_on_host", "out", "byte 76 ", "map(tofrom: out[0:N])"),
    "integers_never_copied": ("never_copied", "counts", "byte 0 ", "map(tofrom: counts)"),
    "input_only_allocated": ("never_copied", "in", "without a copy", "map(to: in[0:N])"),
    "one_byte_stale": ("stale_on_device", "text", "byte 6 ", "target update to(text[1:14])"),
    "member_stale": ("stale_on_device", "state.step", "byte 0 ", "target update to(state.step)"),
    "variable_stale": ("stale_on_device", "gain", "byte 0 ", "target update to(gain)"),
    "variable_set_at_start": ("stale_on_device", "gain", "first offload", "update to(gain)"),
    "other_device_stale": ("stale_on_device", "shared", "byte 0 ", "update to(shared[0:N])"),
    "host_write_lost": ("overwritten", "values", "byte 16 ", "target update to(values[0:N])"),
    "read_past_the_end": (
        "out_of_bounds",
        "text",
        "read byte 5 of text, and only bytes 0 to 4",
        "",
    ),
    "read_before_the_start": ("out_of_bounds", "values", "read byte 56 ", "widen the section"),
    "write_into_the_guard": ("out_of_bounds", "values", "wrote byte 4096 ", "widen the section"),
    "write_into_the_slack": ("out_of_bounds", "text", "wrote byte 5 ", "widen the section"),
    "read_before_taskwait": ("in_flight", "out", "may still be writing", "taskwait"),
    "write_during_update": ("in_flight", "in", "the host wrote", "taskwait"),
    "read_during_copy": ("in_flight", None, "the queued copy", "taskwait"),
    "address_reused": ("stale_on_device", "old", "was freed at", "map(delete: old[0:N])"),
}


def scenes_of(name):
    return re.findall(r"SCENE\((\w+)\)", (PROGRAMS / name).read_text())


def check_bugs(program, *scenes):
    outcome = program.play(*scenes)
    assert len(outcome.of("error")) == len(scenes), outcome.stderr
    errors = {error["line"]: error for error in outcome.of("error")}
    for scene in scenes:
        error = errors[program.line(f"{scene} reads")]
        kind, variable, message, remedy = BUGS[scene]
        assert (error["kind"], error["variable"]) == (kind, variable), scene
        if f"// {scene} writes" in program.source.read_text():
            assert error["written_at"]["line"] == program.line(f"{scene} writes")
        assert message in error["message"]
        assert remedy in error["remedy"]
        said = f":{error['line']}: {error['message']}\n{error['remedy']}\n"
        assert outcome.stderr.count(said) == 1
    assert (outcome.status, outcome.stdout.endswith("ended\n")) == (1, True)


def test_each_bug_is_reported_once_and_fails_the_run_at_its_end(build):
    check_bugs(build("bugs.c"), *(scene for scene in BUGS if scene != "variable_set_at_start"))


def test_a_write_before_the_first_construct_is_seen(build):
    check_bugs(build("bugs.c"), "variable_set_at_start")


@pytest.mark.parametrize(("flag", "version"), [("-O0", 22), ("-O3", 19)])
def test_other_builds_are_checked_alike(build, flag, version):
    program = build("bugs.c", flag, version=version)
    check_bugs(program, "missing_update_to", "integers_never_copied", "read_before_taskwait")


def test_a_correct_program_hears_nothing(build):
    outcome = build("correct.cpp", "-O2").play(*scenes_of("correct.cpp"))
    assert (outcome.status, outcome.stderr, outcome.findings) == (0, "", [])


@pytest.mark.parametrize(
    ("scene", "kinds"),
    [
        ("shared_memory_probe", ["stale_on_host"]),
        ("halo_corner", ["never_copied"]),
        ("host_copy_freed_early", ["freed_while_mapped", "stale_on_device"]),
        ("long_allocation", ["too_long"]),
        ("working_copy", ["stale_on_host"]),
        ("no_copy_by_default", ["results_discarded", "stale_on_host"]),
        ("every_other_sent", ["stale_on_device"]),
        ("every_other_fetched", ["stale_on_host"]),
    ],
)
def test_a_check_that_can_be_wrong_is_a_warning(build, scene, kinds):
    outcome = build("doubtful.c").play(scene)
    assert (outcome.status, outcome.of("error")) == (0, [])
    assert [finding["kind"] for finding in outcome.of("warning")] == kinds


def test_a_warning_does_not_hide_a_later_error_on_its_line(build):
    outcome = build("doubtful.c").play("warned_then_wrong")
    reads = [finding for finding in outcome.findings if finding["kind"] == "stale_on_host"]
    assert [finding["severity"] for finding in reads] == ["warning", "error"]
    assert outcome.status == 1


def test_the_program_runs_without_pyoffload_and_on_an_ordinary_device(build):
    program = build("correct.cpp", "-O2").executable
    assert b"pyoffload" not in subprocess.check_output(["ldd", program])
    environment = compilers.llvm_environment(22)
    alone = subprocess.run([program, "atomics_and_classes"], env=environment, capture_output=True)
    assert (alone.returncode, alone.stdout) == (0, b"ended\n")
    ordinary = run(build("bugs.c").executable, "result_dropped")
    assert (ordinary.returncode, ordinary.stderr) == (0, "")


def test_what_mpi_receives_is_the_hosts_newest_value(build):
    require_library("libmpi.so.40")
    program = build("messages.c", "-l:libmpi.so.40")
    alone = {"OMPI_MCA_btl": "self", "OMPI_MCA_ess_singleton_isolated": "1"}
    outcome = program.play("halo_received", env=alone)
    assert (outcome.status, outcome.stdout, outcome.findings) == (0, "1\n" * 4 + "ended\n", [])
    (finding,) = program.play("halo_forgotten", env=alone).of("error")
    assert finding["kind"] == "stale_on_host"


def test_the_text_report_starts_with_the_bugs(build):
    program = build("bugs.c")
    said = program.play("missing_update_to", options=["--strict", "--report"]).stderr
    row = rf"bugs.c:{program.line('missing_update_to reads')} +error +stale on device +in\n"
    assert re.search(rf"pyoffload report\n\nMapping bugs\n.*\n.*{row}", said)


def test_a_script_cannot_swallow_the_failure(build):
    script = f"{build('bugs.c').executable} result_dropped; true"
    done = run("sh", "-c", script, options=["--strict"])
    assert done.returncode == 1
    assert done.stderr.endswith("the run fails for the mapping errors that are reported above\n")


def test_the_manuals_example(build, tmp_path):
    page = "docs/strict-devices.md"
    (source := tmp_path / "heat.c").write_text(blocks(page, "c")[0])
    done = run(build(source).executable, options=["--strict"])
    (console,) = (block for block in blocks(page, "console") if "heat.c" in block)
    said = re.sub(r"\S*/(?=heat\.c)", "", done.stderr)
    assert console.endswith(said)
    assert done.returncode == 1
