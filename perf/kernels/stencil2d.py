"""One step of the heat equation, by the five-point stencil."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def stencil2d(new, u, alpha):
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        new[i, j] = u[i, j] + alpha * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j])


ny = int(sys.argv[1]) if sys.argv[1:] else 200
nx = ny + 100
u = np.random.default_rng(0).random((ny, nx), np.float32)
d_new = cuda.to_device(u)
stencil2d[((nx + 31) // 32, (ny + 7) // 8), (32, 8)](d_new, cuda.to_device(u), 0.2)
around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
np.testing.assert_allclose(d_new.copy_to_host()[1:-1, 1:-1], 0.2 * (u[1:-1, 1:-1] + around), rtol=1e-5)
