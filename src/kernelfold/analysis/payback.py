"""After how many launches a variant has made up for its compiling."""

import math
from dataclasses import dataclass

from kernelfold.analysis.folder import Contrast
from kernelfold.analysis.groups import Group, Pair
from kernelfold.measure.estimates import Estimate


@dataclass(frozen=True)
class Payback:
    """Total time is `compiling + launches * per_launch`. The counts are infinite for "never"."""

    compiling: Estimate
    per_launch: Estimate
    launches: float
    soonest: float | None
    latest: float | None


def payback(contrast: Contrast, kernels: Pair | None = None) -> Payback | None:
    """Return when a variant has made up for its compiling, at the gain per launch of `kernels` (by default
    its own).

    None if a time is unknown, or the two sides made different numbers of launches.
    """
    kernels = kernels or contrast.kernels
    gain = kernels.speedup("kernel_time")
    # A profiler slows the host, so the cost of compiling comes from direct runs where there are any.
    costs = (pair.group.mean("jit_time") for pair in (contrast.direct, contrast.profiled) if pair)
    compiling = next(filter(None, costs), None)
    if gain is None or compiling is None or kernels.baseline is None or contrast.variant.mode.adapts:
        return None
    before, after = per_launch(kernels.baseline), per_launch(kernels.group)
    if before is None or after is None:
        return None
    if kernels.paired:
        after = before.scaled(1 / gain.value)
    elif not math.isclose(before.value / after.value, gain.value, rel_tol=1e-3):
        return None

    def launches(cost: float | None, ratio: float | None) -> float | None:
        if cost is None or ratio is None:
            return None
        saved = before.value * (1 - 1 / ratio)
        return max(1, math.ceil(cost / saved - 1e-9)) if ratio > 1 + 1e-12 else math.inf

    return Payback(
        compiling,
        after,
        launches(compiling.value, gain.value) or math.inf,
        launches(compiling.low, gain.high),
        launches(compiling.high, gain.low),
    )


def per_launch(group: Group) -> Estimate | None:
    time, count = group.mean("kernel_time"), group.mean("launches")
    return time.scaled(1 / count.value) if time and count else None
