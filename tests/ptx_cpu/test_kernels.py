"""Kernels as nvcc and clang emit them, optimised and not."""

import ctypes
import functools

import numpy as np
import pytest

from pyoffload_ptx_cpu.engine import AssertionFailure
from tests.ptx_cpu.support import KERNELS, Gpu
from tests.support import nvidia, tools
from tests.support.processes import execute

SOURCE = KERNELS / "ordinary.cu"
CHANCE = np.random.default_rng(3)


def clang():
    toolkit = nvidia.toolkit_file("include/curand_mtgp32_kernel.h").parents[1]
    flags = ["--cuda-device-only", "--offload-arch=sm_80", f"--cuda-path={toolkit}", "-w"]
    return nvidia.cached(tools.require("clang-22"), *flags, "-O2", "-S", SOURCE)


BUILDS = {
    "nvcc": (lambda: nvidia.nvcc(SOURCE, "-ptx"), False),
    "nvcc cubin, checked": (
        lambda: nvidia.nvcc(SOURCE, "-cubin", "-lineinfo", arch="sm_120"),
        True,
    ),
    "nvcc -G, checked": (lambda: nvidia.nvcc(SOURCE, "-cubin", "-G"), True),
    "clang, checked": (clang, True),
}


@pytest.fixture(scope="module", params=BUILDS)
def run(request):
    build, checked = BUILDS[request.param]
    with Gpu(checked=checked, workers=3) as gpu:
        module = gpu.load(build())

        def run(name, *arguments, **options):
            gpu.run(module.kernel(name), *arguments, time_limit=60, **options)

        run.module = module
        yield run


def numbers(count, below):
    return CHANCE.integers(0, below, count, np.int32)


def test_each_thread_knows_its_place(run):
    out = np.zeros((3 * 2 * 4, 5 * 3 * 7), np.uint32)
    run("indices", out, grid=(3, 2, 4), block=(5, 3, 7))
    block, thread = np.indices(out.shape)
    assert (out == block << 16 | thread << 5 | thread % 32).all()


def test_a_tiled_product(run):
    a, b, c = numbers((3, 48, 48), 9).astype(np.float32)
    run("product", a, b, c, np.int32(48), grid=(3, 3), block=(16, 16))
    assert (c == a @ b).all()


@pytest.mark.parametrize("threads", [1, 45, 1024])
def test_dynamic_shared_memory_lies_beside_static(run, threads):
    before = numbers((5, threads), 99)
    run("reverse", after := before.copy(), grid=5, block=threads, shared_memory=4 * threads)
    assert (after == before[:, ::-1] + 1000).all()


def test_barriers_tally(run):
    data = np.array([[0] * 70, [1] * 70, [1] * 3 + [0] * 66 + [1]], np.int32)
    run("tallies", data, grid=3, block=70)
    assert (data == [[0], [7011], [401]]).all()


@pytest.mark.parametrize("width", [32, 8])
def test_shuffles(run, width):
    values, out = numbers(64, 1000), np.zeros((64, 4), np.int32)
    run("shuffles", values, out, np.int32(width), block=64)
    for i, got in enumerate(out.tolist()):
        lane = i % width
        sources = [i - 3 * (lane >= 3), i + 3 * (lane + 3 < width), i ^ 5, i - lane + 6]
        assert got == values[sources].tolist()


