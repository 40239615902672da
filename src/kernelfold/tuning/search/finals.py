"""Scores with intervals, and the set that ties for best, from rounds that took no part in the choosing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelfold.analysis.statistics import CONFIDENCE, WeightedSpeedups
from kernelfold.tuning.search.space import Choice

#: Scores this close to the best tie with it, however steady the timings are.
NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Standing:
    choice: Choice
    score: float
    #: This is None with a single round.
    interval: tuple[float, float] | None
    ties: bool


def standings(times: Mapping[Choice, Sequence[Sequence[float]]], weights: Sequence[float]) -> list[Standing]:
    """Return the best first. `times[variant][workload][round]` is a process's median, and base is a variant.

    A variant leaves the tie only if it is behind the best at Bonferroni's level, so the tie holds the true
    best 95% of the time.
    """
    speedups = WeightedSpeedups(list(times.values()), weights, baseline=list(times).index(()))
    scores = [speedups.score(index) for index in range(len(times))]
    best = max(range(len(times)), key=lambda index: scores[index].value)
    level = (1 - CONFIDENCE) / max(1, len(times) - 1)
    found = []
    for index, (choice, score) in enumerate(zip(times, scores, strict=True)):
        lead = speedups.lead(best, index)
        ties = lead.value <= 1 + NEGLIGIBLE or lead.p_above(1) >= level
        found.append(
            Standing(choice, score.value, (score.low, score.high) if score.low and score.high else None, ties)
        )
    return sorted(found, key=lambda standing: -standing.score)
