"""What is special to running threads as lanes."""

import ctypes
import math
import mmap
import re
from types import SimpleNamespace

import numpy as np
import pytest
from cpu_code import compiled, every_isa
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda
from kernelfold.backends.cpu import codegen, host
from kernelfold.backends.cpu.run import loader, native
from kernelfold.compiler import llvm


def fenced(values, at_end):
    """The values, right beside a page that nothing may touch."""
    memory = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (0, 2):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + page * mmap.PAGESIZE), mmap.PAGESIZE, 0)
    array = np.frombuffer(
        memory, values.dtype, values.size, mmap.PAGESIZE + at_end * (mmap.PAGESIZE - values.nbytes)
    )
    array[:] = values
    return array, SimpleNamespace(__cuda_array_interface__=array.__array_interface__)


def near_the_edges(out, x, n):
    i = cuda.grid(1)
    if 0 < i < n:
        out[i - 1] = x[i - 1] + x[n - i]
    if i == n:
        out[n - 1] = 0
    cuda.syncthreads()
    if 2 * i < n:
        out[2 * i] += x[2 * i] + x[i * i % n]


@pytest.mark.matrix
@every_isa
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_lanes_that_are_switched_off_touch_no_memory(tmp_path, isa, dtype):
    values, i = np.arange(37).astype(dtype), np.arange(19)
    expected = np.append(values[:-1] + values[:0:-1], 0)
    expected[::2] += values[::2] + values[i * i % 37]
    with running(tmp_path, KERNELFOLD_CPU_ISA=isa):
        kernel = kf.jit(near_the_edges)
        for at_end in (True, False):
            (result, out), (_, x) = fenced(values, at_end), fenced(values, at_end)
            kernel[1, 96](out, x, 37)
            np.testing.assert_array_equal(result, expected)


def divide(quotients, remainders, x, y, d):
    i = cuda.grid(1)
    if i < x.size:
        quotients[0, i], remainders[0, i] = x[i] // y[i], x[i] % y[i]
        quotients[1, i], remainders[1, i] = x[i] // d, x[i] % d


