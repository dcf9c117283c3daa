"""Runs the checks in on_driver/ and whole programs, each in a process with a real loader."""

import re
from pathlib import Path

import pytest

from tests.level_zero import images, software_driver
from tests.support import tools
from tests.support.cli import pyoffload
from tests.support.processes import pytest_session, python

CHECKS = Path(__file__).with_name("on_driver")
# The loader wraps handles like this whenever several drivers are installed.
WRAPPED_HANDLES = {"ZE_ENABLE_LOADER_INTERCEPT": "1"}
both_loaders = pytest.mark.parametrize("loader", software_driver.LOADERS)


def run_checks(variables, *selection):
    for compiler in ("clang-22", "llc-22", "llvm-offload-binary-22"):
        tools.require(compiler)
    options = "-q", "--tb=short", "-o", "python_files=check_*.py"
    done = pytest_session(*options, CHECKS, *selection, cwd=tools.ROOT, env=variables, timeout=None)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1], done.stdout


@pytest.mark.timeout(600)  # Each check has the usual limit of its own.
@both_loaders
def test_every_check(loader):
    run_checks(software_driver.environment(loader))


@both_loaders
def test_logs_links_and_extension_functions_with_wrapped_handles(loader):
    selection = "failed_build or refuses or locks or native_kernel or in_order"
    if loader == "current":
        selection += " or imports or unresolved"
    run_checks(software_driver.environment(loader) | WRAPPED_HANDLES, "-k", selection)


def test_a_loader_that_would_crash_in_linking_is_refused():
    script = "import pyoffload, sys; pyoffload.Runtime().load(sys.argv[1]).kernel('use_triple')"
    variables = software_driver.environment("debian") | WRAPPED_HANDLES
    done = python(script, images.built("importer.cl"), env=variables)
    assert "UnavailableError: this Level Zero loader cannot link modules" in done.stderr


@both_loaders
def test_an_unmodified_openmp_program(loader, tmp_path):
    report = tmp_path / "report"
    variables = software_driver.environment(loader, report=report)
    done = pyoffload("run", "--", images.built("bare.c"), env=variables)
    assert (done.returncode, done.stdout, done.stderr) == (0, "101 227 10496\n", "")
    seen = software_driver.Report.parse(report.read_text())
    assert (seen.last_launch.group_count, seen.last_launch.group_size) == ((4, 1, 1), (16, 1, 1))
    assert (seen.violations, dict(+seen.live)) == ([], {})


def test_a_second_process_takes_its_code_from_the_cache(tmp_path):
    report = tmp_path / "report"
    variables = software_driver.environment(report=report) | {"PYOFFLOAD_CACHE_DIR": str(tmp_path)}
    builds = []
    for _ in range(2):
        assert pyoffload("run", "--", images.built("bare.c"), env=variables).returncode == 0
        seen = software_driver.Report.parse(report.read_text())
        builds.append((seen.compilations, seen.native_loads))
        report.unlink()
    assert builds == [(1, 0), (0, 1)]


def test_a_region_that_clang_optimised_away_is_reported():
    program = images.built("bare.c", "-Xarch_device", "-O2")
    done = pyoffload("run", "--", program, env=software_driver.environment())
    assert done.stdout == "1 1 64\n"
    assert re.search(r"saxpy_l\d+ does nothing.*-Xarch_device -O0", done.stderr)


def test_debug_output_ends_with_the_statistics_of_each_pool():
    variables = software_driver.environment() | {"LIBOMPTARGET_DEBUG": "level_zero,Alloc"}
    lines = pyoffload("run", "--", images.built("bare.c"), env=variables).stderr
    assert re.search(r"level_zero --> launching __omp_offloading_\w+_saxpy_l\d+ groups=", lines)
    for kind in ("device", "host", "shared"):
        assert re.search(rf"{kind} memory of device 0 \(level_zero pvc\): .*\d", lines)
