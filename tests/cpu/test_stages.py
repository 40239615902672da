"""A part of a kernel that lanes in step cannot run leaves the rest its vectors."""

import math

import numpy as np
import pytest
from cpu_code import both_versions, compiled

import kernelfold as kf
from kernelfold import cuda

pytestmark = pytest.mark.matrix
THREADS, BLOCKS, TERMS = 96, 5, 7
SIZE = THREADS * BLOCKS
ALL = 0xFFFFFFFF


@kf.jit(device=True)
def work(i, terms):
    """It gives i + terms."""
    total = 0.0
    for k in range(terms):
        total += math.sin(i + k) ** 2 + math.cos(i + k) ** 2
    return i + round(total)


def locks_after(out, state, terms):
    i = cuda.grid(1)
    if i < out.size:
        result = work(i, terms)
        while cuda.atomic.cas(state, 0, 0, 1):
            pass
        cuda.threadfence()
        state[1] += 1
        cuda.threadfence()
        cuda.atomic.exch(state, 0, 0)
        out[i] = result


def shuffles_before(out, state, terms):
    i = cuda.grid(1)
    other = cuda.shfl_xor_sync(ALL, i, 1) + 1 if i & 1 else cuda.shfl_xor_sync(ALL, i, 1) // 2 * 2
    cuda.atomic.add(state, 1, 1)
    out[i] = work(other, terms)


def waits_at_two_barriers(out, state, terms):
    i, passed = cuda.grid(1), cuda.shared.array(32, np.int64)
    result = work(i, terms)
    if cuda.threadIdx.x >= 64:
        passed[i & 31] = out[i] = result
        cuda.syncthreads()
    else:
        cuda.atomic.add(state, 1, 1 + (cuda.threadIdx.x < 32))
        cuda.syncthreads()
        out[i] = passed[i & 31] - 64 + (cuda.threadIdx.x & 32)


def keeps_a_local_array(out, state, terms):
    i = cuda.grid(1)
    mine = cuda.local.array(40, np.int64)
    mine[(i + terms) % 40] = i
    if i & 1:
        cuda.atomic.add(state, 1, cuda.shfl_xor_sync(ALL, 0, 1))
    else:
        cuda.atomic.max(state, 0, cuda.shfl_xor_sync(ALL, 2, 1))
    out[i] = work(mine[work(i, terms) % 40], terms)


def arguments():
    return np.zeros(SIZE, np.int64), np.zeros(2, np.int32), TERMS


@pytest.mark.parametrize(
    "function", [locks_after, shuffles_before, waits_at_two_barriers, keeps_a_local_array]
)
def test_the_work_beside_a_scalar_part_runs_as_vectors(tmp_path, function):
    metadata, _ = compiled(tmp_path, function, (THREADS, 1, 1), *arguments())
    assert metadata["path"] == "vector" and "stages" in metadata["why"]
    for out, state, _ in both_versions(tmp_path, function, (BLOCKS, THREADS), arguments, "terms"):
        assert out.tolist() == list(range(TERMS, TERMS + SIZE)) and state.tolist() == [0, SIZE]


@kf.jit("float32(float32, int64)", device=True)
def sine(x, depth):
    return math.sin(x) if depth <= 0 else max(sine(x, depth - 1), sine(x, depth - 2))


def recurses(same, x, depth):
    i = cuda.grid(1)
    same[i] = sine(x[i], depth) == math.sin(x[i])


def computes_again_under_a_lock(same, x, depth):
    i = cuda.grid(1)
    before = np.float32(0)
    for _ in range(depth):
        before = math.sin(x[i] + before * np.float32(0))
    while cuda.atomic.cas(same, same.size - 1, 0, 1):
        pass
    cuda.threadfence()
    same[i] = before == math.sin(x[i])
    cuda.atomic.exch(same, same.size - 1, 0)


@pytest.mark.parametrize("function", [recurses, computes_again_under_a_lock])
def test_scalar_code_beside_vectors_gets_the_same_bits_from_a_math_function(tmp_path, function):
    def inputs():
        return np.zeros(SIZE + 1, np.int32), np.linspace(0, 90, SIZE, dtype=np.float32), 3

    assert compiled(tmp_path, function, (THREADS, 1, 1), *inputs())[0]["path"] == "vector"
    for same, *_ in both_versions(tmp_path, function, (BLOCKS, THREADS), inputs, "depth"):
        assert same[:-1].all()


def sums_over_warps(out, terms):
    x, y, z = cuda.threadIdx.x, cuda.threadIdx.y, cuda.threadIdx.z
    total = work(x + 100 * y + 10_000 * z, terms)
    for step in (16, 8, 4, 2, 1):
        total += cuda.shfl_xor_sync(ALL, total, step)
    out[cuda.blockIdx.x, z, y, x] = total


@pytest.mark.parametrize("block", [(16, 16, 1), (8, 2, 4), (24, 4, 1)])
def test_a_warp_may_span_the_rows_of_a_block(tmp_path, block):
    def inputs():
        return np.zeros((2, *block[::-1]), np.int64), TERMS

    assert compiled(tmp_path, sums_over_warps, block, *inputs())[0]["lanes"] == 32
    z, y, x = np.indices(block[::-1])
    expected = (x + 100 * y + 10_000 * z + TERMS).reshape(-1, 32).sum(1).repeat(32)
    for out, _ in both_versions(tmp_path, sums_over_warps, (2, block), inputs, "terms"):
        assert out.ravel().tolist() == 2 * expected.tolist()
