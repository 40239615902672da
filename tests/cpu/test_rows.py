"""Threads that each have a row, or a small structure, of their own."""

import os
import random
from types import SimpleNamespace

import numpy as np
import pytest
from cpu_code import both_versions, compiled

from kernelfold import cuda
from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis import neighbours
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import ir

ROWS = 77
#: KERNELFOLD_TEST_SEEDS=FIRST:END tries other kernels than CI's.
SEEDS = range(*map(int, os.environ.get("KERNELFOLD_TEST_SEEDS", "0:12").split(":")))


def random_kernel(pick, width):
    """It loads and stores elements of its own rows of `a` and `b`, and loads those of two rows of `x`."""
    is_flat = pick([False, False, True])

    def element(arrays, counter):
        array = pick(arrays)
        row, column = (
            pick("ij") if array == "x" else "i",
            pick([*counter, pick(range(width)), pick(range(3))]),
        )
        return f"{array}[{row} * {width} + {column}]" if is_flat else f"{array}[{row}, {column}]"

    def statements(most, counter=""):
        for _ in range(pick(range(1, most + 1))):
            total = " + ".join(element("abx", counter) for _ in range(pick([1, 2, 3])))
            yield pick([f"t = max(t, {total})", *[f"{element('ab', counter)} = min({total}, t + 9)"] * 2])

    lines = ["j, t = order[i], " + element("a", "")]
    for _ in range(4):
        head = pick(["", "", "if j % 3:", "for k in range(width):", "for k in range(1, j % (width + 1)):"])
        body = statements(2, "kkkk") if "for" in head else statements(8)
        lines += [head, *("    " * bool(head) + line for line in body)]
    body = "".join(f"        {line}\n" for line in [*lines, element("b", "") + " = t"])
    return (
        f"def kernel(a, b, x, order, width):\n    i = cuda.grid(1)\n    if i < order.size:\n{body}",
        is_flat,
    )


def check(folder, source, is_flat, width, dtype, aliases, isa):
    def arguments(place=lambda array: array):
        numbers, shape = np.random.default_rng(0), ROWS * width if is_flat else (ROWS, width)
        a, b, x = (place(numbers.integers(0, 9, shape).astype(dtype)) for _ in range(3))
        return a, a if aliases else b, x, numbers.permutation(ROWS), width

    expected, scope = arguments(), {"__name__": "generated"}
    exec(source, scope)
    for thread in range(ROWS):
        scope["cuda"] = SimpleNamespace(grid=lambda _, thread=thread: thread)
        scope["kernel"](*expected)
    scope["cuda"], folded = cuda, ("a", "b", "x", "width")
    for found in both_versions(
        folder, scope["kernel"], (2, 48), lambda: arguments(cuda.to_device), folded, isa
    ):
        for actual, wanted in zip(found[:2], expected, strict=False):
            np.testing.assert_array_equal(actual._view, wanted, source)


@pytest.mark.matrix
@pytest.mark.parametrize("seed", SEEDS)
def test_joined_accesses_give_what_python_does(tmp_path, seed):
    pick = random.Random(seed).choice
    width, isa = pick([3, 4, 5, 8, 11]), pick(host.supported()).name
    check(tmp_path, *random_kernel(pick, width), width, pick(["f4", "f8", "i4", "i8"]), seed % 3 == 2, isa)


def test_a_load_does_not_move_up_past_its_store_that_moves_down():
    start = ir.make("gep", "ptr", ir.Value("ptr", "%a"), PARAMETERS["gid.x"], detail=32)
    places = [ir.make("gep", "ptr", start, ir.Value("i64", str(at)), detail=8) for at in range(4)]
    stores = [ir.make("store", "void", ir.Value("i64", "7"), places[at], detail=8) for at in (2, 1)]
    loads = [ir.make("load", "i64", places[at], detail=8) for at in (3, 2)]
    block = ir.Block(
        instructions=[start, *places, stores[0], loads[0], stores[1], loads[1], ir.make("ret", "void")]
    )
    runs = neighbours.runs(block, Uniformity(Flow(ir.Function([block])), 8, "x"), ())
    assert [[access.inst for access in run] for run in runs] == [stores[::-1]]


def sparse_product(y, starts, columns, values, x):
    row, total = cuda.grid(1), 0.0
    for at in range(starts[row], starts[row + 1]):
        total += values[at] * x[columns[at]]
    y[row] = total


@pytest.mark.parametrize("index", [np.int32, pytest.param(np.int64, marks=pytest.mark.matrix)])
def test_a_kernel_that_only_gathers_is_a_plain_loop_and_keeps_negative_indices(tmp_path, index):
    def arguments():
        return (
            np.zeros(3),
            np.array([-2, 0, 0, 3], index),
            np.array([0, -1, 1, -2]),
            np.arange(1.0, 5),
            np.arange(5.0, 8),
        )

    metadata, _ = compiled(tmp_path, sparse_product, (32, 1, 1), *arguments())
    assert metadata["path"] == "scalar" and "would be slower" in metadata["why"]
    for y, *_ in both_versions(tmp_path, sparse_product, (1, 3), arguments):
        assert y.tolist() == [3 * 6 + 4 * 6, 0, 5 + 2 * 7 + 3 * 6]
