"""An axis's range and ticks."""

import math
import statistics
from collections.abc import Callable, Sequence

from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from kernelfold.measure.estimates import Estimate


def label_ticks(axis: Axis, ticks: Sequence[float], words: Callable[[float], str]) -> None:
    axis.set_major_locator(FixedLocator(list(ticks)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: words(value)))


def shown_range(estimates: Sequence[Estimate], origin: float, is_log: bool) -> tuple[float, float]:
    """Return a range for the origin, the values and the usual intervals. A wild one would flatten them."""
    forward: Callable[[float], float] = math.log if is_log else float
    values = [origin, *(each.value for each in estimates)]
    intervals = [(each.low, each.high) for each in estimates if each.low and each.high]
    ends = [*values, *(end for interval in intervals for end in interval)]
    low, high = forward(min(values)), forward(max(values))
    usual = statistics.median_low([forward(top) - forward(bottom) for bottom, top in intervals] or [0])
    reach = max((high - low) / 4, min(usual, math.log(1.3) if is_log else 0.3 * high))
    backward: Callable[[float], float] = math.exp if is_log else float
    return max(min(ends), backward(low - reach)), min(max(ends), backward(high + reach))


def round_ticks(
    low: float, high: float, is_log: bool, length: float, extent: Callable[[float], float]
) -> list[float]:
    """Return the finest round numbers whose labels, each of this `extent`, neither touch nor pass the end."""
    forward: Callable[[float], float] = math.log if is_log else float
    points = length / (forward(high) - forward(low))
    choices: list[list[float]] = []
    if not is_log or high / low < 4:
        choices += [list(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high)) for bins in (6, 4, 2)]
    if is_log:
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        choices += [[step * 10.0**n for n in decades for step in steps] for steps in ((1, 2, 5), (1, 3))]
        choices += [[10.0**n for n in decades if n % every == 0] for every in (1, 2, 3, 6)]
    ticks: list[float] = []
    for choice in choices:
        halves = {tick: extent(tick) / 2 for tick in choice if low <= tick <= high}
        ticks = [tick for tick in halves if (forward(high) - forward(tick)) * points + 2 > halves[tick]]
        neighbours = zip(ticks, ticks[1:], strict=False)
        if all((forward(b) - forward(a)) * points > halves[a] + halves[b] + 4 for a, b in neighbours):
            break
    return ticks
