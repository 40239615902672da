"""A Numba CUDA script that knows nothing of kernelfold. Its arguments are the size and the taps."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def smooth(out, signal, weights, taps):
    i = cuda.grid(1)
    if i < out.size:
        total = np.float32(0)
        for tap in range(taps):
            total += weights[tap] * signal[i + tap]
        out[i] = total


size, taps = int(sys.argv[1]), int(sys.argv[2])
signal = cuda.to_device(np.random.rand(size + taps - 1).astype(np.float32))
weights = cuda.to_device(np.hanning(taps).astype(np.float32))
out = cuda.device_array(size, np.float32)
for _ in range(200):
    smooth[(size + 255) // 256, 256](out, signal, weights, taps)
print(out.copy_to_host().mean())
