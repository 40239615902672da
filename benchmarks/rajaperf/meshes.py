"""Structured meshes, and the trilinear map of a hexahedron. Nodes are indexed [coordinate, z, y, x]."""

from collections.abc import Sequence

import numpy as np
from harness import uniform


def distorted_cube(n: int) -> np.ndarray:
    (jitter,) = uniform((3, n + 1, n + 1, n + 1))
    return (np.indices(jitter.shape[1:])[::-1] + 0.4 * jitter) / n


def between(values: np.ndarray, axis: int, position: float) -> np.ndarray:
    return np.delete(values, -1, axis) + position * np.diff(values, axis=axis)


def tangents(nodes: np.ndarray, point: Sequence[float]) -> list[np.ndarray]:
    """The derivatives of each zone's map along x, y and z, at a point (x, y, z) of the unit cube."""
    found = []
    for along in (3, 2, 1):
        tangent = np.diff(nodes, axis=along)
        for across in {1, 2, 3} - {along}:
            tangent = between(tangent, across, point[3 - across])
        found.append(tangent)
    return found


def inner_indices(shape: Sequence[int]) -> np.ndarray:
    """The flat index of each entry that is not on the array's border."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    return numbers[(slice(1, -1),) * len(shape)].ravel()
