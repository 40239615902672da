"""All-pairs gravity. A row of `bodies` is x, y, z and the mass."""

import math
import sys

import numpy as np
from numba import cuda


@cuda.jit
def nbody(acc, bodies, softening):
    i = cuda.grid(1)
    n = bodies.shape[0]
    if i < n:
        ax, ay, az = 0.0, 0.0, 0.0
        for j in range(n):
            dx = bodies[j, 0] - bodies[i, 0]
            dy = bodies[j, 1] - bodies[i, 1]
            dz = bodies[j, 2] - bodies[i, 2]
            inverse = 1.0 / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            pull = bodies[j, 3] * inverse * inverse * inverse
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        acc[i, 0], acc[i, 1], acc[i, 2] = ax, ay, az


n = int(sys.argv[1]) if sys.argv[1:] else 500
bodies = np.random.default_rng(0).random((n, 4), np.float32)
d_acc = cuda.device_array((n, 3), np.float32)
nbody[(n + 127) // 128, 128](d_acc, cuda.to_device(bodies), 0.01)
apart = (bodies[None, :, :3] - bodies[:, None, :3]).astype(np.float64)
pulls = bodies[:, 3] * ((apart**2).sum(2) + 0.01) ** -1.5
np.testing.assert_allclose(d_acc.copy_to_host(), (apart * pulls[..., None]).sum(1), atol=1e-2)
