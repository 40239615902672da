"""Lu in NumPy, term by term from the operator's coefficients C, where the kernels form stresses."""

from dataclasses import replace
from itertools import product

import numpy as np
from problem import CLOSURE, REACH, Problem

K = 2  # axes are numbered i, j, k; arrays are indexed [k, j, i]
TOP = 3  # the offset of the plane k = 1
ROWS = 24  # in a strip


def shifted(f: np.ndarray, axis: int, by: int) -> np.ndarray:
    """f at the point `by` steps along. What wraps around lands only where nothing is updated."""
    return np.roll(f, -by, 2 - axis)


def first_difference(problem: Problem, f: np.ndarray, axis: int) -> np.ndarray:
    result = 2 / 3 * (shifted(f, axis, 1) - shifted(f, axis, -1))
    result -= (shifted(f, axis, 2) - shifted(f, axis, -2)) / 12
    if axis == K:
        for way in (1, -1):
            planes = f[::way][TOP : TOP + REACH]
            result[::way][TOP : TOP + CLOSURE] = way * np.einsum("kq,qji->kji", problem.first[:, 1:], planes)
    return result


def second_difference(problem: Problem, c: np.ndarray, f: np.ndarray, axis: int) -> np.ndarray:
    result = np.zeros_like(f)
    for way in (1, -1):
        back, near, far = (shifted(c, axis, by * way) for by in (-1, 1, 2))
        result += (near - 0.75 * (c + far)) * (shifted(f, axis, 2 * way) - f) / 6
        result += (far + back + 3 * (c + near)) * (shifted(f, axis, way) - f) / 6
    if axis == K:
        for way in (1, -1):
            weighted = np.einsum("kmq,qji->kmji", problem.second, f[::way][TOP - 1 : TOP + REACH])
            result[::way][TOP : TOP + CLOSURE] = (weighted * c[::way][TOP : TOP + REACH]).sum(axis=1)
    return result


def strip(problem: Problem) -> np.ndarray:
    # A stretching of 0 cancels from every coefficient that is used, and a tiny one stands for that limit.
    sx, sy = (np.where(s == 0, 1e-50, s) for s in (problem.stretch_x, problem.stretch_y[:, np.newaxis]))
    m1, m2, m3, m4 = problem.metric
    g = [(m1 * sx, 0, 0), (0, m1 * sy, 0), (m2 * sx, m3 * sy, m4)]
    lam, mu = problem.lam / (sx * sy), problem.mu / (sx * sy)
    slopes = [[first_difference(problem, component, b) for component in problem.u] for b in range(3)]

    total = np.zeros_like(problem.u)
    for a, c in product(range(3), repeat=2):
        mixed = np.zeros_like(mu)
        for b, d in product(range(3), repeat=2):
            inner = sum(g[a][e] * g[b][e] for e in range(3)) if c == d else 0
            coefficient = lam * (g[a][c] * g[b][d]) + mu * (g[a][d] * g[b][c] + inner)
            if a == b:
                total[c] += second_difference(problem, coefficient, problem.u[d], a)
            else:
                mixed += coefficient * slopes[b][d]
        total[c] += first_difference(problem, mixed, a)
    inside = np.s_[..., TOP:-TOP, 2:-2, 2:-2]
    return (total * sx * sy)[inside] / problem.jacobian[inside]


def sample(problem: Problem, points: int, rows: int = ROWS) -> np.ndarray:
    """Whether each j is in evenly spaced strips of about this many points in all, or at an edge."""
    depth, height, width = problem.mu.shape
    starts = np.arange(0, height - 4, rows)
    count = min(len(starts), max(2, points // (depth * rows * width)))
    chosen = np.ones(height, bool)
    chosen[2:-2] = False
    for start in starts[np.linspace(0, len(starts) - 1, count).round().astype(int)]:
        chosen[start + 2 : start + 2 + rows] = True
    return chosen


def operator(problem: Problem, rows: int = ROWS, chosen: np.ndarray | None = None) -> np.ndarray:
    """Lu, and 0 where no point is updated or j is not chosen. Strips bound the memory that it takes."""
    result = np.zeros_like(problem.u)
    for start in range(0, problem.stretch_y.size - 4, rows):
        if chosen is not None and not chosen[start + 2]:
            continue
        j = np.s_[start : start + rows + 4]
        fields = {
            name: getattr(problem, name)[..., j, :] for name in ("u", "mu", "lam", "jacobian", "metric")
        }
        part = replace(problem, **fields, stretch_y=problem.stretch_y[j])
        result[:, :, j][:, TOP:-TOP, 2:-2, 2:-2] = strip(part)
    return result
