"""Kernels get their arguments and their geometry."""

from __future__ import annotations

import contextlib
import itertools
import struct
from array import array
from ctypes import c_float, c_int8, c_int16, c_int32, c_int64
from typing import get_args

from pyoffload._api.device import state_of_device
from pyoffload._api.library import program_of
from pyoffload.errors import ArgumentError, BackendError
from pyoffload.rtl import Convention, Feature, Launch
from pyoffload.testing.conformance._kernels import (
    REGION,
    churn,
    churned,
    ramp,
    saxpy,
    words,
    words_in,
)
from pyoffload.testing.conformance._outcomes import Unsupported, expect, expect_equal
from pyoffload.testing.conformance._rig import Rig

_GEOMETRIES = (
    ((1, 1, 1), (1, 1, 1)),
    ((5, 1, 1), (3, 1, 1)),
    ((2, 3, 1), (4, 2, 1)),
    ((3, 2, 4), (2, 4, 3)),
)


def kernels_have_a_known_convention(rig: Rig) -> None:
    device = rig.device
    convention = (
        program_of(rig.library).kernel("conform_saxpy", state_of_device(device)).entry.convention
    )
    known = get_args(Convention)
    expect(convention in known, f"the convention {convention!r} is none of {', '.join(known)}")


def saxpy_is_right(rig: Rig) -> None:
    for count in (1, 17, 100_003):
        x, y = rig.upload(ramp(count + 1)), rig.upload(ramp(count + 1, 0, 1))
        saxpy(rig.kernel("conform_saxpy"), 2, x, y, count)
        expected = ramp(count, 2, 1) + array("f", [1])
        expect_equal(f"y after a saxpy of {count}", array("f", y.read()), expected)


def scalars_of_every_width_arrive(rig: Rig) -> None:
    out = rig.allocate(40)
    for a, b, c, d, e in (
        (1, 2, 3, 4.25, 5),
        (-128, -(1 << 63), -32768, -0.75, -(1 << 31)),
        (127, 0x0123_4567_89AB_CDEF, 32767, 1e6, (1 << 31) - 1),
    ):
        scalars = c_int8(a), c_int64(b), c_int16(c), c_float(d), c_int32(e)
        rig.kernel("conform_echo").launch(*scalars, out, groups=1, group_size=1)
        expect_equal("the scalars", array("q", out.read()).tolist(), [a, b, c, int(d * 4), e])


def doubles_and_halves_arrive(rig: Rig) -> None:
    """As bare values, because a kernel may declare them as integers where it has no such type."""
    kernel, out = rig.loaded("conform_floats"), rig.allocate(32)
    for values in ((1 / 3, 1.5, 2.25, -1e300), (5e-324, -65504.0, -0.5, 0.1)):
        launch = Launch("defdP", [*values, out.address], (1, 1, 1), (1, 1, 1))
        rig.context.launch(kernel, launch)
        expect_equal("the numbers", struct.unpack("=de6xf4xd", out.read()), values)


def twenty_arguments_arrive(rig: Rig) -> None:
    out, values = rig.allocate(160), [(-7) ** (index % 11) + index for index in range(20)]
    scalars = [(c_int32, c_int64)[index % 2](value) for index, value in enumerate(values)]
    rig.kernel("conform_many").launch(out, *scalars, groups=1, group_size=1)
    expect_equal("the arguments", array("q", out.read()).tolist(), values)


def a_struct_arrives_by_value(rig: Rig) -> None:
    rig.needs(Feature.STRUCTS)
    out, record = rig.allocate(56), struct.pack("bq3h2x", -2, 1 << 40, 4, -5, 6)
    launch = Launch("bshP", [1, record, 7, out.address], (1, 1, 1), (1, 1, 1))
    rig.context.launch(rig.loaded("conform_struct"), launch)
    expect_equal("the members", array("q", out.read()).tolist(), [1, -2, 1 << 40, 4, -5, 6, 7])


def a_group_gets_its_dynamic_memory(rig: Rig) -> None:
    rig.needs(Feature.GROUP_MEMORY)
    kernel = rig.kernel("conform_group_memory")
    for count in (3, 8192):
        out = rig.upload(words(0, 0))
        kernel.launch(out, c_int32(count), groups=2, group_size=1, group_memory=4 * count)
        sums = (sum(range(group, group + count)) for group in range(2))
        expect_equal(f"the sums of {count} words", words_in(out), words(*sums))


