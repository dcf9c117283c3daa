"""Each HIP function that a workload uses, failed at its first, a middle and its last call."""

import ctypes
import threading
import warnings

import pyoffload
from pyoffload.errors import OffloadError
from pyoffload_hip.plugin import pyoffload_conformance_kernels
from tests.support.drivers import use_everything

UNKNOWN_ERROR = 999
CANNOT_FAIL = {"hipGetErrorName", "hipGetErrorString", "hipGetLastError"}
# If one of these fails, one object stays.
RELEASES = ("Free", "Destroy", "Unload", "Unregister", "hipGetDevice", "hipSetDevice")


def workload():
    with pyoffload.Runtime() as runtime:
        if runtime.devices[0].rtl != "hip":
            return None
        other, device = runtime.devices[:2]
        return use_everything(device, other, runtime.load(pyoffload_conformance_kernels()))


def test_no_failure_hangs_or_leaves_a_handle(calls, hip):
    expected = workload()
    made = {name: record.calls for name, record in calls.items() if name not in CANNOT_FAIL}
    # These are needed only while a kernel is running, or only the first time.
    rare = {"hipStreamQuery", "hipStreamWaitEvent", "hipDeviceSetLimit"}
    assert {name for name, count in made.items() if not count} <= rare
    raised = 0
    for name, count in made.items():
        for number in {1, (count + 1) // 2, count} if count else ():
            calls.reset()
            calls.fail(name, UNKNOWN_ERROR, number, number)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    assert workload() in (expected, None), (name, number)
                except OffloadError:
                    raised += 1
            may_leak = any(word in name for word in RELEASES)
            assert sum(calls.live().values()) <= may_leak, (name, number, calls.live())
            hip.hipGetDevice(ctypes.byref(current := ctypes.c_int()))
            assert current.value == 0 or name == "hipSetDevice", (name, number)
            hip.hipSetDevice(0)
    calls.reset()
    assert raised > 50
    assert not [t for t in threading.enumerate() if t.name == "event watcher"]
