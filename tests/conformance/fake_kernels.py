#!fake
"""The suite's kernels as an image for tests/support/fake_driver.py, which supplies two names."""
# ruff: noqa: F821

import itertools
import struct
import time

from pyoffload.errors import KernelError

conform_counter = bytearray((7).to_bytes(4, "little"))


def conform_saxpy(a, x, y, n):
    if n:
        x, y = array(x, n, "f"), array(y, n, "f")
        for i in range(n):
            y[i] += a * x[i]


def conform_echo(a, b, c, d, e, out):
    for index, value in enumerate((a, b, c, int(d * 4), e)):
        array(out, 5, "q")[index] = value


def conform_churn(state, step, rounds):
    state = array(state, 1, "I")
    value, multiplier = state[0], 1664525
    # Sleeping makes a slow kernel take as long on a busy machine as on an idle one.
    if rounds > 1:
        time.sleep(rounds * 1e-5)
    while rounds:
        if rounds & 1:
            value = (value * multiplier + step) % 2**32
        step, multiplier = (step * multiplier + step) % 2**32, multiplier**2 % 2**32
        rounds >>= 1
    state[0] = value


def conform_grid(out, width, height):
    for group in itertools.product(*map(range, launch.groups)):
        for local in itertools.product(*map(range, launch.group_size)):
            x, y, z = (g * n + i for g, n, i in zip(group, launch.group_size, local, strict=True))
            record = array(out + 24 * ((z * height + y) * width + x), 6)
            for index, value in enumerate(group + local):
                record[index] = value


def conform_count(out):
    counter = memoryview(conform_counter).cast("i")
    counter[0] += 1
    array(out, 1)[0] = counter[0]


def conform_floats(*values):
    array(values[-1], 32, "B")[:] = struct.pack("=de6xf4xd", *values[:-1])


def conform_many(out, *values):
    for index, value in enumerate(values):
        array(out, 20, "q")[index] = value


def conform_struct(a, record, c, out):
    for index, value in enumerate((a, *struct.unpack("bq3h2x", record), c)):
        array(out, 7, "q")[index] = value


def conform_group_memory(out, count):
    for group in range(launch.groups[0]):
        array(out, 2)[group] = sum(range(group, group + min(count, launch.group_memory // 4)))


def __omp_offloading_0_0_conform_region_l1(_environment, value, out):
    array(out, 2, "q")[1] = array(out, 2, "q")[0] + value


__omp_offloading_0_0_conform_region_l1.convention = "openmp"
constructions = []


def construct():
    constructions.append(True)


construct()


def conform_constructed(out):
    array(out, 1)[0] = len(constructions)


def conform_trap():
    raise KernelError("it traps on purpose")
