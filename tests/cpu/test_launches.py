"""Launches that must fail, and memory that must be seen rightly, on both paths."""

import numpy as np
import pytest
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda
from kernelfold.errors import KernelfoldError, LaunchError


@pytest.fixture(params=["vector", "scalar"])
def state(request, tmp_path_factory):
    with running(tmp_path_factory.getbasetemp() / "launches", KERNELFOLD_CPU_PATH=request.param) as state:
        yield state


def positions(out):
    x, y, z = cuda.grid(3)
    out[z, y, x] += (z * 100 + y) * 100 + x + 1


def test_every_thread_of_three_dimensions_runs_once(state):
    out = np.zeros((3 * 2, 5 * 3, 7 * 9), np.int64)
    kf.jit(positions)[(7, 5, 3), (9, 3, 2)](out)
    z, y, x = np.indices(out.shape)
    np.testing.assert_array_equal(out, (z * 100 + y) * 100 + x + 1)


@pytest.mark.parametrize(
    "shape", [(0, 32), (1, 0), (1, 1025), (1, (32, 33)), (1, (1, 1, 65)), ((1, 65536), 1), (1.5, 1)]
)
def test_what_a_gpu_would_refuse_is_refused(shape):
    with pytest.raises(LaunchError, match="positions"):
        kf.jit(positions)[shape]


def two_barriers(out, split):
    if cuda.threadIdx.x < split and cuda.blockIdx.y == 2:
        cuda.syncthreads()
        out[0] = 1
    else:
        out[1] = 1
        cuda.syncthreads()


def waits_for_a_lane_at_the_barrier(out, split):
    if cuda.threadIdx.x < split and cuda.blockIdx.y == 2:
        cuda.syncwarp()
    cuda.syncthreads()


@pytest.mark.parametrize(
    ("function", "split"), [(two_barriers, 5), (two_barriers, 33), (waits_for_a_lane_at_the_barrier, 5)]
)
def test_a_barrier_that_cannot_complete_is_an_error_and_the_next_launch_works(state, function, split):
    launch = kf.jit(function)[(2, 3), 64]
    with pytest.raises(KernelfoldError, match=rf"{function.__name__}, block \([01], 2, 0\).*barrier"):
        launch(np.zeros(2), split)
    launch(np.zeros(2), 0)


def test_an_exception_names_kernel_block_and_thread(state):
    @kf.jit(device=True, debug=True)
    def checked(value):
        if value == 3:
            raise KeyError("three")
        return value

    @kf.jit(debug=True)
    def look_up(x, indices):
        x[indices[cuda.grid(1)]] = checked(indices[cuda.grid(1)])

    indices = np.zeros(128, np.int64)
    for index, error, text in ((4, IndexError, "out of bounds"), (3, KeyError, "three")):
        indices[70] = index
        with pytest.raises(error, match=rf"'look_up'.*tid=\[0, 0, 6\] ctaid=\[0, 0, 1\].*{text}"):
            look_up[2, 64](np.zeros(4), indices)


def test_overlapping_arguments_see_each_other(state):
    @kf.jit
    def twice(a, b):
        i = cuda.grid(1)
        a[i] = 1
        b[i] += 1
        a[i] *= 10

    a, b = kf.to_device(np.zeros(32)), kf.to_device(np.zeros(32))
    twice[1, 32](a, b)
    assert set(a.copy_to_host()) == {10}
    twice[1, 32](a, a[:])
    assert set(a.copy_to_host()) == {20}


def test_a_barrier_orders_global_memory_too(state):
    @kf.jit
    def rotate(a, out):
        t = cuda.threadIdx.x
        before = a[t]
        cuda.syncthreads()
        a[(t + 40) % 128] = before
        cuda.syncthreads()
        out[t] = a[t]

    out = np.zeros(128)
    rotate[1, 128](np.arange(128.0), out)
    np.testing.assert_array_equal(out, np.roll(np.arange(128.0), 40))


def test_dynamic_shared_memory_is_apart_from_static_and_has_a_limit(state):
    @kf.jit
    def reverse(out):
        fixed, sized = cuda.shared.array(64, np.int64), cuda.shared.array(0, np.int64)
        t = cuda.threadIdx.x
        fixed[t], sized[t], sized[sized.size - 1 - t] = t, 100, sized.size
        cuda.syncthreads()
        out[t] = fixed[63 - t] + sized[63 - t] + sized[-1]

    out = np.zeros(64, np.int64)
    reverse[1, 64, 0, 160_000](out)
    np.testing.assert_array_equal(out, np.arange(63, -1, -1) + 100 + 20_000)
    with pytest.raises(LaunchError, match="dynamic shared memory"):
        reverse[1, 64, 0, 300_000](out)
