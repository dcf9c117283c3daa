"""DLPack and the CUDA array interface, both ways, with cuda.core and with held streams."""

import ctypes
import gc
import sys
import threading
import types
import weakref
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

from pyoffload.errors import ArgumentError, QueueError
from pyoffload.testing import Gate
from tests.support import nvidia

CHURNED = 1664525 + 3
"""What a launch of `churn` makes of 1."""


@pytest.fixture
def churn(library, device):
    kernel = library.kernel("conform_churn", device)
    return lambda state, queue=None: kernel.launch(state, 3, 1, queue=queue)


@pytest.fixture
def core(device):
    """cuda.core, which keeps its context for the life of the process."""
    sys.path.append(str(nvidia.tool_file("cuda-core")))
    import cuda.core.utils

    return cuda.core


class Neighbour:
    """Another library's stream, on which work can be held back."""

    def __init__(self, cu):
        self.cu, self._held = cu, []
        context, self._stream = c_void_p(), c_void_p()
        assert not cu.cuDevicePrimaryCtxRetain(byref(context), 0)
        cu.cuCtxSetCurrent(context)
        assert not cu.cuStreamCreate(byref(self._stream), 1)
        self.stream = self._stream.value

    def hold(self, stream=None):
        gate = threading.Event()
        call = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: gate.wait(20) and None)
        self._held.append((gate, call))
        assert not self.cu.cuLaunchHostFunc(c_void_p(stream or self.stream), call, None)
        return gate

    def set(self, address, value, stream=None):
        where = c_uint64(address), value, c_size_t(1), c_void_p(stream or self.stream)
        assert not self.cu.cuMemsetD32Async(*where)

    def precede(self, stream):
        assert not self.cu.cuEventCreate(byref(event := c_void_p()), 2)
        assert not self.cu.cuEventRecord(event, self._stream)
        assert not self.cu.cuStreamWaitEvent(c_void_p(stream), event, 0)
        assert not self.cu.cuEventDestroy_v2(event)

    def synchronize(self):
        assert not self.cu.cuStreamSynchronize(self._stream)

    def close(self):
        [gate.set() for gate, _ in self._held]
        self.synchronize()
        assert not self.cu.cuStreamDestroy_v2(self._stream)
        self.cu.cuCtxSetCurrent(None)
        assert not self.cu.cuDevicePrimaryCtxRelease_v2(0)


@pytest.fixture
def neighbour(cu, runtime):
    neighbour = Neighbour(cu)
    yield neighbour
    neighbour.close()


class Tensor:
    """A producer of DLPack that orders streams as PyTorch does."""

    def __init__(self, array, neighbour):
        self._array, self._neighbour = array, neighbour
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, *, stream, **options):
        self._neighbour.precede(stream)
        return self._array.__dlpack__(stream=-1, **options)


class Lent:
    def __init__(self, array, **changes):
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


def lent(protocol, array, neighbour):
    return (
        Tensor(array, neighbour) if protocol == "dlpack" else Lent(array, stream=neighbour.stream)
    )


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
@pytest.mark.parametrize("queued", [False, True])
def test_a_launch_follows_the_owners_stream(churn, device, neighbour, protocol, queued):
    array, queue = device.array(np.uint32([0])), device.queue() if queued else None
    tensor, gate = lent(protocol, array, neighbour), neighbour.hold()
    neighbour.set(array.address, 1)
    timer = threading.Timer(0.1, gate.set)
    if queued:  # It must not block.
        churn(tensor, queue)
    timer.start()
    queue.synchronize() if queued else churn(tensor)
    timer.join(), neighbour.synchronize()
    assert array.to_numpy().tolist() == [CHURNED]


def test_the_owners_stream_then_follows_the_launch(churn, device, neighbour):
    array, queue = device.array(np.uint32([1])), device.queue()
    gate = neighbour.hold(queue.handle)
    churn(Lent(array, stream=neighbour.stream), queue)
    neighbour.set(array.address, 5)
    threading.Timer(0.1, gate.set).start()
    neighbour.synchronize(), queue.synchronize()
    assert array.to_numpy().tolist() == [5]


@pytest.mark.parametrize("stream", [1, 2], ids=["legacy", "per-thread"])
def test_default_streams_are_followed(churn, device, neighbour, stream):
    array = device.array(np.uint32([0]))
    threading.Timer(0.1, neighbour.hold(stream).set).start()
    neighbour.set(array.address, 1, stream)
    with device.queue() as queue:
        churn(Lent(array, stream=stream), queue)
    assert array.to_numpy().tolist() == [CHURNED]


def test_a_consumers_stream_follows_queued_work(churn, device, neighbour):
    array, queue = device.array(np.uint32([1])), device.queue()
    gate = neighbour.hold(queue.handle)
    churn(array, queue)
    array.__dlpack__(stream=neighbour.stream)  # It must not block.
    neighbour.set(array.address, 5)
    threading.Timer(0.1, gate.set).start()
    neighbour.synchronize(), queue.synchronize()
    assert array.to_numpy().tolist() == [5]


