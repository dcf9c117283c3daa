"""Kernels that nobody here wrote: CUB's, those in cuRAND's wheel, and Numba's."""

import ctypes
import functools
import re
import sys

import numpy as np
import pytest

import pyoffload
from tests.ptx_cpu.support import KERNELS
from tests.support import nvidia, tools
from tests.support.processes import execute

CHANCE = np.random.default_rng(5)
TILE = 128 * 4


@pytest.fixture(params=["sm_80", "sm_120"])
def cub(request, gpu):
    return gpu.load(nvidia.nvcc(KERNELS / "cub.cu", "-ptx", arch=request.param))


def test_cub_sorts(gpu, cub):
    keys = CHANCE.normal(size=(3, TILE)).round(1).astype("f") + np.float32(0)
    order, places = keys.argsort(kind="stable"), np.tile(np.arange(TILE, dtype="i"), (3, 1))
    gpu.run(cub.kernel("radix_sort"), result := keys.copy(), places, grid=3, block=128)
    assert (result == np.sort(keys)).all()
    assert (places == order).all()
    keys = CHANCE.integers(-(2**62), 2**62, (3, TILE))
    gpu.run(cub.kernel("merge_sort"), result := keys.copy(), grid=3, block=128)
    assert (result == np.sort(keys)).all()


def test_cub_reduces_and_scans_across_blocks(gpu, cub):
    tiles, values = 300, CHANCE.integers(-(2**30), 2**30, 300 * TILE)
    gpu.run(
        cub.kernel("block_sums"), values.astype("d"), sums := np.zeros(tiles), grid=tiles, block=128
    )
    assert (sums == values.reshape(tiles, TILE).sum(axis=1)).all()
    state = gpu.device.allocate(16 * (tiles + 32))
    gpu.run(cub.kernel("scan_start"), state, np.int32(tiles), grid=3, block=128)
    gpu.run(
        cub.kernel("scan"), state, result := values.copy(), grid=tiles, block=128, time_limit=60
    )
    assert (result == values.cumsum()).all()


@functools.cache
def curand_images():
    (binary,) = pyoffload.inspect(nvidia.toolkit_file("lib/libcurand.so.10"))
    return [image for image in binary.images if image.kind == "ptx"]


def curand_kernel(gpu, pattern):
    ((image, name),) = (
        (image, name)
        for image in curand_images()
        for name in image.kernels
        if re.search(pattern, name)
    )
    return gpu.load(image.data).kernel(name)


def from_curand_on_the_host(kind, function, count, dtype, *more, seed):
    """The same library has generators that run on the CPU."""
    curand, generator = ctypes.CDLL(nvidia.toolkit_file("lib/libcurand.so.10")), ctypes.c_void_p()
    assert curand.curandCreateGeneratorHost(ctypes.byref(generator), kind) == 0
    assert curand.curandSetPseudoRandomGeneratorSeed(generator, ctypes.c_uint64(seed)) == 0
    out = np.zeros(count, dtype)
    arguments = ctypes.c_void_p(out.ctypes.data), ctypes.c_size_t(count), *more
    assert curand[function](generator, *arguments) == 0
    curand.curandDestroyGenerator(generator)
    return out


@pytest.mark.parametrize(
    ("pattern", "function", "dtype", "shape", "tolerance"),
    [
        ("curand_uniform_noargs_philox", "curandGenerateUniform", "f", (), 0),
        ("curand_normal_scaled4_philox", "curandGenerateNormal", "f", (1.5, 2), 2e-5),
        ("curand_normal_scaled4_double", "curandGenerateNormalDouble", "d", (1.5, 2), 1e-13),
    ],
)
def test_curands_philox_gives_what_it_does_on_the_host(
    gpu, pattern, function, dtype, shape, tolerance
):
    philox, seed, threads, count = 161, 2024, 65536, 4 * 65536
    scalar = ctypes.c_float if dtype == "f" else ctypes.c_double
    wanted = from_curand_on_the_host(philox, function, count, dtype, *map(scalar, shape), seed=seed)
    states, geometry = gpu.device.allocate(64 * threads), {"grid": threads // 128, "block": 128}
    gpu.run(curand_kernel(gpu, "generate_seed_pseudoyyP.*Philox"), seed, 0, states, **geometry)
    generate = curand_kernel(gpu, f"gen_sequenced_PhiloxI.*{pattern}.*Lb0E")
    more = (
        np.array(shape, dtype).view(f"V{2 * np.dtype(dtype).itemsize}")[0] if shape else np.int32(0)
    )
    gpu.run(generate, states, out := np.zeros(count, dtype), count // 4, 0, more, **geometry)
    np.testing.assert_allclose(out, wanted, rtol=0, atol=tolerance)


def test_a_numba_kernel(gpu):
    toolkit = nvidia.toolkit_file("nvvm").parent
    nvidia.tool_file("numba-cuda/numba_cuda")
    if not list(tools.TOOLS.glob(f"numba-cuda/numba/*.{sys.implementation.cache_tag}-*.so")):
        pytest.skip("needs Numba built for this Python")
    env = {"PYTHONPATH": str(tools.TOOLS / "numba-cuda"), "CUDA_HOME": str(toolkit)}
    done = execute(sys.executable, KERNELS / "numba_kernel.py", env=env)
    assert done.returncode == 0, done.stderr
    kernel = gpu.load(done.stdout).kernel(re.search(r"\.entry (\w+)", done.stdout)[1])
    values = CHANCE.normal(size=(4, 96)).astype("f")
    # Numba passes an array as two unused pointers, its size, item size, data, shape and strides.
    gpu.run(kernel, 0, 0, values.size, 4, result := values.copy(), values.size, 4, grid=4, block=96)
    np.testing.assert_allclose(result, np.exp(values) / np.exp(values).sum(1, keepdims=True), 1e-5)


@pytest.mark.parametrize("flags", [["-ptx"], ["-cubin", "-G"]], ids=" ".join)
def test_cooperative_groups_reduce_within_and_across_warps(either_gpu, flags):
    kernel = either_gpu.load(nvidia.nvcc(KERNELS / "groups.cu", *flags)).kernel("sums")
    assert kernel.shared_memory == 0
    either_gpu.run(kernel, out := np.zeros((1024, 2), "i"), grid=8, block=128, time_limit=60)
    for got, size in zip(out.T, (8, 64), strict=True):
        assert (got == np.arange(1024).reshape(-1, size).sum(1).repeat(size)).all()
