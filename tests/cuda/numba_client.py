"""Numba's arrays beside ours, on the software driver. The argument is Numba's folder."""

import importlib
import site
import sys

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import ArgumentError
from pyoffload_cuda_stub.plugin import pyoffload_conformance_kernels

site.addsitedir(sys.argv[1])
cuda = importlib.import_module("numba.cuda")
CHURNED = 1664525 + 3

with pyoffload.Runtime() as runtime, runtime.devices[0].queue() as queue:
    device = queue.device
    churn = runtime.load(pyoffload_conformance_kernels()).kernel("conform_churn", device)

    theirs = cuda.to_device(np.uint32([1]), stream=(stream := cuda.stream()))
    churn.launch(theirs, 3, 1, queue=queue)
    back = theirs.copy_to_host(stream=stream)
    stream.synchronize()
    assert back.tolist() == [CHURNED]

    ours = device.array(np.uint32([1]), queue=queue)
    churn.launch(ours, 3, 1, queue=queue)
    assert cuda.as_cuda_array(ours).copy_to_host().tolist() == [CHURNED]

    managed = cuda.managed_array(1, np.uint32)
    managed[0] = 1
    churn.launch(managed, 3, 1)
    assert managed[0] == CHURNED
    runtime.devices[-1].copy(on_cpu := runtime.devices[-1].allocate(4), managed)
    assert on_cpu.read() == np.uint32(CHURNED).tobytes()

    with pytest.raises(ArgumentError, match="not in C order"):
        device.copy(device.empty((2, 2), float), cuda.to_device(np.zeros((2, 2), order="F")))
