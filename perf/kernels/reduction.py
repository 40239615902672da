"""A sum: a grid-stride loop, a tree in shared memory, and a partial sum for each block."""

import sys

import numpy as np
from numba import cuda, float32

THREADS = 256


@cuda.jit
def reduction(partial, x):
    sums = cuda.shared.array(THREADS, float32)
    t = cuda.threadIdx.x
    total = 0.0
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        total += x[i]
    sums[t] = total
    cuda.syncthreads()
    step = cuda.blockDim.x // 2
    while step > 0:
        if t < step:
            sums[t] += sums[t + step]
        cuda.syncthreads()
        step //= 2
    if t == 0:
        partial[cuda.blockIdx.x] = sums[0]


n = int(sys.argv[1]) if sys.argv[1:] else 100_000
blocks = max(n // 8192, 1)
x = np.random.default_rng(0).random(n, np.float32)
d_partial = cuda.device_array(blocks, np.float32)
reduction[blocks, THREADS](d_partial, cuda.to_device(x))
np.testing.assert_allclose(d_partial.copy_to_host().sum(), x.sum(), rtol=1e-5)
