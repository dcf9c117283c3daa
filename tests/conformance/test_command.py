"""`pyoffload conform`, and the suite inside an author's pytest run."""

import json

import pytest

from pyoffload.errors import ArgumentError
from pyoffload.testing.conformance import CHECKS, Suite
from tests.conformance.running import FAKE_KERNELS
from tests.support.cli import pyoffload
from tests.support.processes import pytest_session

KERNELS = ("--kernels", FAKE_KERNELS)


def test_each_model_is_tested_and_undeclared_features_are_listed(fake_environment):
    done = pyoffload(
        "conform", "fake", *KERNELS, "--only=memory.shared", "--only=mapping", env=fake_environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "fake: device 0 (fake bare) Fake device",
        "  memory       1 unsupported",
        "    unsupported memory.shared_memory: the backend does not declare Feature.SHARED_MEMORY",
        "  mapping      9 passed",
        "PASSED: 9 passed, 1 unsupported",
        "fake: device 1 (fake native) Fake device",
        "  memory       1 passed",
        "  mapping      9 passed",
        "PASSED: 10 passed",
    ]


def test_a_failure_gives_status_1_and_json_has_the_details(faulty):
    arguments = ("conform", "faulty", "--only", "memory.copies_reach", "--json")
    done = pyoffload(*arguments, env=faulty("device_does_not_open"))
    report = json.loads(done.stdout)
    ((check,),) = [run["checks"] for run in report["runs"]]
    assert (done.returncode, report["passed"], check["status"]) == (1, False, "failed")
    assert check["reason"] == "BackendError: the device is on fire"
    assert "faulty_plugin.py" in check["output"]


def test_an_absent_device_skips_and_is_no_pass(faulty):
    done = pyoffload("conform", "faulty", *KERNELS, env=faulty("no_driver"))
    assert done.returncode == 1
    assert "failed" not in done.stdout
    assert done.stdout.count("no device: no driver; install it") == 1
    assert done.stdout.splitlines()[-1].startswith("NOT TESTED")


def test_level_zero_without_a_driver_is_not_simulated_instead():
    environment = {"PYOFFLOAD_LEVEL_ZERO_LIBRARY": "/nonexistent/libze_loader.so"}
    done = pyoffload("conform", "level_zero", env=environment)
    assert done.returncode == 1
    assert "skipped memory" not in done.stdout and "cannot load /nonexistent" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("NOT TESTED")


def test_a_device_that_is_not_there_is_no_pass():
    done = pyoffload("conform", "host", "--device=9", "--only=memory")
    assert done.returncode == 1
    assert "there is no device 9; the last is 3" in done.stdout


def test_a_plugin_without_kernels_fails(fake_environment):
    done = pyoffload("conform", "fake", "--only=verdicts", "--device=0", env=fake_environment)
    assert done.returncode == 1
    assert "answer pyoffload_conformance_kernels, or pass --kernels" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hots"], "did you mean host?"),
        (["host", "--only", "speed"], "the areas are discovery, verdicts"),
        (["host", "--kernels", "absent.so"], "absent.so is not a file"),
        (["host", "--timeout", "nan"], "the timeout is nan"),
        (["host", "--device", "-1"], "count them from 0"),
        (["cuda_stub", "--simulate", "sm86x"], "sm86x"),
        (["cuda_stub", "--simulate", "gfx906"], "not a device of cuda_stub"),
    ],
)
def test_bad_usage_gives_status_2(arguments, message):
    done = pyoffload("conform", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_an_unknown_check_is_refused():
    with Suite("host") as suite, pytest.raises(ArgumentError, match=r"mean memory\.host_memory"):
        suite.run("memory.host_memroy")


def author_runs_pytest(folder, environment, *arguments, options=""):
    (folder / "test_mine.py").write_text(
        "from pyoffload.testing import conformance\n"
        f"test_it = conformance.pytest_test('faulty', kernels={str(FAKE_KERNELS)!r}, {options})\n"
    )
    return pytest_session("-q", "-rfs", *arguments, cwd=folder, env=environment)


def test_pytest_gets_a_test_for_each_check(tmp_path, faulty):
    selection = "native_fills or unified_memory or shared_memory or was_tested"
    done = author_runs_pytest(tmp_path, faulty("short_fills"), "-k", selection)
    assert f"1 failed, 2 passed, 1 skipped, {len(CHECKS) - 3} deselected" in done.stdout
    assert "FAILED test_mine.py::test_it[memory.native_fills]" in done.stdout
    assert "unsupported: the backend does not declare Feature.UNIFIED_MEMORY" in done.stdout


@pytest.mark.parametrize(("options", "status"), [("", 1), ("require_device=False", 0)])
def test_pytest_fails_without_a_device_unless_told_otherwise(tmp_path, faulty, options, status):
    done = author_runs_pytest(tmp_path, faulty("no_driver"), options=options)
    assert done.returncode == status
    assert ("nothing ran on a device: no device: no driver" in done.stdout) == bool(status)
