"""Kernels in which threads wait for each other keep vectors for the rest of their work."""

import math

import numpy as np
import pytest
from cpu_code import compiled
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda
from kernelfold.errors import Deadlock

THREADS, BLOCKS = 96, 5


@kf.jit(device=True)
def next_number(state):
    while cuda.atomic.cas(state, 0, 0, 1):
        pass
    cuda.threadfence()
    number = state[1]
    state[1] = number + 1
    cuda.threadfence()
    cuda.atomic.exch(state, 0, 0)
    return number


def across_a_barrier(out, state):
    number = next_number(state)
    cuda.syncthreads()
    out[cuda.grid(1)] = number


def between_barriers(out, state):
    place = cuda.grid(1) * state[2]
    for _ in range(state[2]):
        cuda.syncthreads()
        out[place] = next_number(state)
        place += 1


def one_thread_of_a_block(out, state):
    first = cuda.shared.array(1, np.int64)
    cuda.syncthreads()
    if cuda.threadIdx.x == 7:
        first[0] = next_number(state) * cuda.blockDim.x
    cuda.syncthreads()
    out[cuda.grid(1)] = first[0] + cuda.threadIdx.x


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("function", "each"),
    [(between_barriers, 3), (across_a_barrier, 1), (one_thread_of_a_block, 1)],
)
def test_each_thread_gets_its_own_numbers(tmp_path, function, each):
    out, state = np.zeros(THREADS * BLOCKS * each, np.int64), np.array([0, 0, 3], np.int32)
    metadata, _ = compiled(tmp_path, function, (THREADS, 1, 1), out, state)
    assert metadata["path"] == "vector" and "take turns" in metadata["why"]
    with running(tmp_path):
        kf.jit(function)[BLOCKS, THREADS](out, state)
    assert sorted(out) == list(range(out.size))


def waits_for_a_later_thread(flag):
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        while cuda.atomic.add(flag, 0, 0) == 0:
            pass
    elif cuda.blockIdx.x == 1:
        flag[0] = 1


@pytest.mark.matrix("deadlocks")
def test_a_wait_that_cannot_end_is_still_found(tmp_path):
    with running(tmp_path, KERNELFOLD_THREADS=1), pytest.raises(Deadlock, match="waits in a loop"):
        kf.jit(waits_for_a_later_thread)[2, 64](np.zeros(1, np.int32))


def walks(places, most):
    place = places[cuda.grid(1)]
    tries, left = 0, 1.0
    while left > 0 and tries < most:
        tries += 1
        left -= math.exp(place[0])
        place[1] += 0.25


def test_a_counted_loop_over_a_threads_own_row_is_no_spin(tmp_path):
    metadata, _ = compiled(tmp_path, walks, (128, 1, 1), np.zeros((128, 3)), 9)
    assert metadata["path"] == "vector" and "turns" not in metadata["why"]
