"""What the driver makes of a script's output: element by element, with atomics, seeds and workers."""

import csv
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda
from kernelfold.compiler import array_flow
from kernelfold.compiler.roles import Target
from kernelfold.outputs import recorder, recordings
from kernelfold.outputs.arrays import fields
from kernelfold.outputs.recorder import Recorder
from kernelfold.outputs.tolerances import Nondeterminism
from kernelfold.runtime.argument_types import type_of

RANDOM = np.random.default_rng(0)
NONE, ROUNDING, ORDER = Nondeterminism.NONE, Nondeterminism.ROUNDING, Nondeterminism.ORDER


@pytest.fixture
def difference(tmp_path):
    """Records two lists of copies, and returns the first difference."""

    def compare(actual, expected, nondeterminism=NONE):
        folders = [tmp_path / f"{len(list(tmp_path.iterdir()))}{side}" for side in "ab"]
        for folder, arrays in zip(folders, (actual, expected), strict=True):
            folder.mkdir()
            writer = Recorder(folder)
            for array in arrays if isinstance(arrays, list) else [arrays]:
                for field, values in fields(array):
                    writer.add("x", field, values, nondeterminism)
        return recordings.compare(*folders, "aot").differences.get("x")

    return compare


@pytest.mark.matrix
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64])
def test_rounding_passes_and_one_wrong_value_in_a_million_is_named(difference, dtype):
    values = RANDOM.normal(size=(1000, 1000)).astype(dtype)
    values[700, 3] = 1
    assert (
        difference((values + np.finfo(dtype).eps * RANDOM.uniform(-0.5, 0.5)).astype(dtype), values) is None
    )
    for wrong in (1.03125, np.nan, np.inf):
        spoilt = values.copy(order="F")
        spoilt[700, 3] = wrong
        assert (
            difference(spoilt, values) == f"x: element [700, 3] is {dtype(wrong)!s}, but {dtype(1)!s} in aot"
        )


@pytest.mark.parametrize("sentinel", [1e9, 3e38, np.inf, np.nan])
@pytest.mark.parametrize("count", [1, 9_990])
def test_no_sentinel_hides_the_other_values(difference, sentinel, count):
    values = RANDOM.uniform(1, 100, 10_000).astype(np.float32)
    values[:count] = sentinel
    spoilt = values.copy()
    spoilt[count:] = 0
    assert f"element [{count}] is 0.0" in difference(spoilt, values)


def test_copies_at_one_line_keep_their_order_shape_and_number(difference):
    one, two = np.full(5, 1), np.full(5, 2)
    assert difference([two, one], [one, two]) == "x, array 1 of 2: element [0] is 2, but 1 in aot"
    assert difference([one], [one, one]) == "x gives 1 arrays, but 2 in aot"
    assert difference(one[:4], one) == "x: it is int64[4], but int64[5] in aot"


def test_records_are_compared_by_field_without_their_padding(difference):
    values = np.zeros(1000, np.dtype([("count", "i1"), ("mass", "f8")], align=True))
    other = values.copy()
    other.view(np.uint8)[1::16] = 9
    assert difference(other, values) is None
    other["count"][500] = 1
    assert "element [500].count is 1, but 0" in difference(other, values)


def test_each_freedom_loosens_only_its_own_kind(difference):
    values = RANDOM.uniform(1, 2, 500).astype(np.float32)
    shuffled, scaled = RANDOM.permutation(values), values * np.float32(1.002)
    assert [
        bool(difference(shuffled, values, nondeterminism)) for nondeterminism in (NONE, ROUNDING, ORDER)
    ] == [1, 1, 0]
    assert [
        bool(difference(scaled, values, nondeterminism)) for nondeterminism in (NONE, ROUNDING, ORDER)
    ] == [1, 0, 1]


def test_what_finds_no_room_is_compared_by_sums(difference, monkeypatch, tmp_path):
    monkeypatch.setattr(recorder, "MOST_BYTES", 100)
    values = RANDOM.normal(size=10_000)
    assert difference(values * (1 + 1e-15), values) is None
    assert difference(-values, values) and difference(np.roll(values, 1), values)
    one_wrong = np.where(np.arange(values.size) == 5000, values * 1.001, values)
    assert "elements 4,096 to 5,119" in difference(one_wrong, values)
    assert difference(np.arange(99)[::-1], np.arange(99))
    assert max(path.stat().st_size for path in tmp_path.glob("*/*")) < 500


