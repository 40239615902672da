"""The doctor's program. Its kernel has what real ones do, since a toolkit may fail on any one part."""

import math
from typing import Any

import numpy as np

import kernelfold as kf
from kernelfold import cuda
from kernelfold.compiler.roles import ANY_LAUNCH, NOTHING_FOLDED, Compiler, Folding

_THREADS, _BLOCKS, _TAPS = 64, 4, 5


@kf.jit(specialize=("taps",))
def blur(values: Any, taps: int, stride: int) -> None:
    tile, thread = cuda.shared.array(_THREADS, np.float64), cuda.threadIdx.x
    tile[thread] = math.sin(values[cuda.grid(1)])
    cuda.syncthreads()
    total = 0.0
    for tap in range(taps):
        total += tile[(thread + (tap << stride)) % _THREADS]
    for _ in range(int(values[cuda.grid(1)]) // stride):
        total = total / 2 % 0.75
    values[cuda.grid(1)] = total


def expected(rows: np.ndarray, stride: int) -> np.ndarray:
    total = np.sum([np.roll(np.sin(rows), -(tap << stride), axis=1) for tap in range(_TAPS)], axis=0)
    for step in range(int(rows.max()) // stride):
        total = np.where(step < rows.astype(int) // stride, total / 2 % 0.75, total)
    return total


def compile_with(compiler: Compiler) -> None:
    """Compile generic and folded code, for a GPU that need not be here."""
    integer = "scalar", np.dtype(np.int64)
    unit = blur._frontend.compile((("array", np.dtype(float), 1, "C"), integer, integer), compiler.target, {})
    prepared, taps_slot = compiler.prepare(unit, ANY_LAUNCH), len(unit.slots) - 2
    folded = Folding(((taps_slot, _TAPS),), (_BLOCKS, 1, 1), (_THREADS, 1, 1), _THREADS)
    for folding in (NOTHING_FOLDED, folded):
        compiler.compile(unit, prepared, folding, "blur")


if __name__ == "__main__":
    rows = np.linspace(0.1, 9, _BLOCKS * _THREADS).reshape(_BLOCKS, _THREADS)
    on_device = kf.to_device(rows.ravel())
    blur[_BLOCKS, _THREADS](on_device, _TAPS, 2)
    kf.verify("the trial's output", on_device.copy_to_host(), expected(rows, 2).ravel(), atol=1e-12)
