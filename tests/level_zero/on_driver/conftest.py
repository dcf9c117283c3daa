"""These checks need the software driver from the start of their process: see test_on_driver.py."""

import ctypes
import os

import pytest

import pyoffload
from tests.level_zero import software_driver


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """The driver's controls. Every check ends with no live handle and no broken rule."""
    assert "ZE_ENABLE_ALT_DRIVERS" in os.environ, "run this through tests.level_zero.with_driver"
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "level_zero")
    monkeypatch.setenv("PYOFFLOAD_CACHE_DIR", str(tmp_path / "cache"))
    controls = software_driver.Controls()
    controls.reset()
    yield controls
    report = controls.report()
    controls.reset()
    assert report.violations == []
    assert not report.live


@pytest.fixture
def runtime(driver):
    with pyoffload.Runtime() as opened:
        yield opened
        driver.release()
        driver.clear_faults()


@pytest.fixture
def device(runtime):
    return runtime.devices[0]


@pytest.fixture
def loader_is_current():
    return hasattr(ctypes.CDLL("libze_loader.so"), "zeCommandListHostSynchronize")
