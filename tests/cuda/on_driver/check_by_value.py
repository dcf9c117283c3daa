"""Structures, complex numbers and halves reach a repeated launch with no Python."""

import ctypes

import numpy as np
import pytest

from pyoffload.errors import ArgumentError
from pyoffload.testing import Gate
from tests.ptx_cpu.support import Echo

RECORD = np.dtype([("tag", "i4"), ("parts", "f4", 4)])


class Record(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_int32), ("parts", ctypes.c_float * 4))


@pytest.fixture
def device(runtime):
    return next(device for device in runtime.devices if device.arch == "sm_90")


@pytest.mark.parametrize(
    "make",
    [
        np.float16,
        lambda n: np.complex64(n + 1j),
        lambda n: np.complex128(n + 1j),
        lambda n: np.array([(n, (1, 2, 3, n))], RECORD)[0],
        lambda n: np.array([(n, 2)], [("a", "i8"), ("b", "i8")])[0],
        lambda n: Record(n, (1, 2, 3, n)),
        lambda n: (ctypes.c_int8 * 3)(1, 2, n),
        lambda n: (ctypes.c_int64 * 61)(*range(n, n + 61)),
    ],
    ids=["half", "complex64", "complex128", "record", "inline", "structure", "odd size", "largest"],
)
def test_a_repeated_launch_takes_the_new_bytes(runtime, device, make):
    first, second = make(3), make(4)
    echo = Echo(runtime, device, len(bytes(first)))
    assert (echo.launch(first), echo.seen()) == (True, bytes(first))
    assert (echo.launch(second), echo.seen()) == (False, bytes(second))


@pytest.mark.parametrize(
    ("value", "size"), [((ctypes.c_int64 * 62)(*range(62)), 496), (1 + 2j, 16), (1.5, 2)], ids=type
)
def test_what_only_python_can_pack_arrives_too(runtime, device, value, size):
    echo = Echo(runtime, device, size, ".b16 x" if size == 2 else None)
    expected = np.asarray(value, "f2" if size == 2 else None).tobytes()
    for _ in range(2):
        assert (echo.launch(value), echo.seen()) == (True, expected)


def test_a_held_queue_has_the_value_at_the_launch(runtime, device):
    echo, record = Echo(runtime, device, 20), Record(1)
    echo.launch(record)
    with device.queue() as queue, Gate(queue):
        for record.tag in range(2, 5):
            took_python = echo.launch(record, queue=queue)
        record.tag = 9
    assert (took_python, echo.seen()) == (False, bytes(Record(4)))


def test_a_value_of_a_known_type_is_still_checked(runtime, device):
    echo, grown = Echo(runtime, device, 20), Record()
    echo.launch(grown), echo.launch(np.zeros(1, RECORD)[0])
    ctypes.resize(grown, 32)
    for wrong, message in [
        (grown, "32 bytes, but the kernel takes 20"),
        (np.zeros(1, RECORD.newbyteorder())[0], "byte order"),
        (np.zeros(1, "V16")[0], "16 bytes, but the kernel takes 20"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            echo.launch(wrong)


def test_a_mapped_structure_that_is_no_pointers_size_goes_by_value(runtime, device):
    echo, record = Echo(runtime, device, 20), Record(7)
    with device.map(to=record):
        assert (echo.launch(record), echo.launch(record)) == (True, False)
    assert echo.seen() == bytes(record)


def test_a_structure_goes_by_address_while_it_is_mapped(runtime, device):
    echo, pair = Echo(runtime, device, 8, ".b64 x"), (ctypes.c_float * 2)(1, 2)
    for _ in range(2):
        echo.launch(pair)
        assert echo.seen() == bytes(pair)
        with device.map(to=pair):
            echo.launch(pair)
            assert echo.seen() == device.mapped(pair).address.to_bytes(8, "little")
