"""Groups of upright bars, for a paper. What does not fit beside a bar goes into the caption."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from kernelfold.analysis.figures.bars.model import GEOMETRIC_MEAN, Bar, BarLabel, Bars, Scale
from kernelfold.analysis.figures.page import MARGIN, Page
from kernelfold.analysis.figures.style import ColumnFigure
from kernelfold.analysis.figures.ticks import label_ticks, round_ticks
from kernelfold.analysis.groups import partition
from kernelfold.analysis.typesetting.layout import TWO_COLUMNS, WIDE_FIGURE
from kernelfold.analysis.typesetting.typography import FONT, LEADING, text_width, wrap

#: In points.
_PLOT = 100.0
_NARROWEST_BAR, _WIDEST_BAR = 4.0, 22.0
_LONGEST_SLANTED = 80.0
#: Room for the value axis, with its usual labels.
_LEFT = 55.0
#: A group's bars take this share of its width.
_FILLED = 0.84
_SLANT = math.sqrt(0.5)
_TROUBLE = "!"
_OUTLINE: dict[str, Any] = {"fill": False, "edgecolor": "black", "linewidth": 0.4}
#: It keeps the lines behind a value out of its digits.
_BACKING = {"facecolor": "white", "linewidth": 0, "pad": 0}


class _Label(NamedTuple):
    """Text under the axis. It is centred on `place`, which counts groups."""

    lines: list[str]
    place: float
    angle: int = 0
    #: Points from the axis.
    below: float = 0.0

    @property
    def length(self) -> float:
        return max(map(text_width, self.lines))

    @property
    def depth(self) -> float:
        radians = math.radians(self.angle)
        return self.below + self.length * math.sin(radians) + len(self.lines) * LEADING * math.cos(radians)


def pages(chart: Bars) -> Iterator[ColumnFigure]:
    """Take one column if the bars fit, and otherwise two; after that, further pages."""
    scale, rows = chart.scale(from_one=False), list(chart.rows)
    widths = [chart.layout.width] if chart.layout.size else [chart.layout.width, TWO_COLUMNS]
    width = next((width for width in widths if _has_room(chart, rows, width)), widths[-1])
    for each in dict.fromkeys(math.ceil(len(rows) / count) for count in range(1, len(rows) + 1)):
        parts = [rows[start : start + each] for start in range(0, len(rows), each)]
        if all(_has_room(chart, part, width) for part in parts):
            return (_page(chart, scale, part, width) for part in parts)
    raise chart.layout.too_small()


def _has_room(chart: Bars, rows: list[BarLabel], width: float) -> bool:
    pitch = (width - _LEFT) / len(rows)
    return pitch * _FILLED >= len(chart.series) * _NARROWEST_BAR and all(
        len(label.lines) * LEADING <= pitch * math.sin(math.radians(label.angle))
        for label in _names(chart, rows, pitch)
        if label.angle
    )


def _page(chart: Bars, scale: Scale, rows: list[BarLabel], width: float) -> ColumnFigure:
    fills = chart.fills()
    legend: dict[str, Any] = {name: (Patch(**fill), Patch(**_OUTLINE)) for name, fill in fills.items()}
    bars = [bar for row in rows for bar in chart.rows[row]]
    notes = chart.reading_notes(scale) + _troubles(chart, bars)
    if width > chart.layout.width:
        notes.append(WIDE_FIGURE)

    # The labels on each side decide the other's room, so the left margin allows for the widest tick.
    guess = round_ticks(*_limits(chart, scale, [], _PLOT), scale.is_log, _PLOT, lambda tick: LEADING)
    axis = wrap(chart.axis, Page(chart, legend, _PLOT + 2 * LEADING, width=width).body - 2)
    left = (
        MARGIN
        + len(axis) * LEADING
        + 9
        + max(text_width(chart.tick(tick)) for tick in [*guess, scale.origin])
    )
    labels = _names(chart, rows, (width - max(left + MARGIN, _LEFT)) / len(rows))
    for label in labels:
        if label.angle == 45:
            share = (label.place + 0.5) / len(rows)
            reach = (label.length + len(label.lines) * LEADING / 2) * _SLANT + MARGIN
            left = max(left, (reach - share * (width - MARGIN)) / (1 - share))
    depth = max(label.depth for label in labels) + 3
    page = Page(chart, legend, _PLOT + depth, notes, width)
    height, pitch = page.body - depth - 2, (width - left - MARGIN) / len(rows)
    if height < 4 * LEADING:
        raise chart.layout.too_small()

    axes = page.axes(left, 2, pitch * len(rows), height)
    thickness = min(_WIDEST_BAR, _FILLED * pitch / len(chart.series))
    texts, angle = _texts(chart, bars, thickness, height)
    extents = [text_width(text) if angle else FONT * bool(text) for text in texts]
    low, high = _limits(chart, scale, list(zip(bars, extents, strict=True)), height)
    axes.set(
        yscale="log" if scale.is_log else "linear", ylim=(low, high), xlim=(-0.5, len(rows) - 0.5), xticks=[]
    )
    label_ticks(axes.yaxis, round_ticks(low, high, scale.is_log, height, lambda tick: LEADING), chart.tick)
    axes.grid(axis="y")
    middle = 1 - max(height, max(map(text_width, axis))) / 2 / height
    axes.set_ylabel("\n".join(axis), labelpad=2, y=middle)
    if chart.ratios:
        axes.axhline(1.0, color="black", linewidth=0.6, linestyle=(0, (3, 2)), zorder=0.9)
    if rows[-1] == GEOMETRIC_MEAN and len(rows) > 1:
        axes.axvline(len(rows) - 1.5, color="#777777", linewidth=0.4)

    for index, (bar, text) in enumerate(zip(bars, texts, strict=True)):
        group, place = divmod(index, len(chart.series))
        x = group + (place - (len(chart.series) - 1) / 2) * thickness / pitch
        if bar.estimate:
            for look in (fills[bar.series], _OUTLINE):
                axes.bar(x, bar.estimate.value - scale.origin, thickness / pitch, scale.origin, **look)
            scale.draw_interval(axes, bar.estimate, x, cap=min(3, thickness / 2), is_upright=True)
        else:
            axes.plot(x, scale.origin, "kx", markersize=3, markeredgewidth=0.6, clip_on=False)
        if text:
            _write(
                axes, text, (x, scale.end(bar)), 1.5, rotation=angle, ha="center", va="bottom", bbox=_BACKING
            )
    for label in labels:
        how = (
            {"ha": "right", "rotation_mode": "anchor", "va": "center"}
            if label.angle
            else {"ha": "center", "va": "top"}
        )
        drop = 3 + label.below + (len(label.lines) * LEADING / 2 * _SLANT if label.angle == 45 else 0)
        _write(axes, "\n".join(label.lines), (label.place, low), -drop, rotation=label.angle, **how)
    return page.figure


def _write(axes: Axes, text: str, at: tuple[float, float], rise: float, **how: Any) -> None:
    axes.annotate(
        text, at, xytext=(0, rise), textcoords="offset points", annotation_clip=False, linespacing=1.0, **how
    )


def _limits(
    chart: Bars, scale: Scale, extents: list[tuple[Bar, float]], height: float
) -> tuple[float, float]:
    """Return a range that has room above each bar for a text of its extent."""
    low = scale.lowest / 1.1 if scale.is_log and chart.ratios else scale.lowest
    ends = [(scale.highest, 0.0), *((scale.end(bar), extent) for bar, extent in extents)]
    span = max(
        (scale.forward(end) - scale.forward(low)) / (1 - (extent + 3) / height) for end, extent in ends
    )
    return low, scale.backward(scale.forward(low) + (span or 1.0))


def _texts(chart: Bars, bars: list[Bar], thickness: float, height: float) -> tuple[list[str], int]:
    """Return what stands on each bar, and at what angle: its value if there is room, and its signs."""
    signs = [bar.marks + _TROUBLE * bool(bar.problem) if bar.estimate else "" for bar in bars]
    values = [
        chart.value(bar.estimate).removesuffix("×") + sign if bar.estimate else ""
        for bar, sign in zip(bars, signs, strict=True)
    ]
    longest = max(map(text_width, values))
    if longest < thickness - 1:
        return values, 0
    if thickness >= FONT - 0.5 and longest < 0.45 * height:
        return values, 90
    return signs, 90 * (max(map(len, signs)) > 1)


def _troubles(chart: Bars, bars: list[Bar]) -> list[str]:
    notes = []
    troubled = [bar for bar in bars if bar.problem or not bar.estimate]
    for (has_value, problem), same in partition(
        troubled, lambda bar: (bool(bar.estimate), bar.problem)
    ).items():
        places = "; ".join(
            f"{series} for {', '.join(' '.join(chart.name_parts(bar.row)) for bar in own)}"
            for series, own in partition(same, lambda bar: bar.series).items()
        )
        if same[0].row == GEOMETRIC_MEAN and has_value:
            problem = f"{problem} cases"
        notes.append(
            f"{'Marked ' + _TROUBLE if has_value else 'A cross'} ({problem or 'no value'}): {places}."
        )
    return notes


def _slanted(chart: Bars, row: BarLabel) -> list[str]:
    return wrap(" ".join(chart.name_parts(row)), _LONGEST_SLANTED)


def _names(chart: Bars, rows: list[BarLabel], pitch: float) -> list[_Label]:
    """Write each benchmark once, under the inputs of its groups. Where it has no room, slant whole names."""
    details = {
        name: {row.detail for row in same}
        for name, same in partition(chart.rows, lambda row: row.benchmark).items()
    }
    # A kernel or setting that all of a benchmark's groups share goes with its name.
    shared = {name: next(iter(own)) for name, own in details.items() if len(own) == 1}
    rests = [
        " ".join(chart.name_parts(row._replace(detail="") if row.benchmark in shared else row)[1:])
        for row in rows
    ]
    if all(_fits(rest, pitch) for rest in rests):
        inner = [_Label(wrap(rest, pitch - 2), at) for at, rest in enumerate(rests) if rest]
    else:
        inner = [_Label(wrap(rest, _LONGEST_SLANTED), at, 90) for at, rest in enumerate(rests) if rest]
    below = max((label.depth + 1 for label in inner), default=0)
    outer = []
    for _, same in itertools.groupby(range(len(rows)), lambda at: rows[at].benchmark):
        first, *others = same
        benchmark, room = rows[first].benchmark, pitch * (1 + len(others))
        name = ", ".join(chart.name_parts(BarLabel(benchmark, "", shared.get(benchmark, ""))))
        if rows[first] == GEOMETRIC_MEAN and not _fits(name, room):
            name = "Geo. mean"
        if _fits(name, room):
            outer.append(_Label(wrap(name, room - 2), first + len(others) / 2, 0, below * bool(rests[first])))
        elif rows[first] == GEOMETRIC_MEAN and inner:
            outer.append(_Label([name], first, 90))
        else:
            return [_Label(_slanted(chart, row), at, 45) for at, row in enumerate(rows)]
    return inner + outer


def _fits(text: str, room: float) -> bool:
    """Whether it can be written level in a few lines, broken only at spaces, hyphens and underscores."""
    pieces = text.replace("-", "- ").replace("_", "_ ").split()
    return all(text_width(piece) <= room - 2 for piece in pieces) and len(wrap(text, room - 2)) <= 4
