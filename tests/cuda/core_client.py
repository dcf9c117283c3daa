"""Runs a kernel through cuda.core, on whichever driver is here, and prints the result."""

import ctypes
import sys

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, ObjectCode, launch

device = Device(0)
device.set_current()
stream = device.create_stream()
with open(sys.argv[1], "rb") as file:
    kernel = ObjectCode.from_cubin(file.read()).get_kernel("saxpy")
buffer = LegacyPinnedMemoryResource().allocate(32)
address = int(buffer.handle)
data = np.frombuffer((ctypes.c_char * 32).from_address(address), np.float32)
data[:] = range(8)
launch(
    stream, LaunchConfig(grid=2, block=2), kernel, np.float32(2), address, address + 16, np.int32(4)
)
stream.sync()
print(device.name, data[4:].tolist())
