"""Kernels made from expressions."""

import math

import numpy as np

# numba-cuda cannot load these types on NumPy 2.5 until the front end has mended it.
import kernelfold.frontends.numba_cuda.internals  # noqa: F401

# isort: split
from numba.cuda import bf16, fp16, libdevice, types
from numba.cuda._internal import cuda_fp8 as fp8

import kernelfold as kf
from kernelfold import cuda

SCOPE = {
    "np": np,
    "math": math,
    "cuda": cuda,
    "ld": libdevice,
    "bf16": bf16,
    "fp16": fp16,
    "fp8": fp8,
    "types": types,
}


def evaluate(expressions, dtype, *inputs, **names):
    """Each expression of x, y and z, for each element of the inputs, in one kernel."""
    letters = "xyz"[: len(inputs)]
    lines = [f"{letter} = {letter}s[i]" for letter in letters]
    lines += [f"out[{row}, i] = {expression}" for row, expression in enumerate(expressions)]
    header = f"def kernel(out, {', '.join(letter + 's' for letter in letters)}):\n i = cuda.grid(1)\n"
    scope = {**SCOPE, **names, "__name__": "generated"}
    exec(header + " if i < xs.size:\n  " + "\n  ".join(lines), scope)
    out = np.zeros((len(expressions), inputs[0].size), dtype)
    kf.jit(scope["kernel"]).forall(inputs[0].size)(out, *inputs)
    return dict(zip(expressions, out, strict=True))


def check(cases, dtype, *inputs, rtol=0, **names):
    """`cases` maps an expression to its right values."""
    for expression, got in evaluate(list(cases), dtype, *inputs, **names).items():
        with np.errstate(all="ignore"):
            expected = np.asarray(cases[expression]).astype(dtype)
        if got.dtype.kind in "iub":
            np.testing.assert_array_equal(got, expected, err_msg=expression)
        else:
            np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol, err_msg=expression)
