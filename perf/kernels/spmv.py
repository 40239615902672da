"""A sparse matrix in CSR form, with SciPy's int32 indices, times a vector. Each thread takes a row."""

import sys

import numpy as np
from numba import cuda


@cuda.jit
def spmv(y, indptr, indices, data, x):
    row = cuda.grid(1)
    if row < y.size:
        total = 0.0
        for at in range(indptr[row], indptr[row + 1]):
            total += data[at] * x[indices[at]]
        y[row] = total


n = int(sys.argv[1]) if sys.argv[1:] else 3000
per_row = 27
generator = np.random.default_rng(0)
indptr = np.arange(n + 1, dtype=np.int32) * per_row
indices = generator.integers(n, size=n * per_row, dtype=np.int32)
data, x = generator.random(n * per_row, np.float32), generator.random(n, np.float32)
d_y = cuda.device_array(n, np.float32)
spmv[(n + 255) // 256, 256](d_y, *map(cuda.to_device, (indptr, indices, data, x)))
np.testing.assert_allclose(d_y.copy_to_host(), (data * x[indices]).reshape(n, -1).sum(1), rtol=1e-5)
