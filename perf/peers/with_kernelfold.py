"""The bundled benchmarks' own kernels, launched as they are there; two of them in other shapes too.

The ordinary kernels follow, and then the held-out ones.
"""

import importlib.metadata
import os

import held_out
import numpy as np
import ordinary
from problems import bundled
from worker import Version

import kernelfold as kf


def describe():
    release = importlib.metadata.version("kernelfold")
    return f"kernelfold {release}, {os.environ['KERNELFOLD_MODE']} mode, for {kf.target().arch}"


def version(launch, arguments, out):
    def run():
        launch(*arguments)
        kf.synchronize()

    return Version("bundled", run, out.copy_to_host)


def adam(state, hyper, steps):
    suite, n = bundled("hecbench", "adam"), state.shape[1]
    p, m, v, g = (kf.to_device(row) for row in state)
    launch = suite.adam[-(-n // suite.BLOCK), suite.BLOCK]
    yield version(launch, (p, m, v, g, *suite.HYPERPARAMETERS, steps, n, 0), p)._replace(
        output=lambda: np.array([row.copy_to_host() for row in (p, m, v)])
    )


def fir(x, c, n):
    suite, out = bundled("rajaperf", "fir"), kf.device_array(n, np.float64)
    yield version(suite.fir[suite.grid(n)], (out, kf.to_device(x), kf.to_device(c), c.size, n), out)


def feynman_kac(n, paths, seed, walk):
    suite, estimates = bundled("hecbench", "feynman-kac"), kf.to_device(np.zeros((n, 2 * n - 1)))
    blocks = (-(-(2 * n - 1) // suite.BLOCK[0]), -(-n // suite.BLOCK[1]))
    totals = kf.to_device(np.zeros(1)), kf.to_device(np.zeros(2, np.int64))
    yield version(
        suite.feynman_kac[blocks, suite.BLOCK], (estimates, *totals, n, paths, seed, *walk), estimates
    )


def jacobi_2d(a, b, steps):
    suite, n = bundled("rajaperf", "jacobi_2d"), len(a)
    a, b = kf.to_device(a), kf.to_device(b)
    sweep = suite.jacobi_2d[suite.grid_2d(n - 2, n - 2)]

    def launch():
        for _ in range(steps):
            sweep(b, a, n)
            sweep(a, b, n)

    yield version(launch, (), a)


def softmax(x):
    defaults = bundled("softmax", "manifest")
    for threads, items in ((defaults.THREADS, defaults.ITEMS), (32, 16), (32, 32)):
        kernel, out = bundled("softmax", "softmax").make_kernel(threads, items), kf.device_array_like(x)
        tuned = version(kernel[len(x), threads], (out, kf.to_device(x), x.shape[1]), out)
        yield tuned._replace(name=f"{threads} threads × {items} items")


def reduction(x):
    suite, zero = bundled("rajaperf", "reduce_sum"), np.zeros(1)
    total, d_x = kf.to_device(zero), kf.to_device(x)
    for blocks in (suite.striding_grid(x.size)[0], 120, 30):

        def launch(blocks=blocks):
            total.copy_to_device(zero)
            suite.reduce_sum[blocks, suite.BLOCK](total, d_x, x.size)

        yield version(launch, (), total)._replace(name=f"{blocks} blocks")


def matmul(a, b):
    suite, c = bundled("rajaperf", "mat_mat_shared"), kf.device_array_like(a)
    tiles = len(a) // suite.TILE
    launch = suite.mat_mat_shared[(tiles, tiles), (suite.TILE, suite.TILE)]
    yield version(launch, (c, kf.to_device(a), kf.to_device(b), len(a)), c)


def thread_for_each_row(kernel, out, *inputs):
    out = kf.to_device(out)
    arguments = [kf.to_device(each) if isinstance(each, np.ndarray) else each for each in inputs]
    return version(kernel[-(-len(out) // 128), 128], (out, *arguments), out)


def sparse_product(starts, columns, values, x):
    yield thread_for_each_row(ordinary.sparse_product, np.zeros_like(x), starts, columns, values, x)


def lennard_jones(places, neighbours, counts, cutoff):
    yield thread_for_each_row(
        ordinary.lennard_jones, np.zeros_like(places), places, neighbours, counts, cutoff
    )


def nearest_centre(points, centres):
    yield thread_for_each_row(ordinary.nearest_centre, np.zeros(len(points), np.int32), points, centres)


def shallow_water(q, ratio, gravity):
    new, blocks = kf.to_device(np.zeros_like(q)), -(-len(q) // 16)
    yield version(
        ordinary.shallow_water[(blocks, blocks), (16, 16)], (new, kf.to_device(q), ratio, gravity), new
    )


def standardise(x):
    yield thread_for_each_row(ordinary.standardise, np.zeros_like(x), x)


def push_particles(particles, field, dt):
    yield thread_for_each_row(ordinary.push_particles, np.zeros_like(particles), particles, field, dt)


def black_scholes(options, market):
    calls = kf.device_array_like(options[0])
    launch = held_out.black_scholes[-(-calls.size // held_out.BLOCK), held_out.BLOCK]
    yield version(launch, (calls, *map(kf.to_device, options), *market, calls.size), calls)


def row_scan(x):
    out = kf.device_array_like(x)
    yield version(held_out.row_scan[len(x), held_out.BLOCK], (out, kf.to_device(x), x.shape[1]), out)


def face_normals(vertices, triangles):
    yield thread_for_each_row(
        held_out.face_normals, np.zeros(triangles.shape, np.float32), vertices, triangles
    )


def tridiagonal(diagonal, right, beside):
    yield thread_for_each_row(
        held_out.tridiagonal, np.zeros_like(right), np.zeros_like(right), diagonal, right, beside
    )


def colour_filter(image, weights):
    n = len(image) - len(weights) + 1
    out, blocks = kf.device_array((n, n, 3), np.float32), -(-n // 16)
    launch = held_out.colour_filter[(blocks, blocks), (16, 16)]
    yield version(launch, (out, kf.to_device(image), kf.to_device(weights)), out)
