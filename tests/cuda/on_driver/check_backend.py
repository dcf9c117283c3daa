import ctypes
import re
import threading
import time
from ctypes import byref, c_void_p

import numpy as np
import pytest

from pyoffload.errors import (
    ArgumentError,
    BackendError,
    FormatError,
    KernelError,
    QueueError,
    UnavailableError,
)
from tests.cuda.driver.calls import state as driver_state
from tests.cuda.driver.machine import handles
from tests.support import nvidia
from tests.support.tools import ROOT, SAMPLES

ONE = {"groups": 1, "group_size": 1}


def current(cu):
    cu.cuCtxGetCurrent(byref(context := c_void_p()))
    return context.value


@pytest.fixture
def theirs(cu, runtime):
    """Another library's stream on the second GPU, whose context it leaves current."""
    context, stream = c_void_p(), c_void_p()
    assert not cu.cuDevicePrimaryCtxRetain(byref(context), 1)
    cu.cuCtxSetCurrent(context)
    assert not cu.cuStreamCreate(byref(stream), 0)
    yield stream.value
    runtime.close()
    assert not cu.cuStreamDestroy_v2(stream)
    cu.cuCtxSetCurrent(None)
    assert not cu.cuDevicePrimaryCtxRelease_v2(1)


def churned(library, device, queue=None):
    state = np.ones(1, np.uint32)
    with device.map(tofrom=state, queue=queue):
        library.kernel("conform_churn", device).launch(state, 3, 1, queue=queue, **ONE)
    device.synchronize()
    return int(state[0])


def test_the_driver_is_harsh(cu, device, driver):
    buffer = device.allocate(4)
    with open("/proc/self/maps") as maps:
        spans = [
            (*(int(n, 16) for n in line.split()[0].split("-")), line.split()[1]) for line in maps
        ]
    assert [mode for low, high, mode in spans if low <= buffer.address < high] == ["---p"]
    assert cu.cuStreamCreate(byref(c_void_p()), 0) == 201
    assert handles.violations.pop() == "cuStreamCreate was called with no current context"


def test_no_context_is_left_current(cu, library, device):
    assert churned(library, device) == 1664528
    assert current(cu) is None


def test_another_librarys_context_stays_current_and_alive(cu, theirs, library, runtime):
    before = current(cu)
    assert [churned(library, device) for device in runtime.devices[:2]] == [1664528] * 2
    runtime.close()
    assert (current(cu), cu.cuStreamQuery(c_void_p(theirs))) == (before, 0)


def test_a_queue_wraps_a_stream_of_its_own_gpu(theirs, library, runtime):
    with runtime.devices[1].queue(handle=theirs) as queue:
        assert (queue.handle, churned(library, queue.device, queue)) == (theirs, 1664528)
    with runtime.devices[1].queue(handle=0) as legacy:
        assert churned(library, legacy.device, legacy) == 1664528
    for handle, words in (theirs, "another GPU"), (2, "per-thread"), (-1, "as an int"):
        with pytest.raises(ArgumentError, match=words):
            runtime.devices[0].queue(handle=handle)


def test_a_cpu_has_no_streams(runtime):
    with pytest.raises(UnavailableError, match="another library's stream"):
        runtime.devices[-1].queue(handle=0)
    with pytest.raises(UnavailableError, match="no native handle"):
        _ = runtime.devices[-1].queue().handle


def test_a_handle_outlives_the_queues_idle_thread(library, device, driver):
    queue = device.queue()
    handle = queue.handle
    churned(library, device, queue)
    while any(thread.name.startswith("queue") for thread in threading.enumerate()):
        time.sleep(0.05)
    assert handle in handles.live
    assert (churned(library, device, queue), queue.handle) == (1664528, handle)
    queue.close()
    assert handle not in handles.live
    assert device.queue().handle in handles.live  # The device's close must destroy this one.


def test_events_have_the_devices_time(device, driver, monkeypatch):
    monkeypatch.setitem(
        driver.FUNCTIONS,
        "cuEventElapsedTime",
        (lambda result: setattr(ctypes.c_float.from_address(result), "value", 7000), "init", [-1]),
    )
    with device.queue() as queue:
        start, end = queue.record(), queue.record()
    assert end.seconds_since(start) == 7


