"""DEL_DOT_VEC_2D: a velocity's divergence in each listed quadrilateral, with the term v/y of cylinders."""

import numpy as np
from harness import WORD, check, edge, grid, options, uniform
from meshes import inner_indices

import kernelfold as kf
from kernelfold import cuda

TINY = 1e-20


@kf.jit(device=True)
def differences(values, at, row):
    """Return a field's mean change along the zone's two axes, and the sum over its corners."""
    a, b, c, d = values[at], values[at + 1], values[at + row], values[at + row + 1]
    return 0.5 * (b + d - a - c), 0.5 * (c + d - a - b), a + b + c + d


@kf.jit(specialize=("count", "row", "tiny"))
def del_dot_vec_2d(divergence, x, y, u, v, zones, count, row, tiny):
    i = cuda.grid(1)
    if i < count:
        at = zones[i]
        xi, xj, _ = differences(x, at, row)
        yi, yj, y_sum = differences(y, at, row)
        ui, uj, _ = differences(u, at, row)
        vi, vj, v_sum = differences(v, at, row)
        per_area = 1 / (xi * yj - xj * yi + tiny)
        divergence[at] = per_area * (ui * yj - uj * yi) + per_area * (vj * xi - vi * xj) + v_sum / y_sum


def reference(fields: np.ndarray) -> list[np.ndarray]:
    """By Gauss's theorem: the flux through the four sides, over the shoelace formula's area."""
    low, high = slice(1, -1), slice(2, None)
    ring = [
        fields[:, rows, columns] for rows, columns in ((low, low), (low, high), (high, high), (high, low))
    ]
    flux = area = 0.0
    for (x0, y0, u0, v0), (x1, y1, u1, v1) in zip(ring, ring[1:] + ring[:1], strict=True):
        flux += (u0 + u1) * (y1 - y0) - (v0 + v1) * (x1 - x0)
        area += (x0 + x1 - 2 * ring[0][0]) * (y1 - y0)
    sums = sum(ring)
    return [np.pad(flux / area + sums[3] / sums[1], 1).ravel()]


def main(size: int, reps: int) -> None:
    row = edge(size) + 2
    (fields,) = uniform((4, row, row))
    fields[:2] = (np.indices((row, row))[::-1] + 0.4 * fields[:2]) / row
    zones = inner_indices((row, row))
    out = kf.to_device(np.zeros(row * row))
    inputs = [kf.to_device(array) for array in (*fields.reshape(4, -1), zones)]
    for _ in range(reps):
        del_dot_vec_2d[grid(zones.size)](out, *inputs, zones.size, row, TINY)
    kf.work(
        del_dot_vec_2d,
        flops=reps * 54 * zones.size,
        bytes=reps * WORD * (2 * zones.size + 4 * (row - 1) ** 2),
    )
    check({"divergence": out.copy_to_host()}, lambda: reference(fields))


if __name__ == "__main__":
    main(*options(__doc__, reps=100))
