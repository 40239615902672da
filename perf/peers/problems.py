"""The problems: inputs that every peer gets, and the float64 answer that each must give.

The answer is that of one call from these inputs. Kernels and references come from the bundled benchmarks.
"""

import importlib
import math
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse, spatial, special

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


class Problem(NamedTuple):
    size: str
    inputs: dict
    expected: np.ndarray
    rtol: float
    atol: float = 0.0


def bundled(folder: str, name: str) -> ModuleType:
    if str(BENCHMARKS / folder) not in sys.path:
        sys.path.append(str(BENCHMARKS / folder))
    return importlib.import_module(name)


def adam(quick: bool) -> Problem:
    suite = bundled("hecbench", "adam")
    n, steps = (512, 10) if quick else (16384, 200)
    state = np.random.default_rng(1).random((4, n), np.float32)
    inputs = {"state": state, "hyper": np.array(suite.HYPERPARAMETERS, np.float32), "steps": steps}
    return Problem(f"{n} × {steps} steps, float32", inputs, suite.reference(state, steps, 1, 0), 5e-5, 1e-6)


def fir(quick: bool) -> Problem:
    n = 4096 if quick else 1_000_000
    x, c = (np.random.default_rng(2).random(length) for length in (n + 15, 16))
    return Problem(f"{n} × 16 taps, float64", {"x": x, "c": c, "n": n}, np.correlate(x, c), 1e-12)


def feynman_kac(quick: bool) -> Problem:
    suite = bundled("hecbench", "feynman-kac")
    n, paths, h = (8, 2, 0.001) if quick else (32, 16, 0.001)
    span = n - 1
    p, q = np.mgrid[-span : span + 1 : 2, -span : span + 1]
    inside = p**2 + q**2 <= span**2
    expected = np.zeros(inside.shape)
    starts = np.column_stack([suite.A * p[inside] / span, suite.B * q[inside] / span])
    expected[inside] = suite.reference(starts, paths, h)
    inputs = {"n": n, "paths": paths, "seed": suite.SEED, "walk": (suite.A, suite.B, h, math.sqrt(2 * h))}
    return Problem(f"{inside.sum()} points × {paths} paths, float64", inputs, expected, 1e-10)


def jacobi_2d(quick: bool) -> Problem:
    n, steps = (66, 1) if quick else (1002, 2)
    a, b = np.random.default_rng(3).random((2, n, n))
    expected, _ = bundled("rajaperf", "stencils").after_steps(a, b, steps, 0.2, 0.2)
    return Problem(f"{n}² × {2 * steps} sweeps, float64", {"a": a, "b": b, "steps": steps}, expected, 1e-12)


def softmax(quick: bool) -> Problem:
    rows, n = (4, 4096) if quick else (1024, 4096)
    x = np.random.default_rng(4).standard_normal((rows, n), np.float32)
    expected = bundled("softmax", "softmax").reference(x.astype(np.float64))
    return Problem(f"{rows} rows of {n}, float32", {"x": x}, expected, 1e-5)


def reduction(quick: bool) -> Problem:
    x = np.random.default_rng(5).random(4096 if quick else 1_000_000)
    return Problem(f"{x.size}, float64", {"x": x}, x.sum(keepdims=True), 1e-11)


def matmul(quick: bool) -> Problem:
    n = 96 if quick else 480  # whole tiles for every peer, and no power of two to alias in the caches
    a, b = np.random.default_rng(6).random((2, n, n))
    return Problem(f"{n}², float64", {"a": a, "b": b}, a @ b, 1e-12)


