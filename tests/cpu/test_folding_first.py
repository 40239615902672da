"""LLVM and the vectoriser see the folded values, and the bits stay those of generic code."""

import math
import re
from unittest import mock

import numpy as np
import pytest
from cpu_code import both_versions, compiled, every_isa

from kernelfold import cuda
from kernelfold.backends.cpu import refold
from kernelfold.backends.cpu.vector.analysis.flow import Unvectorisable
from kernelfold.compiler.roles import Folding

#: These are the slots of the numbers that follow two arrays of one dimension.
FIRST, SECOND = 14, 15


def ring(out, x, count, period):
    i = cuda.grid(1)
    kept = cuda.local.array(200, np.float64)
    for k in range(count):
        kept[k] = x[(i + k) % period]
    for k in range(count):
        out[i] += kept[k] * kept[count - 1 - k]


def test_folded_values_take_a_local_array_and_a_division_away(tmp_path):
    arguments = np.zeros(64), np.zeros(64), 3, 64
    _, generic = compiled(tmp_path, ring, (64, 1, 1), *arguments)
    _, folded = compiled(tmp_path, ring, (64, 1, 1), *arguments, folding=Folding(((FIRST, 3), (SECOND, 64))))
    for sign in (r"memset", r"\bidivq\b"):
        assert re.search(sign, generic) and not re.search(sign, folded)


def by_block(out, x):
    out[cuda.blockIdx.x] = x[cuda.threadIdx.x]


def test_the_lanes_follow_a_folded_block_size(tmp_path):
    arguments = np.zeros(8, np.float32), np.zeros(8, np.float32)
    generic, _ = compiled(tmp_path, by_block, (8, 1, 1), *arguments)
    folded, _ = compiled(tmp_path, by_block, (8, 1, 1), *arguments, folding=Folding(block=(8, 1, 1)))
    assert generic["lanes"] > folded["lanes"] == 8


def rounds(out, x, a, b, count, is_rooted):
    i = cuda.grid(1)
    v, total = x[i], np.float32(0)
    for k in range(count):
        total += v * a + b * np.float32(k)
    below = math.sqrt(v) if is_rooted else v
    out[0, i], out[1, i], out[2, i] = total + a * v * b, v / a + b / below, v / math.sqrt(b) - a * b
    out[3, i], out[4, i] = math.pow(a, v) + math.pow(v, b), math.exp(a * b) * v + math.log(b) + v**count


@pytest.mark.matrix
@every_isa
@pytest.mark.parametrize("fastmath", [False, True])
def test_generic_and_folded_code_round_alike(tmp_path, isa, fastmath):
    def arguments():
        x = np.random.default_rng(0).uniform(0.5, 3, 24).astype(np.float32)
        return np.zeros((5, 24), np.float32), x, np.float32(1.7), np.float32(0.3), 5, True

    folded = ("a", "b", "count", "is_rooted")
    generic, specialised = both_versions(tmp_path, rounds, (6, 4), arguments, folded, isa, fastmath=fastmath)
    np.testing.assert_array_equal(generic[0], specialised[0])
    np.testing.assert_allclose(generic[0][3], 1.7 ** generic[1] + generic[1] ** 0.3, rtol=1e-5)


def in_order(sums, places, x, group):
    i = cuda.grid(1)
    for k in range(3):
        cuda.atomic.add(sums, (i // group + k) % 2, x[i])
    places[cuda.atomic.add(places, 0, 1) + 1] = i


def test_atomics_on_one_thread_come_in_the_same_order(tmp_path):
    def arguments():
        return np.zeros(2), np.zeros(385, np.int64), np.random.default_rng(0).lognormal(0, 9, 384), 128

    generic, folded = both_versions(tmp_path, in_order, (3, 128), arguments, "group")
    np.testing.assert_array_equal(generic[0], folded[0])
    np.testing.assert_array_equal(generic[1], folded[1])
    assert generic[0].sum() == pytest.approx(3 * generic[2].sum())


def settles(total, x, factor):
    value = x[cuda.grid(1)]
    for _ in range(cuda.grid(1) % 3 + 1):
        left = value
        while left > 1:
            left = left / factor - 1 / factor
            value += left * 1e-3
    cuda.atomic.add(total, 0, value)


def test_refilled_lanes_finish_in_the_same_order(tmp_path):
    def arguments():
        return (
            np.zeros(1),
            np.random.default_rng(0).uniform(1, 2, 512) * 2.0 ** (np.arange(512) * 37 % 40),
            2.0,
        )

    generic, folded = both_versions(tmp_path, settles, (4, 128), arguments, "factor")
    assert generic[0] == folded[0] > 0


def test_constants_that_defeat_the_vectoriser_go_into_the_generic_vector_code(tmp_path, monkeypatch):
    vectorised = refold.vectorised

    def only_generic(unit, source, folding, *others):
        if folding.constants:
            raise Unvectorisable("a test says so")
        return vectorised(unit, source, folding, *others)

    monkeypatch.setattr(refold, "vectorised", only_generic)
    generic, folded = both_versions(
        tmp_path, ring, (1, 64), lambda: (np.zeros(64), np.arange(64) / 7, 3, 50), ("count", "period")
    )
    np.testing.assert_array_equal(generic[0], folded[0])
    assert generic[0].all()


def sums(out, x, count):
    i = cuda.grid(1)
    for k in range(count):
        out[i] += x[i + k]


@pytest.mark.matrix
@pytest.mark.parametrize(("count", "times"), [(100, 1), (4, 2)])
def test_only_a_count_that_could_unroll_is_vectorised_anew(tmp_path, monkeypatch, count, times):
    vectorised, x = mock.Mock(wraps=refold.vectorised), np.arange(200) / 7
    monkeypatch.setattr(refold, "vectorised", vectorised)
    generic, folded = both_versions(tmp_path, sums, (1, 64), lambda: (np.zeros(64), x, count), "count")
    np.testing.assert_array_equal(generic[0], folded[0])
    assert (
        np.allclose(folded[0], [x[i : i + count].sum() for i in range(64)]) and vectorised.call_count == times
    )
