"""What a small part that cannot run as vectors costs the rest of a kernel, on one thread of the cpu back end.

    python perf/cliffs.py

Each kernel does the same work, and then or first something awkward. The ratio is to the work alone.
"""

import math
import os
import statistics
import time

os.environ |= {"KERNELFOLD_BACKEND": "cpu", "KERNELFOLD_THREADS": "1"}

import numpy as np

import kernelfold as kf
from kernelfold import cuda

ALL = 0xFFFFFFFF
ROUNDS = 15


@kf.jit(device=True)
def place():
    inside = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    return cuda.blockIdx.x * cuda.blockDim.x * cuda.blockDim.y + inside


@kf.jit(device=True)
def work(x, terms):
    total = np.float32(0)
    for k in range(terms):
        total += math.exp(x * np.float32(-k)) * math.sin(x + np.float32(k))
    return total


@kf.jit("float32(float32, int64)", device=True)
def series(x, depth):
    return math.cos(x) if depth == 0 else series(x, depth - 1) * math.cos(x) - series(x, depth // 2)


def alone(out, x, state, terms):
    i = place()
    out[i] = work(x[i], terms)


def lock(out, x, state, terms):
    i = place()
    out[i] = total = work(x[i], terms)
    if cuda.threadIdx.x == 0:
        while cuda.atomic.cas(state, 0, 0, 1):
            pass
        state[1] += total > 0
        cuda.threadfence()
        cuda.atomic.exch(state, 0, 0)


locked = kf.jit(device=True)(lock)


def lock_then_vote(out, x, state, terms):
    locked(out, x, state, terms)
    if cuda.any_sync(ALL, out[place()] > 1e9):
        state[2] = 1


def recursion(out, x, state, terms):
    i = place()
    out[i] = work(x[i], terms) + (series(x[i], 3) if cuda.threadIdx.x == 0 else 0)


def warp_sum_in_square_blocks(out, x, state, terms):
    i = place()
    total = work(x[i], terms)
    for step in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(ALL, total, step)
    out[i] = total


def shuffles_in_two_branches_first(out, x, state, terms):
    i = place()
    value = cuda.shfl_xor_sync(0xAAAAAAAA, x[i], 2) if i & 1 else cuda.shfl_sync(0x55555555, x[i], 0)
    out[i] = work(value, terms)


def warps_at_two_barriers(out, x, state, terms):
    i, passed = place(), cuda.shared.array(32, np.float32)
    total = work(x[i], terms)
    if cuda.threadIdx.x < 32:
        passed[cuda.threadIdx.x] = total
        cuda.syncthreads()
    else:
        cuda.syncthreads()
        out[i] = total + passed[cuda.threadIdx.x & 31]


KERNELS = [
    alone, lock, lock_then_vote, recursion, warp_sum_in_square_blocks, shuffles_in_two_branches_first,
    warps_at_two_barriers,
]  # fmt: skip


def main():
    x = kf.to_device(np.random.default_rng(0).random(256 * 200, np.float32))
    arguments = kf.to_device(np.zeros(x.size, np.float32)), x, kf.to_device(np.zeros(3, np.int32)), 100
    launches = {
        each.__name__: kf.jit(each)[200, (16, 16) if "square" in each.__name__ else 256] for each in KERNELS
    }
    seconds = {name: [] for name in launches}
    for _ in range(ROUNDS):
        for name, launch in launches.items():
            start = time.perf_counter()
            launch(*arguments)
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"{name:32} {median * 1e3:7.2f} ms {median / statistics.median(seconds['alone']):6.2f}×")


if __name__ == "__main__":
    main()
