"""Kernels with a fault, each beside its right form. test_findings.py runs them under the sanitiser.

A line that a finding must name ends with a comment: the finding's title, or the first words of it.
A kernel with the argument `right` must have no finding when that is true.
"""

import numpy as np
from numba import cuda

import kernelfold as kf

FULL = 0xFFFFFFFF
TABLE = np.arange(4)
POINT = np.dtype([("x", "f4"), ("flag", "u1"), ("y", "f8")], align=True)
#: This has each kernel with its launch configuration, and the maker of its arrays.
CASES = {}


def case(grid, block, arrays=lambda: [np.zeros(256)], shared=0):
    def register(function):
        CASES[function.__name__] = function, (grid, block, 0, shared), arrays
        return function

    return register


@case(1, 64)
def reads_what_a_later_thread_writes(out, right):
    box, t = cuda.shared.array(64, np.float64), cuda.threadIdx.x
    box[t] = 1
    cuda.syncthreads()
    out[t] = box[(t + 32) % 64]  # race in shared
    if right:
        cuda.syncthreads()
    box[t] = 1  # race in shared


@case(1, 64)
def counts_on_a_warp_being_in_step(out, right):
    box, t = cuda.shared.array(64, np.float64), cuda.threadIdx.x
    box[t] = t  # race in shared
    if right:
        cuda.syncwarp()
    else:
        cuda.shfl_sync(FULL, t, 0)
    if t % 32:
        out[t] = box[t - 1]  # race in shared


@case(1, 64)
def syncs_only_its_own_warp(out, right):
    t = cuda.threadIdx.x
    out[t] = t  # race in global
    cuda.syncwarp()
    out[64 + t] = out[t ^ (1 if right else 32)]  # race in global


@case(1, 32)
def passes_order_on_from_half_to_half(out, right):
    t = cuda.threadIdx.x
    if t == 0:
        out[0] = 1  # race in global
    if t < 16:
        cuda.syncwarp(0xFFFF)
    if t >= (8 if right else 16):
        cuda.syncwarp(0xFFFFFF00 if right else 0xFFFF0000)
    if t == 31:
        out[1] = out[0]  # race in global


@case((2, 2), (4, 4), lambda: [np.zeros((8, 8)), np.zeros((8, 8))])
def updates_in_place_across_blocks(a, b, right):
    x, y = cuda.grid(2)
    target = b if right else a
    value = a[y, (x + 4) % 8]  # race in global
    cuda.syncthreads()
    target[y, x] = value + 1  # race in global


@case(4, 32)
def needs_a_sync_of_the_grid(out, right):
    i = cuda.grid(1)
    for _ in range(2):
        out[i] = i + 1  # race in global
        if right:
            cuda.cg.this_grid().sync()
        out[128 + i] = out[127 - i]  # race in global
        cuda.cg.this_grid().sync()


@case(2, 32)
def adds_without_an_atomic(out, right):
    if right:
        cuda.atomic.add(out, 0, 1)
        cuda.atomic.max(out, 1, cuda.grid(1))
    else:
        out[0] += 1  # race in global


@case(1, 32)
def reads_beside_atomics(out, right):
    if cuda.threadIdx.x == 0:
        out[1] = out[0]  # race in global
    if right:
        cuda.syncthreads()
    cuda.atomic.add(out, 0, 1)  # race in global


@case(4, 32, lambda: [np.zeros(129), np.zeros(1, np.int32)])
def the_last_block_sums(parts, count, right):
    is_last = cuda.shared.array(1, np.bool_)
    parts[cuda.grid(1)] = cuda.grid(1)  # race in global
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        if right:
            cuda.threadfence()
        else:
            cuda.threadfence_block()
        is_last[0] = cuda.atomic.add(count, 0, 1) == cuda.gridDim.x - 1
    cuda.syncthreads()
    if is_last[0] and cuda.threadIdx.x == 5:
        parts[128] = parts[7]  # race in global


@case(3, 1, lambda: [np.zeros(4), np.zeros(1, np.int32)])
def takes_the_highest_block_for_the_last(parts, count, right):
    parts[cuda.blockIdx.x] = 1  # race in global
    cuda.threadfence()
    if right:
        is_last = cuda.atomic.add(count, 0, 1) == 2
    else:
        cuda.atomic.add(count, 0, 1)
        is_last = cuda.blockIdx.x == 2
    if is_last:
        parts[3] = parts[0]  # race in global


@case(2, 40, lambda: [np.zeros(1), np.zeros(2, np.int32)])
def takes_one_of_two_locks(total, locks, right):
    mine = 0 if right else cuda.blockIdx.x
    while cuda.atomic.cas(locks, mine, 0, 1):
        pass
    total[0] += 1  # race in global
    cuda.threadfence()
    cuda.atomic.exch(locks, mine, 0)


@case(1, 32, lambda: [np.zeros(32, np.uint8), np.zeros(32, POINT)], shared=128)
def touches_neighbouring_bytes(letters, points, right):
    t, words, halves = cuda.threadIdx.x, cuda.shared.array(0, np.int32), cuda.shared.array(0, np.int16)
    letters[t] = points[t].flag = t
    points[31 - t].x = t
    words[t] = t
    halves[2 * (t if right else 0) + 1] = -1 - t  # race in shared


