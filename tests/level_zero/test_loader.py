"""Finding the loader, and the reasons why there may be no device."""

import json

import pytest

from tests.level_zero import software_driver
from tests.support.cli import pyoffload
from tests.support.processes import python, quiet_output

both_loaders = pytest.mark.parametrize("loader", software_driver.LOADERS)
ONLY_THIS_PLUGIN = {"PYOFFLOAD_PLUGINS": "level_zero"}


def state(variables):
    done = pyoffload("plugins", "--json", env=variables | ONLY_THIS_PLUGIN)
    (plugin,) = json.loads(done.stdout)["plugins"]
    return plugin["state"], plugin["reason"] or ""


@pytest.mark.parametrize(
    ("library", "reason"),
    [("/absent/libze_loader.so", "cannot load /absent/"), ("libm.so.6", "not a Level Zero loader")],
)
def test_no_loader(library, reason):
    found = state({"PYOFFLOAD_LEVEL_ZERO_LIBRARY": library})
    assert found[0] == "formats-only"
    assert reason in found[1]


@both_loaders
@pytest.mark.parametrize(
    ("machine", "expected", "reason"),
    [
        ("none", "formats-only", "loader found no driver"),
        ("empty", "formats-only", "driver found no GPU"),
        ("broken", "formats-only", "driver 0: zeDeviceGet failed with ZE_RESULT_ERROR_"),
        ("discrete", "ready", ""),
    ],
)
def test_no_driver_and_no_device(loader, machine, expected, reason):
    found = state(software_driver.environment(loader, machine=machine))
    assert found[0] == expected
    assert reason in found[1]


def test_the_versioned_name_serves_without_the_development_package(tmp_path):
    (tmp_path / "libze_loader.so").write_text("this shadows the development link")
    variables = software_driver.environment("debian")
    variables["LD_LIBRARY_PATH"] = f"{tmp_path}:{variables['LD_LIBRARY_PATH']}"
    done = pyoffload("devices", "--json", env=variables | ONLY_THIS_PLUGIN)
    assert [device["arch"] for device in json.loads(done.stdout)["devices"]] == ["pvc"]


def test_a_machine_without_a_driver_never_parses_the_declarations():
    script = "import pyoffload, sys; pyoffload.Runtime().close(); print(*sys.modules)"
    variables = software_driver.environment(machine="none") | ONLY_THIS_PLUGIN
    imported = quiet_output(python(script, env=variables)).split()
    assert "pyoffload_level_zero.plugin" in imported
    assert not {"cffi", "pycparser", "pyoffload_level_zero._driver"} & set(imported)
