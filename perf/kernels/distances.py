"""Squared distances from points to centres. It has a declared signature, and sums in its output."""

import sys

import numpy as np
from numba import cuda


@cuda.jit("void(float32[:, :], float32[:, :], float32[:, :])")
def distances(out, points, centres):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = 0
        for k in range(points.shape[1]):
            apart = points[i, k] - centres[j, k]
            out[i, j] += apart * apart


n = int(sys.argv[1]) if sys.argv[1:] else 300
count, features = 50, 32
random = np.random.default_rng(0).random
points, centres = random((n, features), np.float32), random((count, features), np.float32)
d_out = cuda.device_array((n, count), np.float32)
distances[((count + 15) // 16, (n + 15) // 16), (16, 16)](
    d_out, cuda.to_device(points), cuda.to_device(centres)
)
np.testing.assert_allclose(d_out.copy_to_host(), ((points[:, None] - centres) ** 2).sum(2), rtol=1e-5)
