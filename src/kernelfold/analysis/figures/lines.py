"""Speedup against a numeric setting or the size of the input, with its band."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kernelfold.analysis.axes import INPUT, Axis, axes_of
from kernelfold.analysis.figures.chart import Chart, PlottedValue, qualified
from kernelfold.analysis.figures.looks import looks
from kernelfold.analysis.figures.page import Page
from kernelfold.analysis.figures.speedups import AXIS_LABELS, headline
from kernelfold.analysis.figures.style import ColumnFigure
from kernelfold.analysis.figures.ticks import label_ticks, round_ticks, shown_range
from kernelfold.analysis.folder import Results
from kernelfold.analysis.groups import Pair, once_for_each_code, partition
from kernelfold.analysis.typesetting.typography import LEADING, text_width, wrap
from kernelfold.analysis.wording import Names, listed, mixed_sweeps
from kernelfold.errors import UsageError
from kernelfold.files import safe_name
from kernelfold.measure.estimates import Estimate
from kernelfold.results.model import Metric

_PLOT = 110.0
#: Positive values that span more than this go on a logarithmic axis.
_LINEAR_SPAN = 8


class Point(NamedTuple):
    x: float
    pair: Pair
    estimate: Estimate | None


@dataclass(kw_only=True)
class LineChart(Chart):
    axis: Axis
    #: Labels the other axis.
    quantity: str
    lines: dict[str, list[Point]]

    def numbers(self) -> list[PlottedValue]:
        return [
            PlottedValue.of(
                pair.case.benchmark, pair.case.input, qualified(name, f"{self.axis.name}={x:.15g}"), estimate
            )
            for name, points in self.lines.items()
            for x, pair, estimate in points
        ]

    def pages(self) -> Iterator[ColumnFigure]:
        series = {name: points[0].pair.variant for name, points in self.lines.items()}
        pens: dict[str, dict] = {
            name: {
                "color": look.colour,
                "marker": look.marker,
                "linestyle": look.dashes,
                "markersize": 3,
                "linewidth": 1,
            }
            for name, look in looks(series).items()
        }
        legend: dict[str, Artist] = {name: Line2D([], [], **pen) for name, pen in pens.items()}
        every = [point for points in self.lines.values() for point in points]
        estimates = [point.estimate for point in every if point.estimate]
        low, high = shown_range(estimates, 1.0, is_log=False)
        is_cut = any(not low <= end <= high for each in estimates for end in (each.low, each.high) if end)
        page = Page(
            self, legend, _PLOT + 26, [f"Bands are 95% intervals{', and some go on past the edge' * is_cut}."]
        )
        height, margin = page.body - 26, 0.05 * (high - low) or 0.05
        low, high = low - margin, high + margin
        quantity = wrap(self.quantity, height)
        ticks = round_ticks(low, high, False, height, lambda tick: LEADING)
        left = len(quantity) * LEADING + 10 + max((text_width(_times(tick)) for tick in ticks), default=0)
        axes = page.axes(left, 2, page.width - left - 14, height)
        for name, points in self.lines.items():
            _draw(axes, points, pens[name])
        axes.axhline(1.0, color="black", linewidth=0.7)
        axes.set_ylim(low, high)
        label_ticks(axes.yaxis, ticks, _times)
        axes.set_ylabel("\n".join(quantity), labelpad=2)
        axes.set_xlabel(self.axis.label, labelpad=2)
        _scale_x(axes, sorted({point.x for point in every}), page.width - left - 14)
        axes.grid()
        yield page.figure


def _times(value: float) -> str:
    return f"{value:.4g}×"


def _draw(axes: Axes, points: list[Point], pen: dict) -> None:
    """A point with no speedup leaves a gap."""
    xs = [point.x for point in points]
    values, lows, highs = (
        [(point.estimate and getattr(point.estimate, end)) or math.nan for point in points]
        for end in ("value", "low", "high")
    )
    axes.plot(xs, values, **pen)
    axes.fill_between(xs, lows, highs, color=pen["color"], alpha=0.2, linewidth=0)
    axes.vlines(xs, lows, highs, color=pen["color"], linewidth=0.4)


def _scale_x(axes: Axes, xs: list[float], width: float) -> None:
    is_logarithmic = xs[0] > 0 and xs[-1] > _LINEAR_SPAN * xs[0]
    axes.set_xscale("log" if is_logarithmic else "linear")
    place = math.log if is_logarithmic else float
    ticks = xs[:1]
    for x in xs[1:]:
        gap = (place(x) - place(ticks[-1])) / (place(xs[-1]) - place(xs[0])) * 0.9 * width
        if gap > (text_width(f"{x:.8g}") + text_width(f"{ticks[-1]:.8g}")) / 2 + 5:
            ticks.append(x)
    label_ticks(axes.xaxis, ticks, lambda value: f"{value:.8g}")


def speedup_lines(
    results: Results, x: str | None = None, end_to_end: bool = False, source: str | None = None
) -> Iterator[LineChart]:
    """Yield a chart for each benchmark and each of its axes, or for the axis that `x` names."""
    metric: Metric = "exe_time" if end_to_end else "kernel_time"
    kernels = once_for_each_code([contrast.kernels for contrast in results.contrasts(source)])
    pairs = headline(results.pairs("direct") if end_to_end else kernels)
    benchmarks = partition(pairs, lambda pair: pair.case.benchmark).values()
    found = [
        (axis, same) for same in benchmarks if any(p.speedup(metric) for p in same) for axis in axes_of(same)
    ]
    if not found:
        raise results.missing("benchmark that ran with several sizes or numeric settings", "-i small default")
    if x and all(axis.name != x for axis, _ in found):
        choices = ", ".join(dict.fromkeys(axis.name for axis, _ in found))
        raise UsageError(
            f"--x-axis: no benchmark in {results.folder} was swept along {x!r}; choose from {choices}"
        )
    for axis, same in found:
        if x in (None, axis.name):
            yield _chart(axis, [pair for pair in same if pair.case in axis.values], metric)


def _chart(axis: Axis, pairs: list[Pair], metric: Metric) -> LineChart:
    names = Names((axis.rest(pair.case), pair.variant) for pair in pairs)
    has_several_inputs = len({axis.rest(pair.case).input for pair in pairs}) > 1
    lines: dict[str, list[Point]] = {}
    for pair in sorted(pairs, key=lambda pair: (pair.variant.order(), axis.values[pair.case])):
        rest = axis.rest(pair.case)
        name = qualified(
            names.variant(pair.variant), names.input(rest) if has_several_inputs else names.settings(rest)
        )
        lines.setdefault(name, []).append(Point(axis.values[pair.case], pair, pair.speedup(metric)))

    notes = mixed_sweeps(pair.group for pair in pairs)
    if any(pair.baseline and not pair.interleaved for pair in pairs):
        notes.append("Some points have their AOT baseline from another sweep.")
    gaps = [point for points in lines.values() for point in points if point.estimate is None]
    if gaps:
        places = [f"{x:.8g} ({pair.problem or 'not timed'})" for x, pair, _ in gaps]
        notes.append(f"No speedup at {listed(places)}.")
    benchmark, is_whole = pairs[0].case.benchmark, metric == "exe_time"
    subject = "end2end" if is_whole else "kernel"
    along = "its input" if axis.name == INPUT else axis.name
    return LineChart(
        name=f"line-{subject}-speedup-{safe_name(benchmark)}-{safe_name(axis.name)}",
        title=f"{benchmark}: {'end-to-end' if is_whole else 'kernel'} speedup against {along}",
        axis=axis,
        quantity=AXIS_LABELS[metric],
        lines=lines,
        notes=notes,
    )
