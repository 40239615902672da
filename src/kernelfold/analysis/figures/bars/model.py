"""What a bar chart shows, whichever way its bars lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from kernelfold.analysis.figures.chart import Chart, PlottedValue, qualified
from kernelfold.analysis.figures.looks import Series, looks
from kernelfold.analysis.figures.ticks import shown_range
from kernelfold.analysis.groups import partition
from kernelfold.analysis.wording import figures, multiple
from kernelfold.measure.estimates import Estimate, geometric_mean
from kernelfold.text import shorten

#: Positive values that span more than this go on a logarithmic axis.
_LINEAR_SPAN = 30


class BarLabel(NamedTuple):
    benchmark: str
    input: str
    #: The settings and the kernel, where those tell rows apart.
    detail: str = ""

    def parts(self) -> list[str]:
        """A kernel that has its benchmark's name goes without saying."""
        detail = "" if self.detail.lower() == self.benchmark.lower() else self.detail
        return [shorten(part, 80) for part in (self.benchmark, self.input, detail) if part]


GEOMETRIC_MEAN = BarLabel("Geometric mean", "")


@dataclass(frozen=True)
class Bar:
    row: BarLabel
    series: str
    estimate: Estimate | None
    #: Why there is no estimate, or what is amiss with it.
    problem: str = ""
    #: Footnote signs.
    marks: str = ""


class Scale(NamedTuple):
    """The value axis, which is the same on every page."""

    is_log: bool
    #: Bars grow from here.
    origin: float
    #: Intervals are cut short at these.
    lowest: float
    highest: float

    def forward(self, value: float) -> float:
        return math.log(value) if self.is_log else value

    def backward(self, place: float) -> float:
        return math.exp(place) if self.is_log else place

    def clip(self, value: float) -> float:
        return min(max(value, self.lowest), self.highest)

    def end(self, bar: Bar) -> float:
        """Return where the bar's text starts."""
        if bar.estimate is None:
            return self.origin
        return max(self.origin, bar.estimate.value, self.clip(bar.estimate.high or bar.estimate.value))

    def draw_interval(
        self, axes: Axes, estimate: Estimate, place: float, cap: float, is_upright: bool
    ) -> None:
        """An end that is cut short has no cap."""
        if estimate.low and estimate.high and estimate.low < estimate.high:
            ends = [self.clip(estimate.low), self.clip(estimate.high)]
            caps = [index for index, end in enumerate(ends) if end in (estimate.low, estimate.high)]
            line = ([place, place], ends, "k_-") if is_upright else (ends, [place, place], "k|-")
            axes.plot(*line, linewidth=0.6, markersize=cap, markeredgewidth=0.6, markevery=caps)


@dataclass(kw_only=True)
class Bars(Chart):
    bars: list[Bar]
    series: Series
    #: Names the quantity, with its unit unless `words` gives that.
    axis: str
    #: Ratios have a line at 1, and end on their geometric mean.
    ratios: bool = False
    words: Callable[[float], str] = figures

    @cached_property
    def rows(self) -> dict[BarLabel, list[Bar]]:
        """Return every row with a bar of every series."""
        rows = {}
        for row, bars in partition(self.bars, lambda bar: bar.row).items():
            present = {bar.series: bar for bar in bars}
            rows[row] = [present.get(series) or Bar(row, series, None, "not run") for series in self.series]
        if self.ratios and len(rows) > 1:
            rows[GEOMETRIC_MEAN] = [_overall(list(column)) for column in zip(*rows.values(), strict=True)]
        return rows

    @property
    def estimates(self) -> list[Estimate]:
        return [bar.estimate for bars in self.rows.values() for bar in bars if bar.estimate]

    def numbers(self) -> list[PlottedValue]:
        return [
            PlottedValue.of(row.benchmark, row.input, qualified(bar.series, row.detail), bar.estimate)
            for row, bars in self.rows.items()
            for bar in bars
        ]

    def why_empty(self) -> str:
        if self.estimates and all(each.value == self.ratios for each in self.estimates):
            return f"every value is {self.tick(self.ratios)}"
        return super().why_empty()

    def scale(self, *, from_one: bool) -> Scale:
        """Ratios may grow either way from 1 on a logarithmic axis. All else grows from zero, where it can."""
        values = [each.value for each in self.estimates] + [1.0] * (self.ratios or not self.estimates)
        is_log = (self.ratios and from_one) or (min(values) > 0 and max(values) > _LINEAR_SPAN * min(values))
        origin = 0.0 if not is_log else 1.0 if self.ratios else 10 ** math.floor(math.log10(min(values) / 2))
        lowest, highest = shown_range(self.estimates, origin, is_log)
        return Scale(is_log, origin, lowest if self.ratios else min(origin, *values), max(highest, *values))

    def fills(self) -> dict[str, dict[str, Any]]:
        return {name: look.fill(self.layout.is_paper) for name, look in looks(self.series).items()}

    def name_parts(self, row: BarLabel) -> list[str]:
        """An input that all rows share is left to the notes."""
        return (row._replace(input="") if self._only_input else row).parts()

    def reading_notes(self, scale: Scale) -> list[str]:
        notes = [f"Input: {self._only_input}."] if self._only_input else []
        ends = [
            end for each in self.estimates for end in (each.low, each.high) if end and each.low != each.high
        ]
        if ends:
            is_cut = any(scale.clip(end) != end for end in ends)
            notes.append(f"Error bars are 95% intervals{', and go on where they have no cap' * is_cut}.")
        return notes + ["The axis is logarithmic."] * scale.is_log

    def value(self, estimate: Estimate) -> str:
        return f"{multiple(estimate.value)}×" if self.ratios else self.words(estimate.value)

    def tick(self, value: float) -> str:
        if self.ratios:
            return f"{value:g}×"
        number, _, unit = self.words(value).partition(" ")
        plain = "." in number and "e" not in number
        return f"{number.rstrip('0').rstrip('.') if plain else number} {unit}".strip()

    @cached_property
    def _only_input(self) -> str:
        inputs = {bar.row.input for bar in self.bars}
        return inputs.pop() if len(inputs) == 1 else ""


def _overall(bars: list[Bar]) -> Bar:
    known = [bar.estimate for bar in bars if bar.estimate]
    if not known:
        return Bar(GEOMETRIC_MEAN, bars[0].series, None)
    share = f"{len(known)} of {len(bars)}" if len(known) < len(bars) else ""
    marks = "".join(dict.fromkeys("".join(bar.marks for bar in bars if bar.estimate)))
    return Bar(GEOMETRIC_MEAN, bars[0].series, geometric_mean(known), share, marks)