@every_isa
def test_division_through_doubles_is_exact(tmp_path, isa):
    random = np.random.default_rng(0)
    with running(tmp_path, KERNELFOLD_CPU_ISA=isa):
        kernel = kf.jit(divide)
        for d in (1, 3, 49, 64, 2**31 - 1, 2**49 + 1, 2**50 + 1, -7):
            for limit in (2**50, 2**62):
                y = random.integers(1, 2 ** random.integers(1, 51, 3000))
                x = random.integers(0, limit, 3000)
                # Multiples and their neighbours are where rounding would show.
                x = np.maximum(x - x % np.where(np.arange(3000) % 2, y, d) - random.integers(0, 2, 3000), 0)
                x[-1000:] *= -1
                quotients, remainders = np.zeros((2, 2, 3000), np.int64)
                kernel[24, 128](quotients, remainders, x, y, d)
                np.testing.assert_array_equal(quotients, [x // y, x // d])
                np.testing.assert_array_equal(remainders, [x % y, x % d])


def functions(out, x):
    i = cuda.grid(1)
    if i < x.size:
        v = x[i]
        out[0, i], out[1, i], out[2, i], out[3, i] = math.exp(v), math.log(v), math.sin(v), math.cos(v)
        out[4, i], out[5, i], out[6, i] = math.tanh(v), math.atan(v), math.pow(abs(v), x[0])


@pytest.mark.matrix
@every_isa
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_mathematics_has_its_stated_accuracy(tmp_path, isa, dtype):
    special = [1.75, 0, -0.0, np.inf, -np.inf, np.nan, 88.7, 88.8, -87.4, -103.9, -104.1, 1e-40, 1e30, -1e30]
    x = np.concatenate([special, np.linspace(-110, 95, 200_001), np.geomspace(1e-9, 1, 999)]).astype(dtype)
    out = np.zeros((7, x.size), dtype)
    with running(tmp_path, KERNELFOLD_CPU_ISA=isa):
        kf.jit(functions).forall(x.size)(out, x)
    with np.errstate(all="ignore"):
        exact = x.astype(np.longdouble)
        exact = np.array(
            [*(f(exact) for f in (np.exp, np.log, np.sin, np.cos, np.tanh, np.arctan)), abs(exact) ** 1.75]
        )
        rounded = exact.astype(dtype)
        finite = np.isfinite(rounded)
        errors = np.where(finite, abs(out - exact) / np.spacing(abs(rounded)), 0).max(axis=1)
    np.testing.assert_array_equal(out[~finite], rounded[~finite])
    assert errors.max() <= 4
    if dtype is np.float32 and isa != "sse2":
        assert errors[0] <= 2 and errors[1] <= 1


def convert(floats, doubles, x, start):
    i = cuda.grid(1)
    floats[0, i], floats[1, i], floats[2, i] = x[i], start - 3 * i, np.uint64(start + i)
    doubles[0, i], doubles[1, i], doubles[2, i] = x[i], start - 3 * i, np.uint64(start + i)


@every_isa
def test_long_integers_round_as_numpy_rounds_them(tmp_path, isa):
    x, i = np.random.default_rng(0).integers(-(2**63), 2**63, 64) >> np.arange(64), np.arange(64)
    with running(tmp_path, KERNELFOLD_CPU_ISA=isa):
        kernel = kf.jit(convert)
        for start in (20, -20, 2**29 + 20, 2**31 - 20, -(2**31) + 20, 2**60 + 1):
            results = np.zeros((3, 64), np.float32), np.zeros((3, 64))
            kernel[1, 64](*results, x, start)
            for result in results:
                rows = x, start - 3 * i, (start + i).astype(np.uint64)
                np.testing.assert_array_equal(result, [row.astype(result.dtype) for row in rows])


def estimates(out, x, y):
    i = cuda.grid(1)
    if i < x.size:
        out[0, i], out[1, i] = y[i] / x[i], y[i] / y[0]
        out[2, i], out[3, i] = math.sqrt(x[i]), np.float32(1) / math.sqrt(x[i])


@every_isa
def test_fastmath_has_its_stated_accuracy_and_keeps_special_values(tmp_path, isa):
    x = np.float32([0, np.inf, np.nan, -4, *np.geomspace(1e-30, 1e30, 100_000)])
    y = np.random.default_rng(0).uniform(1, 2, x.size).astype(np.float32)
    out = np.zeros((4, x.size), np.float32)
    with running(tmp_path, KERNELFOLD_CPU_ISA=isa):
        kf.jit(estimates, fastmath=True).forall(x.size)(out, x, y)
    with np.errstate(all="ignore"):
        x, y = x.astype(float), y.astype(float)
        exact = np.float32([y / x, y / y[0], np.sqrt(x), 1 / np.sqrt(x)])
    np.testing.assert_array_equal(np.isnan(out), np.isnan(exact))
    np.testing.assert_array_max_ulp(np.nan_to_num(out), np.nan_to_num(exact), 4)


def axpy(y, x, a):
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]


@pytest.mark.parametrize(
    ("isa", "instruction"),
    [(host.AVX512, r"vfmadd\d+ps.*%zmm"), (host.AVX2, r"vfmadd\d+ps.*%ymm"), (host.NEON, r"fmla\s+v\d+\.4s")],
)
def test_each_instruction_set_gets_its_vectors(tmp_path, isa, instruction):
    x = np.zeros(4, np.float32)
    metadata, assembly = compiled(tmp_path, axpy, (64, 1, 1), x, x, np.float32(2), isa=isa)
    assert metadata["path"] == "vector"
    assert re.search(instruction, assembly)
    assert "gather" not in assembly


def test_the_support_code_is_valid_for_arm():
    # llvmlite assembles inline code only for the host, so this stops short of machine code.
    module = llvm.parse(native.source("aarch64"), codegen.machine(host.NEON))
    module.verify()
    assert not module.get_function("kf_barrier").is_declaration


def test_the_loader_for_other_processors_runs_the_same_code():
    code = native.compile_support(host.chosen()).data
    functions = loader.load_with_llvm(code, host.address_of)
    add_worker = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(functions["kf_add_worker"])
    pool, worker = np.zeros((2, 64), np.int64)
    assert add_worker(pool.ctypes.data, worker.ctypes.data) == 0 and worker.ctypes.data in pool


def rows_along_x(a):
    i, j = cuda.grid(2)
    a[i, j] += 1


def test_lanes_follow_the_axis_along_which_memory_is_contiguous(tmp_path):
    a = np.zeros((16, 16))
    assert compiled(tmp_path, rows_along_x, (16, 16, 1), a)[0]["axis"] == "y"
    assert compiled(tmp_path, rows_along_x, (16, 16, 1), np.asfortranarray(a))[0]["axis"] == "x"


def locks(total, lock):
    while cuda.atomic.cas(lock, 0, 0, 1) != 0:
        pass
    cuda.threadfence()
    total[0] += 1
    cuda.threadfence()
    cuda.atomic.exch(lock, 0, 0)


def meets_from_two_branches(total, lock):
    t = cuda.threadIdx.x
    if t & 1:
        cuda.atomic.add(total, 0, cuda.shfl_xor_sync(0xFFFFFFFF, 0, 1))
    else:
        cuda.atomic.max(lock, 0, cuda.shfl_xor_sync(0xFFFFFFFF, 2, 1))


@pytest.mark.parametrize(
    ("function", "why"), [(locks, "lock"), (meets_from_two_branches, "different branches")]
)
def test_what_lanes_in_step_cannot_do_takes_the_scalar_path(tmp_path, function, why):
    total, lock = np.zeros(1, np.int32), np.zeros(1, np.int32)
    metadata, _ = compiled(tmp_path, function, (64, 1, 1), total, lock)
    assert metadata["path"] == "scalar" and why in metadata["why"]
    with running(tmp_path):
        kf.jit(function)[50, 64](total, lock)
    assert (total[0], lock[0]) == (50 * 64, 0)


def test_a_long_local_array_starts_cleared_and_takes_no_more_code_than_a_shorter_one(tmp_path):
    def with_array(size):
        def kernel(out, x):
            i = cuda.grid(1)
            if x[i] >= 0:
                mine = cuda.local.array(size, np.float64)
                mine[x[i]] = 1
                out[i] = mine[x[i]] + mine[x[i + 1]]

        return kernel

    out, x = np.zeros(32), np.arange(33) * 7
    short, long = (compiled(tmp_path, with_array(size), (32, 1, 1), out, x)[1] for size in (256, 2560))
    assert len(long) < 1.5 * len(short)
    with running(tmp_path):
        kf.jit(with_array(2560))[1, 32](out, x)
    assert set(out) == {1}


def leaves_small_integers(out, x, at):
    t = cuda.threadIdx.x
    ours, mine = cuda.shared.array(4096, np.int64), cuda.local.array(1024, np.int64)
    for k in range(t, ours.size, cuda.blockDim.x):
        ours[k] = 1 + k
    for k in range(mine.size):
        mine[k] = 1 + k
    cuda.syncthreads()
    out[t] = ours[at[t]] + mine[at[t]]


def reads_part_of_shared_memory(out, x, at):
    t = cuda.threadIdx.x
    ours = cuda.shared.array(5, np.float64)
    if t < 5:
        ours[t] = x[t, 0]
    cuda.syncthreads()
    if t < 5:
        out[t] = ours[t] * x[t, 1]


def gathers_pairs(out, x, at):
    t = cuda.threadIdx.x
    if t < 5:
        row = at[t]
        out[t] = x[row, 0] * x[row, 1]


def keeps_a_number_across_a_barrier(out, x, at):
    t, mine = cuda.threadIdx.x, cuda.local.array(8, np.float64)
    mine[at[t] & 7] = x[t, 0]
    kept = x[t, 0]
    cuda.syncthreads()
    out[t] = kept * mine[at[t] & 7]


def meets_subnormal_numbers(launch):
    """By the flag in x86's MXCSR, which ends glibc's `fenv_t`."""
    libm, environment, flag = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)(), 2
    libm.fegetenv(environment)
    environment[-1] &= ~flag
    libm.fesetenv(environment)
    launch()
    libm.fegetenv(environment)
    return bool(environment[-1] & flag)


@pytest.mark.skipif(host.SSE2 not in host.supported(), reason="reads a register of x86")
@every_isa
@pytest.mark.parametrize(
    "function", [reads_part_of_shared_memory, gathers_pairs, keeps_a_number_across_a_barrier]
)
def test_lanes_that_are_switched_off_do_not_compute_on_what_an_earlier_kernel_left(tmp_path, isa, function):
    with running(tmp_path, KERNELFOLD_CPU_ISA=isa, KERNELFOLD_THREADS=1):
        out, x, at = map(kf.to_device, (np.zeros(32), np.full((32, 2), 3.0), np.arange(32)))
        earlier, kernel = kf.jit(leaves_small_integers)[1, 32], kf.jit(function)[1, 29]
        kernel(out, x, at)
        earlier(out, x, at)
        assert not meets_subnormal_numbers(lambda: kernel(out, x, at))
        assert list(out.copy_to_host()[:5]) == [9] * 5
