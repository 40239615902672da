"""A filter of 16 taps, whose coefficients are a small array."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def fir(out, x, weights):
    i = cuda.grid(1)
    if i < out.size:
        total = 0.0
        for tap in range(weights.size):
            total += weights[tap] * x[i + tap]
        out[i] = total


n = int(sys.argv[1]) if sys.argv[1:] else 20_000
taps = 16
random = np.random.default_rng(0).random
x, weights = random(n + taps - 1, np.float32), random(taps, np.float32)
d_out = cuda.device_array(n, np.float32)
fir[(n + 255) // 256, 256](d_out, cuda.to_device(x), cuda.to_device(weights))
np.testing.assert_allclose(d_out.copy_to_host(), np.correlate(x, weights), rtol=1e-5)
