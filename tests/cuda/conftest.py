import pytest

from tests.cuda import software_driver


@pytest.fixture(scope="session")
def machine():
    """Return a function from the driver's settings to the variables of such a machine."""
    return lambda **settings: {
        **software_driver.environment(**settings),
        "PYOFFLOAD_PLUGINS": "cuda,host",
    }
