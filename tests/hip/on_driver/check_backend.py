from ctypes import byref, c_int, c_void_p

import numpy as np
import pytest

from pyoffload.errors import ArgumentError, FormatError, KernelError, QueueError, SymbolError
from tests.support import amd, gpu_builds
from tests.support.tools import ROOT

ONE = {"groups": 1, "group_size": 1}


def current(hip):
    hip.hipGetDevice(byref(ordinal := c_int()))
    return ordinal.value


@pytest.fixture
def theirs(hip, runtime):
    """Another library's stream on the second GPU, which it leaves current."""
    stream = c_void_p()
    assert not (hip.hipSetDevice(1) or hip.hipStreamCreate(byref(stream)))
    yield stream.value
    runtime.close()
    assert not (hip.hipStreamDestroy(stream) or hip.hipSetDevice(0))


def churned(library, device, queue=None):
    state = np.ones(1, np.uint32)
    with device.map(tofrom=state, queue=queue):
        library.kernel("conform_churn", device).launch(state, 3, 1, queue=queue, **ONE)
    device.synchronize()
    return int(state[0])


def test_another_librarys_device_stays_current(hip, theirs, library, runtime):
    assert [churned(library, device) for device in runtime.devices[:2]] == [1664528] * 2
    runtime.close()
    assert (current(hip), hip.hipStreamQuery(c_void_p(theirs))) == (1, 0)


def test_each_gpu_allocates_its_own_memory(hip, runtime):
    for ordinal, device in enumerate(runtime.devices[:2]):
        buffer, attributes = device.allocate(64), (c_int * 8)()
        assert not hip.hipPointerGetAttributes(attributes, c_void_p(buffer.address))
        assert (attributes[1], buffer.__dlpack_device__()) == (ordinal, (10, ordinal))


def test_another_library_does_not_hear_of_our_failures(hip, library, device):
    with pytest.raises(MemoryError, match="hipErrorOutOfMemory"):
        device.allocate(9 << 30)
    assert hip.hipGetLastError() == 0
    kernel = library.kernel("conform_churn", device)
    with pytest.raises(ArgumentError, match="it takes up to"):
        kernel.launch(None, 0, 0, groups=(1, 1 << 22), group_size=1)
    assert hip.hipGetLastError() == 0


@pytest.mark.parametrize("kind", ["host", "shared"])
def test_more_than_the_hosts_memory_is_refused(device, kind):
    with pytest.raises(MemoryError):
        device.allocate(1 << 46, kind)


def test_a_queue_wraps_a_stream_of_its_own_gpu(theirs, library, runtime):
    with runtime.devices[1].queue(handle=theirs) as queue:
        assert (queue.handle, churned(library, queue.device, queue)) == (theirs, 1664528)
    for device in runtime.devices[:2]:
        with device.queue(handle=0) as default:
            assert churned(library, device, default) == 1664528
    for handle, words in (theirs, "another GPU"), (2, "per-thread"), (64, "no stream of HIP's"):
        with pytest.raises(ArgumentError, match=words):
            runtime.devices[0].queue(handle=handle)


@pytest.mark.parametrize("own_stream", [True, False])
def test_a_rocm_tensor_is_an_argument_and_is_told_of_the_stream(library, device, own_stream):
    class Tensor:
        def __dlpack_device__(self):
            return 10, 0

        def __dlpack__(self, stream, **options):
            told.append(stream)
            return buffer.__dlpack__(stream=stream, **options)

    told, buffer = [], device.allocate(4)
    buffer.write(np.ones(1, np.uint32))
    with device.queue(handle=None if own_stream else 0) as queue:
        library.kernel("conform_churn", device).launch(Tensor(), 3, 1, queue=queue, **ONE)
        assert told == [queue.handle if own_stream else 0]
    assert np.frombuffer(buffer.read(), np.uint32)[0] == 1664528


def test_a_kernel_from_hip_source_runs(runtime, device, tmp_path):
    bundle = gpu_builds.hip(tmp_path / "twice.hipfb", "--offload-arch=gfx90a,gfx1100")
    library, x = runtime.load(bundle), np.full(1, 21, "f")
    with device.map(tofrom=x):
        library.kernel("twice", device).launch(x, **ONE)
    assert (library.images(device)[0].arch, x[0]) == ("gfx1100", 42)


