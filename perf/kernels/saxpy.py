"""y = a x + y, with `a` a Python float."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def saxpy(y, x, a):
    i = cuda.grid(1)
    if i < y.size:
        y[i] = a * x[i] + y[i]


n = int(sys.argv[1]) if sys.argv[1:] else 100_000
x, y = np.random.default_rng(0).random((2, n), np.float32)
d_y = cuda.to_device(y)
saxpy[(n + 255) // 256, 256](d_y, cuda.to_device(x), 0.3)
np.testing.assert_allclose(d_y.copy_to_host(), 0.3 * x + y, rtol=1e-6)
