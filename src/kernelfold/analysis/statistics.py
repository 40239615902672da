"""Every estimator: means, the definitions of a speedup, and their intervals. Every sample is one process.

Intervals are Student's t on the logarithm, whose standard error comes from the delta method. So they are
positive, and the interval of 1/x is the reciprocal of the interval of x.
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

CONFIDENCE = 0.95
#: A ratio whose whole interval is this close to 1 is "the same".
MARGIN = 0.05
MOST_REPEATS = 100


@dataclass(frozen=True)
class Estimate:
    """A positive number. With no degrees of freedom it rests on one sample, and has no interval."""

    value: float
    #: The standard error of the logarithm, which is the relative standard error.
    error: float = 0.0
    degrees_of_freedom: float = 0.0

    @property
    def low(self) -> float | None:
        return self.value / self._reach() if self.degrees_of_freedom else None

    @property
    def high(self) -> float | None:
        return self.value * self._reach() if self.degrees_of_freedom else None

    def _reach(self) -> float:
        return math.exp(_quantile(self.degrees_of_freedom) * self.error)

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error, self.degrees_of_freedom)

    def inverse(self) -> "Estimate":
        return Estimate(1 / self.value, self.error, self.degrees_of_freedom)

    def p_above(self, limit: float) -> float:
        """Return the one-sided p-value against "the true value is at most `limit`"."""
        if not self.degrees_of_freedom:
            return 1.0
        excess = math.log(self.value / limit)
        if not self.error:
            return 0.0 if excess > 1e-12 else 1.0
        from scipy.special import stdtr

        return float(stdtr(self.degrees_of_freedom, -excess / self.error))


class Verdict(enum.StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"


def mean(samples: Sequence[float]) -> Estimate:
    count = len(samples)
    centre = math.fsum(samples) / count
    if count < 2 or not centre:
        return Estimate(centre)
    return Estimate(centre, _standard_error([sample / centre - 1 for sample in samples]), count - 1)


def ratio(above: Sequence[float], below: Sequence[float], *, same_noise: bool = False) -> Estimate:
    """Return the ratio of the means of independent samples, with Welch's degrees of freedom.

    `same_noise` takes the degrees of freedom from the counts alone, which is right when testing the
    hypothesis that both sides are one program.
    """
    top, bottom = mean(above), mean(below)
    value = top.value / bottom.value
    if not (top.degrees_of_freedom and bottom.degrees_of_freedom):
        return Estimate(value)
    variances = [1 / len(above), 1 / len(below)] if same_noise else [top.error**2, bottom.error**2]
    degrees_of_freedom = _satterthwaite(variances, [top.degrees_of_freedom, bottom.degrees_of_freedom])
    return Estimate(value, math.hypot(top.error, bottom.error), degrees_of_freedom)


def paired_ratio(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """Return the ratio of the means of samples taken in turns. Drift that hits both sides alike cancels."""
    top, bottom = mean(above).value, mean(below).value
    if len(above) < 2:
        return Estimate(top / bottom)
    differences = [a / top - b / bottom for a, b in zip(above, below, strict=True)]
    return Estimate(top / bottom, _standard_error(differences), len(above) - 1)


def ratio_of_medians(above: Sequence[float], below: Sequence[float]) -> float:
    """This is CCCL's speedup. It has no interval, and so only ranks candidates or steers a search."""
    return float(median(above) / median(below))


class WeightedSpeedups:
    """The scores of candidates that took turns on several workloads, and how far one leads another.

    A score is a weighted mean of `paired_ratio`s. To first order, the error of its logarithm is a mean of one
    deviation for each round, in which drift that slows a whole round cancels.
    """

    def __init__(
        self, times: Sequence[Sequence[Sequence[float]]], weights: Sequence[float], baseline: int
    ) -> None:
        """`times[candidate][workload][round]` is one process's time."""
        import numpy as np

        table = np.array(times, float)
        means = table.mean(axis=2)
        parts = np.asarray(weights) * means[baseline] / means
        self._scores = parts.sum(axis=1) / parts[baseline].sum()
        relative = table / means[..., None]
        self._deviations = np.einsum(
            "cw,cwr->cr", parts / self._scores[:, None], relative[baseline] - relative
        )
        self._baseline = baseline

    def score(self, candidate: int) -> Estimate:
        return self.lead(candidate, self._baseline)

    def lead(self, candidate: int, other: int) -> Estimate:
        value = float(self._scores[candidate] / self._scores[other])
        deviations = (self._deviations[candidate] - self._deviations[other]).tolist()
        if len(deviations) < 2:
            return Estimate(value)
        return Estimate(value, _standard_error(deviations), len(deviations) - 1)


def geometric_mean(estimates: Sequence[Estimate]) -> Estimate:
    """The interval covers the noise of these benchmarks, not the choice of them."""
    count = len(estimates)
    value = math.exp(math.fsum(math.log(estimate.value) for estimate in estimates) / count)
    if not all(estimate.degrees_of_freedom for estimate in estimates):
        return Estimate(value)
    variances = [estimate.error**2 for estimate in estimates]
    degrees_of_freedom = _satterthwaite(variances, [estimate.degrees_of_freedom for estimate in estimates])
    return Estimate(value, math.sqrt(sum(variances)) / count, degrees_of_freedom)


def judge(speedup: Estimate, margin: float = MARGIN) -> Verdict:
    low, high = speedup.low, speedup.high
    if low is None or high is None:
        return Verdict.INCONCLUSIVE
    if 1 / (1 + margin) <= low and high <= 1 + margin:
        return Verdict.SAME
    if low > 1:
        return Verdict.FASTER
    return Verdict.SLOWER if high < 1 else Verdict.INCONCLUSIVE


def repeats_needed(speedup: Estimate, repeats: int) -> int | None:
    """Return how many repeats would give a verdict if value and noise stayed; None if over `MOST_REPEATS`."""
    if not speedup.degrees_of_freedom:
        return 5
    for count in range(5 * math.ceil(2 * repeats / 5), MOST_REPEATS + 1, 5):
        expected = Estimate(speedup.value, speedup.error * math.sqrt(repeats / count), count - 1)
        if judge(expected) is not Verdict.INCONCLUSIVE:
            return count
    return None


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values.

    They bound the chance of any false alarm, even for correlated tests.
    """
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted


def _standard_error(deviations: Sequence[float]) -> float:
    count = len(deviations)
    return math.sqrt(math.fsum(deviation * deviation for deviation in deviations) / (count - 1) / count)


def _satterthwaite(variances: Sequence[float], degrees: Sequence[float]) -> float:
    spread = sum(variance**2 / degree for variance, degree in zip(variances, degrees, strict=True))
    return sum(variances) ** 2 / spread if spread else sum(degrees)


def _quantile(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))
