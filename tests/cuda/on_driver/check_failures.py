"""Each driver call of a workload that uses everything, failed in turn."""

import ctypes
import re
import threading
import types
import warnings
from pathlib import Path

import pyoffload
import pyoffload_cuda
from pyoffload.errors import OffloadError
from tests.cuda.driver.machine import handles
from tests.support.drivers import use_everything

# If one of these fails, one object stays until its context goes.
RELEASES = re.compile("Free|Destroy|Unload|Unregister|PushCurrent")


def workload(kernels):
    with pyoffload.Runtime() as runtime:
        if runtime.devices[0].rtl != "cuda":
            return None
        device, other = runtime.devices[:2]
        buffer = device.allocate(8)
        lent = types.SimpleNamespace(__cuda_array_interface__=buffer.__cuda_array_interface__)
        device.fill(lent, b"a")
        return use_everything(device, other, runtime.load(kernels))


def test_no_failure_hangs_or_leaves_a_handle(driver, kernels, cu, monkeypatch):
    monkeypatch.setenv("LIBOMPTARGET_STACK_SIZE", "4096")
    driver.flag("watches_contexts").value = True
    expected = workload(kernels)
    made = dict(driver.calls)
    header = Path(pyoffload_cuda.__file__).with_name("native") / "driver.h"
    unused = set(re.findall(r"CUresult (cu\w+)", header.read_text())) - set(made)
    # The first two word errors. The others are needed only when a kernel is still running.
    assert unused <= {"cuGetErrorName", "cuGetErrorString", "cuStreamQuery", "cuStreamWaitEvent"}
    raised = 0
    for name, count in made.items():
        for number in range(1, count + 1):
            driver.calls.clear(), driver.failures.clear(), handles.leaked.clear()
            driver.failures[name, number] = 999
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    assert workload(kernels) in (expected, None), (name, number)
                except OffloadError:
                    raised += 1
            if name == "cuDevicePrimaryCtxRelease_v2":
                for ordinal in range(2):
                    cu.cuDevicePrimaryCtxRelease_v2(ordinal)
            seen = driver.report()
            cu.cuCtxGetCurrent(ctypes.byref(current := ctypes.c_void_p()))
            assert (seen["live"], seen["violations"], current.value) == ({}, [], None), (
                name,
                number,
            )
            assert seen["leaked"].total() <= bool(RELEASES.search(name)), (name, number, seen)
    handles.leaked.clear()
    assert raised > 100
    assert not [t for t in threading.enumerate() if t.name == "event watcher"]
