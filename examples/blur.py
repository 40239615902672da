"""The tutorial's script. Its arguments are the image's side and the blur's radius."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def blur(out, image, radius):
    i, j = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        width = 2 * radius + 1
        total = 0.0
        for di in range(width):
            for dj in range(width):
                total += image[i + di, j + dj]
        out[i, j] = total / (width * width)


side, radius = int(sys.argv[1]), int(sys.argv[2])
pixels = np.random.default_rng(0).random((side + 2 * radius,) * 2, np.float32)
image, out = cuda.to_device(pixels), cuda.device_array((side, side), np.float32)
blocks = (side + 15) // 16
for _ in range(100):
    blur[(blocks, blocks), (16, 16)](out, image, radius)
print(out.copy_to_host().mean())
