"""The doctor's program: one kernel with a folded argument, shared memory and a barrier, checked."""

from typing import Any

import numpy as np

import kernelfold as kf
from kernelfold import cuda

_THREADS, _BLOCKS = 64, 4


@kf.jit(specialize=("factor",))
def reverse_and_scale(values: Any, factor: float) -> None:
    tile = cuda.shared.array(_THREADS, np.float64)
    tile[cuda.threadIdx.x] = values[cuda.grid(1)]
    cuda.syncthreads()
    values[cuda.grid(1)] = factor * tile[_THREADS - 1 - cuda.threadIdx.x]


if __name__ == "__main__":
    rows = np.arange(float(_BLOCKS * _THREADS)).reshape(_BLOCKS, _THREADS)
    on_device = kf.to_device(rows.ravel())
    reverse_and_scale[_BLOCKS, _THREADS](on_device, 3.0)
    kf.verify("the trial's output", on_device.copy_to_host(), 3 * rows[:, ::-1].ravel(), rtol=0)