@case(2, 32)
def changes_a_flag_that_all_have_set(out, right):
    out[0] = 1  # race in global
    out[1 + cuda.grid(1)] = out[0]
    if cuda.grid(1) == 63 and not right:
        out[0] = 2  # race in global


@case(1, 8, lambda: [np.zeros((8, 4)), np.zeros(8, np.int32)])
def goes_out_of_each_kind_of_array(grid, counts, right):
    t, far = cuda.threadIdx.x, 0 if right else 1
    ours, mine = cuda.shared.array((2, 8), np.int32), cuda.local.array(3, np.int32)
    grid[t, -4] = grid[t, 3 + far]  # index out
    grid[t - 8 - far][1] = 1  # index out
    ours[0, t + far] = 1  # index out
    mine[2 + far] = 1  # index out
    grid[t, 2] = cuda.const.array_like(TABLE)[3 + far]  # index out
    cuda.atomic.add(counts, t + (far << 40), 1)  # index out


@case(1, 8, shared=64)
def goes_out_of_dynamic_shared_memory(out, right):
    whole = cuda.shared.array(0, np.float32)
    first, second = whole[:8], whole[8:]
    first[cuda.threadIdx.x + (not right)] = 1  # index out
    second[cuda.threadIdx.x + (not right)] = 1  # index out


@case(1, 4)
def leaves_the_end_of_a_long_local_array(out, right):
    mine = cuda.local.array((12, 12), np.float64)
    for row in range(12 if right else 11):
        for column in range(12):
            mine[row, column] = row
    out[cuda.threadIdx.x] = mine[11, cuda.threadIdx.x]  # read of uninitialised local


@cuda.jit(device=True)
def half_filled(n):
    mine = cuda.local.array(4, np.float64)
    for at in range(n):
        mine[at] = at
    return mine[3]  # read of uninitialised local


@case(2, 4, lambda: [cuda.device_array(8, np.int32), np.zeros(8)])
def reads_what_nothing_wrote(fresh, out, right):
    i, ours = cuda.grid(1), cuda.shared.array(4, np.float64)
    if right or cuda.blockIdx.x == 0:
        ours[cuda.threadIdx.x] = fresh[i] = 0
    out[i] = half_filled(4)
    out[i] += half_filled(4 if right else 3)
    out[i] += ours[cuda.threadIdx.x]  # read of uninitialised shared
    cuda.atomic.add(fresh, i, 1)  # read of uninitialised global


@case(1, 64)
def has_a_barrier_in_a_branch(out, right):
    if cuda.threadIdx.x < (64 if right else 32):
        cuda.syncthreads()  # barrier that not all
    out[cuda.threadIdx.x] = 1


@case(1, 64)
def splits_a_warp_between_barriers(out, right):
    if cuda.threadIdx.x < (32 if right else 5):
        cuda.syncthreads()  # a warp waits at different
    else:
        cuda.syncthreads()  # a warp waits at different
    out[cuda.threadIdx.x] = 1


@case(1, 32)
def names_lanes_that_do_not_come(out, right):
    if cuda.threadIdx.x < 16:
        mask = 0xFFFF if right else FULL
        out[cuda.threadIdx.x] = cuda.ballot_sync(mask, True)  # warp operation that not all


@case(1, 32)
def shuffles_after_some_have_returned(out, right):
    if cuda.threadIdx.x >= 20:
        return
    out[cuda.threadIdx.x] = cuda.shfl_sync(FULL, 1, 0 if right else 31)  # shuffle from a lane that has


@case(2, 32)
def waits_for_lanes_at_a_barrier(out, right):
    if cuda.threadIdx.x < 5:
        cuda.syncwarp(31 if right else FULL)  # warp operation that not all
    cuda.syncthreads()  # warp operation that not all


@case(2, 32)
def deserts_the_grid(out, right):
    if right or cuda.blockIdx.x == 0:
        cuda.cg.this_grid().sync()  # grid sync that not all


@case(1, 4)
def copies_too_far(out, right):
    ours = cuda.shared.array(8, np.float64)
    kf.async_copy(ours, 2 * cuda.threadIdx.x, out, 248 + 2 * cuda.threadIdx.x + (not right), 2)  # index out


@case(1, 8, lambda: [np.zeros((4, 4))])
def goes_past_a_flat_view(out, right):
    out[:2].flat[cuda.threadIdx.x + (not right)] = 1  # index out


@case(1, 8, lambda: [np.zeros((4, 4))])
def goes_past_a_strided_flat_view(out, right):
    if out[:, ::2].flat[cuda.threadIdx.x + (not right)]:  # index out
        out[0, 1] = 1


@case(1, 1)
def gives_a_ufunc_too_little(out, right):
    np.sin(out[: 8 if right else 5], out[100:108])  # index out


@case(1, 3)
def goes_past_a_tuple(out, right):
    out[cuda.threadIdx.x] = (1, 2, 3)[cuda.threadIdx.x + (not right)]  # index out


@case(1, 8)
def fails_an_assert(out, right):
    assert right or cuda.threadIdx.x < 5, "too far"  # failing assert
    out[cuda.threadIdx.x] = 1


@case(2, 1, lambda: [np.zeros(1, np.int32)])
def waits_for_a_later_block(flag, right):
    if cuda.blockIdx.x == (0 if right else 1):
        cuda.atomic.exch(flag, 0, 1)
    while cuda.atomic.add(flag, 0, 0) == 0:  # wait that nothing ends
        pass
