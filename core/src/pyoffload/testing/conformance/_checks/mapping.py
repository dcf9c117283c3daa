"""OpenMP's mapping rules hold on this backend's memory."""

from __future__ import annotations

from array import array

from pyoffload.errors import MappingError
from pyoffload.testing.conformance._kernels import churned, noise, ramp, saxpy, words
from pyoffload.testing.conformance._outcomes import Failed, expect, expect_equal, raises
from pyoffload.testing.conformance._rig import Rig


def to_and_tofrom(rig: Rig) -> None:
    x, y = ramp(100), ramp(100, 0, 1)
    with rig.device.map(to=x, tofrom=y):
        saxpy(rig.kernel("conform_saxpy"), 2, x, y, 100)
        expect_equal("the host array before the unmap", y, ramp(100, 0, 1))
    expect_equal("the host array after the unmap", y, ramp(100, 2, 1))
    expect(not rig.device.mapped(x) and not rig.device.mapped(y), "an array is still mapped")


def only_from_copies_back(rig: Rig) -> None:
    arrays = to, from_, alloc = words(1), words(1), words(1)
    with rig.device.map(to=to, from_=from_, alloc=alloc):
        for each in arrays:
            if not (copy := rig.device.mapped(each)):
                raise Failed("a mapped array has no device copy")
            copy.write(words(9))
    expect_equal("the arrays mapped to, from and alloc", arrays, (words(1), words(9), words(1)))


def only_the_first_map_and_the_last_unmap_copy(rig: Rig) -> None:
    state = words(1)
    with rig.device.map(tofrom=state):
        state[0] = 2
        with rig.device.map(tofrom=state):
            rig.churn(state, 3)
        expect_equal("the array after the inner unmap", state, words(2))
    expect_equal("the array after the outer unmap", state, words(churned(1, 3)))


def always_copies_each_time(rig: Rig) -> None:
    state = words(1)
    with rig.device.map(to=state):
        state[0] = 2
        with rig.device.map(tofrom=state, always=True):
            rig.churn(state, 3)
        expect_equal("the array after the inner unmap", state, words(churned(2, 3)))


def updates_copy_parts(rig: Rig) -> None:
    data = words(*range(8))
    with rig.device.map(tofrom=data):
        data[:] = words(*range(10, 18))
        rig.device.update(to=memoryview(data)[2:4])
        rig.device.update(from_=memoryview(data)[3:6])
        expect_equal("the array after the updates", data, words(10, 11, 12, 13, 4, 5, 16, 17))
    expect_equal("the array after the unmap", data, words(0, 1, 12, 13, 4, 5, 6, 7))


def a_kernel_takes_part_of_a_mapping(rig: Rig) -> None:
    data = words(1, 2, 3)
    with rig.device.map(tofrom=data):
        rig.churn(memoryview(data)[1:], 5)
    expect_equal("the array", data, words(1, churned(2, 5), 3))


def unaligned_arrays_map(rig: Rig) -> None:
    data = bytearray(noise(64))
    for start in range(1, 17):
        with rig.device.map(tofrom=memoryview(data)[start : start + 7]):
            data[start : start + 7] = bytes(7)
    expect_equal("the array", data, noise(64))


def delete_drops_every_reference(rig: Rig) -> None:
    data = words(1)
    rig.device.map(to=data)
    rig.device.map(to=data, present=True)
    rig.device.unmap(delete=data)
    with raises(MappingError, "mapping an absent array as present"):
        rig.device.map(to=data, present=True)


def an_overlap_changes_nothing(rig: Rig) -> None:
    data, other = memoryview(array("I", range(8))), words(1)
    with rig.device.map(to=data[:4]):
        with raises(MappingError, "a partial overlap", "overlaps"):
            rig.device.map(to=[other, data[2:]])
        expect(rig.device.mapped(data[:4]), "the first mapping is gone")
        expect(not rig.device.mapped(other), "part of the failed map stayed")