def black_scholes(quick: bool) -> Problem:
    n, market = 4096 if quick else 500_000, np.float32([0.02, 0.3])
    options = (
        np.random.default_rng(7).uniform([[5], [1], [0.25]], [[30], [100], [10]], (3, n)).astype(np.float32)
    )
    (spots, strikes, years), (rate, volatility) = options.astype(np.float64), market.astype(np.float64)
    spread = volatility * np.sqrt(years)
    d = (np.log(spots / strikes) + rate * years) / spread + spread / 2
    expected = spots * special.ndtr(d) - strikes * np.exp(-rate * years) * special.ndtr(d - spread)
    return Problem(f"{n} calls, float32", {"options": options, "market": market}, expected, 1e-5, 2e-5)


def row_scan(quick: bool) -> Problem:
    rows, n = (4, 1000) if quick else (512, 4000)
    x = np.random.default_rng(8).random((rows, n), np.float32)
    return Problem(f"{rows} rows of {n}, float32", {"x": x}, x.cumsum(axis=1, dtype=np.float64), 2e-5)


def sparse_product(quick: bool) -> Problem:
    n, random = 500 if quick else 100_000, np.random.default_rng(9)
    lengths = random.integers(5, 28, n)
    rows = np.repeat(np.arange(n), lengths)
    columns = (rows + random.integers(-2000, 2000, rows.size)) % n
    matrix, x = sparse.csr_array((random.random(rows.size), (rows, columns)), (n, n)), random.random(n)
    starts, columns = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    inputs = {"starts": starts, "columns": columns, "values": matrix.data, "x": x}
    return Problem(f"{n} rows of 5 to 27, float64", inputs, matrix @ x, 1e-12)


def lennard_jones(quick: bool) -> Problem:
    side, cutoff = 6 if quick else 28, 2.5
    lattice = 1.1 * np.indices((side,) * 3).reshape(3, -1).T
    places = np.ascontiguousarray(lattice + np.random.default_rng(10).uniform(-0.12, 0.12, lattice.shape))
    near = spatial.KDTree(places).query_ball_point(places, cutoff + 0.3, return_sorted=True)
    counts = np.array([len(each) - 1 for each in near], np.int32)
    neighbours, expected = np.zeros((len(places), counts.max()), np.int32), np.zeros_like(places)
    for i, each in enumerate(near):
        each.remove(i)
        neighbours[i, : len(each)] = each
        gaps = places[i] - places[each]
        squared = (gaps**2).sum(axis=1)
        expected[i] = (squared < cutoff**2) * (48 / squared**7 - 24 / squared**4) @ gaps
    inputs = {"places": places, "neighbours": neighbours, "counts": counts, "cutoff": cutoff}
    return Problem(
        f"{len(places)} atoms, {counts.mean():.0f} neighbours, float64", inputs, expected, 1e-9, 1e-9
    )


def nearest_centre(quick: bool) -> Problem:
    n, random = 500 if quick else 100_000, np.random.default_rng(11)
    centres, labels = random.normal(0, 4, (24, 10)).astype(np.float32), random.integers(0, 24, n)
    points = centres[labels] + random.normal(0, 0.5, (n, 10)).astype(np.float32)
    expected = spatial.distance.cdist(points, centres).argmin(axis=1)
    return Problem(
        f"{n} points of 10, 24 centres, float32", {"points": points, "centres": centres}, expected, 0
    )


def shallow_water(quick: bool) -> Problem:
    n, ratio, gravity = 50 if quick else 500, 0.05, 9.81
    q = np.random.default_rng(12).uniform([1, -1, -1], [2, 1, 1], (n, n, 3))
    depth, x, y = np.moveaxis(q, 2, 0)
    pressure = gravity * depth**2 / 2
    along_x = np.dstack([x, x * x / depth + pressure, x * y / depth])
    along_y = np.dstack([y, x * y / depth, y * y / depth + pressure])
    change = along_x[2:, 1:-1] - along_x[:-2, 1:-1] + along_y[1:-1, 2:] - along_y[1:-1, :-2]
    expected = np.zeros_like(q)
    expected[1:-1, 1:-1] = (q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2]) / 4 - ratio / 2 * change
    return Problem(f"{n}² × 3, float64", {"q": q, "ratio": ratio, "gravity": gravity}, expected, 1e-11, 1e-13)


