import array
import ctypes
import gc
import mmap
import threading
import weakref

import numpy as np
import pytest

from pyoffload.errors import ArgumentError, BackendError, ClosedError, MappingError
from tests.core.runtime.kernels import ints, on_device


@pytest.fixture
def device(bare):
    return bare


@pytest.mark.parametrize(
    ("clause", "copied_in", "copied_out"),
    [("to", True, False), ("from_", False, True), ("tofrom", True, True), ("alloc", False, False)],
)
def test_map_types(device, clause, copied_in, copied_out):
    x = ints(1, 2)
    with device.map(**{clause: [x]}):
        assert (on_device(device, x) == [1, 2]) == copied_in
        device.mapped(x).write(ints(8, 9))
    assert x.tolist() == ([8, 9] if copied_out else [1, 2])
    assert device.mapped(x) is None
    assert device.memory_statistics().in_use == 0


def test_only_the_outermost_region_copies(device, add):
    x = ints(1)
    with device.map(tofrom=x):
        x[0] = 100
        with device.map(tofrom=x):
            add.launch(x, 1, 1)
        assert x[0] == 100
    assert x[0] == 2


def test_always_copies_whatever_the_count(device, add):
    x = ints(1)
    with device.map(alloc=x):
        with device.map(tofrom=x, always=True):
            add.launch(x, 1, 1)
        assert x[0] == 2


def test_an_array_named_twice_counts_once(device, add):
    x = ints(1)
    device.map(to=x, alloc=x)
    add.launch(x, 1, 1)
    device.unmap(from_=x)
    assert x[0] == 2
    assert device.mapped(x) is None


def test_delete_drops_every_reference(device):
    x = ints(1)
    with device.map(tofrom=x), device.map(tofrom=x):
        device.mapped(x).write(ints(5))
        device.unmap(delete=x)
        assert device.mapped(x) is None
    assert x[0] == 1


def test_parts_of_a_mapped_array(device, add):
    x = ints(0, 1, 2, 3)
    with device.map(to=x):
        assert device.mapped(x[1:]).address == device.mapped(x).address + 4
        add.launch(x[2:], 2, 10)
        device.update(from_=x[3:])
        assert x.tolist() == [0, 1, 2, 13]
        x[:] = -1
        device.update(to=x[:1])
        assert on_device(device, x) == [-1, 1, 12, 13]


@pytest.mark.parametrize(
    ("method", "clause"), [("map", "to"), ("unmap", "from_"), ("update", "to")]
)
def test_present(device, method, clause):
    x = ints(1)
    with pytest.raises(MappingError, match=rf"{clause}\[0\] .* must be present"):
        getattr(device, method)(**{clause: [x]}, present=True)


def test_an_absent_array_is_ignored_without_present(driver, device):
    device.unmap(from_=ints(1))
    device.update(to=ints(1))
    assert driver.calls["copy"] == 0


@pytest.mark.parametrize(
    ("method", "clause"), [("map", "to"), ("unmap", "from_"), ("update", "to")]
)
def test_an_overlap_shows_both_ranges_and_changes_nothing(device, method, clause):
    x, mapped, fresh = np.zeros(8, np.int32), ints(1), ints(2)
    device.map(to=[x[:4], mapped])
    with pytest.raises(MappingError) as error:
        getattr(device, method)(**{clause: [mapped, fresh, x[2:]]})
    at = x.ctypes.data
    assert f"[{at + 8:#x}, {at + 32:#x})" in str(error.value)
    assert f"[{at:#x}, {at + 16:#x})" in str(error.value)
    assert device.mapped(fresh) is None
    assert device.mapped(mapped)
    device.unmap(release=[x[:4], mapped])
    assert device.memory_statistics().in_use == 0


@pytest.mark.parametrize("call", ["allocate", "copy"])
def test_a_backend_failure_maps_nothing(driver, device, call):
    x, y = ints(1), ints(2)
    driver.fail(call, after=1)
    with pytest.raises(BackendError):
        device.map(to=[x, y])
    assert device.mapped(x) is device.mapped(y) is None
    assert device.memory_statistics().in_use == 0


def test_an_exception_unmaps_without_copying_back(device):
    x = ints(1)
    with pytest.raises(KeyError), device.map(from_=x):
        raise KeyError
    assert x[0] == 1
    assert device.mapped(x) is None


def test_results_lost_to_a_closed_runtime_are_an_error(runtime, device):
    inputs, outputs = device.map(to=ints(1)), device.map(from_=ints(1))
    runtime.close()
    inputs.close()
    with pytest.raises(ClosedError):
        outputs.close()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytearray(8),
        lambda: array.array("i", [0, 0]),
        lambda: memoryview(bytearray(12))[4:],
        lambda: (ctypes.c_int * 2)(),
        lambda: mmap.mmap(-1, 8),
        lambda: np.zeros((2, 2), np.int16, order="F"),
        lambda: np.zeros((), np.int64),
    ],
)
def test_any_buffer_maps(device, add, make):
    x = make()
    with device.map(tofrom=[x]):
        add.launch(x, 2, 0x01010101)
    assert memoryview(x).tobytes() == b"\1" * 8


def test_read_only_and_empty_arrays_map_to(device):
    data = b"read-only"
    with device.map(to=data, tofrom=np.zeros(0)):
        assert device.mapped(data).read() == data


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(8)[::2], "is not contiguous; .*ascontiguousarray"),
        (memoryview(bytes(8))[::2], "is not contiguous"),
        (np.frombuffer(bytes(8)), "is read-only.*map it with to="),
        (b"bytes", "is read-only"),
        ([1, 2], "has the type list.*buffer-protocol"),
        (np.array([None]), "holds Python objects"),
    ],
)
def test_unusable_arrays_are_named(device, samples, message):
    with pytest.raises(ArgumentError, match=rf"tofrom\[1\] \(samples\) {message}"):
        device.map(tofrom=[ints(1), samples])


def test_a_mapping_keeps_its_array_alive_and_unresized(runtime, device):
    x, data = ints(1), bytearray(4)
    alive = weakref.ref(x)
    device.map(to=[x, data])
    del x
    gc.collect()
    assert alive() is not None
    with pytest.raises(BufferError):
        data.extend(bytes(100))
    device.unmap(release=data)
    data.extend(bytes(100))
    runtime.close()
    assert alive() is None


def test_threads_share_one_mapping(device, add):
    shared = np.arange(64, dtype=np.int32)
    seen = []

    def work():
        for _ in range(200):
            own = ints(1)
            with device.map(to=shared, tofrom=own):
                add.launch(own, 1, 1)
                seen.append((int(on_device(device, shared)[-1]), on_device(device, own)[0]))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [(63, 2)] * 800
    assert device.memory_statistics().in_use == 0
