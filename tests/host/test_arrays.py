"""Typed arrays, and memory that is shared with NumPy and PyTorch."""

import array as standard
import copy
import ctypes
import gc
import threading
from pathlib import Path

import numpy as np
import pytest

from pyoffload.errors import ArgumentError, ClosedError, MappingError, QueueError
from pyoffload.testing import Gate
from tests.host.support import skip_under_asan
from tests.support import tools
from tests.support.calls import python_calls
from tests.support.processes import pytest_session, python, quiet_output

ordinary = pytest.mark.parametrize("strict", [False], ids=["ordinary"])
either_source = pytest.mark.parametrize(
    "source", [lambda _: np.array([5]), lambda device: device.array([5])], ids=["host", "device"]
)
RECORD = np.dtype([("x", np.float32), ("n", np.int8)], align=True)


@pytest.fixture
def device(runtime):
    return runtime.devices[0]


@pytest.fixture
def count(runtime, build):
    return runtime.load(build("scalars.c")).kernel("count")


class Tensor:
    """An array that only DLPack can reach."""

    def __init__(self, array):
        self.dtype = array.dtype
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldTensor(Tensor):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(6, dtype=np.float32).reshape(2, 3),
        np.arange(6).reshape(2, 3).T,
        np.arange(6)[::-2],
        np.zeros((0, 3)),
        np.float16(2),
        [[True, False]],
        np.ones(2, RECORD),
    ],
    ids=["matrix", "transposed", "strided", "empty", "scalar", "list", "records"],
)
@pytest.mark.parametrize("kind", ["device", "shared"])
def test_an_array_goes_there_and_back(device, values, kind):
    with device.array(values, kind) as array:
        expected = np.asarray(values)
        assert (array.shape, array.dtype, array.kind) == (expected.shape, expected.dtype, kind)
        assert array.buffer.size == expected.nbytes
        np.testing.assert_array_equal(array.to_numpy(), expected, strict=True)
        np.testing.assert_array_equal(np.asarray(array), expected, strict=True)
    with pytest.raises(ClosedError):
        array.to_numpy()
    assert device.memory_statistics(kind).in_use == 0


@pytest.mark.parametrize(
    ("shape", "dtype", "words"),
    [
        (-1, "f4", "shape"),
        ((2, 1.5), "f4", "shape"),
        ((2**40, 2**40), "f4", "shape"),
        (1, object, "cannot read"),
        (1, ">f4", "byte order"),
        (1, "floaty", "one of NumPy's"),
    ],
)
@ordinary
def test_bad_layouts_are_refused(device, shape, dtype, words):
    with pytest.raises(ArgumentError, match=words):
        device.empty(shape, dtype)


def test_an_array_is_a_kernels_argument_with_its_type_checked(device, count, strict):
    total = device.array([0])
    count.launch(total, groups=3)
    assert bool(python_calls(count.launch, total)) == strict
    with pytest.raises(ArgumentError, match="holds float64, but the kernel's total"):
        count.launch(device.array([0.0]))
    assert total.to_numpy().tolist() == [4]


def test_reading_an_array_waits_for_its_queued_work(device, count):
    with device.queue() as queue:
        threading.Timer(0.05, Gate(queue).open).start()
        total = device.array([5], queue=queue)
        count.launch(total, queue=queue), count.launch(total, queue=queue)
        assert total.to_numpy().tolist() == [7]


@either_source
def test_reading_an_array_waits_for_a_copy_into_its_view(device, source):
    array, other = device.array([0, 0], "shared"), device.array([0], "shared")
    with device.queue() as queue:
        gate = Gate(queue)
        device.copy(np.asarray(array)[1:], source(device), queue=queue)
        assert other.to_numpy().tolist() == [0]
        threading.Timer(0.05, gate.open).start()
        assert array.to_numpy().tolist() == [0, 5]


def test_a_queued_call_reads_an_array_after_other_queues_work(device, count):
    total, seen = device.array([0]), []
    with device.queue() as first, device.queue() as second:
        threading.Timer(0.05, Gate(first).open).start()
        count.launch(total, queue=first), count.launch(total, queue=first)
        with Gate(second):
            second.call(lambda: seen.extend(total.to_numpy()))
            count.launch(total, queue=second)
    assert seen == [2]


def test_reading_an_array_raises_if_its_queued_work_was_skipped(device, count):
    total, other, queue = device.array([0]), device.array([0]), device.queue()
    with Gate(queue):
        queue.call(lambda: 1 / 0)
        count.launch(total, queue=queue), count.launch(total, queue=queue)
    assert other.to_numpy().tolist() == [0]
    with pytest.raises(QueueError, match="ZeroDivisionError"):
        total.to_numpy()
    queue.synchronize()
    assert total.to_numpy().tolist() == [0]


