import pytest

import pyoffload
from tests.core.runtime.kernels import IMAGE
from tests.support import fake_driver
from tests.support.packages import advertise


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """The fake driver as the only RTL. Whatever a test does, it must end with nothing live."""
    advertise(tmp_path / "site", "fake-driver", fake_driver.ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "fake")
    fake_driver.driver.reset()
    yield fake_driver.driver
    assert not fake_driver.driver.violations
    assert not fake_driver.driver.leaks()


@pytest.fixture
def runtime(driver):
    with pyoffload.Runtime() as runtime:
        yield runtime


@pytest.fixture(params=[0, 1], ids=["bare", "native"])
def device(request, runtime):
    return runtime.devices[request.param]


@pytest.fixture
def bare(runtime):
    return runtime.devices[0]


@pytest.fixture
def native(runtime):
    return runtime.devices[1]


@pytest.fixture
def library(runtime):
    return runtime.load(IMAGE)


@pytest.fixture
def add(library, device):
    """add(array, count, amount)"""
    return library.kernel("add", device)
