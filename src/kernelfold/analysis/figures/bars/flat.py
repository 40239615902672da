"""Bars that lie flat, so that names and values stay readable however many benchmarks there are."""

import math
from collections.abc import Iterator

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from kernelfold.analysis.figures.bars.model import GEOMETRIC_MEAN, Bar, BarLabel, Bars, Scale
from kernelfold.analysis.figures.page import MARGIN, Page
from kernelfold.analysis.figures.style import ColumnFigure
from kernelfold.analysis.figures.ticks import label_ticks, round_ticks
from kernelfold.analysis.typesetting.layout import TALLEST
from kernelfold.analysis.typesetting.typography import LEADING, text_width, wrap

#: In points.
_BAR = 7.5
_GAP = 4.0
_TICKS = 15.0
#: Names take at most this share of the width.
_NAMES = 0.37


def pages(chart: Bars) -> Iterator[ColumnFigure]:
    rows, scale, fills = chart.rows, chart.scale(from_one=True), chart.fills()
    labels = {row: wrap(", ".join(chart.name_parts(row)), _NAMES * chart.layout.width) for row in rows}
    left = MARGIN + 4 + max(text_width(line) for lines in labels.values() for line in lines)
    if GEOMETRIC_MEAN in rows:
        left += 8  # It is in bold.
    width = chart.layout.width - left - MARGIN
    heights = {row: max(len(chart.series) * _BAR, len(labels[row]) * LEADING) + _GAP for row in rows}
    legend: dict[str, Artist] = {series: Patch(**fill) for series, fill in fills.items()}
    notes = [" ".join(chart.reading_notes(scale))]
    axis = wrap(chart.axis, chart.layout.width - 2 * MARGIN)
    below = _TICKS + len(axis) * LEADING

    for part in _paginate(heights, Page(chart, legend, TALLEST + below, notes).body - below):
        height = sum(heights[row] for row in part)
        page = Page(chart, legend, height + below, notes)
        axes = page.axes(left, 0, width, page.body - below)
        _value_axis(axes, chart, scale, width)
        axes.set_ylim(height, 0)
        axes.set_xlabel("\n".join(axis), labelpad=2, loc="right")
        top, centres = 0.0, []
        for row in part:
            centres.append(top + heights[row] / 2)
            for index, bar in enumerate(rows[row]):
                y = centres[-1] + (index - (len(chart.series) - 1) / 2) * _BAR
                _draw(axes, chart, bar, y, scale, fills[bar.series])
            top += heights[row]
        axes.set_yticks(centres, ["\n".join(labels[row]) for row in part], linespacing=1.0)
        axes.tick_params(axis="y", length=0)
        if part[-1] == GEOMETRIC_MEAN:
            axes.axhline(top - heights[part[-1]], color="black", linewidth=0.4)
            axes.get_yticklabels()[-1].set_fontweight("bold")
        yield page.figure


def _text(chart: Bars, bar: Bar) -> str:
    if bar.estimate is None:
        return bar.problem or "no value"
    return chart.value(bar.estimate) + bar.marks + (bar.problem and f" ({bar.problem})")


def _draw(axes: Axes, chart: Bars, bar: Bar, y: float, scale: Scale, fill: dict) -> None:
    estimate = bar.estimate
    if estimate:
        axes.barh(y, estimate.value - scale.origin, _BAR - 0.8, scale.origin, **fill)
        scale.draw_interval(axes, estimate, y, cap=3, is_upright=False)
    else:
        axes.plot(scale.origin, y, "x", color=fill["facecolor"], markersize=3.5, zorder=3, clip_on=False)
    axes.annotate(
        _text(chart, bar),
        (scale.end(bar), y),
        xytext=(2 if estimate else 4, -0.4),
        textcoords="offset points",
        va="center",
        style="normal" if estimate else "italic",
        annotation_clip=False,
    )


def _value_axis(axes: Axes, chart: Bars, scale: Scale, width: float) -> None:
    """Make it long enough for each bar's text."""
    left = min(scale.lowest, 0.95) / 1.03 if chart.ratios else scale.lowest
    spans = [
        (scale.forward(scale.end(bar)) - scale.forward(left))
        / max(0.2, 1 - (text_width(_text(chart, bar)) + 5) / width)
        for bars in chart.rows.values()
        for bar in bars
    ]
    right = scale.backward(scale.forward(left) + (max(*spans, 0.15 * scale.is_log) or 1.0))
    axes.set(xscale="log" if scale.is_log else "linear", xlim=(left, right))
    ticks = round_ticks(left, right, scale.is_log, width, lambda tick: text_width(chart.tick(tick)))
    label_ticks(axes.xaxis, ticks, chart.tick)
    axes.grid(axis="x")
    if chart.ratios:
        axes.axvline(1.0, color="black", linewidth=0.7)
        axes.spines["left"].set_visible(False)


def _paginate(heights: dict[BarLabel, float], room: float) -> list[list[BarLabel]]:
    """Return the fewest pages of about equal height."""
    total = sum(heights.values())
    for count in range(math.ceil(total / room), len(heights)):
        pages: dict[int, list[BarLabel]] = {}
        top = 0.0
        for row, height in heights.items():
            pages.setdefault(int((top + height / 2) * count // total), []).append(row)
            top += height
        if all(sum(heights[row] for row in rows) <= room for rows in pages.values()):
            return list(pages.values())
    return [[row] for row in heights]
