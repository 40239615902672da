"""A tiled matrix product, in the form that Numba's manual teaches."""

import sys

import numpy as np
from numba import cuda, float32

TILE = 16


@cuda.jit
def matmul(c, a, b):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = 0.0
    for t in range((a.shape[1] + TILE - 1) // TILE):
        tile_a[ty, tx] = a[y, tx + t * TILE] if y < a.shape[0] and tx + t * TILE < a.shape[1] else float32(0)
        tile_b[ty, tx] = b[ty + t * TILE, x] if x < b.shape[1] and ty + t * TILE < b.shape[0] else float32(0)
        cuda.syncthreads()
        for j in range(TILE):
            total += tile_a[ty, j] * tile_b[j, tx]
        cuda.syncthreads()
    if y < c.shape[0] and x < c.shape[1]:
        c[y, x] = total


rows = int(sys.argv[1]) if sys.argv[1:] else 60
depth, columns = 1000, rows + 10
random = np.random.default_rng(0).random
a, b = random((rows, depth), np.float32), random((depth, columns), np.float32)
d_c = cuda.device_array((rows, columns), np.float32)
blocks = (columns + TILE - 1) // TILE, (rows + TILE - 1) // TILE
matmul[blocks, (TILE, TILE)](d_c, cuda.to_device(a), cuda.to_device(b))
np.testing.assert_allclose(d_c.copy_to_host(), a @ b, rtol=1e-5)
