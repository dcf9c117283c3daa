"""The Python API: a launch beside pyopencl's, a large mapping table, and overlapping queues."""

import os
import subprocess
import tempfile
from pathlib import Path

import harness
import numpy as np

import pyoffload
import pyoffload_host

KERNELS = """
#include <pyoffload_kernel.h>
PYOFFLOAD_KERNEL(add, const float *x, const float *y, float *z) {
  long i = item.global.x;
  z[i] = x[i] + y[i];
}
void spin(float *x, long steps) {
  for (long i = 0; i < steps; i++) *(volatile float *)x = *x * 0.5f + 1;
}
"""
OPENCL_KERNEL = """
kernel void add(global const float *x, global const float *y, global float *z) {
  size_t i = get_global_id(0);
  z[i] = x[i] + y[i];
}
"""
ITEMS = 64
POCL = Path(os.environ.get("PYOFFLOAD_TEST_TOOLS", "/opt/pyoffload-tools"), "pocl")


def pocl_launch(arrays: list[np.ndarray]) -> harness.Measurement | None:
    if POCL.exists():
        os.environ["OCL_ICD_VENDORS"] = str(POCL / "etc/OpenCL/vendors")
    import pyopencl as cl

    try:
        (platform,) = (p for p in cl.get_platforms() if "Portable" in p.name)
    except (ValueError, cl.Error):
        return None
    context = cl.Context(platform.get_devices()[:1])
    queue, add = cl.CommandQueue(context), cl.Program(context, OPENCL_KERNEL).build().add
    x, y, z = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=a) for a in arrays)
    return harness.timed(lambda: add(queue, (ITEMS,), (ITEMS,), x, y, z).wait(), repeat=2000)


def launch(library: pyoffload.Library) -> None:
    work = "launch from Python with 3 mapped arrays, to completion"
    x, y, z = arrays = [np.ones(ITEMS, np.float32) for _ in range(3)]
    if (theirs := pocl_launch(arrays)) is None:
        harness.row(work, "skipped: needs PoCL")
        return
    add = library.kernel("add")
    with add.device.map(to=[x, y], from_=[z]):
        ours = harness.timed(lambda: add.launch(x, y, z, groups=1, group_size=ITEMS), repeat=2000)
        harness.compare(work, ours, theirs, peer="pyopencl on PoCL", goal=0.4)
    assert (z == 2).all()


def mapping(device: pyoffload.Device, entries: int) -> harness.Measurement:
    """Maps and unmaps rows that lie scattered between the live ones."""
    rows = np.zeros((2 * entries, 2))
    device.map(alloc=list(rows[::2]))
    probes = [rows[2 * i + 1] for i in np.random.default_rng(0).integers(entries, size=1000)]

    def map_each() -> None:
        for probe in probes:
            device.map(to=probe).close()

    measure = harness.timed(map_each)
    return lambda: measure() / len(probes)


def overlap(library: pyoffload.Library) -> None:
    spin = library.kernel("spin")
    device = spin.device
    first, second = device.queue(), device.queue()
    source = np.ones(256 << 20, np.uint8)
    target, cell = device.allocate(source.nbytes), device.allocate(4)
    device.fill(cell, np.float32(0))
    copy = harness.timed(lambda: target.write(source))
    per_step = harness.timed(lambda: spin.launch(cell, np.int64(1 << 20)))() / (1 << 20)
    steps = np.int64(min(copy(), copy()) / per_step)  # A kernel as long as the copy.

    def both(copy_queue: pyoffload.Queue) -> None:
        spin.launch(cell, steps, queue=first)
        target.write(source, queue=copy_queue)
        device.synchronize()

    harness.compare(
        "a copy on one queue and a kernel on another",
        harness.timed(lambda: both(second)),
        harness.timed(lambda: both(first)),
        peer="one queue",
    )


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        pyoffload.Runtime(simulate="host,host,host") as rt,
    ):
        path = Path(folder, "kernels.so")
        flags = ["-O3", "-shared", "-fPIC", f"-I{pyoffload_host.include_dir()}"]
        subprocess.run(["cc", *flags, "-xc", "-", "-o", path], input=KERNELS.encode(), check=True)
        library = rt.load(path)
        overlap(library)
        launch(library)
        many, few = mapping(rt.devices[1], 100_000), mapping(rt.devices[2], 100)
        harness.compare("map and unmap among 100,000 live entries", many, few, peer="100", goal=2)


if __name__ == "__main__":
    main()
