import gc
import itertools

import numpy as np
import pytest

from pyoffload.errors import (
    ArgumentError,
    BackendError,
    ClosedError,
    OutOfMemoryError,
    UnavailableError,
)
from pyoffload.rtl import PoolLimits


def test_freed_memory_is_reused(driver, device):
    device.allocate(1000).close()
    with device.allocate(900):
        counts = device.memory_statistics()
    assert driver.calls["allocate"] == 1
    assert (counts.allocations, counts.reused, counts.requested) == (2, 1, 1900)
    assert (counts.in_use, counts.peak_in_use, counts.reserved) == (900, 1000, 1024)


def test_one_block_serves_several_requests(driver, bare):
    driver.pool_limits = PoolLimits(chunks_per_block=4)
    buffers = [bare.allocate(100) for _ in range(5)]
    assert driver.calls["allocate"] == 2
    starts = sorted(buffer.address for buffer in buffers)
    assert all(b - a >= 100 for a, b in itertools.pairwise(starts))


def test_the_pool_keeps_no_more_than_its_limit(driver, bare):
    driver.pool_limits = PoolLimits(size=2048)
    for buffer in [bare.allocate(1024) for _ in range(5)]:
        buffer.close()
    assert bare.memory_statistics().reserved == 2048
    assert len(driver.memory) == 2


def test_large_requests_bypass_the_pool(driver, bare):
    driver.pool_limits = PoolLimits(largest=100)
    bare.allocate(101).close()
    assert not driver.memory


def test_every_pool_is_emptied_before_out_of_memory(driver, native):
    driver.capacity = 5000
    native.allocate(2048).close()
    native.allocate(2048, "host").close()
    with native.allocate(5000):  # Rounded up, as the pool would like, it could never fit.
        assert len(driver.memory) == 1
        with pytest.raises(OutOfMemoryError, match=r"no room for 64 B .* 4\.9 KiB in use") as error:
            native.allocate(64)
    assert isinstance(error.value, MemoryError)


def test_a_dropped_buffer_is_freed_but_not_under_its_slice(device):
    part = device.allocate(64)[8:16]
    gc.collect()
    assert device.memory_statistics().in_use == 64
    del part
    assert device.memory_statistics().in_use == 0


def test_a_view_outlives_its_buffer_and_its_runtime(driver, runtime, native):
    buffer = native.allocate(16, "shared")
    values = np.frombuffer(buffer.view(), np.int32)
    native.fill(buffer, np.int32(7))
    buffer.close()
    runtime.close()
    assert driver.memory
    assert values.tolist() == [7] * 4
    del values
    assert not driver.leaks()


def test_device_memory_has_no_view(device):
    with pytest.raises(ArgumentError, match='kind="shared"'):
        device.allocate(8).view()


def test_a_kind_that_the_backend_lacks_is_named(bare):
    with pytest.raises(UnavailableError, match="no shared memory; it has device"):
        bare.allocate(8, "shared")


@pytest.mark.parametrize("size", [0, -1, 1.5, "8", 1 << 70])
def test_bad_sizes(bare, size):
    with pytest.raises(ArgumentError, match="positive number of bytes"):
        bare.allocate(size)


@pytest.mark.parametrize("pattern", [b"a", b"abcd", b"abc", b"x" * 4999 + b"y"])
def test_fill_with_any_pattern(device, pattern):
    buffer = device.allocate(60_002)
    buffer.write(bytes(buffer.size))
    device.fill(buffer[1:-1], pattern)
    assert buffer.read() == b"\0" + pattern * (60_000 // len(pattern)) + b"\0"


def test_a_pattern_must_divide_the_buffer(bare):
    with pytest.raises(ArgumentError, match="3 bytes does not divide a buffer of 8"):
        bare.fill(bare.allocate(8), b"abc")


@pytest.mark.parametrize(("to", "from_", "direct"), [(0, 1, 0), (1, 0, 0), (1, 2, 1)])
@pytest.mark.parametrize("caller", ["target", "source"])
def test_copies_between_devices(driver, runtime, to, from_, direct, caller):
    target, source = runtime.devices[to].allocate(4), runtime.devices[from_].allocate(4)
    source.write(b"data")
    device = (target if caller == "target" else source).device
    with device.queue() as queue:
        device.copy(target, source, queue=queue)
    assert target.read() == b"data"
    assert driver.calls["copy_peer"] == direct


def test_a_copy_between_host_arrays(bare):
    target = bytearray(4)
    bare.copy(target, b"data")
    assert target == b"data"


def test_bad_copies(runtime, bare):
    buffer = bare.allocate(8)
    with pytest.raises(ArgumentError, match="target has 8 bytes and the source 4"):
        bare.copy(buffer, b"data")
    with pytest.raises(ArgumentError, match="overlap"):
        bare.copy(buffer[:6], buffer[2:])
    with pytest.raises(ArgumentError, match="target is read-only"):
        bare.copy(bytes(8), buffer)
    with pytest.raises(ArgumentError, match="neither end"):
        runtime.devices[1].copy(buffer, bytes(8))


def test_locks_nest_and_reach_the_driver_once(driver, native):
    array = np.zeros(100)
    with native.lock(array):
        native.lock(array[10:20])
        native.unlock(array[10:20])
        assert native.is_locked(array)
    assert not native.is_locked(array)
    assert (driver.calls["lock"], driver.calls["unlock"]) == (1, 1)
    with pytest.raises(ArgumentError, match="is not locked"):
        native.unlock(array)


def test_a_lock_cannot_grow(device):
    array = np.zeros(100)
    device.lock(array[:50])  # Left for the runtime to undo.
    with pytest.raises(ArgumentError, match="lock the whole range first"):
        device.lock(array)


def test_use_after_close(runtime, device):
    buffer, other = device.allocate(8), device.allocate(8)
    buffer.close()
    buffer.close()
    with pytest.raises(ClosedError, match="the device buffer of 8 bytes is closed"):
        buffer.read()
    runtime.close()
    runtime.close()
    with pytest.raises(ClosedError, match="is closed"):
        other.read()
    with pytest.raises(ClosedError, match="the runtime is closed"):
        device.allocate(8)


def test_a_failing_free_does_not_stop_the_clean_up(driver, runtime, device):
    driver.pool_limits = PoolLimits(largest=0)
    buffers = [device.allocate(8) for _ in range(3)]
    driver.fail("free")
    with pytest.raises(BackendError, match="injected"):
        runtime.close()
    assert not driver.leaks()
    del buffers


def test_reset_starts_afresh(driver, library, device, add):
    values = np.zeros(2, np.int32)
    buffer, queue = device.allocate(8), device.queue()
    device.map(to=values)
    library.symbol("counter", device).write(np.int32(5))
    device.reset()
    assert not driver.leaks()
    assert device.mapped(values) is None
    assert library.symbol("counter", device).read() == bytes(4)
    for stale in (buffer.read, queue.synchronize):
        with pytest.raises(ClosedError, match="before its reset"):
            stale()
    with device.map(tofrom=values):
        add.launch(values, 2, 1)
    assert values.tolist() == [1, 1]
