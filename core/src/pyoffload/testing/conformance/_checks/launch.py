"""Kernels get their arguments and their geometry."""

from __future__ import annotations

import itertools
from array import array
from ctypes import c_float, c_int8, c_int16, c_int32, c_int64
from typing import get_args

from pyoffload._api.device import state_of_device
from pyoffload._api.library import program_of
from pyoffload.rtl import Convention
from pyoffload.testing.conformance._kernels import churn, churned, ramp, saxpy, words, words_in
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
