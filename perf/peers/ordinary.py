"""Six kernels as scientists write them: gathers, a row for each thread, components in the last axis.

Folded code gets their shapes and numbers. They were written before the back end was tuned on them.
"""

import math

import numpy as np

import kernelfold as kf
from kernelfold import cuda


@kf.jit(specialize=("y", "starts", "x"))
def sparse_product(y, starts, columns, values, x):
    row = cuda.grid(1)
    if row < y.size:
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += values[at] * x[columns[at]]
        y[row] = total


@kf.jit(specialize=("forces", "places", "neighbours", "cutoff"))
def lennard_jones(forces, places, neighbours, counts, cutoff):
    i = cuda.grid(1)
    if i >= places.shape[0]:
        return
    fx = fy = fz = 0.0
    for k in range(counts[i]):
        j = neighbours[i, k]
        dx = places[i, 0] - places[j, 0]
        dy = places[i, 1] - places[j, 1]
        dz = places[i, 2] - places[j, 2]
        squared = dx * dx + dy * dy + dz * dz
        if squared < cutoff * cutoff:
            inverse = 1.0 / squared
            sixth = inverse * inverse * inverse
            strength = 24.0 * inverse * sixth * (2.0 * sixth - 1.0)
            fx += strength * dx
            fy += strength * dy
            fz += strength * dz
    forces[i, 0] = fx
    forces[i, 1] = fy
    forces[i, 2] = fz


@kf.jit(specialize=("points", "centres"))
def nearest_centre(labels, points, centres):
    i = cuda.grid(1)
    if i < points.shape[0]:
        best, least = 0, np.float32(np.inf)
        for c in range(centres.shape[0]):
            distance = np.float32(0)
            for d in range(points.shape[1]):
                gap = points[i, d] - centres[c, d]
                distance += gap * gap
            if distance < least:
                best, least = c, distance
        labels[i] = best


@kf.jit(device=True)
def flux(q, i, j, axis, gravity):
    depth, along, across = q[i, j, 0], q[i, j, 1 + axis], q[i, j, 2 - axis]
    speed = along / depth
    return along, along * speed + 0.5 * gravity * depth * depth, across * speed


@kf.jit(specialize=("new", "q", "ratio", "gravity"))
def shallow_water(new, q, ratio, gravity):
    """A step by Lax and Friedrichs's scheme."""
    i, j = cuda.grid(2)
    if 0 < i < q.shape[0] - 1 and 0 < j < q.shape[1] - 1:
        west, east = flux(q, i - 1, j, 0, gravity), flux(q, i + 1, j, 0, gravity)
        south, north = flux(q, i, j - 1, 1, gravity), flux(q, i, j + 1, 1, gravity)
        change = (
            east[0] - west[0] + north[0] - south[0],
            east[1] - west[1] + north[2] - south[2],
            east[2] - west[2] + north[1] - south[1],
        )
        for c in range(3):
            mean = 0.25 * (q[i - 1, j, c] + q[i + 1, j, c] + q[i, j - 1, c] + q[i, j + 1, c])
            new[i, j, c] = mean - 0.5 * ratio * change[c]


@kf.jit(specialize=("out", "x"))
def standardise(out, x):
    row = cuda.grid(1)
    if row < x.shape[0]:
        n = x.shape[1]
        mean = 0.0
        for k in range(n):
            mean += x[row, k]
        mean /= n
        variance = 0.0
        for k in range(n):
            variance += (x[row, k] - mean) ** 2
        scale = 1.0 / math.sqrt(variance / n + 1e-5)
        for k in range(n):
            out[row, k] = (x[row, k] - mean) * scale


@kf.jit(specialize=("new", "particles", "field", "dt"))
def push_particles(new, particles, field, dt):
    """A particle has two coordinates and two velocities. The field is interpolated in its cell."""
    p = cuda.grid(1)
    if p < particles.shape[0]:
        x, y = particles[p, 0], particles[p, 1]
        i, j = int(x), int(y)
        u, v = x - i, y - j
        for c in range(2):
            force = (1 - u) * ((1 - v) * field[i, j, c] + v * field[i, j + 1, c])
            force += u * ((1 - v) * field[i + 1, j, c] + v * field[i + 1, j + 1, c])
            velocity = particles[p, 2 + c] + dt * force
            new[p, 2 + c] = velocity
            new[p, c] = particles[p, c] + dt * velocity
