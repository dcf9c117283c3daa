"""Calling conventions, and the header for grid kernels."""

import ctypes
import os
import platform
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import pyoffload_host
from pyoffload.errors import ArgumentError
from tests.host.support import output_of
from tests.support import tools
from tests.support.manual import blocks
from tests.support.processes import python

KERNELS = Path(__file__).parent / "kernels"
CORES = len(os.sched_getaffinity(0))
COMPILERS = ["gcc", "g++", "clang-22", "clang++-22"]
MIXED_TYPES = "bfBdhfHdifIdqfQdbfidf"
MIXED_VALUES = [-3, 0.5, 200, 1.25, -300, 2.5, 60000, 3.25, -70000, 4.5, 2**32 - 1, 5.25]
MIXED_VALUES += [-(2**40), 6.5, 2**52, 7.25, -128, 8.5, -9, 9.25, 10.5]


def pairs(count):
    return [value for n in range(count) for value in (-n, n + 0.5)]


def typed(types, values):
    return [np.dtype(code).type(value) for code, value in zip(types, values, strict=True)]


@pytest.fixture(params=COMPILERS)
def grid(request, build, runtime):
    return runtime.load(build("grid.c", compiler=request.param))


@pytest.mark.parametrize("compiler", ["cc", "clang-22"])
def test_a_plain_kernel_takes_any_mix_of_arguments(build, runtime, compiler):
    library = runtime.load(build("plain.c", compiler=compiler))
    arguments = typed(MIXED_TYPES, MIXED_VALUES)
    assert output_of(library, "mixed", *arguments, dtype=float, count=21) == MIXED_VALUES


@pytest.mark.parametrize("count", [0, 4, 5, 6, 8, 9, 2000])
def test_a_plain_kernel_takes_any_number_of_arguments(build, runtime, count):
    arguments = typed("i" + "qd" * count, [count, *pairs(count)])
    library = runtime.load(build("plain.c"))
    *values, misalignment = output_of(library, "many", *arguments, dtype=float, count=2 * count + 1)
    assert (values, misalignment) == (pairs(count), 0)


def test_the_aarch64_call_under_emulation(tmp_path):
    if platform.machine() == "aarch64":
        pytest.skip("the other tests make this call natively")
    native = Path(pyoffload_host.__file__).parent / "native"
    sources = [KERNELS / "launcher.c", native / "call.c", native / "launch.c", native / "threads.c"]
    compiler = [tools.require("aarch64-linux-gnu-gcc"), "-O2", "-Wall", "-Wextra", "-Werror"]
    launcher = tmp_path / "launcher"
    subprocess.run([*compiler, "-static", f"-I{native}", *sources, "-o", launcher], check=True)

    subprocess.run([*compiler, "-fsyntax-only", *native.glob("*.c")], check=True)

    def call(kernel, types, values):
        command = [tools.require("qemu-aarch64"), launcher, kernel, "P" + types, *map(str, values)]
        return list(map(float, subprocess.check_output(command).split()))

    assert call("mixed", MIXED_TYPES, MIXED_VALUES) == MIXED_VALUES
    for count in (0, 6, 7, 8, 9, 100):
        assert call("many", "i" + "qd" * count, [count, *pairs(count)]) == [*pairs(count), 0]


def test_a_kernel_runs_without_the_gil(build, runtime):
    kernel = runtime.load(build("plain.c")).kernel("handshake")
    buffer = kernel.device.allocate(24, "shared")
    flags = np.frombuffer(buffer.view(), np.int64)
    flags[:] = 0
    launcher = threading.Thread(target=kernel.launch, args=[buffer])
    launcher.start()
    while not flags[0] and launcher.is_alive():
        time.sleep(0.001)
    flags[1] = 7
    launcher.join()
    assert flags[2] == 7


