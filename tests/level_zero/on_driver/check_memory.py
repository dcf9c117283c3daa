"""Allocation, pools, fill, locking and peers."""

import errno
import warnings

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import BackendError, OffloadWarning, OutOfMemoryError
from pyoffload_level_zero._gpus import parse_spec
from tests.level_zero import images
from tests.level_zero.software_driver import OUT_OF_DEVICE_MEMORY

MB = 1 << 20
GB = 1 << 30
WIDE_OFFSETS = "-ze-opt-greater-than-4GB-buffer-required"
POOL = "LIBOMPTARGET_LEVEL_ZERO_MEMORY_POOL"
ALLOCATORS = {"device": "zeMemAllocDevice", "host": "zeMemAllocHost", "shared": "zeMemAllocShared"}


@pytest.mark.parametrize("kind", ALLOCATORS)
def test_a_kernel_can_use_each_kind_of_memory(driver, runtime, device, kind):
    saxpy = runtime.load(images.spirv("basics.cl")).kernel("saxpy")
    with device.allocate(64, kind) as buffer:
        buffer.write(np.ones(16, dtype=np.float32))
        saxpy.launch(2.0, buffer, buffer, 16, group_size=16)
        contents = buffer.read() if kind == "device" else bytes(buffer.view())
    assert contents == np.full(16, 3, dtype=np.float32).tobytes()
    assert driver.report().calls[ALLOCATORS[kind]] == 1


@pytest.mark.parametrize("pools", ["", "all,1,16"])
def test_touching_a_shared_buffer_loses_no_result_in_another(driver, monkeypatch, pools):
    monkeypatch.setenv(POOL, pools)
    with pyoffload.Runtime() as runtime:
        device = runtime.devices[0]
        saxpy, queue = runtime.load(images.spirv("basics.cl")).kernel("saxpy"), device.queue()
        busy, idle = (np.frombuffer(device.allocate(64, "shared").view(), "f4") for _ in range(2))
        busy[:] = 1
        with driver.held():
            saxpy.launch(2.0, busy, busy, 16, group_size=16, queue=queue)
            driver.await_pending()
            idle[:] = 7
        queue.synchronize()
        assert (busy.tolist(), idle.tolist()) == ([3] * 16, [7] * 16)


@pytest.mark.parametrize(("machine", "allocations"), [("discrete", 4), ("integrated", 1)])
def test_shared_buffers_share_a_block_only_where_nothing_migrates(driver, machine, allocations):
    driver.configure(machine)
    with pyoffload.Runtime() as runtime:
        for _ in range(2):  # The second round is served by the pool.
            for buffer in [runtime.devices[0].allocate(64, "shared") for _ in range(4)]:
                buffer.close()
    assert driver.report().calls["zeMemAllocShared"] == allocations


def test_a_system_call_needs_shared_memory_to_be_touched_first(runtime, device, tmp_path):
    """The limit that docs/level-zero.md describes, and both of its remedies."""
    with (
        device.allocate(64, "shared") as shared,
        device.allocate(64, "host") as host,
        open(tmp_path / "output", "wb", buffering=0) as file,
    ):
        runtime.load(images.spirv("basics.cl")).kernel("count").launch(1)
        with pytest.raises(OSError, match=f"Errno {errno.EFAULT}"):
            file.write(shared.view())
        shared.view()[0]
        assert file.write(shared.view()) == file.write(host.view()) == 64


def pooled_kinds(driver, size):
    """Return the kinds of which a second request of `size` does not reach the driver."""
    driver.clear_records()
    with pyoffload.Runtime() as runtime:
        for kind in [*ALLOCATORS] * 2:
            runtime.devices[0].allocate(size, kind).close()
    return [kind for kind, function in ALLOCATORS.items() if driver.report().calls[function] == 1]


@pytest.mark.parametrize(
    ("value", "size", "pooled"),
    [
        ("", MB, ["device", "host", "shared"]),
        ("", 2 * MB, ["shared"]),
        ("", 9 * MB, []),
        ("0", 64, []),
        ("device,0", 64, ["host", "shared"]),
        ("host,4,2,64,shared", 2 * MB, ["host"]),
        ("device,0,ALL,16", 9 * MB, ["device", "host", "shared"]),
    ],
)
def test_the_pool_variable(driver, monkeypatch, value, size, pooled):
    monkeypatch.setenv(POOL, value)
    assert pooled_kinds(driver, size) == pooled


@pytest.mark.parametrize("value", ["1", "gpu,1", "device,0,host,-1", "all,0,2,3,4", "host,1,0"])
def test_a_bad_pool_value_is_ignored_whole(driver, monkeypatch, value):
    monkeypatch.setenv(POOL, value)
    with pytest.warns(OffloadWarning, match=POOL):
        assert pooled_kinds(driver, 64) == ["device", "host", "shared"]


def test_a_full_device_is_out_of_memory_and_stays_usable(driver):
    driver.configure(f"discrete:memory={8 * MB}")
    with pyoffload.Runtime() as runtime:
        device = runtime.devices[0]
        with device.allocate(6 * MB), pytest.raises(OutOfMemoryError):
            device.allocate(6 * MB)
        with pytest.raises(OutOfMemoryError):
            device.allocate(1 << 50)
        device.allocate(6 * MB).close()


