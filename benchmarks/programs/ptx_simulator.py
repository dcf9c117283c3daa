"""Runs a kernel on Numba's CUDA simulator for each name that it reads, and prints the CPU time."""

import sys
import time

import numpy as np
from numba import cuda, float32


@cuda.jit
def saxpy(x, y, n):
    i = cuda.grid(1)
    if i < n:
        y[i] += 2 * x[i]


@cuda.jit
def product(x, y, n):
    left = cuda.shared.array((16, 16), float32)
    right = cuda.shared.array((16, 16), float32)
    across, down = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = 0
    for k in range(0, n, 16):
        left[down, across] = x[row * n + k + across]
        right[down, across] = x[(k + down) * n + column]
        cuda.syncthreads()
        for j in range(16):
            total += left[down, j] * right[j, across]
        cuda.syncthreads()
    y[row * n + column] = total


for line in sys.stdin:
    name, n = line.split()[0], int(line.split()[1])
    x, y = np.ones(4096, "f"), np.zeros(4096, "f")
    start = time.process_time()
    if name == "saxpy":
        saxpy[n // 256, 256](x, y, n)
    else:
        product[(n // 16, n // 16), (16, 16)](x, y, n)
    assert y[0] == (2 if name == "saxpy" else n)
    print(time.process_time() - start, flush=True)
