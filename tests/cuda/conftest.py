import pytest

from tests.cuda import software_driver

# Even its conftest needs the driver in the process. test_cuda_on_driver.py runs it.
collect_ignore = ["on_driver"]


@pytest.fixture(scope="session")
def machine():
    """Return a function from the driver's settings to the variables of such a machine."""
    return lambda **settings: {
        **software_driver.environment(**settings),
        "PYOFFLOAD_PLUGINS": "cuda,host",
    }