def test_arguments_are_checked_against_the_stubs_signature(library, device):
    with pytest.raises(ArgumentError, match="takes 3 arguments and got 1"):
        library.kernel("conform_churn", device).launch(None, **ONE)


def test_a_launch_beyond_the_kernels_limits_is_refused_with_them(extras, device):
    kernel, out, room = extras.kernel("modest", device), device.allocate(4), (64 << 10) - 400
    kernel.launch(out, groups=1, group_size=(8, 8), group_memory=room)
    with pytest.raises(ArgumentError, match=rf"{room + 1} bytes.*of 64 items, with {room} bytes"):
        kernel.launch(out, group_memory=room + 1, **ONE)
    with pytest.raises(ArgumentError, match="64"):
        kernel.launch(out, groups=1, group_size=(8, 9))
    with pytest.raises(ArgumentError, match=r"up to \(67108863, 2097151, 2097151\) groups"):
        kernel.launch(out, groups=1 << 26, group_size=64)
    assert out.read() == (1).to_bytes(4, "little")


def test_a_destructor_runs_once(extras, device):
    count = device.allocate(4, "host")
    count.write(bytes(4))
    extras.symbol("farewells", device).write(count.address.to_bytes(8, "little"))
    extras.close()
    assert count.read() == (1).to_bytes(4, "little")


def test_only_variables_are_symbols(extras, device):
    for name in "store", "store.kd", "", "a\0b":
        with pytest.raises(SymbolError):
            extras.symbol(name, device)


def test_an_image_that_hip_rejects_is_a_format_error(runtime, device):
    image = amd.kernels(ROOT / "tests/hip/sources/kernels.c").read_bytes()
    with pytest.raises(FormatError, match="AMD_LOG_LEVEL"):
        runtime.load(image.replace(b"amdhsa.version", b"amdhsa.verxion")).kernel("store", device)


def test_an_image_with_an_undefined_variable_names_it(runtime, device, tmp_path):
    (source := tmp_path / "needs.c").write_text(
        '__attribute__((visibility("default"))) extern int absent;\n'
        "__attribute__((amdgpu_kernel)) void k(int *out) { *out = absent; }\n"
    )
    with pytest.raises(SymbolError, match="absent"):
        runtime.load(amd.kernels(source, "-Wl,--unresolved-symbols=ignore-all")).kernel("k", device)


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize(
    ("status", "words"), [(700, "IllegalAddress"), (999, "Unknown"), (1, "InvalidValue")]
)
def test_a_fault_that_hip_reports_is_a_kernel_error(
    calls, library, runtime, device, queued, status, words
):
    """After a fault, HIP 7 fails every call with one status. HIP 6 aborts, so the spy pretends."""
    queue, state = device.queue() if queued else None, device.allocate(4)
    kernel = library.kernel("conform_churn", device)
    for name in calls.keys() - {"hipGetErrorName", "hipGetErrorString"}:
        calls.fail(name, status)
    with pytest.raises(QueueError if queued else KernelError, match=f"{words}.*new process"):
        kernel.launch(state, 3, 1, queue=queue, **ONE)
        device.synchronize()
    runtime.close()
    calls.reset()


def test_two_gpus_lock_the_same_memory(calls, runtime):
    data = np.arange(5000)
    with runtime.devices[0].lock(data), runtime.devices[1].lock(data):
        (buffer := runtime.devices[1].allocate(data.nbytes)).write(data)
        assert buffer.read() == data.tobytes()
    assert calls["hipHostRegister"].calls == 1


@pytest.mark.parametrize("kind", ["host", "shared"])
def test_memory_that_hip_allocated_is_not_pinned_again(calls, device, kind):
    with device.lock(device.allocate(4096, kind).view()):
        assert calls["hipHostRegister"].calls == 0


def test_an_array_that_is_partly_locked_is_copied(device):
    data, back = np.arange(5000), np.zeros(5000, int)
    with device.lock(data[:777]), device.lock(back[:3]), device.map(to=data):
        device.copy(back, device.mapped(data))
    assert list(back) == list(data)