@pytest.mark.parametrize("export", [Lent, lambda array: array.__dlpack__(stream=2)])
def test_where_no_stream_can_wait_the_export_does(churn, device, export):
    array, queue = device.array(np.uint32([1])), device.queue()
    threading.Timer(0.1, Gate(queue).open).start()
    churn(array, queue)
    export(array)
    assert array.buffer.read() == np.uint32(CHURNED).tobytes()


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_queued_work_keeps_a_tensor_alive(churn, device, neighbour, protocol):
    array, queue = device.array(np.uint32([1])), device.queue()
    queue.flush(), queue.handle
    gate, tensor = neighbour.hold(), lent(protocol, array, neighbour)
    tensor.array, alive = array, weakref.ref(array)
    churn(tensor, queue)
    del tensor, array
    gc.collect()
    assert alive()
    gate.set(), queue.close(), gc.collect()
    assert alive() is None


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_reading_an_array_waits_for_a_launch_on_its_view(churn, device, neighbour, protocol):
    array, queue = device.array(np.uint32([1])), device.queue()
    tensor, gate = lent(protocol, array, neighbour), neighbour.hold(queue.handle)
    churn(tensor, queue)
    threading.Timer(0.1, gate.set).start()
    assert array.to_numpy().tolist() == [CHURNED]


def test_reading_an_array_raises_if_a_launch_on_its_view_was_skipped(churn, device):
    array = device.array(np.uint32([1]))
    with Gate(queue := device.queue()):
        queue.call(lambda: 1 / 0)
        churn(Lent(array), queue)
    with pytest.raises(QueueError, match="ZeroDivisionError"):
        array.to_numpy()


def test_tensors_are_the_ends_of_copies_and_fills(device, neighbour):
    array, host = device.empty(2, np.uint32), np.zeros(2, np.uint32)
    device.fill(Tensor(array, neighbour), np.uint32(9))
    device.copy(host, Lent(array))
    assert host.tolist() == [9, 9]
    with pytest.raises(ArgumentError, match="read-only"):
        device.copy(Lent(array, data=(array.address, True)), host)


def test_what_a_kernel_cannot_use_is_refused(churn, runtime, device, neighbour):
    here, there = (each.empty(4, np.uint32) for each in runtime.devices[:2])
    host = np.zeros(4, np.uint32)
    for tensor, words in [
        (Tensor(there, neighbour), "is on cuda:1, which device 0"),
        (Lent(there), "another CUDA device"),
        (Lent(here, data=(host.ctypes.data, False)), "another CUDA device"),
        (Lent(here, shape=(2,), strides=(8,)), "not contiguous"),
        (Lent(here, mask=here), "has a mask"),
        (Lent(here, stream=0), "ambiguous"),
    ]:
        with pytest.raises(ArgumentError, match=words):
            churn(tensor)
    with pytest.raises(ArgumentError, match=r"on cuda:0, and not on the host.*needs no mapping"):
        device.map(to=Tensor(here, neighbour))
    with pytest.raises(ArgumentError, match="cannot use"):
        runtime.devices[-1].fill(Lent(here), b"a")


def test_numpy_gets_what_the_host_can_read(device):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    for kind in "host", "shared":
        array = device.array(values, kind)
        assert np.from_dlpack(array).ctypes.data == array.address
    array = device.array(values)
    with pytest.raises((BufferError, RuntimeError), match="Unsupported device"):
        np.from_dlpack(array)
    assert np.from_dlpack(array, device="cpu").tolist() == values.tolist()
    assert device.empty(0, np.int8).__cuda_array_interface__["data"] == (0, False)


def test_cuda_core_views_our_arrays(core, device):
    array, views = device.empty((2, 3), np.float32), core.utils.StridedMemoryView
    only_interface = types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    for view in (
        views.from_dlpack(array, stream_ptr=1),
        views.from_cuda_array_interface(only_interface, stream_ptr=-1),
    ):
        seen = view.ptr, view.shape, view.dtype, view.device_id, view.is_device_accessible
        assert seen == (array.address, (2, 3), np.float32, 0, True)


def test_a_kernel_takes_cuda_cores_buffer(core, churn, device):
    array = device.array(np.uint32([1]))
    theirs = core.Buffer.from_handle(array.address, 4)
    churn(theirs)
    assert array.to_numpy().tolist() == [CHURNED]


def test_numpys_view_of_managed_memory_is_an_argument(churn, device):
    view = np.from_dlpack(device.array(np.uint32([0, 1]), "shared"))
    churn(view[1:])
    device.copy(host := np.zeros(2, np.uint32), view)
    assert host.tolist() == view.tolist() == [0, CHURNED]


def test_a_queued_call_never_waits_for_the_work_behind_it(churn, device, neighbour):
    array, queue = device.array(np.uint32([1])), device.queue()
    tensor = Lent(array, stream=neighbour.stream)
    with Gate(queue):
        queue.call(lambda: array.__dlpack__(stream=neighbour.stream))
        queue.call(churn, tensor, queue)
        churn(array, queue)
    queue.synchronize(timeout=5), queue.synchronize(timeout=5)
    assert array.to_numpy().tolist() == [(CHURNED * 1664525 + 3) % 2**32]
