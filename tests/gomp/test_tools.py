"""--strict, --time-limit, --trace and --report, with lines and names."""

import json
import re

import pytest

from tests.gomp.building import build, place
from tests.openmp.running import fatal_message, run

STRICT = ["--strict"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_one_element_too_many_is_caught_between_two_arrays(level):
    message = fatal_message(run(build("openacc.c", level), "short_section", options=STRICT))
    assert f"{place('openacc.c', '// too short')}: in the compute region" in message
    assert place("openacc.c", "// overruns") in message
    assert "byte 1024 of first" in message and "copy(first[0:<length>])" in message


def test_a_fault_without_debug_information_names_the_function():
    program = build("openacc.c", "-DFOLDED", debug="-g0")
    message = fatal_message(run(program, "short_section", options=STRICT))
    assert "in the compute region of write_past (build with -g" in message


def test_a_queued_fault_names_its_own_construct():
    done = run(build("openacc.c"), "short_section_on_a_queue", options=STRICT)
    message = fatal_message(done)
    assert f"{place('openacc.c', '// queued and too short')}: in the compute region" in message
    assert "byte 1024 of values" in message and "copy(values[0:<length>])" in message


def test_a_shallow_copy_is_explained():
    message = fatal_message(run(build("openacc.c"), "shallow_copy", options=STRICT))
    assert "vector is mapped, but vector.values still points to host memory" in message


def test_a_pointer_that_gcc_does_not_translate_is_explained():
    message = fatal_message(run(build("openacc.c"), "unnamed_pointer", options=STRICT))
    assert "values is mapped, but this is its host address" in message
    assert "present(p[0:<length>])" in message


@pytest.mark.parametrize("options", [(), STRICT])
def test_an_error_of_libgomps_gets_its_line(options):
    done = run(build("openacc.c"), "absent", options=options)
    assert done.returncode == 1 and "libgomp: present clause" in done.stderr
    assert f"{place('openacc.c', '// is absent')}: in the directive" in done.stderr
    address = re.search(r"libgomp: present clause.*?(0x\w+)", done.stderr)[1]
    assert re.search(rf"ended here, where \w+ is at {address}\n", done.stderr)


def test_a_missing_wait_without_debug_information_names_the_function():
    program = build("queues.c", "-fno-inline", debug="-g0")
    done = run(program, "changed_before_sent", "never_waited", options=STRICT)
    assert "of changed_before_sent (build with -g" in done.stderr
    assert "of fill (build with -g" in done.stderr


def test_advice_is_in_the_programs_own_language():
    message = fatal_message(run(build("openmp.c"), "short_section", options=STRICT))
    assert place("openmp.c", "// overruns") in message and "map(values[0:<length>])" in message
    message = fatal_message(run(build("solver.f90"), "longer", options=STRICT))
    assert place("solver.f90", "! overruns") in message and "copy(other(<first>:<last>))" in message


def test_the_time_limit_stops_a_region():
    options = [*STRICT, "--time-limit", "0.3"]
    message = fatal_message(run(build("openacc.c"), "endless", options=options))
    assert "passed its time limit of 0.3 s" in message and place("openacc.c", "// spins") in message


def report_of(folder, *command, options=(), **more):
    done = run(*command, options=[*options, "--report-json", folder / "report.json"], **more)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "report.json").read_text())


def where(row):
    return f"{row['file'].rpartition('/')[2]}:{row['line']}"


def test_the_report_has_lines_names_and_waste(tmp_path, anywhere):
    report = report_of(tmp_path, build("openacc.c"), "wasteful", **anywhere)
    (region,) = (row for row in report["regions"] if row["kind"] == "target")
    assert (where(region), region["calls"]) == (place("openacc.c", "// wastes"), 3)
    assert region["kernel"].startswith("wasteful._omp_fn") and region["device"]["index"] == 0
    moved = {row["variable"]: (row["to_device"], row["to_host"]) for row in report["variables"]}
    three, none = {"count": 3, "bytes": 3 * 2048}, {"count": 0, "bytes": 0}
    assert (moved["input"], moved["output"]) == ((three, three), (none, three))
    advice = {(row["kind"], row["variable"]): row["clause"] for row in report["waste"]}
    assert advice["copied_back_unchanged", "input"] == "copyin(input)"
    assert advice["sent_again", "input"] == "acc data copyin(input)"
    assert ("copied_back_unchanged", "output") not in advice
    (left,) = report["left_mapped"]
    assert (where(left), left["variable"]) == (place("openacc.c", "// left"), "kept.values")


def test_a_fortran_routine_has_its_callers_line(tmp_path):
    report = report_of(tmp_path, build("solver.f90"))
    assert place("solver.f90", "! returns") in map(where, report["regions"])
    assert {"field", "other", "weight"} <= {row["variable"] for row in report["variables"]}


def test_the_report_says_when_a_region_stayed_on_the_host(tmp_path):
    report = report_of(tmp_path, build("openacc.c"), "separate_memory")
    fallbacks = [row["fallback"] for row in report["regions"] if row["device"] is None]
    assert fallbacks == ["the program chose the host"]


def test_each_queue_has_a_track_in_the_trace(tmp_path):
    done = run(build("queues.c"), "waits_order_queues", options=["--trace", tmp_path / "t.json"])
    assert done.returncode == 0, done.stderr
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e.get("name") == "thread_name"}
    kernels = [e for e in events if e["ph"] == "B" and "._omp_fn." in e["name"]]
    queues = {names[e["tid"]] for e in kernels if names[e["tid"]].startswith("queue")}
    assert len(queues) == 3
    assert "queues.c:" in json.dumps(events)
