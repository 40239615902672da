"""When to stop sampling, so that the interval at which sampling stops still holds.

An interval that is judged after every sample, until it pleases, is wrong far too often. But the spread of
normal samples is independent of their mean, so watching only the interval's width costs little. The value is
looked at twice at most, and `statistics.replicated` widens the interval to pay for both looks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from kernelfold.analysis.statistics import MARGIN, Estimate, Verdict, judge

#: So narrow an interval cannot hold both 1 and an end of the margin.
_ALWAYS_A_VERDICT = math.sqrt(1 + MARGIN) - 1


@dataclass
class StoppingRule:
    """One comparison's rule. It is to be shown each estimate in turn."""

    #: The value is next looked at when the interval is within this.
    precision: float
    is_settled: Callable[[Estimate], bool]
    #: This replaces `precision` if the first look settles nothing. With 0, sampling runs out of time.
    second_precision: float = 0.0
    _has_looked: bool = field(default=False, init=False)

    def stops_at(self, estimate: Estimate, is_due: bool = False) -> bool:
        """If the first look `is_due`, it is taken however wide the interval is."""
        if not (estimate.is_within(self.precision) or (is_due and not self._has_looked)):
            return False
        if self.is_settled(estimate):
            return True
        self.precision, self._has_looked = self.second_precision, True
        return False


def until_verdict(precision: float) -> StoppingRule:
    """Return the rule for a speedup that is to be known within `precision`, and to have a verdict."""
    return StoppingRule(
        precision, lambda speedup: judge(speedup) is not Verdict.INCONCLUSIVE, _ALWAYS_A_VERDICT
    )
