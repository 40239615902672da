"""Given the same times, no two commands disagree on which code is faster."""

import math
import random

import pytest

from kernelfold.advice.advisor import Advice
from kernelfold.analysis.verdicts.headline import _speed
from kernelfold.measure import sign_test
from kernelfold.measure.estimates import replicated
from kernelfold.measure.regression import Evidence, examine
from kernelfold.measure.stopping import Budget, until_settled, until_verdict
from kernelfold.measure.thresholds import PRECISION, SMALL
from kernelfold.measure.verdict import judge
from kernelfold.outputs.arrays import Agreement
from kernelfold.tuning.search.finals import standings


@pytest.mark.parametrize(
    ("speedup", "verdict", "words", "outcome"),
    [
        (1.2, "faster", "1.20× faster", "faster"),
        (1.04, "slightly faster", "1.04× faster", "slightly faster"),
        (1.02, "slightly faster", "1.02× faster", "slightly faster"),
        (1.005, "same", "the same", "within threshold"),
        (1 / 1.03, "slightly slower", "1.03× slower", "within threshold"),
        (1 / 1.2, "slower", "1.20× slower", "regression"),
    ],
)
def test_every_command_agrees(speedup, verdict, words, outcome):
    old = [speedup * math.exp(0.002 * step) for step in (-1, 1, 0, 1, -1, 0)]
    new, estimate = [1.0] * len(old), replicated(old, is_sequential=True)
    assert judge(estimate) == verdict and words in _speed([estimate], with_interval=True)
    assert examine([Evidence(old, new, estimate.inverse())], SMALL)[0].ruling == outcome

    (base,) = (each for each in standings({(): [old], (1,): [new]}, [1.0]) if each.choice == ())
    advises = Advice(None, speedup=estimate, agreement=Agreement.SAME_BITS).pays
    keeps = sign_test.is_gain(list(zip(old, new, strict=True)))
    assert advises == keeps == (not base.ties) == verdict.endswith("faster")


def test_no_variant_is_ruled_out_while_one_with_a_lower_score_ties():
    noisy, steady = [[0.3, 1.6, 0.7, 1.5, 0.4]], [[0.6] * 5]
    found = standings({(): [[1.0] * 5], (1,): [[0.5] * 5], (2,): steady, (3,): noisy}, [1.0])
    assert [(each.choice, each.ties) for each in found] == [
        ((1,), True),
        ((2,), True),
        ((3,), True),
        ((), False),
    ]


@pytest.mark.parametrize("speedup", [0.95, 0.99, 1.0, 1.01, 1.03, 1.05])
def test_with_time_enough_there_is_always_a_verdict(speedup):
    rng = random.Random(0)
    for _ in range(20):
        estimate = until_settled(
            lambda: speedup * rng.lognormvariate(0, 0.05), until_verdict(PRECISION), Budget()
        )
        assert judge(estimate) != "inconclusive"
