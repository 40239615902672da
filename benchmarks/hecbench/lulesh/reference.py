"""One cycle in NumPy, by other formulas than the kernels': quadrature, face diagonals and array slices."""

from dataclasses import replace

import numpy as np
from problem import (
    CUTOFF,
    FIELDS,
    HOURGLASS,
    LEAST_SOUND_SPEED_SQUARED,
    NO_LIMIT,
    VOLUME_CUTOFF,
    State,
    element_mass,
    node_masses,
)

CORNERS = list(np.ndindex(2, 2, 2))  # offsets along z, y, x
SIGNS = 2.0 * np.array(CORNERS).T[::-1] - 1  # [axis, corner]
HOURGLASSES = np.array([SIGNS[1] * SIGNS[2], SIGNS[0] * SIGNS[2], SIGNS[0] * SIGNS[1], SIGNS.prod(axis=0)])

#: The shape functions' derivatives at the 2×2×2 Gauss points: [axis, point, corner].
_LINEAR = 1 + SIGNS[:, :, np.newaxis] * SIGNS[:, np.newaxis, :] / np.sqrt(3)
GAUSS = SIGNS[:, np.newaxis, :] * _LINEAR.prod(axis=0) / _LINEAR / 8

#: Each face's corners, anticlockwise from outside.
FACES = [(0, 4, 6, 2), (1, 3, 7, 5), (0, 1, 5, 4), (2, 6, 7, 3), (0, 2, 3, 1), (4, 5, 7, 6)]


def cut(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < CUTOFF, 0, values)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Here and below, the last four axes are a vector's component and an element's z, y and x."""
    return (a * b).sum(axis=-4)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.cross(a, b, axis=-4)


def combine(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("...a,adzyx->...dzyx", weights, values)


def at_corners(field: np.ndarray) -> np.ndarray:
    n = field.shape[1] - 1
    return np.array([field[:, k : k + n, j : j + n, i : i + n] for k, j, i in CORNERS])


def face_areas(x: np.ndarray) -> np.ndarray:
    return np.array([cross(x[c] - x[a], x[d] - x[b]) / 2 for a, b, c, d in FACES])


def cofactors(tangents: np.ndarray) -> np.ndarray:
    return cross(tangents[[1, 2, 0]], tangents[[2, 0, 1]])


def corner_forces(s: State, mass: float) -> np.ndarray:
    x, u = at_corners(s.position), at_corners(s.velocity)
    tangents = combine(GAUSS, x)
    normals = cofactors(tangents)
    volume = dot(tangents[0], normals[0]).sum(axis=0)
    slopes = np.einsum("kpa,kpdzyx->adzyx", GAUSS, normals)
    gamma = -np.einsum("adzyx,hdzyx->hazyx", slopes, combine(HOURGLASSES, x)) / volume
    gamma += HOURGLASSES.reshape(4, 8, 1, 1, 1)
    rates = np.einsum("hazyx,adzyx->hdzyx", gamma, u)
    forces = np.einsum("hazyx,hdzyx->adzyx", gamma, rates)
    forces *= -HOURGLASS / 100 * s.sound_speed * mass / np.cbrt(volume)
    for face, area in zip(FACES, face_areas(x), strict=True):
        forces[list(face)] += (s.pressure + s.viscosity) * area / 4
    return forces


def move_nodes(s: State, mass: float, node_mass: np.ndarray, dt: float) -> None:
    n, force = len(s.energy), np.zeros_like(s.position)
    for (k, j, i), part in zip(CORNERS, corner_forces(s, mass), strict=True):
        force[:, k : k + n, j : j + n, i : i + n] += part
    force[0, :, :, 0] = force[1, :, 0] = force[2, 0] = 0
    s.velocity[:] = cut(s.velocity + dt * force / node_mass)
    s.position += dt * s.velocity


def viscosity_sums(x: np.ndarray, u: np.ndarray, volume: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    areas = cofactors(combine(SIGNS / 4, x))
    gradients = dot(areas, combine(SIGNS / 4, u)) / volume
    jumps = np.minimum(0, gradients * volume / np.sqrt(dot(areas, areas)))
    limiters = np.empty_like(gradients)
    for k in range(3):
        line = np.moveaxis(gradients[k], 2 - k, 0)
        low = np.concatenate([line[:1], line[:-1]]) / (line + 1e-36)
        high = np.concatenate([line[1:], 0 * line[:1]]) / (line + 1e-36)
        limiters[k] = np.moveaxis(np.minimum((low + high) / 2, 2 * np.minimum(low, high)), 0, 2 - k)
    limiters = limiters.clip(0, 1)
    return -(jumps * (1 - limiters)).sum(axis=0), (jumps**2 * (1 - limiters**2)).sum(axis=0)


def update_elements(s: State, mass: float, dt: float) -> None:
    x, u = at_corners(s.position), at_corners(s.velocity)
    tangents = combine(GAUSS, x)
    volume = dot(tangents[0], cross(tangents[1], tangents[2])).sum(axis=0)
    v, dv = volume / mass, volume / mass - s.volume
    midway = combine(SIGNS / 4, x - u * dt / 2)
    areas = cofactors(midway)
    dilation = dot(areas, combine(SIGNS / 4, u)).sum(axis=0) / dot(midway[0], areas[0])
    first, second = viscosity_sums(x, u, volume)

    def gas(e: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        p = np.maximum(0, cut(2 * e / (3 * size)))
        c = np.sqrt(np.maximum(2 / 3 * (e + size * p), LEAST_SOUND_SPEED_SQUARED))
        return p, np.where((dv > 0) | (dilation > 0), 0, c * first / (2 * v) + 2 * second / (3 * v)), c

    s0 = s.pressure + s.viscosity
    e1 = s.energy - dv * s0 / 2
    s1 = sum(gas(e1, v - dv / 2)[:2])
    e2 = cut(e1 + dv * (3 * s0 - 4 * s1) / 2)
    s.energy[:] = cut(e2 - dv * (7 * s0 - 8 * s1 + sum(gas(e2, v)[:2])) / 6)
    s.pressure[:], q, s.sound_speed[:] = gas(s.energy, v)
    s.viscosity[:] = cut(q)
    s.volume[:] = np.where(np.abs(v - 1) < VOLUME_CUTOFF, 1, v)

    faces, moving = face_areas(x), dilation != 0
    length = volume / np.sqrt(dot(faces, faces).max(axis=0))
    crossing = length / np.sqrt(s.sound_speed**2 + 256 * length**2 * np.minimum(dilation, 0) ** 2)
    s.clock.courant_limit = crossing.min(where=moving, initial=NO_LIMIT)
    s.clock.volume_limit = (0.1 / (np.abs(dilation) + 1e-20)).min(where=moving, initial=NO_LIMIT)


def advance(state: State, cycles: float) -> State:
    """Take `state` on, in place, to the stop time or to that many cycles in all."""
    edge = len(state.energy)
    mass, node_mass = element_mass(edge), node_masses(edge)
    blast = state
    while not state.clock.finished(cycles):
        # Gas at rest stays at rest, and the blast gains at most one element a cycle: skip what is beyond it.
        reach = max(
            index.max(initial=0) for index in (*blast.velocity.nonzero()[1:], *blast.energy.nonzero())
        )
        elements, nodes = (np.s_[..., :n, :n, :n] for n in (reach + 2, reach + 3))
        near = {field: getattr(state, field)[nodes if field in FIELDS[:2] else elements] for field in FIELDS}
        blast, dt = replace(state, **near), state.clock.tick()
        move_nodes(blast, mass, node_mass[nodes], dt)
        update_elements(blast, mass, dt)
    return state
