"""test_hip_on_driver.py runs these files, in a process whose HIP is behind the spy."""

import ctypes
from pathlib import Path

import pytest

import pyoffload
from pyoffload_hip.plugin import pyoffload_conformance_kernels
from tests.hip import spy
from tests.support import amd

MADE_AND_DESTROYED = {
    "hipFree": ("hipMalloc", "hipMallocManaged"),
    "hipHostFree": ("hipHostMalloc",),
    "hipHostUnregister": ("hipHostRegister",),
    "hipModuleUnload": ("hipModuleLoadData",),
    "hipStreamDestroy": ("hipStreamCreateWithFlags",),
    "hipEventDestroy": ("hipEventCreateWithFlags",),
}


class Calls(dict):
    def reset(self):
        for record in self.values():
            record.calls = record.successes = record.last_failure = 0

    def fail(self, name, status, first=0, last=(1 << 31) - 1):
        """By default, every call from now on fails."""
        record = self[name]
        record.status, record.first_failure, record.last_failure = status, first, last

    def live(self):
        """Count what is still to be destroyed, by the function that would do it."""
        counts = {
            destroy: sum(self[make].successes for make in makers) - self[destroy].successes
            for destroy, makers in MADE_AND_DESTROYED.items()
        }
        return {name: count for name, count in counts.items() if count}


@pytest.fixture(autouse=True)
def calls():
    """Whatever a test does, it must end with nothing live."""
    (calls := Calls(spy.records())).reset()
    yield calls
    assert calls.live() == {}


@pytest.fixture
def hip():
    """HIP as another library in the process would call it."""
    return ctypes.CDLL(str(amd.rocm() / "lib" / "libamdhip64.so.6"))


@pytest.fixture
def runtime(calls):
    with pyoffload.Runtime() as runtime:
        yield runtime


@pytest.fixture
def device(runtime):
    return runtime.devices[0]


@pytest.fixture
def library(runtime):
    return runtime.load(pyoffload_conformance_kernels())


@pytest.fixture
def extras(runtime):
    return runtime.load(amd.kernels(Path(__file__).parents[1] / "sources" / "kernels.c"))
