"""Folding a value at the edge of an operation gives the code of storing the card's result."""

import functools
import math
import re

import numpy as np
import pytest
from card_arithmetic import LEAST, convert, operate, wrap
from gpu.compiling import Built, array, needs_rocm, scalar, stock_metrics

import kernelfold as kf
from kernelfold.compiler.roles import Folding

SIGNATURE = [array(np.int64), scalar(np.int64), scalar(np.int64), scalar(np.float64)]
#: These are the slots of the three numbers.
A, B, X = 7, 8, 9

SHIFTS = [(-9, 64), (5, -1), (1, 2**32 + 3)]
CASES = [
    *(("a << b", *pair, 0.0, operate("LShift", *pair)) for pair in SHIFTS),
    *(("a >> b", *pair, 0.0, operate("RShift", *pair)) for pair in SHIFTS),
    ("np.uint64(a) >> np.uint64(b)", -1, 64, 0.0, 0),
    ("a // b", LEAST, -1, 0.0, operate("FloorDiv", LEAST, -1)),
    ("a % b", LEAST, -1, 0.0, 0),
    ("a // b", 7, 0, 0.0, 0),
    ("a + b < a", 2**63 - 1, 1, 0.0, 1),
    *(
        (f"np.{kind}(np.{real.__name__}(x))", 0, 0, value, convert(kind, real, value))
        for kind, real in (("int64", np.float64), ("int32", np.float32), ("uint8", np.float32))
        for value in (math.nan, math.inf, -(2.0**100), 300.0)
    ),
]


def kernel_of(expression):
    scope = {"np": np, "__name__": "edges"}
    exec(f"def kernel(out, a, b, x): out[0] = {expression}", scope)
    return kf.jit(scope["kernel"])


@functools.cache
def built(expression, arch):
    return Built(kernel_of(expression), SIGNATURE, arch)


def instructions(expression, arch, a, b, x):
    constants = ((A, wrap("uint64", a)), (B, wrap("uint64", b)), (X, int(np.float64(x).view(np.uint64))))
    text = built(expression, arch).text(Folding(constants))
    return re.findall(r"^\s+((?:st\.|mov\.|[sv]_mov|global_|flat_).*)", text, re.MULTILINE)


@pytest.mark.parametrize("arch", ["sm_90", pytest.param("gfx90a", marks=needs_rocm)])
@pytest.mark.parametrize(("expression", "a", "b", "x", "result"), CASES)
def test_the_folded_result_is_the_cards(arch, expression, a, b, x, result):
    stores_the_result = instructions("a", arch, result, 0, 0.0)
    assert (
        instructions(expression, arch, a, b, x) == stores_the_result != instructions("a", arch, 12345, 0, 0.0)
    )


@pytest.mark.parametrize("expression", ["a << b", "a >> b", "a // b", "a % b", "np.int32(x)"])
def test_generic_nvidia_code_pays_nothing_for_the_edges(expression):
    stock = stock_metrics(kernel_of(expression), SIGNATURE, "sm_90")
    assert built(expression, "sm_90").metrics()["Instructions"] == stock["Instructions"]
