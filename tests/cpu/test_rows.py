"""Threads that each have a row, or a small structure, of their own."""

import numpy as np
import pytest
from cpu_code import both_versions, compiled, every_isa

from kernelfold import cuda


def mixes_components(out, x, order):
    i = cuda.grid(1)
    if i < order.size and order[i] % 7:
        j = order[i]
        out[i, 2] = x[j, 1] + x[j, 0]
        out[i, 0] = x[j, 2] + x[i, 4]
        out[i, 1] = x[i, 3] + out[i, 0]
        out[i, 3] = 5
        out[i, 0] += x[i, 2]
        out[i, 4] = x[j, 3] * out[i, 2]


def updates_in_place(out, x, order):
    i = cuda.grid(1)
    if i < order.size:
        first = out[i, 0]
        x[i, 1] = first + 1
        out[i, 2] = out[i, 1] + first
        x[i, 3] = out[i, 2] * 2
        out[i, 1] = out[i, 3] + x[i, 2] + out[i, 4]


def walks_rows(out, x, order):
    i = cuda.grid(1)
    if i < order.size:
        total, last = x[i, 0], x[i, 0]
        for k in range(x.shape[1]):
            last = x[i, k]
            total += last
            out[i, k] = total
        for k in range(order[i] % x.shape[1]):
            out[i, k] += last * x[i, k]
        for k in range(1, x.shape[1]):
            out[i, k] += out[i, k - 1]


@pytest.mark.matrix
@pytest.mark.parametrize("function", [walks_rows, mixes_components, updates_in_place])
@pytest.mark.parametrize(("dtype", "width"), [("f8", 11), ("f4", 8), ("i4", 5)])
@every_isa
def test_joined_accesses_give_what_python_does(tmp_path, monkeypatch, function, dtype, width, isa):
    for aliases in (False, True):

        def arguments(aliases=aliases):
            x = np.random.default_rng(0).integers(0, 9, (150, width)).astype(dtype)
            out = x if aliases and function is not mixes_components else np.ones_like(x)
            return out, x, np.random.default_rng(1).permutation(150)

        def on_device(arguments=arguments):
            out, x, order = arguments()
            ours = cuda.to_device(x)
            return ours if out is x else cuda.to_device(out), ours, order

        expected = arguments()
        for i in range(150):
            with monkeypatch.context() as patch:
                patch.setattr(cuda, "grid", lambda _, i=i: i)
                function(*expected)
        for found in both_versions(tmp_path, function, (2, 96), on_device, ("out", "x"), isa):
            for actual, wanted in zip(found[:2], expected, strict=False):
                np.testing.assert_array_equal(actual._view, wanted)


def sparse_product(y, starts, columns, values, x):
    row, total = cuda.grid(1), 0.0
    for at in range(starts[row], starts[row + 1]):
        total += values[at] * x[columns[at]]
    y[row] = total


def test_a_kernel_that_only_gathers_is_a_plain_loop_and_keeps_negative_indices(tmp_path):
    def arguments():
        return (
            np.zeros(3),
            np.array([-2, 0, 0, 3]),
            np.array([0, -1, 1, -2]),
            np.arange(1.0, 5),
            np.arange(5.0, 8),
        )

    metadata, _ = compiled(tmp_path, sparse_product, (32, 1, 1), *arguments())
    assert metadata["path"] == "scalar" and "would be slower" in metadata["why"]
    for y, *_ in both_versions(tmp_path, sparse_product, (1, 3), arguments):
        assert y.tolist() == [3 * 6 + 4 * 6, 0, 5 + 2 * 7 + 3 * 6]
