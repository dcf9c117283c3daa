"""Launch and copy times, beside CuPy's and cuda.core's where those are installed."""

import statistics
import time

import pyoffload
from checks.common import KIT, first_gpus, no_gpu, result

KERNELS = {"cuda": "conformance.ptx", "hip": "hip_conformance.hipfb"}
SIZE = 16 << 20
REPEATS = {"a launch and its wait": 100, "100 launches and one wait": 1, "16 MiB there and back": 1}


def results():
    with pyoffload.Runtime() as runtime:
        gpus = [gpu for rtl, gpu in first_gpus(runtime).items() if rtl in KERNELS]
        if not gpus:
            yield no_gpu("NVIDIA and AMD")
        for gpu in gpus:
            yield from _measured(runtime, gpu)


def _measured(runtime, device):
    kernels = KIT / "kernels" / KERNELS[device.rtl]
    sides = {"pyoffload": with_pyoffload(device, runtime.load(kernels))}
    peers = {"cuda.core": with_cuda_core, "CuPy": with_cupy} if device.rtl == "cuda" else {}
    for name, peer in peers.items():
        try:
            sides[name] = peer(kernels)
        except Exception as error:  # Whatever keeps a peer from starting is no fault of ours.
            yield result(name, "skipped", f"{type(error).__name__}: {error}")
    for index, (work, repeats) in enumerate(REPEATS.items()):
        rounds = [[_timed(s[index], repeats) for s in sides.values()] for _ in range(7)]
        seconds = dict(zip(sides, map(statistics.median, zip(*rounds, strict=True)), strict=True))
        detail = ", ".join(f"{name} {1e6 * each:.1f} us" for name, each in seconds.items())
        name = work if device.rtl == "cuda" else f"{device.rtl}: {work}"
        yield result(name, "measured", detail, seconds=seconds)


def _timed(work, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def _works(launch, wait, there_and_back, launch_and_wait=None):
    def many():
        for _ in range(100):
            launch()
        wait()

    return launch_and_wait or (lambda: (launch(), wait())), many, there_and_back


def with_pyoffload(device, library):
    kernel, queue = library.kernel("conform_churn", device), device.queue()
    buffer, host = device.allocate(SIZE), bytearray(SIZE)
    return _works(
        lambda: kernel.launch(buffer, 3, 1, groups=1, group_size=1, queue=queue),
        queue.synchronize,
        lambda: (device.copy(buffer, host), device.copy(host, buffer)),
        lambda: kernel.launch(buffer, 3, 1, groups=1, group_size=1),
    )


def with_cuda_core(kernels):
    import numpy as np
    from cuda.bindings import driver
    from cuda.core import Device, LaunchConfig, ObjectCode, launch

    device = Device(0)
    device.set_current()
    stream, shape = device.create_stream(), LaunchConfig(grid=1, block=1)
    kernel = ObjectCode.from_ptx(kernels.read_bytes()).get_kernel("conform_churn")
    address, host = int(driver.cuMemAlloc(SIZE)[1]), np.zeros(SIZE, np.uint8)
    step, rounds = np.uint32(3), np.uint32(1)
    return _works(
        lambda: launch(stream, shape, kernel, address, step, rounds),
        stream.sync,
        lambda: (
            driver.cuMemcpyHtoD(address, host, SIZE),
            driver.cuMemcpyDtoH(host, address, SIZE),
        ),
    )


def with_cupy(kernels):
    import cupy
    import numpy as np

    kernel = cupy.RawModule(path=str(kernels)).get_function("conform_churn")
    buffer, host = cupy.empty(SIZE, np.uint8), np.zeros(SIZE, np.uint8)
    arguments = buffer, np.uint32(3), np.uint32(1)
    return _works(
        lambda: kernel((1,), (1,), arguments),
        cupy.cuda.Stream.null.synchronize,
        lambda: (buffer.set(host), buffer.get(out=host)),
    )
