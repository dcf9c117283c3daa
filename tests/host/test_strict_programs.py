"""OpenMP programs with a mapping bug each, which LLVM's runtime lets through."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.host.support import skip_under_asan
from tests.support import cli, compilers
from tests.support.sources import line_of

BUGS = Path(__file__).parent / "bugs"
FATAL = {
    "unmapped_pointer.c": [
        "which is not memory of this device",
        "values points to host memory that is not mapped",
        "add map(tofrom: values[0:<length>])",
    ],
    "pointer_for_section.c": [
        "values is mapped as a pointer, without the host memory that it points to",
        "use map(tofrom: values[0:<length>])",
    ],
    "unmapped_member.c": [
        "v is mapped, but v.data still points to host memory",
        "add map(tofrom: v.data[0:<length>])",
    ],
    "unmapped_rows.cpp": ["add map(tofrom: rows[2].cells[0:<length>])"],
    "unmapped_inner_member.c": ["add map(tofrom: first.next->data[0:<length>])"],
    "unmapped_this_member.cpp": ["add map(tofrom: this->cells[0:<length>])"],
    "short_section.c": [
        "byte 8000 of values, and only bytes 0 to 7999 are mapped, by values[0:1000]",
        "map(values[0:<length>])",
    ],
    "one_past_the_end.c": [
        "byte 20 of values, and only bytes 0 to 19 are mapped, by values[0:5]",
        "map(values[0:<length>])",
    ],
    "host_function.c": [
        "function holds the host's address of the function twice",
        "declare target enter(twice)",
    ],
    "use_after_free.c": ["in an allocation of 400 bytes that was freed"],
    "use_after_unmap.c": [
        "the device copy of values, which has been unmapped",
        "target data map(values)",
    ],
}
POISON_REPORT = "copied uninitialised memory back over totals, starting at byte 128"


@pytest.fixture
def program(build_openmp):
    return lambda name, debug="-g": build_openmp(f"bugs/{name}", debug)


@pytest.mark.parametrize("name", [*FATAL, "from_for_tofrom.c"])
def test_llvm_lets_it_through(program, name):
    environment = compilers.llvm_environment(22)
    done = subprocess.run(program(name), env=environment, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("name", FATAL)
def test_strict_mode_reports_it(program, name):
    if name.startswith(("unmapped", "pointer")):
        skip_under_asan("the heap has the same addresses in every process")
    done = cli.pyoffload("run", "--strict", "--", program(name))
    assert done.returncode != 0
    line = line_of(BUGS / name, "// bug")
    event = rf"kernel __omp_offloading_\S+main\S*_l\d+ failed .* 0x[0-9a-f]+ .*at \S*{name}:{line},"
    assert re.search(event, done.stderr), done.stderr
    for text in FATAL[name]:
        assert text in done.stderr


@pytest.mark.parametrize(
    ("index", "finding"),
    [
        ("zero", "that is byte 0 of values, and only bytes 4000000 to 4007999 are mapped"),
        ("uninitialised", "the index into values was read from uninitialised device memory"),
    ],
)
def test_a_far_index_is_not_called_a_wild_pointer(build_openmp, index, finding):
    program = build_openmp("kernels/far_index.c", "-g")
    assert finding in cli.pyoffload("run", "--strict", "--", program, index).stderr


def test_without_types_a_member_is_given_by_its_offset(program):
    skip_under_asan("the heap has the same addresses in every process")
    done = cli.pyoffload(
        "run", "--strict", "--", program("unmapped_member.c", "-gline-tables-only")
    )
    assert "the pointer at byte 16 of v still points to host memory" in done.stderr
    assert "map(tofrom: v.<member>[0:<length>])" in done.stderr


def test_poison_is_a_warning_that_can_be_made_fatal(program):
    command = "run", "--strict", "--", program("from_for_tofrom.c")
    warned, failed = (
        cli.pyoffload(*command),
        cli.pyoffload(*command, env={"PYTHONWARNINGS": "error"}),
    )
    assert warned.returncode == 0 != failed.returncode
    for done in (warned, failed):
        assert POISON_REPORT in done.stderr
        assert "use map(tofrom: totals)" in done.stderr


def test_a_kernel_that_calls_a_host_routine_is_told_so(build_openmp):
    done = cli.pyoffload("run", "--strict", "--", build_openmp("kernels/host_routine.c"))
    assert "a kernel called omp_target_alloc, which only the host can call" in done.stderr
    assert re.search(r"aborted at \S*host_routine.c:5", done.stderr)


def test_a_kernel_sees_the_same_cores_and_devices_as_on_the_ordinary_device(build_openmp):
    program, environment = build_openmp("kernels/device_count.c"), {"OMP_PROC_BIND": "true"}
    strict = cli.pyoffload("run", "--strict", "--", program, env=environment)
    assert strict.stdout == cli.pyoffload("run", "--", program, env=environment).stdout != ""
