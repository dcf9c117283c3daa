"""What the sdists and wheels hold."""

import platform
import tarfile
import zipfile

import pytest
from packaging.requirements import Requirement

import pyoffload
from tests.packaging.distributions import PROJECTS, RTLS, metadata_of

pytestmark = pytest.mark.packaging


@pytest.mark.parametrize("name", PROJECTS)
def test_both_archives_hold_every_source_file_and_the_licence(name, built, repository):
    sdist, wheel = built[name]
    source = repository / PROJECTS[name] / "src"
    files = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive, tarfile.open(sdist) as tar:
        in_wheel, in_sdist = archive.namelist(), [n.partition("/")[2] for n in tar.getnames()]
    made = {entry for entry in in_wheel if "/lib/" in entry or entry.endswith("_bindings.py")}
    assert {entry for entry in in_wheel if ".dist-info/" not in entry} - made == files
    assert not any("/lib/" in entry or entry.endswith("_bindings.py") for entry in in_sdist)
    assert set(in_sdist) >= {"LICENSE", "pyproject.toml", *(f"src/{file}" for file in files)}
    assert any(entry.endswith("/LICENSE") for entry in in_wheel)
    assert any(entry.endswith("/py.typed") and entry.count("/") == 1 for entry in in_wheel)
    assert bool(made) == (name in ("core", "host", "cuda", "hip"))
    assert wheel.name.endswith(f"-py3-none-{f'linux_{platform.machine()}' if made else 'any'}.whl")


@pytest.mark.parametrize("name", PROJECTS)
def test_requirements_are_ranges(name, wheels):
    metadata = metadata_of(wheels[name])
    assert (metadata["Version"], metadata["Requires-Python"]) == (pyoffload.__version__, ">=3.10")
    for need in map(Requirement, metadata.get_all("Requires-Dist")):
        operators = {specifier.operator for specifier in need.specifier}
        assert ">=" in operators and operators <= {">=", "<"} and not need.url, need


@pytest.mark.parametrize("rtl", RTLS)
def test_a_plugin_needs_this_core_and_no_other_plugin(rtl, wheels):
    needs = map(Requirement, metadata_of(wheels[rtl]).get_all("Requires-Dist"))
    (core,) = (need for need in needs if need.name.startswith("pyoffload"))
    assert core.name == "pyoffload"
    assert pyoffload.__version__ in core.specifier and "99" not in core.specifier
