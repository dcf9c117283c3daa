"""Arguments, geometry and threads."""

import threading

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import ArgumentError, OffloadWarning
from tests.level_zero import images

ONE_CALL = "zeCommandListAppendLaunchKernelWithArguments"
SEVERAL_CALLS = "zeCommandListAppendLaunchKernel"


@pytest.fixture
def library(runtime):
    return runtime.load(images.built("basics.cl"))


def run(library, name, out, *arguments, **geometry):
    with library.devices[0].map(tofrom=[out]):
        library.kernel(name).launch(out, *arguments, **geometry)
    return out.tolist()


@pytest.mark.parametrize("old_driver", [False, True])
def test_scalars_of_each_width_and_a_null_pointer(driver, library, old_driver):
    driver.hide_newer_calls(old_driver)
    out = np.zeros(5, dtype=np.int64)
    assert run(library, "scalars", out, -1, -300, 70000, -(2**40), None) == [
        *(-1, -300, 70000, -(2**40), 1)
    ]


@pytest.mark.parametrize("old_driver", [False, True])
def test_newer_calls_are_used_where_loader_and_driver_have_them(
    driver, library, loader_is_current, old_driver
):
    driver.hide_newer_calls(old_driver)
    count = library.kernel("count")
    driver.clear_records()
    for _ in range(3):
        count.launch(1)
    calls = driver.report().calls
    if loader_is_current and not old_driver:
        assert (calls[ONE_CALL], calls[SEVERAL_CALLS]) == (3, 0)
        assert (calls["zeCommandListHostSynchronize"], calls["zeEventHostSynchronize"]) == (3, 0)
    else:
        assert (calls[SEVERAL_CALLS], calls["zeEventHostSynchronize"]) == (3, 3)
        assert calls[ONE_CALL] <= 1


def test_an_older_driver_launches_beside_the_driver_of_an_npu(driver):
    driver.configure("integrated;integrated:gpu=0")
    driver.hide_newer_calls()
    with pyoffload.Runtime() as runtime:
        library = runtime.load(images.spirv("basics.cl"))
        library.kernel("count").launch(2)
        assert library.symbol("counter").read() == np.int32(7).tobytes()


def test_a_local_pointer_takes_its_size(library):
    values = np.arange(32, dtype=np.int32)
    assert run(library, "reverse", values, values.nbytes, group_size=32) == [*range(31, -1, -1)]


@pytest.mark.parametrize(
    ("name", "arguments", "geometry", "message"),
    [
        ("geometry", [1], {}, "takes 1 argument and got 2"),
        ("scalars", [1, 2, np.int64(3), 4, None], {}, "argument 4 .* takes int32"),
        ("scalars", [1, 2, np.float32(3), 4, None], {}, "argument 4 .* takes int32"),
        ("reverse", [0], {}, "local memory"),
        ("reverse", [1 << 30], {}, "local memory"),
        ("reverse", [64], {"group_size": 1 << 16}, "cannot be split"),
        ("by_vector", [np.float64(0)], {}, "parameter 2 of by_vector is a structure, vector"),
        ("eights", [], {"group_size": 4}, r"compiled for groups of \(8, 1, 1\)"),
    ],
)
def test_a_bad_launch_never_reaches_the_driver(driver, library, name, arguments, geometry, message):
    with pytest.raises(ArgumentError, match=message):
        run(library, name, np.zeros(8, dtype=np.int64), *arguments, **geometry)
    assert driver.report().last_launch is None


def test_a_native_kernel_has_its_sizes_checked_too(runtime, library):
    count = runtime.load(images.note_elf(library.native_binary())).kernel("count")
    with pytest.raises(ArgumentError, match="takes 4 bytes"):
        count.launch(np.int64(1))
    with pytest.raises(ArgumentError, match="takes 1 argument"):
        count.launch()


def test_geometry_in_three_dimensions(library):
    out = np.zeros(6, dtype=np.int32)
    assert run(library, "geometry", out, groups=(2, 3, 4), group_size=(5, 6, 7)) == [*range(2, 8)]


def test_a_required_group_size(library):
    assert run(library, "eights", np.zeros(1, dtype=np.int32), group_size=8) == [8]


def test_a_group_that_is_too_large_is_clamped_with_a_warning(library, device):
    most = device.properties["max_group_size"]
    out = np.zeros(6, dtype=np.int32)
    with pytest.warns(OffloadWarning, match="clamped from"):
        assert run(library, "geometry", out, groups=2, group_size=4 * most)[::3] == [8, most]
    with pytest.warns(OffloadWarning, match="clamped from"):
        seen = run(library, "geometry", out, group_size=(most // 2, 4, 2))
    assert seen == [1, 2, 2, most // 2, 2, 1]


@pytest.mark.parametrize("group_size", [4096, 3000, 4099])
def test_a_clamped_launch_runs_exactly_the_items_asked_for(library, device, group_size):
    x, y = np.ones(10_000, dtype=np.float32), np.zeros(10_000, dtype=np.float32)
    with device.map(to=[x], tofrom=[y]), pytest.warns(OffloadWarning, match="clamped from"):
        library.kernel("saxpy").launch(1.0, x, y, x.size, groups=2, group_size=group_size)
    assert np.flatnonzero(y == 1).tolist() == list(range(2 * group_size))


def test_kernels_may_follow_pointers_to_any_kind_of_memory(driver, library):
    library.kernel("count").launch(1)
    assert driver.report().last_launch.indirect_access == 0b111


@pytest.mark.parametrize("old_driver", [False, True])
def test_threads_share_a_kernel_without_mixing_their_arguments(driver, library, device, old_driver):
    driver.hide_newer_calls(old_driver)
    saxpy, x = library.kernel("saxpy"), np.ones(16, dtype=np.float32)
    results = np.zeros((6, 16), dtype=np.float32)

    def work(number):
        with device.map(to=[x], tofrom=[y := results[number]]):
            for _ in range(50):
                saxpy.launch(float(number), x, y, 16, group_size=16)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(len(results))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results.tolist() == [[50 * number] * 16 for number in range(len(results))]


def test_an_openmp_kernel_gets_its_implicit_argument(driver, runtime, device):
    saxpy = runtime.load(images.built("bare.c")).kernel("saxpy")
    x, y = np.arange(64, dtype=np.float32), np.ones(64, dtype=np.float32)
    with device.map(to=[x], tofrom=[y]):
        # Captures come in order of first use. The geometry is left to the backend.
        saxpy.launch(np.int32(64), y, np.float32(2), x)
    assert (y == 2 * x + 1).all()
    launch = driver.report().last_launch
    assert launch.group_count == (device.properties["compute_units"], 1, 1)
    assert launch.group_size == (256, 1, 1)


def test_a_pointer_to_floats_refuses_doubles(library):
    saxpy, doubles = library.kernel("saxpy"), np.ones(4)
    with saxpy.device.map(to=doubles), pytest.raises(ArgumentError, match="points at float32"):
        saxpy.launch(2.0, doubles, doubles, 4)