def test_memory_stays_bounded(difference):
    values = np.arange(8_000_000, dtype=np.float64)
    other = values.copy()
    other[-1] = 0
    tracemalloc.start()
    found = difference(other, values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "[7999999]" in found and peak < values.nbytes / 2


@kf.jit(device=True)
def append(queue, count, value):
    queue[cuda.atomic.add(count, 0, 1)] = value


def histogram(a, b, c, counts):
    i = cuda.grid(1)
    cuda.atomic.add(counts, int(a[i]), 1)
    cuda.atomic.max(c, 0, a[i])
    b[i % counts.size] = a[i]


def total(a, b, c, counts):
    cuda.atomic.sub(b, 0, a[0])
    c[0] = a[0]


def total_of_a_block(a, b, c, counts):
    shared = cuda.shared.array(1, np.float32)
    cuda.atomic.add(shared, 0, a[0])
    cuda.syncthreads()
    b[0], c[0] = shared[0], a[0]


def compaction(a, b, c, counts):
    append(b, counts, a[0])
    c[0] = a[0]


def locked(a, b, c, counts):
    while cuda.atomic.cas(counts, 0, 0, 1):
        pass
    b[0] += a[0]


@pytest.mark.parametrize("target", [Target("cpu", "avx2"), Target("nvidia", "sm_90")])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (histogram, [NONE, NONE, NONE, NONE]),
        (total, [NONE, ROUNDING, NONE, NONE]),
        (total_of_a_block, [NONE, ROUNDING, NONE, NONE]),
        (compaction, [NONE, ORDER, NONE, NONE]),
        (locked, [NONE, ROUNDING | ORDER, NONE, ROUNDING | ORDER]),
    ],
)
def test_atomics_reach_only_what_depends_on_them(tmp_path, function, expected, target):
    with running(tmp_path):
        arrays = [kf.device_array(4, dtype) for dtype in (np.float32, np.float32, np.float32, np.int32)]
        unit = kf.jit(function)._frontend.compile(tuple(map(type_of, arrays)), target, {})
    flows = array_flow.flows(unit)
    assert [flow.nondeterminism for flow in flows] == expected
    assert (flows[0].sources, flows[1].sources) == ({0}, {0, 1} | ({3} if function is compaction else set()))


SCRIPT = """
import concurrent.futures, multiprocessing, os, random, signal, sys, threading, time
import numba, numpy as np
from numba import cuda

#: This stands for a miscompile, or for another order of the threads.
other = os.environ["KERNELFOLD_MODE"] == "jit" and os.environ["KERNELFOLD_BUILD"] == "0"

@cuda.jit
def copy(out, x):
    out[cuda.grid(1)] = x[cuda.grid(1)]

@cuda.jit
def compact(queue, count, plain, x, y):
    queue[cuda.atomic.add(count, 0, 1)] = x[cuda.grid(1)]
    plain[cuda.grid(1)] = y[cuda.grid(1)]

def through(x):
    out = cuda.device_array(len(x))
    copy[1, len(x)](out, cuda.to_device(np.array(x, float)))
    return out.copy_to_host()  # THROUGH

def atomics(is_plain_wrong):
    x, later, plain = np.arange(32.0), np.zeros(32), cuda.device_array(32)
    queue, turned = cuda.device_array(32), x[::-1].copy()
    x, y = cuda.to_device(turned if other else x), cuda.to_device(turned if is_plain_wrong else x)
    compact[1, 32](queue, np.zeros(1, int), plain, x, y)
    copy[1, 32](later, queue)
    plain.copy_to_host()

def seeded():
    through([random.Random().random(), random.random(), numba.njit(lambda: np.random.random())()])
    through([len(word) for word in {"a", "bb", "ccc", "dddd", "eeeee", "ffffff"}])

def job(value):
    return through([value + (other and value == 3 and "wrong" in sys.argv)])[0]

def workers(method, *_):
    context = multiprocessing.get_context(method)
    with context.Pool(2) as pool:
        pool.map(job, [1, 2, 3, 4][:: -1 if other else 1], 1)
    process = context.Process(target=job, args=[5])
    process.start(), process.join()

def killed():
    job(0)
    for ending in (lambda: os._exit(0), lambda: os.kill(os.getpid(), signal.SIGKILL)):
        if not os.fork():
            job(1), ending()
        os.wait()

def clock(is_also_wrong):
    copy[1, 1](np.zeros(1), np.array([time.time_ns() % 10**9], float))
    if is_also_wrong is not None:
        through([1 + is_also_wrong])

if __name__ == "__main__":
    eval(sys.argv[1])
"""


