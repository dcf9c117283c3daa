"""The kernels that a plugin supplies, and what they must compute. See docs/plugin-api.md."""

from __future__ import annotations

import random
from array import array
from ctypes import c_float, c_int32, c_uint32
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyoffload import Buffer, Kernel, Queue

REQUIRED = ("conform_saxpy", "conform_echo", "conform_churn")
REGION = "__omp_offloading_0_0_conform_region_l1"
OPTIONAL = (
    "conform_grid",
    "conform_count",
    "conform_floats",
    "conform_many",
    "conform_struct",
    "conform_group_memory",
    "conform_constructed",
    "conform_trap",
    REGION,
)

COUNTER = "conform_counter"
COUNTER_START = 7

_MULTIPLIER = 1664525
_MODULUS = 1 << 32
_GROUP_SIZE = 16


def words(*values: int) -> array[int]:
    return array("I", values)


def words_in(buffer: Buffer) -> array[int]:
    return array("I", buffer.read())


def noise(size: int, seed: int = 0) -> bytes:
    return random.Random(seed).randbytes(size)


def churn(kernel: Kernel, state: object, step: int, rounds: int, queue: Queue | None) -> None:
    kernel.launch(state, c_uint32(step), c_uint32(rounds), groups=1, group_size=1, queue=queue)


def churned(value: int, step: int, rounds: int = 1) -> int:
    """Return what `conform_churn` makes of `value`. Launches with other steps do not commute."""
    power = pow(_MULTIPLIER, rounds, _MODULUS * (_MULTIPLIER - 1))
    return (value * power + step * ((power - 1) // (_MULTIPLIER - 1))) % _MODULUS


def saxpy(
    kernel: Kernel, a: float, x: object, y: object, count: int, queue: Queue | None = None
) -> None:
    groups = -(-count // _GROUP_SIZE)
    kernel.launch(
        c_float(a), x, y, c_int32(count), groups=groups, group_size=_GROUP_SIZE, queue=queue
    )


def ramp(count: int, slope: float = 1, start: float = 0) -> array[float]:
    """Return small whole numbers as floats, on which saxpy is exact."""
    return array("f", (start + slope * index for index in range(count)))
