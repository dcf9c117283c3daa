import pytest

from tests.hip import software_driver

# They need HIP in the process. test_hip_on_driver.py runs them.
collect_ignore = ["on_driver"]


@pytest.fixture(scope="session")
def machine():
    """Return a function from the driver's settings to the variables of such a machine."""
    return lambda **settings: {
        **software_driver.environment(**settings),
        "PYOFFLOAD_PLUGINS": "hip,host",
    }