@either_source
def test_reading_an_array_raises_if_a_copy_into_its_view_was_skipped(device, source):
    array, other = device.array([0, 0], "shared"), device.array([0], "shared")
    with Gate(queue := device.queue()):
        queue.call(lambda: 1 / 0)
        device.copy(np.asarray(array)[1:], source(device), queue=queue)
    assert other.to_numpy().tolist() == [0]
    with pytest.raises(QueueError, match="ZeroDivisionError"):
        array.to_numpy()


@ordinary
def test_an_array_that_reuses_the_memory_of_a_skipped_copy_is_not_blamed(device):
    first, source = device.array([0], "shared"), device.array([5])
    with Gate(queue := device.queue()):
        queue.call(lambda: 1 / 0)
        device.copy(np.asarray(first), source, queue=queue)
    while device.memory_statistics("shared").in_use:
        first.close(), gc.collect()
    second = device.array([7], "shared")
    assert (second.address, second.to_numpy().tolist()) == (first.address, [7])
    with pytest.raises(QueueError, match="ZeroDivisionError"):
        queue.synchronize()


def test_a_fill_does_not_reinterpret(device):
    array = device.empty(2, np.float64)
    for pattern in np.float32(1), ctypes.c_float(1), standard.array("f", [1]):
        with pytest.raises(ArgumentError, match="holds float64, and the pattern float32"):
            device.fill(array, pattern)
    with pytest.raises(ArgumentError, match=r"as in numpy\.float64\(0\)"):
        device.fill(array, 0)
    (
        device.fill(array, b"\0"),
        device.fill(array, ctypes.c_double(1)),
        device.fill(array, np.float64(3)),
    )
    assert array.to_numpy().tolist() == [3, 3]


def test_a_view_of_the_devices_memory_can_be_filled(device):
    array = device.array([0, 0, 0], "shared")
    with device.queue() as queue:
        threading.Timer(0.05, Gate(queue).open).start()
        device.fill(np.asarray(array)[1:], np.int64(4), queue=queue)
        assert array.to_numpy().tolist() == [0, 4, 4]
    with pytest.raises(ArgumentError, match="holds int64, and the pattern float64"):
        device.fill(np.asarray(array), np.float64(1))
    for wrong in np.zeros(1, np.int64), np.asarray(array)[::2], b"12345678", None:
        with pytest.raises(ArgumentError, match="must be a Buffer"):
            device.fill(wrong, np.int64(1))
    device.fill(np.asarray(array.buffer), np.int64(6))
    assert array.to_numpy().tolist() == [6, 6, 6]


@pytest.mark.parametrize(
    "floats",
    [standard.array("f", [1, 2]), (ctypes.c_float * 2)(1, 2), memoryview(np.float32([1, 2]))],
    ids=type,
)
def test_the_standard_librarys_arrays_have_a_type_too(device, floats):
    with pytest.raises(ArgumentError, match=r"of int32, and the source \(2,\) of float32"):
        device.copy(device.empty(2, np.int32), floats)
    device.copy(array := device.empty(2, np.float32), floats)
    assert array.to_numpy().tolist() == [1, 2]
    device.copy(array, memoryview(bytes(8)))
    assert array.to_numpy().tolist() == [0, 0]


def test_a_memoryview_is_refused_for_its_type_or_once_released(device):
    array, view = device.empty(2, np.float64), memoryview(np.ones(2, np.complex64))
    with pytest.raises(ArgumentError, match="of complex64"):
        device.copy(array, view)
    view.release()
    with pytest.raises(ArgumentError, match="released"):
        device.copy(array, view)


def test_a_copy_neither_reinterprets_nor_transposes(device):
    array, values = device.empty((2, 2), np.int32), np.arange(4, dtype=np.int32).reshape(2, 2)
    for other in values.T, values.view(np.float32), values.ravel():
        with pytest.raises(ArgumentError, match=r"the target is \(2, 2\) of int32, and the source"):
            device.copy(array, other)
    device.copy(array.buffer, values.ravel())
    device.copy(twin := device.empty((2, 2), np.int32), array)
    assert twin.to_numpy().tolist() == values.tolist()
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(array)


