"""A number that a parameter cannot hold, or an array of other elements, is refused."""

import array
import ctypes

import numpy as np
import pytest

from pyoffload.errors import ArgumentError


@pytest.fixture
def strict():
    return False


@pytest.fixture
def library(runtime, build):
    return runtime.load(build("typed.c"))


def launch(library, name, *arguments):
    kernel = library.kernel(name)
    arrays = [a for a in arguments if isinstance(a, np.ndarray | array.array | bytearray)]
    with kernel.device.map(tofrom=arrays):
        kernel.launch(*arguments)


@pytest.mark.parametrize("numbers", [(2**31 - 1, 2**32 - 1, 127), (-(2**31), 0, -128)])
def test_the_whole_range_arrives(library, numbers):
    launch(library, "numbers", out := np.zeros(3, np.int64), *numbers)
    assert tuple(out) == numbers


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ((2**31, 0, 0), "argument 2 .* 2147483648.* int32"),
        ((np.uint32(2**31), 0, 0), "argument 2 .* int32"),
        ((0, -1, 0), "argument 3 .* uint32; pass a number from 0 to 4294967295"),
        ((0, ctypes.c_int(-1), 0), "argument 3 .* uint32"),
        ((0, 0, 128), "argument 4 .* int8"),
    ],
)
def test_a_number_does_not_wrap(library, numbers, words):
    with pytest.raises(ArgumentError, match=words):
        launch(library, "numbers", np.zeros(3, np.int64), *numbers)


def pointers(index, value):
    return [value if position == index else None for position in range(7)]


@pytest.mark.parametrize(
    ("index", "value", "words"),
    [
        (0, np.zeros(4), "holds float64, but the kernel's x points at float32"),
        (0, np.zeros(4, np.int32), "holds int32"),
        (0, np.zeros(4, ">f4"), "holds big-endian float32"),
        (0, array.array("d", [0]), "holds float64"),
        (1, np.zeros(4, np.int64), "counts points at int32"),
        (2, np.zeros((2, 2), np.float32), "rows points at float64"),
    ],
)
def test_an_array_of_other_elements(library, index, value, words):
    launch(library, "pointers", *pointers(0, np.zeros(4, np.float32)))
    with pytest.raises(ArgumentError, match=words):
        launch(library, "pointers", *pointers(index, value))


def test_bytes_records_and_unknown_pointees_pass(library):
    record = np.zeros(2, [("x", "f4"), ("y", "f4")])
    for value in (bytearray(8), np.zeros(8, np.uint8), np.zeros(2, np.complex64), record):
        launch(library, "pointers", *pointers(0, value))
    launch(library, "pointers", *pointers(1, np.zeros(2, np.int32)))
    for index in range(3, 7):
        launch(library, "pointers", *pointers(index, np.zeros(4, np.int16)))
    with pytest.raises(ArgumentError, match="pointer table, pointer function"):
        launch(library, "pointers")
