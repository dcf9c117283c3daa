import ctypes
import struct

import numpy as np
import pytest

from pyoffload.errors import ArgumentError, ClosedError, MappingError
from tests.core.runtime.kernels import ints


@pytest.fixture
def device(native):
    return native


@pytest.fixture
def launch(driver, library, device):
    def launch(kernel, *arguments, **geometry):
        library.kernel(kernel, device).launch(*arguments, **geometry)
        return driver.launched

    return launch


@pytest.mark.parametrize(
    ("scalar", "code", "value"),
    [
        (np.int8(-3), "b", -3),
        (np.uint16(3), "H", 3),
        (np.int32(-3), "i", -3),
        (np.uint64(2**63), "Q", 2**63),
        (np.bool_(True), "B", 1),
        (np.float16(0.5), "e", 0.5),
        (np.float32(0.5), "f", 0.5),
        (np.float64(0.1), "d", 0.1),
        (ctypes.c_int(-3), "i", -3),
        (ctypes.c_size_t(3), "Q", 3),
        (ctypes.c_float(0.5), "f", 0.5),
        (ctypes.c_double(0.1), "d", 0.1),
        (ctypes.c_void_p(16), "P", 16),
        (None, "P", 0),
        (np.zeros(0), "P", 0),
    ],
)
def test_scalars(launch, scalar, code, value):
    packed = launch("record", scalar)
    assert (packed.types, list(packed.values)) == (code, [value])
    assert packed.packed() == [struct.pack(code, value)]


def test_openmp_gets_its_implicit_argument_and_scalars_as_bits(launch):
    packed = launch("record_openmp", np.float32(1), np.int32(-1), None)
    assert packed.types == "PQQP"
    assert list(packed.values) == [2**64 - 1, 0x3F800000, 0xFFFFFFFF, 0]
    assert (packed.groups, packed.group_size) == ((0, 1, 1), (0, 1, 1))


def test_a_signature_gives_python_numbers_their_types(launch):
    assert launch("record_typed", 2, -1).packed() == [struct.pack("f", 2), b"\xff"]


def test_shared_memory_needs_no_mapping(device, add):
    with device.allocate(8, "shared") as buffer:
        values = np.frombuffer(buffer.view(), np.int32)
        values[:] = 1
        add.launch(values[1:], 1, 4)
        assert values.tolist() == [1, 5]


@pytest.mark.parametrize(
    ("kernel", "arguments", "message"),
    [
        ("record", [2.0], r"argument 1 of record .* ambiguous; .*numpy\.float32\(2\.0\)"),
        ("record", [None, 2], r"argument 2 of record .* ambiguous; .*numpy\.int32\(2\)"),
        ("record_openmp", [2], "ambiguous"),
        ("record_openmp", [np.complex64(1)], "complex64, which cannot go by value to a target"),
        ("record", ["text"], "has the type str"),
        ("record_typed", [1], r"takes 2 arguments and got 1; pass \(float32 a, int8 b\)"),
        ("record_typed", [np.float64(1), 1], "float64.*but the kernel takes float32 a"),
        ("record_typed", [1, 1.0], "Python float 1.0, but the kernel takes int8 b"),
        ("record_typed", [1, 256], "256, which does not fit in 8 bits"),
        ("record_typed", [1e39, 1], "too large"),
        ("add", [1, 1, 1], "takes pointer values; pass a mapped array"),
        ("add", [None, ints(1), 1], "ndarray.*takes int32"),
    ],
)
def test_bad_arguments(driver, launch, kernel, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        launch(kernel, *arguments)
    assert driver.calls["launch"] == 0


def test_a_complex_number_goes_by_value_only_where_structs_do(launch, library, bare):
    assert launch("record", np.complex64(1 + 2j)).packed() == [struct.pack("ff", 1, 2)]
    with pytest.raises(ArgumentError, match="complex64, which cannot go by value on device 0"):
        library.kernel("record", bare).launch(np.complex64(1))


def test_an_unmapped_array_is_named(device, add):
    weights = ints(1, 2)
    with pytest.raises(MappingError, match=r"argument 1 of add \(weights\) is not mapped on"):
        add.launch(weights, 2, 1)
    with device.map(to=weights[:1]), pytest.raises(MappingError, match="not mapped as a whole"):
        add.launch(weights, 2, 1)
    with device.map(to=weights):
        add.launch(weights, 2, 1)
    with pytest.raises(MappingError):
        add.launch(weights, 2, 1)


def test_foreign_and_closed_buffers_are_named(bare, device, add):
    scratch = bare.allocate(4)
    with pytest.raises(ArgumentError, match=r"argument 1 of add \(scratch\) is on device 0"):
        add.launch(scratch, 1, 1)
    scratch = device.allocate(4)
    scratch.close()
    with pytest.raises(ClosedError, match=r"argument 1 of add \(scratch\): .* is closed"):
        add.launch(scratch, 1, 1)


def test_geometry(launch):
    packed = launch("record", groups=np.int64(3), group_size=[4, 5])
    assert (packed.groups, packed.group_size) == ((3, 1, 1), (4, 5, 1))
    assert launch("record").groups == (1, 1, 1)


@pytest.mark.parametrize("groups", [0, -1, 2**32, 1.0, (), (1, 1, 1, 1), (1, 0), "8"])
def test_bad_geometry(launch, groups):
    with pytest.raises(ArgumentError, match=r"groups is .*one to three integers"):
        launch("record", groups=groups)


def test_a_grid_too_large_to_count(launch):
    with pytest.raises(ArgumentError, match="groups is"):
        launch("record", groups=(2**31, 2**31, 2**31))