def test_memory_that_cannot_be_made_resident_is_freed(driver, device):
    driver.fail_call("zeContextMakeMemoryResident", result=OUT_OF_DEVICE_MEMORY, times=2)
    with pytest.raises(OutOfMemoryError):
        device.allocate(4 * MB)
    assert driver.report().calls["zeMemFree"] == 2


@pytest.mark.parametrize("kind", ALLOCATORS)
def test_an_allocation_above_the_usual_limit(driver, kind):
    driver.configure(f"discrete:max_allocation={MB}")
    with pyoffload.Runtime() as runtime:
        assert runtime.devices[0].allocate(16 * MB, kind).size == 16 * MB


def configure_large(driver, arch):
    architecture, release, revision = parse_spec(arch).ip_version
    driver.configure(
        f"discrete:memory={16 * GB}:ip={architecture << 22 | release << 14 | revision}"
    )


def launch_on(runtime, buffer):
    runtime.load(images.spirv("basics.cl")).kernel("geometry").launch(buffer, groups=3)
    assert buffer[:4].read() == np.int32(3).tobytes()


@pytest.mark.parametrize("kind", ALLOCATORS)
@pytest.mark.parametrize("arch", ["tgllp", "dg2", "mtl", "arl-h"])
def test_an_allocation_that_kernels_cannot_address_is_warned_of(driver, arch, kind):
    configure_large(driver, arch)
    with pyoffload.Runtime() as runtime:
        with pytest.warns(OffloadWarning, match=f"{arch}.*{WIDE_OFFSETS}"):
            buffer = runtime.devices[0].allocate(4 * GB + 1, kind)
        with pytest.raises(BackendError):
            launch_on(runtime, buffer)
    (violation,) = driver.report().violations
    assert "above 4 GiB" in violation
    driver.clear_records()


def test_nothing_is_leaked_when_that_warning_is_an_error(driver):
    configure_large(driver, "dg2")
    with pyoffload.Runtime() as runtime, warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(OffloadWarning):
            runtime.devices[0].allocate(5 * GB)
        assert not driver.report().live["allocation"]


@pytest.mark.parametrize(
    ("arch", "size", "options"),
    [("dg2", 4 * GB, ""), ("dg2", 5 * GB, WIDE_OFFSETS), ("pvc", 5 * GB, ""), ("lnl", 5 * GB, "")],
)
def test_a_large_allocation_that_kernels_can_address(driver, monkeypatch, arch, size, options):
    monkeypatch.setenv("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS", options)
    configure_large(driver, arch)
    with pyoffload.Runtime() as runtime, warnings.catch_warnings():
        warnings.simplefilter("error")
        launch_on(runtime, runtime.devices[0].allocate(size))


@pytest.mark.parametrize("first", ["integrated", "integrated:gpu=0"])
def test_host_memory_above_the_limit_of_the_drivers_first_device(driver, first):
    driver.configure(f"{first}:max_allocation={MB},discrete")
    with pyoffload.Runtime() as runtime:
        assert runtime.devices[0].properties["discrete"]
        assert runtime.devices[0].allocate(16 * MB, "host").size == 16 * MB


def test_host_memory_when_the_first_device_does_not_state_its_limit(driver):
    driver.configure(f"integrated:broken:max_allocation={MB},discrete")
    with pytest.warns(OffloadWarning, match="skipping device 0"):
        runtime = pyoffload.Runtime()
    with runtime:
        assert runtime.devices[0].allocate(16 * MB, "host").size == 16 * MB


@pytest.mark.parametrize(
    ("pattern", "by_driver"),
    [(b"a", True), (b"abcd", True), (b"aaa", True), (b"ababab", True), (b"abc", False),
     (bytes(range(256)) + bytes(3840), False)],
    ids=lambda value: len(value) if isinstance(value, bytes) else None,
)  # fmt: skip
def test_fill(driver, device, pattern, by_driver):
    with device.allocate(len(pattern) * 50) as buffer:
        device.fill(buffer, pattern)
        assert buffer.read() == pattern * 50
    assert driver.report().calls["zeCommandListAppendMemoryFill"] == by_driver


def test_locks_import_the_memory_once_for_all_devices(driver):
    driver.configure("discrete,discrete")
    array = np.zeros(4096, dtype=np.uint8)
    with pyoffload.Runtime() as runtime:
        first, second = runtime.devices
        with first.lock(array):
            with second.lock(array), first.lock(array):
                assert driver.report().live["host_import"] == 1
            with second.lock(array[100:]):
                assert second.is_locked(array[100:])
            assert driver.report().live["host_import"] == 1
        assert not driver.report().live["host_import"]


@pytest.mark.parametrize(
    ("machine", "copies"), [("discrete,discrete", 1), ("discrete;discrete", 2)]
)
def test_a_copy_between_devices_is_direct_within_one_driver(driver, machine, copies):
    driver.configure(machine)
    with pyoffload.Runtime() as runtime:
        source, target = (device.allocate(4) for device in runtime.devices)
        source.write(b"peer")
        driver.clear_records()
        target.device.copy(target, source)
        assert driver.report().calls["zeCommandListAppendMemoryCopy"] == copies
        assert target.read() == b"peer"
