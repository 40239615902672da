"""A naive matrix product in float64, with its sizes as arguments."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def gemm(c, a, b, alpha, rows, columns, depth):
    j, i = cuda.grid(2)
    if i < rows and j < columns:
        total = 0.0
        for k in range(depth):
            total += a[i, k] * b[k, j]
        c[i, j] = alpha * total


n = int(sys.argv[1]) if sys.argv[1:] else 200
depth = n + 40
random = np.random.default_rng(0).random
a, b = random((n, depth)), random((depth, n))
d_c = cuda.device_array((n, n), np.float64)
gemm[((n + 31) // 32, (n + 7) // 8), (32, 8)](d_c, cuda.to_device(a), cuda.to_device(b), 0.62, n, n, depth)
np.testing.assert_allclose(d_c.copy_to_host(), 0.62 * a @ b, rtol=1e-12)
