"""Correct programs from gcc, g++ and gfortran."""

import shutil
import sys

import pytest

from tests.gomp.building import build, build_library, place, require_plugins
from tests.openmp.running import run
from tests.support import compilers
from tests.support.manual import blocks
from tests.support.processes import execute, quiet_output

CONSTRUCTED = "constructed 1\n"


def test_openacc_data_is_separate_and_declared_variables_have_device_copies(anywhere):
    scenes = "declared", "each_device_has_its_own", "separate_memory", "memory"
    assert quiet_output(run(build("openacc.c"), *scenes, **anywhere)) == CONSTRUCTED + "done\n"


@pytest.mark.parametrize("scene", ["declared", "separate_memory"])
def test_the_host_fallback_fails_those_scenes(scene):
    assert execute(build("openacc.c"), scene).returncode == 3


def test_a_device_that_is_shut_down_starts_afresh(anywhere):
    quiet_output(run(build("openacc.c"), "restart", **anywhere))


def test_an_update_that_gcc_drops_is_warned_of():
    done = run(build("openacc.c"), "whole_update", "whole_update")
    assert done.returncode == 0 and done.stderr.count("GCC compiled this directive to nothing") == 1
    assert place("openacc.c", "// is dropped") in done.stderr


def test_openmp_programs_run(anywhere):
    scenes = "declared", "where", "teams", "tasks", "routines", "aliases"
    assert quiet_output(run(build("openmp.c"), *scenes, **anywhere)) == "done\n"


def test_a_region_and_its_functions_share_a_link_variable(anywhere):
    quiet_output(run(build("openmp.c", "-DLINKED"), "links", "declared", **anywhere))


def test_fortran_runs(anywhere):
    assert quiet_output(run(build("solver.f90"), **anywhere)) == " 6.0 4.0 T\n"


def test_static_destructors_still_have_their_device(anywhere):
    output = quiet_output(run(build("classes.cpp"), **anywhere))
    assert output == "on the host 0\ndestroyed with 1.5\ndestroyed with 2\n"


@pytest.mark.parametrize("options", [(), ("--strict",)])
def test_a_region_reaches_the_variables_that_the_program_borrows_from_libc(options):
    output = quiet_output(run(build("openacc.c"), "prints", options=options))
    assert output == CONSTRUCTED + "from the device\ndone\n"


def test_a_program_at_a_fixed_address_runs_in_a_process_of_the_device():
    done = run(build("openacc.c", "-no-pie", "-fno-pie"), "declared", "each_device_has_its_own")
    assert (done.returncode, done.stdout) == (0, CONSTRUCTED + "done\n")
    assert done.stderr.startswith("pyoffload: note: ") and "-fPIE -pie" in done.stderr


def test_a_stripped_program_in_an_awkward_folder_runs(tmp_path):
    (folder := tmp_path / "naïve name").mkdir()
    program = shutil.copy(build("openacc.c", "-s", debug="-g0"), folder)
    quiet_output(run(program, "declared", "separate_memory", options=["--strict"]))


def test_a_program_whose_table_was_collected_is_warned():
    done = run(build("openacc.c", "-Wl,--gc-sections"), "separate_memory")
    assert done.returncode == 0
    assert "has no offload table" in done.stderr and "--gc-sections" in done.stderr


def test_a_forked_child_can_exit_but_not_offload():
    done = run(build("openacc.c"), "forks")
    assert done.returncode == 0
    assert done.stderr.count("pyoffload: ") == 1 and "in a forked child" in done.stderr


def test_a_region_calls_the_devices_copy_of_a_linked_library(anywhere):
    program = build("uses_library.c", build_library(100))
    assert quiet_output(run(program, **anywhere)) == "110 111 100\n"


OPENS_LIBRARIES = """
import _ctypes, ctypes, sys
first = ctypes.CDLL(sys.argv[1])
print(first.advance(1), first.advance(1), first.total_on_host())
for _ in range(2):
    second = ctypes.CDLL(sys.argv[2])
    print(second.advance(5), first.advance(1))
    _ctypes.dlclose(second._handle)
"""


@pytest.mark.parametrize("options", [(), ("--strict",)])
def test_python_opens_and_closes_libraries(options):
    libraries = (
        build_library(100),
        build("library.c", "-shared", "-fPIC", "-DSTART=200", "-Wl,-Bsymbolic"),
    )
    done = run(sys.executable, "-c", OPENS_LIBRARIES, *libraries, options=options)
    assert quiet_output(done) == "101 102 100\n205 103\n205 104\n"


@pytest.mark.parametrize("options", [(), ("--strict", "--trace", "trace.json")])
def test_a_constructor_inside_dlopen_can_wait_for_a_queue(options, tmp_path):
    library = build("constructor.c", "-shared", "-fPIC")
    opens = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    done = run(sys.executable, "-c", opens, library, options=options, cwd=tmp_path)
    assert quiet_output(done) == "2\n"


def test_another_librarys_function_may_have_the_name_of_a_routine(tmp_path):
    library, program = tmp_path / "accumulator.c", tmp_path / "sums.c"
    library.write_text("double acc_create(double first, double second) { return first + second; }")
    program.write_text(
        "double acc_create(double, double);\nint main(void) { return acc_create(1.5, 2) != 3.5; }"
    )
    done = run(build(program, build(library, "-shared", "-fPIC")))
    assert done.returncode == 0 and "registered no device image" in done.stderr


def test_code_from_clang_and_from_gcc_share_one_python_and_one_report(tmp_path):
    source = tmp_path / "both.c"
    source.write_text(
        "int advance(int);\n"
        "int main(void) {\n"
        "  int value = advance(1);\n"
        "#pragma omp target map(value)\n"
        "  value++;\n"
        "  return advance(value) != 203;\n"
        "}\n"
    )
    program = compilers.cached_build(source, 22, ("-g", str(build_library(100))))
    done = run(program, options=["--report"])
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("pyoffload report") == 1
    assert "both.c:4" in done.stderr and "library.c:" in done.stderr


def test_the_manuals_example(tmp_path):
    (tmp_path / "app.c").write_text(blocks("docs/gcc.md", "c")[0])
    require_plugins()
    lines = blocks("docs/gcc.md", "console")[0].splitlines()
    output = ""
    for line in (line[2:] for line in lines if line.startswith("$ ")):
        command = line.replace("pyoffload ", f"{sys.executable} -m pyoffload ")
        output += quiet_output(execute("sh", "-c", command, cwd=tmp_path))
    assert output.splitlines() == [line for line in lines if not line.startswith("$ ")]