@pytest.fixture
def sweep(tmp_path, environment):
    def run(*arguments):
        (tmp_path / "s.py").write_text(SCRIPT)
        (tmp_path / "b.toml").write_text(
            f'[benchmark.s]\nscript = "s.py"\ninputs.d = {json.dumps(arguments)}'
        )
        command = [sys.executable, "-m", "kernelfold", "run", "-t", "b.toml", "-r", "1"]
        ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        files = sorted(tmp_path.glob("results/*-results-*.csv"))
        aot, jit = (row for path in files for row in csv.DictReader(path.read_text().splitlines()))
        assert aot["Status"] == "ok", aot["Reason"]
        assert ended.returncode == (jit["Status"] != "ok")
        return aot, jit, " ".join(ended.stdout.split())

    return run


LINE = SCRIPT[: SCRIPT.index("THROUGH")].count("\n") + 1


@pytest.mark.matrix("output of a swept script")
def test_a_queue_may_be_in_any_order_and_so_may_its_copy(sweep):
    _, jit, said = sweep("atomics(False)")
    assert (jit["Status"], jit["Verified"]) == ("ok", "aot")
    assert "output matches AOT's (element by element, in any order where atomics decide it" in said


@pytest.mark.matrix("output of a swept script")
def test_another_array_of_the_same_kernel_may_not(sweep):
    reason = sweep("atomics(other)")[1]["Reason"]
    assert reason.startswith("the copy at") and "element [0] is 31.0, but 0.0 in the baseline's" in reason


@pytest.mark.matrix("output of a swept script")
def test_unseeded_input_repeats(sweep):
    assert "output matches AOT's (element by element)" in sweep("seeded()")[2]


@pytest.mark.matrix("output of a swept script")
def test_a_program_that_differs_from_itself_is_reported_as_that(sweep):
    aot, jit, said = sweep("clock(False)")
    assert (jit["Status"], jit["Verified"]) == ("ok", "aot")
    assert all("differs from itself between two aot runs" in row["Notes"] for row in (aot, jit))
    assert "but not argument 1 of copy or argument 2 of copy, where the program differs from itself" in said


@pytest.mark.matrix("output of a swept script")
def test_with_nothing_else_to_compare_it_is_not_checked(sweep):
    assert (
        "output not checked (the program differs from itself between two aot runs)" in sweep("clock(None)")[2]
    )


@pytest.mark.matrix("output of a swept script")
def test_that_excuses_no_other_line(sweep):
    assert sweep("clock(other)")[1]["Reason"].startswith(
        f"the copy at s.py:{LINE}: element [0] is 2.0, but 1.0"
    )


@pytest.mark.matrix("output of a swept script")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_launches_of_workers_count_and_their_order_is_free(sweep, method):
    aot, jit, said = sweep(f"workers('{method}')")
    assert [(row["Status"], row["Launches"], row["Notes"]) for row in (aot, jit)] == [("ok", "5", "")] * 2
    assert "in any order among workers" in said


@pytest.mark.matrix("output of a swept script")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_workers_wrong_result_is_seen(sweep, method):
    assert "element [0] is 4.0, but 3.0" in sweep(f"workers('{method}')", "wrong")[1]["Reason"]


@pytest.mark.matrix("output of a swept script")
def test_a_child_counts_once_however_it_exits_and_a_killed_one_is_noted(sweep):
    aot, _, _ = sweep("killed()")
    assert aot["Launches"] == "2" and "a child process was killed" in aot["Notes"]


@pytest.mark.matrix("output of a swept script")
def test_the_last_of_many_arrays_that_are_never_copied_is_compared_too(tmp_path, environment):
    (tmp_path / "s.py").write_text("""
import os
import numpy as np
from numba import cuda

@cuda.jit
def fill(x, value):
    x[0] = value

for at in range(200):
    fill[1, 1](cuda.mapped_array(1), float(at == 100 and os.environ["KERNELFOLD_MODE"] == "jit"))
""")
    command = [sys.executable, "-m", "kernelfold", "run", "-r", "1", "--specialize", "fill:value", "s.py"]
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.returncode == 1 and "wrong: argument 1 of fill" in ended.stdout, ended.stdout
