"""Prints the PTX that Numba makes of a kernel."""

import math

from numba import cuda, float32


def softmax(values):
    total = cuda.shared.array(1, float32)
    i = cuda.grid(1)
    if cuda.threadIdx.x == 0:
        total[0] = 0
    cuda.syncthreads()
    power = math.exp(values[i])
    cuda.atomic.add(total, 0, power)
    cuda.syncthreads()
    values[i] = power / total[0]


print(cuda.compile_ptx(softmax, (float32[::1],), cc=(8, 0), lineinfo=True)[0])