def test_parts_of_a_warp_vote_apart(run):
    values, out = numbers(64, 5), np.zeros((64, 6), np.uint32)
    values[32:] %= 3
    run("votes", values, out, block=64)
    for i, got in enumerate(out.tolist()):
        group = {lane: int(values[i // 32 * 32 + lane]) for lane in range(i % 2, 32, 2)}
        seen = list(group.values())
        assert got == [
            sum((value > 2 - i % 2) << lane for lane, value in group.items()),
            2 * (3 in seen) + (max(seen) < 4),
            sum((value == values[i]).item() << lane for lane, value in group.items()),
            sum(seen),
            -max(seen) % 2**32,
            functools.reduce(int.__xor__, seen),
        ]


def test_the_active_lanes_are_those_at_one_instruction(run):
    out = np.zeros((8, 4, 2), np.uint32)
    run("active", out, block=32)
    assert (out == [[0x11111111, 0x77777777], [0, 0x77777777], [0, 0x77777777], [0, 0]]).all()


def test_volatile_accesses_keep_a_warp_in_step(run):
    before = numbers((2, 32), 99)
    run("lockstep", after := before.copy(), grid=2, block=32)
    assert (after == before.sum(axis=1, keepdims=True)).all()


def test_a_spinning_thread_lets_the_others_run(run):
    run("relay", order := np.zeros(71, np.int32), block=70)
    assert order.tolist() == [*range(69, -1, -1), 70]
    run("locked", state := np.zeros(2, np.int32), grid=12, block=40)
    assert state.tolist() == [0, 480]


def test_atomics_from_all_cores(run):
    values, counts, total = numbers(400 * 256, 16), np.zeros(16, np.uint32), np.zeros(1)
    run("histogram", values, counts, total, grid=400, block=256)
    assert (counts == np.bincount(values)).all()
    assert total[0] == values.sum() / 2


def test_named_barriers(run):
    run("handover", out := np.zeros((3, 32), np.int32), block=64)
    assert (out == np.add.outer([0, 100, 200], range(31, -1, -1))).all()


def test_structures_go_by_value(run):
    pair = np.dtype([("tag", "i1"), ("weight", "f8"), ("parts", "i2", 3)], align=True)
    given, out = np.array([(-3, 1.25, (10, 20, 30))], pair)[0], np.zeros(3, pair)
    run("structures", given, out, block=3)
    assert (out["weight"] == 2.5).all()
    assert out["parts"].tolist() == [[7, 20, 30], [10, 17, 30], [10, 20, 27]]


def test_a_barrier_deep_in_a_recursion(run):
    run("recursion", out := np.zeros(64, np.int32), np.int32(9), block=64)
    wanted = (threads := np.arange(64))[::-1]
    for depth in range(1, 10):
        wanted = 2 * wanted + depth + threads
    assert (out == wanted).all()


def test_function_pointers_and_virtual_functions(run):
    run("indirect", out := np.zeros(8, np.int32), block=8)
    assert out.tolist() == [(i * i if i % 2 else i + 1) * (2 + i // 2 % 2) for i in range(8)]


def test_variables_start_with_their_values(run):
    run("variables", out := np.zeros(6, np.int32), block=6)
    assert out.tolist() == [42, -1, 1, 5, 6, 7]
    counter = run.module.symbols()["counter"]
    assert run.module.device.view(counter.address, counter.size).cast("i").tolist() == [41]


def test_malloc(run):
    run("heap", out := np.zeros((4, 50), np.int32), grid=4, block=50)
    assert (out == np.arange(50).cumsum()).all()


def test_printf(run, capfd):
    run("prints", count := np.zeros(1, np.int32))
    assert (
        capfd.readouterr().out == "-7  3.14|ab  |z -1099511627776 0xff 1 1.000000e-03 % loc    5\n"
    )
    assert count[0] == 12


def test_assert(run):
    run("asserts", np.int32(40), block=40)
    message = r"thread \(39, 0, 0\) .* `threadIdx.x < limit` \(.*ordinary.cu:\d+\)"
    with pytest.raises(AssertionFailure, match=message):
        run("asserts", np.int32(39), block=40)


@pytest.fixture(scope="module")
def both_ways(tmp_path_factory):
    """Run a function of both.cu on the device and on the host."""
    source, folder = KERNELS / "both.cu", tmp_path_factory.mktemp("host")
    include = nvidia.toolkit_file("include/cccl").parent
    flags = ["-x", "c++", "-O1", "-shared", "-fPIC", "-w", "-ffp-contract=off", f"-I{include}"]
    done = execute(tools.require("g++"), *flags, source, "-o", folder / "host.so")
    assert done.returncode == 0, done.stderr
    host = ctypes.CDLL(folder / "host.so")
    with Gpu() as gpu:
        module = gpu.load(nvidia.nvcc(source, "-ptx", "--fmad=false"))

        def both(name, values, dtype, count):
            on_device, on_host = np.zeros((2, len(values), count), dtype)
            gpu.run(module.kernel(name), values, on_device, grid=len(values) // 128, block=128)
            pointers = (ctypes.c_void_p(array.ctypes.data) for array in (values, on_host))
            host[f"{name}_on_host"](*pointers, len(values))
            return on_device, on_host

        yield both


def test_integer_code_agrees_with_the_host(both_ways):
    values = CHANCE.integers(0, 2**64, (1024, 2), np.uint64)
    np.testing.assert_array_equal(*both_ways("of_integers", values, np.uint64, 8))


def test_halves_agree_with_nvidias_host_code(both_ways):
    values = CHANCE.normal(size=(4096, 2)) * 2.0 ** CHANCE.integers(-26, 13, (4096, 2))
    np.testing.assert_array_equal(*both_ways("of_halves", values.astype("f"), np.uint16, 12))


@pytest.mark.parametrize(("name", "dtype"), [("of_floats", "f"), ("of_doubles", "d")])
def test_libdevice_agrees_with_libm(both_ways, name, dtype):
    values = CHANCE.uniform(-9, 9, (2048, 2)).astype(dtype)
    np.testing.assert_array_max_ulp(*both_ways(name, values, dtype, 16), maxulp=4)
