"""Turns the sections of `target update` and `omp_target_memcpy_rect` into contiguous runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyoffload.errors import ArgumentError
from pyoffload.openmp._abi import words_at

_MOST_DIMENSIONS = 32


class Dimension(NamedTuple):
    """One subscript of a section. The start and the stride are in bytes."""

    start: int
    length: int
    stride: int


def offsets(dimensions: Sequence[Dimension]) -> Iterator[int]:
    """Yield the byte offset of each element, the last dimension varying fastest."""
    axes = ([start + i * stride for i in range(length)] for start, length, stride in dimensions)
    return map(sum, itertools.product(*axes))


def runs(dimensions: Sequence[Dimension], element_size: int) -> Iterator[tuple[int, int]]:
    """Yield the offset and size of each contiguous run."""
    outer, start, size = list(dimensions), 0, element_size
    while outer and (outer[-1].stride == size or outer[-1].length == 1):
        inner = outer.pop()
        start, size = start + inner.start, size * inner.length
    return ((start + offset, size) for offset in offsets(outer) if size)


def read_section(records: int, size: int, expression: str) -> tuple[list[Dimension], int]:
    """Return the dimensions and the element size of a strided item.

    Clang gives a start in elements of its dimension, and a stride that is the step times the size
    of such an element, but neither factor. The last dimension's is the element size. For the
    others the step is in the `expression`, which only debug information brings.
    """
    rows, element_size = _records(records, size)
    steps = _steps(expression)
    steps = ([1] * len(rows) + steps)[-len(rows) :]
    units = [stride // step for (_, _, stride), step in zip(rows, steps, strict=True)]
    units[-1] = element_size
    return [
        Dimension(start * unit, length, stride)
        for (start, length, stride), unit in zip(rows, units, strict=True)
    ], element_size


def _records(address: int, size: int) -> tuple[list[list[int]], int]:
    """Read up to the closing (0, 1, element size).

    `size` should count the records, but is the last dimension's bytes if its length is a variable.
    """
    rows = [words_at(address, 3)]
    while len(rows) <= _MOST_DIMENSIONS:
        start, length, stride = row = words_at(address + 24 * len(rows), 3)
        if (start, length) == (0, 1) and size in (len(rows) + 1, rows[-1][1] * stride):
            return rows, stride
        rows.append(row)
    raise ArgumentError(
        "a strided section is not described as clang 19 and 22 describe it",
        remedy="build with one of those, or update contiguous sections",
    )


def _steps(expression: str) -> list[int]:
    """Return the step of each subscript of a text such as ``grid[1:n:2][0:4]``."""
    subscripts, depth = [], 0
    for character in expression:
        depth -= character in ")]"
        if character == "[" and not depth:
            subscripts.append("")
        elif depth == 1 and subscripts:
            subscripts[-1] += character
        depth += character in "(["
    steps = (subscript.split(":")[2:] for subscript in subscripts)
    return [int(step[0]) or 1 if step and step[0].strip().isdigit() else 1 for step in steps]