def test_asarray_never_loses_a_write(device):
    on_device, shared = device.allocate(2), device.allocate(2, "shared")
    on_device.write(b"ab")
    assert np.asarray(on_device).tolist() == [97, 98]
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(on_device)[0] = 1
    with pytest.raises(ValueError, match="must be copied"):
        np.asarray(on_device, copy=False)
    with pytest.raises(ValueError, match="avoid copy"):
        np.asarray(shared, np.float32, copy=False)
    np.asarray(shared)[:] = 1, 2
    np.array(shared)[:] = 0
    assert shared.read() == b"\1\2"


@ordinary
def test_exported_memory_is_shared_and_outlives_its_owner(runtime, device, count):
    array = device.array([[1, 2]])
    view = np.from_dlpack(array)
    count.launch(view[0, 1:])
    assert (view.ctypes.data, view.tolist()) == (array.address, [[1, 3]])
    assert np.from_dlpack(array, copy=True).ctypes.data != array.address
    del array
    gc.collect()
    assert device.memory_statistics().in_use == 16
    runtime.close()
    assert view.tolist() == [[1, 3]]


@ordinary
def test_memory_is_freed_with_its_last_export(device):
    with device.allocate(8) as buffer:
        unused, view = buffer.__dlpack__(), np.from_dlpack(buffer[2:])
    assert (view.shape, view.dtype, device.memory_statistics().in_use) == ((6,), np.uint8, 8)
    del unused, view
    assert device.memory_statistics().in_use == 0


@ordinary
def test_a_mapping_can_be_exported(device):
    values = np.arange(4, dtype=np.uint8)
    with device.map(tofrom=values):
        view = np.from_dlpack(device.mapped(values))
        view += 1
    assert values.tolist() == view.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("strict", [True])
def test_a_strict_devices_memory_can_only_be_copied(device):
    array = device.array([1, 2])
    with pytest.raises(BufferError, match='device="cpu"'):
        np.from_dlpack(array)
    with pytest.raises(BufferError):
        np.from_dlpack(array, device="cpu", copy=False)
    assert np.from_dlpack(array, device="cpu").tolist() == [1, 2]
    assert not hasattr(array, "__cuda_array_interface__")


def test_an_export_may_last_until_exit():
    script = """
        import numpy, pyoffload
        kept = numpy.from_dlpack(pyoffload.Runtime().devices[0].array([1, 2]))
        print(kept)
    """
    assert quiet_output(python(script)) == "[1 2]\n"


@pytest.mark.parametrize("wrap", [Tensor, OldTensor])
def test_a_host_tensor_maps_like_an_array(device, count, wrap):
    values = np.zeros((2, 3), np.int64)
    tensor = wrap(values.T)
    with pytest.raises(MappingError, match="not mapped"):
        count.launch(tensor)
    with device.map(tofrom=tensor):
        count.launch(tensor), count.launch(tensor), count.launch(wrap(values[1]))
        assert not values.any()
    assert values[:, 0].tolist() == [2, 1]


@ordinary
def test_an_array_is_made_from_a_host_tensor(device):
    assert device.array(Tensor(np.arange(4)[::2])).to_numpy().tolist() == [0, 2]
    with pytest.raises(ArgumentError, match="NumPy cannot read source"):
        device.array([[1], [1, 2]])


@ordinary
def test_bad_host_tensors_are_refused(device, count):
    frozen = np.zeros(1)
    frozen.flags.writeable = False
    with pytest.raises(ArgumentError, match="not contiguous"):
        device.map(to=Tensor(np.zeros(4)[::2]))
    with pytest.raises(ArgumentError, match="read-only"):
        device.map(from_=Tensor(frozen))
    with device.map(to=(tensor := Tensor(frozen))), pytest.raises(ArgumentError, match="float64"):
        count.launch(tensor)
    with pytest.raises(ArgumentError, match="needs no mapping"):
        device.map(to=device.allocate(1))


def test_a_library_that_would_export_a_copy_is_told_not_to(device):
    def export(copy=None, **options):
        if copy is False:
            raise BufferError("only as a copy")
        return np.zeros(1).__dlpack__(**options)

    tensor = Tensor(np.zeros(1))
    tensor.__dlpack__ = export
    with pytest.raises(ArgumentError, match="only as a copy"):
        device.map(tofrom=tensor)


def test_pytorch():
    skip_under_asan("PyTorch's exceptions cannot be thrown")
    if not (torch := tools.TOOLS / "torch").exists():
        tools.missing("torch")
    checks = Path(__file__).with_name("check_pytorch.py")
    done = pytest_session("-q", checks, cwd=tools.ROOT, env={"PYTHONPATH": str(torch)})
    assert done.returncode == 0, done.stdout + done.stderr
