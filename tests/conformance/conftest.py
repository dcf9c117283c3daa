import pytest

from tests.support import fake_driver, packages, tools


@pytest.fixture(scope="session")
def fake_environment(tmp_path_factory):
    """Return the variables with which a child process finds the RTLs fake and faulty."""
    folder = tmp_path_factory.mktemp("plugins")
    faulty = {"faulty": "tests.conformance.faulty_plugin:HOOKS"}
    packages.advertise(folder, "fake-driver", fake_driver.ENTRY_POINTS | faulty)
    return {"PYTHONPATH": f"{folder}:{tools.ROOT}", "PYOFFLOAD_PLUGINS": "fake,host"}


@pytest.fixture(scope="session")
def faulty(fake_environment):
    """Return a function from the name of a fault to the variables that plant it."""
    return lambda fault: fake_environment | {"PYOFFLOAD_PLUGINS": "faulty", "FAULT": fault}