def test_each_gpu_runs_its_own_image_of_a_fatbin(runtime):
    source = ROOT / "examples" / "saxpy" / "saxpy.cu"
    codes = "-gencode=arch=compute_80,code=[sm_80,compute_80]", "-Xfatbin=-compress-all"
    library = runtime.load(nvidia.nvcc(source, "-fatbin", "-lineinfo", *codes, arch="compute_80"))
    for device, kind in (runtime.devices[0], "cubin"), (runtime.devices[2], "ptx"):
        x, y = np.arange(100, dtype="f"), np.ones(100, "f")
        with device.map(to=x, tofrom=y):
            library.kernel("saxpy", device).launch(2.0, x, y, 100, groups=4, group_size=32)
        assert (library.images(device)[0].kind, list(y)) == (kind, list(2 * x + 1))


def test_bad_ptx_comes_with_the_log(runtime, device):
    text = (SAMPLES / "cuda_sm80.ptx").read_bytes() + b"\n.global .u32 = ;\n"
    with pytest.raises(FormatError, match=r"(?s)CUDA_ERROR_INVALID_PTX.*\nPTX line 59"):
        runtime.load(text).symbol("any", device)


def test_arguments_are_checked_against_the_stubs_signature(library, device):
    with pytest.raises(ArgumentError, match="takes 3 arguments and got 1"):
        library.kernel("conform_churn", device).launch(None, **ONE)


def test_group_memory_up_to_the_gpus_limit(library, device):
    kernel, out, count = library.kernel("conform_group_memory", device), np.zeros(1, "i"), 163 << 8
    with device.map(tofrom=out):
        kernel.launch(out, count, group_memory=4 * count, **ONE)
        with pytest.raises(ArgumentError, match=rf"{4 * count + 1} bytes.*with {4 * count} bytes"):
            kernel.launch(out, count, group_memory=4 * count + 1, **ONE)
    assert out[0] == sum(range(count))


@pytest.mark.parametrize("queued", [False, True])
def test_after_a_bad_address_the_device_needs_a_reset(library, runtime, device, queued):
    queue = device.queue() if queued else None
    device.allocate(64)
    with pytest.raises(QueueError if queued else KernelError, match=r"ILLEGAL_ADDRESS.*a reset"):
        library.kernel("conform_churn", device).launch(c_void_p(64), 3, 1, queue=queue, **ONE)
        device.synchronize()
    with pytest.raises(KernelError, match=r"device\.reset\(\)"):
        churned(library, device)
    assert churned(library, runtime.devices[1]) == 1664528
    device.reset()
    handles.leaked.clear()  # The driver frees nothing in a context that has failed.
    assert churned(library, device) == 1664528


def test_two_gpus_lock_the_same_memory(runtime):
    data = np.arange(5000)
    with runtime.devices[0].lock(data), runtime.devices[1].lock(data):
        (buffer := runtime.devices[1].allocate(data.nbytes)).write(data)
        assert buffer.read() == data.tobytes()


def test_an_array_that_is_partly_locked_is_copied(device):
    data, back = np.arange(5000), np.zeros(5000, int)
    with device.lock(data[:777]), device.lock(back[:3]), device.map(to=data):
        device.copy(back, device.mapped(data))
    assert list(back) == list(data)


@pytest.mark.parametrize("kind", ["host", "shared"])
def test_locking_the_drivers_own_memory_is_harmless(device, kind):
    with device.allocate(64, kind) as buffer, buffer.view() as view, device.lock(view):
        assert device.is_locked(view)


def test_llvms_variables_size_the_stack_and_the_heap(device, monkeypatch):
    monkeypatch.setenv("LIBOMPTARGET_STACK_SIZE", str(1 << 30))
    with pytest.raises(BackendError, match="cuCtxSetLimit"):
        device.allocate(1)
    monkeypatch.setenv("LIBOMPTARGET_STACK_SIZE", "8192")
    monkeypatch.setenv("LIBOMPTARGET_HEAP_SIZE", str(1 << 32))
    device.allocate(1)
    assert driver_state.gpus[0].context.limits == {0: 8192, 2: 1 << 32}


def test_every_error_that_cuda_h_calls_fatal_needs_a_reset(device, driver):
    header = nvidia.toolkit_file("include/cuda.h").read_text()
    described = re.findall(r"/\*\*((?:(?!\*/).)*)\*/\s*CUDA_ERROR_\w+\s*= (\d+)", header, re.S)
    fatal = [int(status) for text, status in described if "relaunched" in text]
    assert len(fatal) > 10
    for status in fatal:
        driver.failures["cuMemAlloc_v2", driver.calls["cuMemAlloc_v2"] + 1] = status
        with pytest.raises(KernelError, match="needs a reset"):
            device.allocate(1)
