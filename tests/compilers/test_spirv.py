"""SPIR-V from clang 23 and icx, on the software Level Zero driver."""

import json
import os
import re

import pytest

from tests.compilers import toolchains
from tests.compilers.test_every_compiler import EVERYDAY, MANDATORY
from tests.compilers.toolchains import SOURCES, prebuilt
from tests.level_zero import images, software_driver
from tests.openmp.catalogue import cases_of
from tests.openmp.running import fatal_message, run
from tests.support.cli import pyoffload as command
from tests.support.manual import blocks
from tests.support.processes import execute, python, quiet_output
from tests.support.sources import SHARED, compile_c


@pytest.fixture
def on_driver(tmp_path):
    """The variables of a machine with the driver, which must find no mistake and no leak."""
    report = tmp_path / "driver-report"
    variables = software_driver.environment(report=report)
    yield variables | toolchains.environment("icx", variables) | MANDATORY
    seen = software_driver.Report.parse(report.read_text() if report.exists() else "")
    assert (seen.violations, dict(+seen.live)) == ([], {})


def icx(name, *flags, **options):
    return toolchains.build("icx", SOURCES / name, *flags, target="spir64", **options)


def on_intels_runtime(program, **more):
    """Run on Intel's own libomptarget and its OpenCL driver for CPUs."""
    driver = software_driver.runtime_path("intel")
    variables = toolchains.environment("icx", {"LD_LIBRARY_PATH": str(driver.parent)}) | MANDATORY
    variables |= {"LIBOMPTARGET_PLUGIN": "opencl", "LIBOMPTARGET_DEVICETYPE": "cpu"}
    return execute(program, env=variables | {"OCL_ICD_FILENAMES": str(driver), **more})


def test_clang_23_constructs_its_variables(on_driver):
    assert quiet_output(run(prebuilt("bare.clang-23-spirv"), env=on_driver)) == "24\n"


def test_clang_23_destroys_them_as_a_runtime_unloads_it(on_driver):
    script = """
        import sys, numpy as np, pyoffload
        with pyoffload.Runtime() as runtime:
            library, result = runtime.load(sys.argv[1]), np.zeros(1, np.int32)
            device = library.devices[0]
            with device.map(tofrom=[result]):
                library.kernel("order").launch(result, np.int32(3))
            destroyed = device.allocate(4, "host")
            destroyed.view()[:] = bytes(4)
            device.copy(library.symbol("destroyed"), np.array([destroyed.address]))
            library.close()
            print(result[0], destroyed.view().cast("i")[0])
    """
    assert quiet_output(python(script, prebuilt("bare.clang-23-spirv"), env=on_driver)) == "36 21\n"


def test_an_image_without_its_device_runtime_fails_the_gate_and_the_run(on_driver):
    program, cause = prebuilt("unified.clang-23-spirv"), "__kmpc_target_init from OpenMP's device"
    done = command("check", program, "--device", "pvc")
    assert (done.returncode, "on pvc: none" in done.stdout, cause in done.stdout) == (1, True, True)
    assert cause in fatal_message(run(program, env=on_driver))
    assert command("check", prebuilt("bare.clang-23-spirv"), "--device", "pvc").returncode == 0


def test_the_gate_looks_for_an_import_in_the_neighbouring_files(tmp_path):
    (tmp_path / "importer.spv").write_bytes(images.spirv("importer.cl"))
    done = command("check", tmp_path, "--device", "pvc")
    assert done.returncode == 1
    assert "triple, which nothing beside it exports" in done.stdout
    (tmp_path / "exporter.spv").write_bytes(images.spirv("exporter.cl"))
    assert command("check", tmp_path, "--device", "pvc").returncode == 0


def test_icx_builds_the_everyday_program(on_driver):
    program = icx("everyday.c")
    assert quiet_output(run(program, env=on_driver)) == EVERYDAY
    assert command("check", program, "--device", "pvc").returncode == 0


def test_icx_gets_the_results_and_the_grids_that_intels_runtime_gives(on_driver):
    program = icx("intel_loops.cpp")
    ours = run(program, env=on_driver | {"LIBOMPTARGET_DEBUG": "level_zero"})
    theirs = on_intels_runtime(program, LIBOMPTARGET_DEBUG="1")
    passed = "".join(f"ok {case}\n" for case in cases_of(SOURCES / "intel_loops.cpp"))
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout) == (0, passed)

    launches = re.findall(r"launching \S+_l\d+ groups=\((.*)\) group_size=\((.*)\)", ours.stderr)
    our_grids = [(size, groups) for groups, size in launches]
    their_grids = re.findall(r"Team sizes = {(.*)}\n.*Number of teams = {(.*)}", theirs.stderr)
    limited = slice(4 * 4)  # The first four cases, each with four widths.
    assert our_grids[limited] == their_grids[1:][limited]  # Their first is the constructor's.
    assert ("8, 1, 1", "38, 9, 4") in our_grids


def test_a_c_host_runs_a_matrix_product_on_the_device(on_driver, tmp_path):
    host = compile_c(tmp_path / "host", SOURCES / "matrix_host.c", "-ldl")
    library, report = icx("matrix.c", *SHARED, output="libmatrix.so"), tmp_path / "report.json"
    done = run(host, library, options=["--report", "--report-json", report], env=on_driver)
    assert (done.returncode, done.stdout) == (0, "0 wrong\n")
    assert re.search(r"matrix\.c:2 +target +0 \(level_zero pvc\) +spirv64 spirv +1 ", done.stderr)
    assert json.loads(report.read_text())["regions"][0]["function"] == "multiply"


@pytest.mark.parametrize(("target", "device"), [("spir64", "level_zero"), ("x86_64", "host")])
def test_python_runs_the_matrix_product_as_the_manual_shows(on_driver, tmp_path, target, device):
    library = toolchains.build("icx", SOURCES / "matrix.c", *SHARED, target=target, output="lib.so")
    os.symlink(library, tmp_path / "libmatrix.so")
    (script,) = (block for block in blocks("docs/openmp.md", "python") if "libmatrix" in block)
    done = python(script, cwd=tmp_path, env=on_driver)
    assert done.returncode == 0, done.stderr
    assert re.search(rf"matrix\.c:2 +target +\d \({device} ", done.stderr)


def test_a_launch_from_python_must_give_the_grid_of_icxs_loops(on_driver):
    script = """
        import sys, numpy as np, pyoffload
        with pyoffload.Runtime() as runtime:
            kernel = runtime.load(sys.argv[1]).kernel("multiply")
            try:
                kernel.launch(*[np.int64(0)] * len(kernel.signature))
            except pyoffload.errors.ArgumentError as error:
                print(error)
    """
    library = icx("matrix.c", *SHARED, output="libmatrix.so")
    assert "its grid must cover its loops" in quiet_output(python(script, library, env=on_driver))