@pytest.mark.parametrize(
    ("groups", "size"), [((1, 1, 1), (1, 1, 1)), ((5, 3, 2), (4, 2, 3)), ((1000, 1, 1), (7, 1, 1))]
)
def test_each_item_runs_once_and_knows_its_place(grid, groups, size):
    shape, group_shape = np.multiply(groups, size)[::-1], size[::-1]
    found = output_of(grid, "indices", count=7 * shape.prod(), groups=groups, group_size=size)
    places = np.indices(shape).reshape(3, -1).T
    expected = np.hstack([places // group_shape, places % group_shape, np.ones((len(places), 1))])
    assert found == expected.ravel().tolist()


def test_the_signature_converts_python_numbers(grid):
    table = np.array([-42], np.int32)
    with grid.devices[0].map(to=table):
        arguments = -5, 0.1, 65535, 0.1, True, 2**52, table, None
        found = output_of(grid, "mixed", *arguments, dtype=float, count=8)
    assert found == [-5, float(np.float32(0.1)), 65535, 0.1, 1, 2**52, -42, 1]


def test_the_signature_has_the_parameters_names(grid):
    with pytest.raises(ArgumentError) as error:
        grid.kernel("mixed").launch()
    expected = "pointer out, int8 a, float32 b, int16 c, float64 d, int8 e, int64 f, pointer g"
    assert f"({expected}, pointer h)" in str(error.value)


def test_a_grid_kernel_takes_from_0_to_64_parameters(grid):
    grid.kernel("no_parameters").launch(group_size=3)
    assert grid.symbol("launches").read() == bytes(ctypes.c_long(3))
    assert output_of(grid, "widest", *range(63), count=2) == [sum(range(63)), 62]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_struct_by_value_does_not_compile(compiler):
    language = "-xc++" if "++" in compiler else "-xc"

    def compiles(parameter):
        source = "#include <pyoffload_kernel.h>\nstruct s { int x; };\n"
        source += f"PYOFFLOAD_KERNEL(k, {parameter}) {{}}"
        command = [tools.require(compiler), f"-I{pyoffload_host.include_dir()}", "-fsyntax-only"]
        done = subprocess.run([*command, language, "-"], input=source.encode(), capture_output=True)
        return done.returncode == 0

    assert compiles("struct s *p")
    assert not compiles("struct s value")


def test_the_manuals_example(tmp_path):
    c, sh, script = (blocks("docs/host-kernels.md", kind)[0] for kind in ("c", "sh", "python"))
    (tmp_path / "saxpy.c").write_text(c)
    subprocess.run(sh.replace("python", sys.executable), shell=True, cwd=tmp_path, check=True)
    assert python(script + "print(*set(y))", cwd=tmp_path).stdout == "3.0\n"


def test_the_item_loop_vectorises(tmp_path):
    command = [tools.require("gcc"), "-O3", "-fopt-info-vec", f"-I{pyoffload_host.include_dir()}"]
    command += ["-c", KERNELS / "saxpy.c", "-o", tmp_path / "saxpy.o"]
    assert "loop vectorized" in subprocess.run(command, capture_output=True, text=True).stderr


def meet(library, arrived, groups, expected):
    """Return the threads of the groups that saw `expected` groups running at once."""
    threads = output_of(library, "meet", arrived, expected, count=groups, groups=groups)
    return set(threads) - {0}


def test_groups_run_on_all_cores(build, runtime):
    library = runtime.load(build("grid.c"))
    arrived = np.zeros(1, np.int64)
    with library.devices[0].map(to=arrived):
        assert len(meet(library, arrived, CORES, CORES)) == CORES


def test_launches_overlap_even_when_every_worker_is_busy(build, runtime):
    library = runtime.load(build("grid.c"))
    arrived, seen = np.zeros(1, np.int64), []
    # Only the callers and the workers together make up the number.
    callers = 3
    expected = callers + CORES - 1
    threads = [
        threading.Thread(target=lambda: seen.append(meet(library, arrived, CORES, expected)))
        for _ in range(callers)
    ]
    with library.devices[0].map(to=arrived):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(set().union(*seen)) == expected


def test_a_forked_child_gets_workers_of_its_own(build):
    script = """
        import array, os, sys, pyoffload
        cores = len(os.sched_getaffinity(0))

        def threads():
            kernel = pyoffload.Runtime(simulate="host").load(sys.argv[1]).kernel("meet")
            out, arrived = array.array("q", [0] * cores), array.array("q", [0])
            with kernel.device.map(tofrom=[out, arrived]):
                kernel.launch(out, arrived, cores, groups=cores)
            return len(set(out) - {0})

        print(threads(), flush=True)
        if os.fork():
            os.wait()
        print(threads())
    """
    done = python(script, build("grid.c"))
    assert done.stdout.split() == [str(CORES)] * 3, done.stderr
