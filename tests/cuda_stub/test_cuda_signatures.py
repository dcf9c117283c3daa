"""What is read of a kernel, against what NVIDIA's tools say of it."""

import re

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import ArgumentError
from tests.support import nvidia, tools
from tests.support.processes import execute

SOURCE = """
struct Large { char bytes[5000]; };
extern "C" __global__ void __launch_bounds__(96) k(char a, double b, int *c, float3 d) {
  __shared__ int tile[50];
  tile[a] = b + d.x, __syncthreads(), *c = tile[*c];
}
extern "C" __global__ void k_large(int *a, Large b) { *a = b.bytes[*a]; }
"""


def described(tmp_path, arch, *flags):
    (source := tmp_path / "k.cu").write_text(SOURCE)
    image = nvidia.nvcc(source, *flags, arch=arch)
    with pyoffload.Runtime(simulate=arch, execute="cpu") as runtime:
        kernels = [runtime.load(image).kernel(name) for name in ("k", "k_large")]
        return image, kernels[0].attributes, *(kernel.signature for kernel in kernels)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_a_cubin_states_sizes_and_resources(tmp_path, arch):
    image, attributes, signature, large = described(tmp_path, arch, "-cubin")
    assert [(p.kind, p.size) for p in signature] == [("any", size) for size in (1, 8, 8, 12)]
    assert [p.size for p in large] == [8, 5000]
    usage = execute(nvidia.toolkit_file("bin/cuobjdump"), "-res-usage", image).stdout
    assert attributes.registers == int(re.search(r"Function k:\s+REG:(\d+)", usage)[1])
    assert (attributes.largest_group, attributes.static_group_memory) == (96, 200)


@pytest.mark.parametrize(
    ("arch", "flags", "pointer"),
    [("sm_80", ["-ptx"], "word"), ("sm_120", ["-cubin", "-lineinfo"], "pointer")],
)
def test_ptx_states_types(tmp_path, arch, flags, pointer):
    _, attributes, signature, _ = described(tmp_path, arch, *flags)
    assert [(p.kind, p.size) for p in signature] == [
        ("int", 1),
        ("float", 8),
        (pointer, 8),
        ("struct", 12),
    ]
    assert attributes.largest_group == 96


@pytest.mark.parametrize("name", ["saxpy.sm_80.cubin", "saxpy.gfx906.hsaco"])
def test_a_cpu_image_is_called_by_the_gpu_images_signature(tmp_path, name):
    (source := tmp_path / "plain.c").write_text(
        "void saxpy(float a, float *x, float *y, int n) { while (n--) y[n] += a * x[n]; }"
    )
    assert execute("cc", "-shared", "-fPIC", source, "-o", tmp_path / "plain.so").returncode == 0
    binary = pyoffload.pack(tmp_path / "plain.so", tools.ROOT / "examples/saxpy/prebuilt" / name)
    with pyoffload.Runtime(simulate="sm_86,gfx906") as runtime:
        kernel, y = runtime.load(binary).kernel("saxpy"), np.ones(3, "f")
        with kernel.device.map(tofrom=y):
            kernel.launch(2.0, y, y, 3)
            for wrong in (2.0, y, y), (np.float64(2), y, y, 3), (y, y, y, 3):
                with pytest.raises(ArgumentError):
                    kernel.launch(*wrong)
            with pytest.raises(pyoffload.errors.UnavailableError, match="group memory"):
                kernel.launch(2.0, y, y, 3, group_memory=4)
    assert y.tolist() == [3, 3, 3]
