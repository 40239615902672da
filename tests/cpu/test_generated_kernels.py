"""Generic and folded code, on both paths and each instruction set, against plain Python.

KERNELFOLD_TEST_SEEDS=FIRST:END tries other kernels than CI's. KERNELFOLD_CPU_PATH and KERNELFOLD_CPU_ISA keep
them to one path and one instruction set.
"""

import itertools
import math
import os
import random

import numba
import numpy as np
import pytest
from generated_kernels import Generator, interpret
from optimised_on_cpu import optimised_for_a_gpu
from runtime_sessions import running

import kernelfold as kf
from kernelfold.backends.cpu import host, refold, stages
from kernelfold.backends.cpu.stages import cuts
from kernelfold.backends.cpu.stages.carrying import Carrier
from kernelfold.backends.cpu.vector.analysis import divergent_loops
from kernelfold.backends.cpu.vector.analysis.flow import Unvectorisable
from kernelfold.backends.cpu.vector.loops import compaction
from kernelfold.compiler.optimiser import versioning

SEEDS = range(*map(int, os.environ.get("KERNELFOLD_TEST_SEEDS", "0:12").split(":")))
PATHS = os.environ.get("KERNELFOLD_CPU_PATH", "vector scalar").split()
SETS = os.environ.get("KERNELFOLD_CPU_ISA", "").split() or [isa.name for isa in host.supported()]


def spread(array, step, order):
    """A larger array, of which this one is every so-manyth element."""
    whole = np.full((*array.shape[:-1], array.shape[-1] * abs(step)), 99, array.dtype, order)
    whole[..., ::step] = array
    return whole


def on_device(array, step, order):
    return kf.cuda.to_device(spread(array, step, order))


def any_layout(argument):
    kind = numba.typeof(argument)
    return kind.copy(layout="A") if isinstance(argument, np.ndarray) else kind


def check(case, expected, folder, remap=None, **variables):
    for generic in (1, 0):
        with running(folder, KERNELFOLD_BUILD=int(generic and not remap), **variables) as state:
            scope = {"cuda": kf.cuda, "np": np, "math": math, "__name__": "generated"}
            exec(case.spelled(case.source), scope)
            arguments = case.arguments()
            wholes = [
                on_device(array, step, case.order) for array, step in zip(arguments, case.steps, strict=False)
            ]
            views = [whole[..., ::step] for whole, step in zip(wholes, case.steps, strict=True)]
            signature = [tuple(map(any_layout, arguments))] if case.is_declared else []
            folded = ["-sizes"] if remap and generic else case.spelled("p q e r w wide").split()
            kernel = kf.jit(*signature, specialize=folded, remap=remap)(scope[case.spelled("kernel")])
            kernel[case.grid, case.block](*views, *case.scalars)
            results = [whole.copy_to_host() for whole in wholes[:3]]
        assert all(("thread order" in stats.folded) == bool(remap) for stats in state.report.binaries)
        where = f"{variables}, generic={generic}, {remap}, {case.grid} x {case.block}\n{case.source}"
        for actual, wanted, step in zip(results, expected, case.steps, strict=False):
            np.testing.assert_array_equal(actual, spread(wanted, step, case.order), where)


@pytest.mark.matrix
@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_to_run_a_kernel_agrees_with_python(seed, tmp_path, monkeypatch):
    # These loops are short, and would never have their lanes refilled.
    monkeypatch.setattr(divergent_loops, "_BETWEEN_POLLS", 0)
    monkeypatch.setattr(compaction, "_FEWEST_POLLS", 1)
    case = Generator(seed)
    expected = interpret(case)
    for path in PATHS:
        check(case, expected, tmp_path, KERNELFOLD_CPU_PATH=path, KERNELFOLD_CPU_ISA=SETS[seed % len(SETS)])


@pytest.mark.matrix
@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernel_that_is_cut_wherever_it_may_be_agrees_with_python(seed, tmp_path, monkeypatch):
    def refuse(*_):
        raise Unvectorisable("the test says so")

    def split(function, vectorises):
        parts, carrier = cuts.parts(function), Carrier(function)
        if not carrier.plan(parts):
            return []
        choices = (chance.random() < 0.7 and vectorises(carrier.stage(part)) for part in parts)
        return list(map(stages.Stage, map(carrier.stage, parts), choices))

    chance, case = random.Random(seed), Generator(seed)
    monkeypatch.setattr(refold, "vectorised", refuse)
    monkeypatch.setattr(stages, "split", split)
    check(case, interpret(case), tmp_path, KERNELFOLD_CPU_ISA=SETS[seed % len(SETS)])


@pytest.mark.matrix
@pytest.mark.parametrize("seed", SEEDS)
def test_what_the_optimiser_writes_for_a_gpu_agrees_with_python(seed, tmp_path, monkeypatch):
    # Copy every loop that loses a test by it.
    monkeypatch.setattr(versioning, "_MOST_COST_PER_TEST", 10_000)
    monkeypatch.setattr(versioning, "_MOST_COST", 10_000)
    case = Generator(seed)
    with optimised_for_a_gpu(check_intervals=seed % 2):
        check(case, interpret(case), tmp_path, KERNELFOLD_CPU_PATH="scalar")


@pytest.mark.matrix
@pytest.mark.parametrize("seed", SEEDS)
def test_a_remapped_kernel_agrees_with_python(seed, tmp_path):
    pick = random.Random(seed).choice
    case = next(each for each in map(Generator, itertools.count(1000 * seed)) if not each.waits)
    block = pick(["", ":64x2", ":32x4x2", ":7x3x5", ":1x9", ":256", ":16x16", ":2x2x33"])
    remap = "".join(pick(list(itertools.permutations("xyz")))) + block
    expected = interpret(case)
    check(case, expected, tmp_path, remap, KERNELFOLD_CPU_PATH=PATHS[0], KERNELFOLD_CPU_ISA=pick(SETS))
    with optimised_for_a_gpu(check_intervals=seed % 2):
        check(case, expected, tmp_path / "gpu", remap, KERNELFOLD_CPU_PATH="scalar")
