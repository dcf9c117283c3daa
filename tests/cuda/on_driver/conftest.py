"""test_cuda_on_driver.py runs these files, in a process whose libcuda is the software one."""

import ctypes

import pytest

import pyoffload
from pyoffload_cuda_stub.plugin import pyoffload_conformance_kernels
from tests.cuda.driver import entry
from tests.cuda.driver.machine import handles


@pytest.fixture(autouse=True)
def driver():
    """Whatever a test does, it must end with nothing live, leaked or misused."""
    entry.calls.clear(), entry.failures.clear(), handles.leaked.clear(), handles.violations.clear()
    yield entry
    assert entry.report() == {"live": {}, "leaked": {}, "violations": []}


@pytest.fixture
def cu():
    """The driver as another library in the process would call it."""
    return ctypes.CDLL("libcuda.so.1")


@pytest.fixture
def runtime(driver):
    with pyoffload.Runtime() as runtime:
        yield runtime


@pytest.fixture
def device(runtime):
    return runtime.devices[0]


@pytest.fixture
def kernels():
    return pyoffload_conformance_kernels()


@pytest.fixture
def library(runtime, kernels):
    return runtime.load(kernels)
