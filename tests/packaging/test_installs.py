"""The main job runs after each way of installing."""

import json
import shutil
import sys

import pytest
from packaging.requirements import Requirement

from tests.level_zero import software_driver
from tests.packaging.distributions import EXTENSIONS, PROJECTS, RTLS, run
from tests.support import tools

pytestmark = pytest.mark.packaging


@pytest.fixture
def assert_main_job_runs(installation, repository, program):
    def check():
        listed = json.loads(installation.run("pyoffload", "plugins", "--json").stdout)["plugins"]
        assert {p["name"] for p in listed if p["state"] != "broken"} == {*RTLS, *EXTENSIONS}
        where = installation.run("python", "-c", "import pyoffload; print(pyoffload.__file__)")
        assert where.stdout.startswith(str(installation.folder))
        demo = installation.run("python", repository / "examples" / "saxpy" / "demo.py")
        assert (demo.returncode, demo.stderr) == (0, "")
        for taken in ("(simulated sm_86) took the sm_80", "(simulated gfx906) took the gfx906"):
            assert taken in demo.stdout
        ran = installation.run("pyoffload", "run", "--", program)
        assert (ran.returncode, ran.stdout, ran.stderr) == (0, "device\n", "")

    return check


@pytest.fixture(scope="module")
def our_wheels(repository, wheels, tmp_path_factory):
    """A folder of them. The root project's is built from its sdist, in a place that then goes."""
    folder = tmp_path_factory.mktemp("ours")
    run(sys.executable, "-m", "build", "--no-isolation", "-o", folder, repository)
    for wheel in wheels.values():
        shutil.copy(wheel, folder)
    return "--only-binary", ":all:", "--find-links", folder


def test_from_wheels(installation, our_wheels, assert_main_job_runs):
    installation.install(*our_wheels, "pyoffload-all", "numpy")
    assert_main_job_runs()


@pytest.mark.parametrize("rtl", [name for name in PROJECTS if name != "core"])
def test_each_plugin_brings_what_it_needs(installation, our_wheels, rtl):
    installation.install(*our_wheels, f"pyoffload-{rtl}")
    done = installation.run("pyoffload", "plugins", "--json")
    states = {plugin["name"]: plugin["state"] for plugin in json.loads(done.stdout)["plugins"]}
    assert (rtl in states, "broken" in states.values(), done.stderr) == (True, False, "")


def test_from_git_at_the_root(installation, repository, assert_main_job_runs):
    installation.install(f"git+{repository.as_uri()}", "numpy")
    assert_main_job_runs()


def test_from_git_subdirectories(installation, repository, assert_main_job_runs):
    urls = [f"git+{repository.as_uri()}#subdirectory={path}" for path in PROJECTS.values()]
    installation.install(*urls, "numpy")
    assert_main_job_runs()


if sys.version_info < (3, 13):  # The oldest releases have no wheels for later Pythons.

    def test_with_the_oldest_dependencies(installation, wheels, requirements, assert_main_job_runs):
        needs = map(Requirement, requirements)
        pins = [f"{n.name}=={s.version}" for n in needs for s in n.specifier if s.operator == ">="]
        installation.install(*wheels.values(), *pins, "numpy", use_index=True)
        assert_main_job_runs()
        listed = installation.run("pyoffload", "inspect", *sorted(tools.SAMPLES.glob("hip_*")))
        assert (listed.returncode, listed.stderr) == (0, "")


def test_conform_needs_no_option_pytest_or_numpy(installation, wheels):
    installation.install(*wheels.values())
    assert installation.run("python", "-c", "import numpy").returncode == 1
    assert installation.run("python", "-c", "import pytest").returncode == 1
    for rtl in ("host", "cuda_stub", "amdgpu_stub"):
        done = installation.run("pyoffload", "conform", rtl)
        assert done.returncode == 0, done.stdout
    installation.variables |= software_driver.environment()
    done = installation.run("pyoffload", "conform", "level_zero")
    assert done.returncode == 0, done.stdout
