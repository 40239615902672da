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
from scipy import special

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


#: By the name in the table. A peer has a function of the same Python name for each that it can express.
PROBLEMS = {
    "adam": adam,
    "FIR": fir,
    "feynman-kac": feynman_kac,
    "JACOBI_2D": jacobi_2d,
    "softmax": softmax,
    "reduction": reduction,
    "matmul": matmul,
}
#: The back end is never tuned on these, and they count in no mean with the others.
HELD_OUT = {"Black-Scholes": black_scholes, "row scan": row_scan}
PROBLEMS |= HELD_OUT
