"""One Jacobi sweep for Poisson's equation, by the seven-point stencil."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def stencil3d(new, u, f, h2):
    k, j, i = cuda.grid(3)
    nz, ny, nx = u.shape
    if 0 < i < nz - 1 and 0 < j < ny - 1 and 0 < k < nx - 1:
        around = (
            u[i - 1, j, k]
            + u[i + 1, j, k]
            + u[i, j - 1, k]
            + u[i, j + 1, k]
            + u[i, j, k - 1]
            + u[i, j, k + 1]
        )
        new[i, j, k] = (around + h2 * f[i, j, k]) * 0.16666666666666666


nz = int(sys.argv[1]) if sys.argv[1:] else 30
ny, nx = nz + 10, nz + 40
u, f = np.random.default_rng(0).random((2, nz, ny, nx), np.float32)
d_new = cuda.to_device(u)
blocks = (nx + 31) // 32, (ny + 3) // 4, (nz + 1) // 2
stencil3d[blocks, (32, 4, 2)](d_new, cuda.to_device(u), cuda.to_device(f), 0.01)
expected = (sum(np.roll(u, way, axis) for way in (-1, 1) for axis in range(3)) + 0.01 * f) / 6
inner = (slice(1, -1),) * 3
np.testing.assert_allclose(d_new.copy_to_host()[inner], expected[inner], rtol=1e-5)
