"""`kf.compare`: which of several calls is fastest, by having them take turns in this process."""

import functools
import math
import statistics
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from kernelfold import extras
from kernelfold.errors import UsageError
from kernelfold.measure.pairs import typical
from kernelfold.measure.stopping import Budget, until_all_settled, until_verdict
from kernelfold.measure.thresholds import PRECISION
from kernelfold.measure.turns import take_turns
from kernelfold.measure.verdict import Verdict, judge
from kernelfold.runtime import session
from kernelfold.runtime.sampler import time_once
from kernelfold.text import warn

if TYPE_CHECKING:
    import pandas

#: Blocks of rounds are the unit of replication, since neighbouring rounds share their noise.
_BLOCK_SECONDS = 0.1
_WARM_UP_CALLS = 2

Call = Callable[[], object]


def compare(
    calls: Mapping[str, Call],
    *,
    precision: float = 100 * PRECISION,
    budget: float = 20.0,
    kernels_only: bool = False,
) -> "pandas.DataFrame":
    """Return each call's `Time` in seconds, its `Speedup` over the first, `Low`, `High` and a `Verdict`.

    The calls take turns in random order until each 95% interval is within `precision` percent, or for
    `budget` seconds. A time runs until the device is idle again, or with `kernels_only` is the launches' sum.
    """
    extras.require("pandas", "kf.compare")
    import pandas

    _require_valid(calls, precision, budget)
    state = session.current()

    def seconds(name: str) -> float:
        taken = time_once(state, calls[name], library=not kernels_only)
        if not taken:
            raise UsageError(f"kf.compare: {name!r} launched no kernel; leave out kernels_only")
        return taken

    for name in [*calls] * _WARM_UP_CALLS:
        seconds(name)
    baseline, *others = calls
    usual_times: list[float] = []

    def block(names: list[str]) -> dict[str, float]:
        timers = [functools.partial(seconds, name) for name in (baseline, *names)]
        usual, *rest = take_turns(timers, _BLOCK_SECONDS)
        usual_times.append(statistics.median(usual))
        ratios = (typical(list(zip(usual, times, strict=True))).speedup for times in rest)
        return dict(zip(names, ratios, strict=True))

    rules = {name: until_verdict(precision / 100) for name in others}
    speedups = until_all_settled(block, rules, Budget(budget))
    if any(judge(speedup) is Verdict.INCONCLUSIVE for speedup in speedups.values()):
        warn(f"kf.compare has no verdict after {budget:g} s; give it a larger budget")

    usual = statistics.median(usual_times)
    rows = [(usual, 1.0, 1.0, 1.0, "baseline")]
    for speedup in speedups.values():
        ends = speedup.low or 0.0, speedup.high or math.inf
        rows.append((usual / speedup.value, speedup.value, *ends, str(judge(speedup))))
    index = pandas.Index(list(calls), name="Name")
    return pandas.DataFrame(rows, index, ["Time", "Speedup", "Low", "High", "Verdict"])


def _require_valid(calls: Mapping[str, Call], precision: float, budget: float) -> None:
    example = 'kf.compare({"old": lambda: old[blocks, threads](x), "new": lambda: new[blocks, threads](x)})'
    if not isinstance(calls, Mapping) or len(calls) < 2:
        raise UsageError(f"kf.compare takes a dictionary of at least two calls, as in {example}")
    for name, call in calls.items():
        if not callable(call):
            raise UsageError(f"kf.compare: {name!r} is {call!r:.40}, which cannot be called; write {example}")
    for name, value in (("precision", precision), ("budget", budget)):
        if not (isinstance(value, int | float) and value > 0):
            raise UsageError(f"kf.compare: {name} must be a number above 0, not {value!r:.40}")