def an_openmp_region_gets_its_arguments_and_a_geometry(rig: Rig) -> None:
    expect_equal("the region's convention", rig.loaded(REGION).entry.convention, "openmp")
    for geometry in ({}, {"groups": 2}, {"group_size": 2}):
        out = rig.upload(array("q", [1, 2]))
        rig.kernel(REGION).launch(c_int64(1 << 40), out, **geometry)  # type: ignore[arg-type]
        expect_equal(f"the result with {geometry}", array("q", out.read())[1], (1 << 40) + 1)


def constructors_run_once(rig: Rig) -> None:
    out = rig.upload(words(9))
    rig.kernel("conform_constructed", rig.new_library()).launch(out, groups=1, group_size=1)
    expect_equal("how often the image's constructor ran", words_in(out)[0], 1)


def more_than_65535_groups_run_or_are_refused(rig: Rig) -> None:
    kernel, count = rig.kernel("conform_grid"), 66_000
    for axis in range(3):
        groups = [count if each == axis else 1 for each in range(3)]
        out = rig.upload(bytes(24 * count))
        with contextlib.suppress(ArgumentError, BackendError):
            kernel.launch(out, c_int32(groups[0]), c_int32(groups[1]), groups=groups, group_size=1)
            seen = words_in(out)[axis::6]
            expect_equal(f"the indices of {groups} groups", seen, words(*range(count)))


def pointers_into_a_buffer_arrive(rig: Rig) -> None:
    buffer = rig.upload(words(1, 2, 3))
    rig.churn(buffer[4:], 5)
    expect_equal("the buffer", words_in(buffer), words(1, churned(2, 5), 3))


def a_null_pointer_is_an_argument(rig: Rig) -> None:
    y = rig.upload(ramp(4))
    rig.kernel("conform_saxpy").launch(c_float(2), None, y, c_int32(0), groups=1, group_size=4)
    expect_equal("y after a saxpy of nothing", array("f", y.read()), ramp(4))


def every_item_of_a_grid_runs(rig: Rig) -> None:
    kernel = rig.kernel("conform_grid")
    for groups, size in _GEOMETRIES:
        width, height, depth = (count * items for count, items in zip(groups, size, strict=True))
        expected = words()
        for z, y, x in itertools.product(range(depth), range(height), range(width)):
            expected.extend((x // size[0], y // size[1], z // size[2]))
            expected.extend((x % size[0], y % size[1], z % size[2]))
        out = rig.upload(b"\xff" * 4 * (len(expected) + 6))
        kernel.launch(out, c_int32(width), c_int32(height), groups=groups, group_size=size)
        expected.frombytes(b"\xff" * 4 * 6)
        expect_equal(f"the indices of {groups} groups of {size}", words_in(out), expected)


def a_launch_without_a_queue_waits(rig: Rig) -> None:
    state, seen, queue = rig.upload(words(1)), words(0), rig.queue()
    rig.churn(state, 3, rig.slow)
    rig.device.copy(seen, state, queue=queue)
    queue.synchronize()
    expect_equal("the result when the launch returned", seen, words(churned(1, 3, rig.slow)))


def libraries_coexist(rig: Rig) -> None:
    first, second, state = rig.new_library(), rig.new_library(), rig.upload(words(1))
    kernels = [rig.kernel("conform_churn", library) for library in (first, second)]
    churn(kernels[0], state, 2, 1, None)
    first.close()
    churn(kernels[1], state, 3, 1, None)
    expect_equal("the state", words_in(state), words(churned(churned(1, 2), 3)))


def each_of_its_devices_runs_the_kernel(rig: Rig) -> None:
    for device in (rig.sibling, rig.device):
        state = rig.upload(words(1), device)
        churn(rig.kernel("conform_churn", device=device), state, 3, 1, None)
        expect_equal(f"the state on {device}", words_in(state), words(churned(1, 3)))


def the_native_binary_is_bytes(rig: Rig) -> None:
    if (native := rig.library.native_binary(rig.device)) is None:
        raise Unsupported("the module has no native_binary")
    expect(isinstance(native, bytes) and native, f"native_binary is a {type(native).__name__}")
