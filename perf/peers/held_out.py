"""Two kernels that were written after the cpu back end had been tuned, and that it is never tuned on."""

import math

import numpy as np

import kernelfold as kf
from kernelfold import cuda

BLOCK = 256
HALF, ROOT_OF_A_HALF = np.float32(0.5), np.float32(math.sqrt(0.5))


@kf.jit(device=True)
def normal(x):
    return HALF * math.erfc(-x * ROOT_OF_A_HALF)


@kf.jit(specialize=("rate", "volatility", "n"))
def black_scholes(calls, spots, strikes, years, rate, volatility, n):
    i = cuda.grid(1)
    if i < n:
        spread = volatility * math.sqrt(years[i])
        d = (math.log(spots[i] / strikes[i]) + rate * years[i]) / spread + HALF * spread
        calls[i] = spots[i] * normal(d) - strikes[i] * math.exp(-rate * years[i]) * normal(d - spread)


@kf.jit(specialize=("n",))
def row_scan(out, x, n):
    """A block takes a row's running sums, a tile at a time, by Hillis and Steele's method."""
    sums = cuda.shared.array((2, BLOCK), np.float32)
    row, t = cuda.blockIdx.x, cuda.threadIdx.x
    carried = np.float32(0)
    for start in range(0, n, BLOCK):
        side, step = 0, 1
        sums[side, t] = x[row, start + t] if start + t < n else 0
        cuda.syncthreads()
        while step < BLOCK:
            sums[1 - side, t] = sums[side, t] + sums[side, t - step] if t >= step else sums[side, t]
            side, step = 1 - side, 2 * step
            cuda.syncthreads()
        if start + t < n:
            out[row, start + t] = carried + sums[side, t]
        carried += sums[side, BLOCK - 1]
        cuda.syncthreads()
