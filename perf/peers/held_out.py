"""Kernels that were written after the cpu back end had been tuned, and that it is never tuned on."""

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


@kf.jit(specialize=("normals", "vertices", "triangles"))
def face_normals(normals, vertices, triangles):
    t = cuda.grid(1)
    if t < triangles.shape[0]:
        u, v = cuda.local.array(3, np.float32), cuda.local.array(3, np.float32)
        for c in range(3):
            u[c] = vertices[triangles[t, 1], c] - vertices[triangles[t, 0], c]
            v[c] = vertices[triangles[t, 2], c] - vertices[triangles[t, 0], c]
        x, y, z = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
        length = math.sqrt(x * x + y * y + z * z)
        normals[t, 0], normals[t, 1], normals[t, 2] = x / length, y / length, z / length


@kf.jit(specialize=("x", "factors", "diagonal", "right", "beside"))
def tridiagonal(x, factors, diagonal, right, beside):
    """Each thread solves a system by Thomas's algorithm."""
    s = cuda.grid(1)
    if s < x.shape[0]:
        n, factor, value = x.shape[1], 0.0, 0.0
        for k in range(n):
            pivot = 1.0 / (diagonal[s, k] - beside * factor)
            factor, value = beside * pivot, (right[s, k] - beside * value) * pivot
            factors[s, k], x[s, k] = factor, value
        for k in range(n - 2, -1, -1):
            x[s, k] -= factors[s, k] * x[s, k + 1]


@kf.jit(specialize=("out", "image", "weights"))
def colour_filter(out, image, weights):
    i, j = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        for c in range(out.shape[2]):
            total = np.float32(0)
            for di in range(weights.shape[0]):
                for dj in range(weights.shape[1]):
                    total += weights[di, dj] * image[i + di, j + dj, c]
            out[i, j, c] = total
