import numpy as np
import pytest

from kernelfold.compat import digests
from kernelfold.sweep.validity import disagreement

RANDOM = np.random.default_rng(0)


def agree(first, second, ordered=True):
    checks = []
    for values in (first, second):
        digest = digests._Digest()
        digest.add(values, ordered)
        checks.append(digest.checks("x"))
    return disagreement(*checks, "aot") is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("size", [3, 100_000])
def test_rounding_passes_and_one_wrong_value_does_not(dtype, size):
    values = RANDOM.normal(size=size).astype(dtype)
    noise = 1 + 8 * np.finfo(dtype).eps * RANDOM.normal(size=size)
    assert agree((values * noise).astype(dtype), values)
    for wrong in (values[1] + 1, np.nan, np.inf):
        spoilt = values.copy()
        spoilt[1] = wrong
        assert not agree(spoilt, values)
    assert not agree(np.roll(values, 1), values)


def test_integers_and_records_are_exact():
    values = np.zeros(1000, np.dtype([("count", "i1"), ("mass", "f8")], align=True))
    other = values.copy()
    other.view(np.uint8)[1::16] = 9
    assert agree(other, values), "padding is no part of a record"
    other["count"][500] = 1
    assert not agree(other, values)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_with_atomics_the_order_may_differ(dtype):
    values = RANDOM.integers(1000, size=500).astype(dtype)
    assert agree(RANDOM.permutation(values), values, ordered=False)
    assert not agree(values * 2, values, ordered=False)


@pytest.mark.parametrize("mark", [np.inf, np.nan, np.finfo(np.float32).max, 1e30])
def test_a_mark_for_missing_values_hides_no_others(mark):
    values = np.array([1, 2, mark], np.float32)
    assert agree(values, values.copy())
    assert not agree(np.array([1, 3, mark], np.float32), values)
