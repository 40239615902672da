"""Generic and folded code, on both paths and each instruction set, against plain Python.

KERNELFOLD_TEST_SEEDS=FIRST:END tries other kernels than CI's.
"""

import math
import os

import numpy as np
import pytest
from generated_kernels import Generator, interpret
from runtime_sessions import running

import kernelfold as kf
from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.vector import refill, uneven

SEEDS = range(*map(int, os.environ.get("KERNELFOLD_TEST_SEEDS", "0:12").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_to_run_a_kernel_agrees_with_python(seed, tmp_path, monkeypatch):
    # These loops are short, and would never have their lanes refilled.
    monkeypatch.setattr(uneven, "_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(refill, "_FEWEST_LOOKS", 1)
    case = Generator(seed)
    expected = interpret(case)
    sets = host.supported()
    for path in ("vector", "scalar"):
        for generic in (1, 0):
            variables = {"KERNELFOLD_CPU_PATH": path, "KERNELFOLD_CPU_ISA": sets[seed % len(sets)].name}
            with running(tmp_path, KERNELFOLD_BUILD=generic, **variables):
                scope = {"cuda": kf.cuda, "np": np, "math": math, "__name__": "generated"}
                exec(case.source, scope)
                arguments = case.arguments()
                kf.jit(scope["kernel"], specialize=("p", "q", "e", "r", "wide"))[case.grid, case.block](
                    *arguments
                )
            where = f"{variables}, generic={generic}, {case.grid} x {case.block}\n{case.source}"
            for actual, wanted in zip(arguments, expected, strict=False):
                np.testing.assert_array_equal(actual, wanted, where)
