"""An image for the fake driver."""

import numpy as np

from tests.support.fake_driver import MAGIC

IMAGE = (
    MAGIC
    + b"""
from pyoffload.errors import KernelError
from pyoffload.rtl import Parameter

counter = bytearray(4)

def add(address, count, amount):
    values = array(address, count)
    for index in range(count):
        values[index] += amount

add.signature = [Parameter("pointer", 8, "values"), Parameter("int", 4), Parameter("int", 4)]

def crash():
    raise KernelError("the kernel crashed")

def record(*values):
    driver.launched = launch

def record_typed(*values):
    driver.launched = launch

record_typed.signature = [Parameter("float", 4, "a"), Parameter("int", 1, "b")]

def record_openmp(*values):
    driver.launched = launch

record_openmp.convention = "openmp"
"""
)


def ints(*values):
    return np.array(values, np.int32)


def on_device(device, array):
    """Return what the device copy of a mapped array holds."""
    return np.frombuffer(device.mapped(array).read(), array.dtype).tolist()