def standardise(quick: bool) -> Problem:
    x = np.random.default_rng(13).random((100 if quick else 20_000, 50))
    expected = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
    return Problem(f"{len(x)} rows of 50, float64", {"x": x}, expected, 1e-10, 1e-12)


def push_particles(quick: bool) -> Problem:
    n, cells, dt, random = 500 if quick else 200_000, 100, 0.01, np.random.default_rng(14)
    particles = random.uniform([0, 0, -1, -1], [cells, cells, 1, 1], (n, 4))
    field = random.standard_normal((cells + 1, cells + 1, 2))
    force = np.column_stack(
        [ndimage.map_coordinates(field[..., c], particles.T[:2], order=1) for c in (0, 1)]
    )
    velocity = particles[:, 2:] + dt * force
    expected = np.hstack([particles[:, :2] + dt * velocity, velocity])
    inputs = {"particles": particles, "field": field, "dt": dt}
    return Problem(f"{n} particles in {cells}² cells, float64", inputs, expected, 1e-11, 1e-13)


def face_normals(quick: bool) -> Problem:
    side = 12 if quick else 300
    heights = np.random.default_rng(15).random((1, side, side))
    vertices = np.ascontiguousarray(
        np.vstack([np.indices((side, side)), heights]).reshape(3, -1).T, np.float32
    )
    corners = np.arange(side * side, dtype=np.int32).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    triangles = (corners + np.int32([[0, side, 1], [1, side, side + 1]])).reshape(-1, 3)
    first, second, third = np.moveaxis(vertices[triangles].astype(np.float64), 1, 0)
    normals = np.cross(second - first, third - first)
    expected = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    inputs = {"vertices": vertices, "triangles": triangles}
    return Problem(f"{len(triangles)} triangles, float32", inputs, expected, 1e-5, 1e-6)


def tridiagonal(quick: bool) -> Problem:
    random, shape, beside = np.random.default_rng(16), (100 if quick else 8000, 60), -1.0
    diagonal, expected = random.uniform(3, 4, shape), random.standard_normal(shape)
    right = diagonal * expected + beside * ndimage.correlate1d(expected, [1, 0, 1], mode="constant")
    inputs = {"diagonal": diagonal, "right": right, "beside": beside}
    return Problem(f"{shape[0]} systems of 60, float64", inputs, expected, 1e-10, 1e-12)


def colour_filter(quick: bool) -> Problem:
    n, random = 40 if quick else 500, np.random.default_rng(17)
    image, weights = random.random((n + 4, n + 4, 3), np.float32), random.random((5, 5), np.float32)
    expected = ndimage.correlate(image.astype(np.float64), weights[..., np.newaxis])[2:-2, 2:-2]
    return Problem(f"{n}² × 3, 5² weights, float32", {"image": image, "weights": weights}, expected, 1e-5)


#: By the name in the table. A peer has a function of the same Python name for each that it can express.
BUNDLED = {
    "adam": adam,
    "FIR": fir,
    "feynman-kac": feynman_kac,
    "JACOBI_2D": jacobi_2d,
    "softmax": softmax,
    "reduction": reduction,
    "matmul": matmul,
}
ORDINARY = {
    "sparse product": sparse_product,
    "Lennard-Jones": lennard_jones,
    "nearest centre": nearest_centre,
    "shallow water": shallow_water,
    "standardise": standardise,
    "push particles": push_particles,
}
#: The back end is never tuned on these, and they count in no mean with the others.
HELD_OUT = {
    "Black-Scholes": black_scholes,
    "row scan": row_scan,
    "face normals": face_normals,
    "tridiagonal": tridiagonal,
    "colour filter": colour_filter,
}
PROBLEMS = BUNDLED | ORDINARY | HELD_OUT
