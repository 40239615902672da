"""What the partial-assembly kernels share. A block takes one element, whose tensors are indexed [z, y, x].

An element has `dofs` degrees of freedom and `points` quadrature points along each axis. A basis matrix,
indexed [point, dof], is applied along one axis at a time, with a barrier between the axes.
"""

import numpy as np

import kernelfold as kf
from kernelfold import cuda

#: Shared arrays have room for this many points or degrees of freedom along an axis.
MOST = 5
CUBE, SQUARE = (MOST, MOST, MOST), (MOST, MOST)


@kf.jit(device=True)
def along_x(matrix, values, z, y, x, count):
    total = 0.0
    for i in range(count):
        total += matrix[x, i] * values[z, y, i]
    return total


@kf.jit(device=True)
def along_y(matrix, values, z, y, x, count):
    total = 0.0
    for j in range(count):
        total += matrix[y, j] * values[z, j, x]
    return total


@kf.jit(device=True)
def along_z(matrix, values, z, y, x, count):
    total = 0.0
    for k in range(count):
        total += matrix[z, k] * values[k, y, x]
    return total


@kf.jit(device=True)
def stage(matrix, transposed, source, dofs, points):
    """Copy a basis matrix and its transpose to shared memory."""
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    if cuda.threadIdx.z == 0 and y < points and x < dofs:
        matrix[y, x] = transposed[x, y] = source[y, x]


@kf.jit(device=True)
def gradient(field, basis, slope, first, second, dofs, points):
    """Return the field's gradient at this thread's point. `first` and `second` hold three cubes each."""
    x, y, z = cuda.threadIdx.x, cuda.threadIdx.y, cuda.threadIdx.z
    if z < dofs and y < dofs and x < dofs:
        second[2, z, y, x] = field[z, y, x]
    cuda.syncthreads()
    if z < dofs and y < dofs:
        first[0, z, y, x] = along_x(slope, second[2], z, y, x, dofs)
        first[1, z, y, x] = along_x(basis, second[2], z, y, x, dofs)
    cuda.syncthreads()
    if z < dofs:
        second[0, z, y, x] = along_y(basis, first[0], z, y, x, dofs)
        second[1, z, y, x] = along_y(slope, first[1], z, y, x, dofs)
        second[2, z, y, x] = along_y(basis, first[1], z, y, x, dofs)
    cuda.syncthreads()
    return (
        along_z(basis, second[0], z, y, x, dofs),
        along_z(basis, second[1], z, y, x, dofs),
        along_z(slope, second[2], z, y, x, dofs),
    )


def element_count(size: int, points: int) -> int:
    return max(1, round(size / points**3))


def sweep_flops(dofs: int, points: int) -> int:
    """Operations to take one tensor from the degrees of freedom to the points, or back."""
    return 2 * dofs * points * (dofs**2 + dofs * points + points**2)


def dense(on_z: np.ndarray, on_y: np.ndarray, on_x: np.ndarray) -> np.ndarray:
    """The three axes' matrices as one, from all degrees of freedom to all points."""
    return np.kron(on_z, np.kron(on_y, on_x))


def dense_gradient(basis: np.ndarray, slope: np.ndarray) -> np.ndarray:
    return np.array([dense(basis, basis, slope), dense(basis, slope, basis), dense(slope, basis, basis)])
