"""A program whose kernel repeats its work PASSES times, so that 21 passes are 5% more work than 20."""

import math
import os

import numpy as np

import kernelfold as kf
from kernelfold import cuda

SIZE, LAUNCHES = 1 << 16, 40


def make_call(passes):
    @kf.jit
    def relax(out, x):
        i = cuda.grid(1)
        value = x[i]
        # A trip count that the compiler cannot know keeps it from unrolling one version and not the other.
        for step in range(passes + int(x[0])):
            value = math.sqrt(value * x[i + step] + 1)
        out[i] = value

    out, x = kf.device_array(SIZE), kf.to_device(np.linspace(0, 1, SIZE + 64))
    return lambda: relax[SIZE // 256, 256](out, x)


if __name__ == "__main__":
    call = make_call(int(os.environ["PASSES"]))
    for _ in range(LAUNCHES):
        call()
