"""Figures of where in the parameter space the good variants lie."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from kernelfold.analysis.typesetting import latex
from kernelfold.analysis.typesetting.layout import TALLEST, TWO_COLUMNS, WIDE_FIGURE, Layout
from kernelfold.text import printable
from kernelfold.tuning.ranking.scores import Score
from kernelfold.tuning.workloads import value_order, variant_values

_COLOURS = "viridis"
_SCORE = "score (weighted speedup over base)"
_MOST_TICKS = 12


@dataclass(frozen=True)
class _Column:
    """A parameter, with its values evenly spaced, or the score: each variant's place, from 0 to 1."""

    label: str
    places: np.ndarray
    ticks: dict[float, str]


def plottable(scores: Sequence[Score]) -> list[Score]:
    """Return the variants whose names give their parameters, worst first so that the best lie on top."""
    return [score for score in reversed(scores) if variant_values(score.variant)]


def coverage_plot(title: str, scores: Sequence[Score]) -> Figure:
    """Draw parallel coordinates: a line for each variant, through its parameters to its score."""
    columns = _columns(scores)
    figure, axes = plt.subplots(figsize=(max(8, 2 + 1.8 * len(columns)), 5.5), layout="constrained")
    paths = np.stack([np.column_stack([np.full(len(scores), x), c.places]) for x, c in enumerate(columns)], 1)
    opacity = np.linspace(max(0.1, min(1, 30 / len(scores))), 1, len(scores))
    lines = LineCollection(list(paths), cmap=_COLOURS, linewidths=1.3)
    lines.set_array([score.score for score in scores])
    lines.set_alpha(opacity.tolist())
    axes.add_collection(lines)
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    for x, column in enumerate(columns):
        axes.axvline(x, color="black", linewidth=0.8)
        side, offset = ("left", 5) if x else ("right", -5)
        for place, text in column.ticks.items():
            where: dict[str, Any] = {
                "xytext": (offset, 0),
                "textcoords": "offset points",
                "ha": side,
                "va": "center",
            }
            axes.annotate(text, (x, place), bbox=backing, **where)
    axes.set(xlim=(-0.25, len(columns) - 0.75), ylim=(-0.04, 1.04), yticks=[])
    axes.set_xticks(range(len(columns)), [column.label for column in columns])
    axes.spines[:].set_visible(False)
    figure.colorbar(plt.cm.ScalarMappable(lines.norm, _COLOURS), ax=axes, label=_SCORE)
    set_title(figure, title, f"{len(scores)} variants; the best is {scores[-1].variant}")
    return figure


def pair_plot(title: str, scores: Sequence[Score]) -> Figure:
    """Draw each parameter against each other one and the score. Where variants coincide, the best shows."""
    columns = _columns(scores)
    size = len(columns) - 1
    inches = max(5.5, 2.8 * size)
    figure, grid = plt.subplots(
        size, size, figsize=(inches + 1.5, inches), squeeze=False, layout="constrained"
    )
    for (row, place), axes in np.ndenumerate(grid):
        if place > row:
            axes.set_visible(False)
            continue
        across, up = columns[place], columns[row + 1]
        dots = axes.scatter(
            across.places, up.places, c=[score.score for score in scores], cmap=_COLOURS, s=22
        )
        axes.set(xlim=(-0.06, 1.06), ylim=(-0.06, 1.06))
        _label(axes.xaxis, across, row == size - 1)
        _label(axes.yaxis, up, place == 0)
        axes.tick_params(axis="x", rotation=90 if len(across.ticks) > 6 else 0)
    figure.colorbar(dots, ax=grid, label=_SCORE, aspect=35)
    set_title(figure, title)
    return figure


def set_title(figure: Figure, *lines: str) -> None:
    """Matplotlib's own wrapping would read dollar signs as mathematics."""
    width = int(10 * figure.get_figwidth())
    figure.suptitle("\n".join(textwrap.fill(printable(line), width) for line in lines))
    figure.set_label("\n".join(map(printable, lines)))


def lay_out(figure: Figure, layout: Layout) -> str:
    """Give a finished figure its size, and return its caption if it is for a paper."""
    width, height = figure.get_size_inches() * 72
    if layout.size:
        width, height = layout.size
    elif layout.is_paper:
        width, height = TWO_COLUMNS, min(TALLEST, height * TWO_COLUMNS / width)
    figure.set_size_inches(width / 72, height / 72)
    if not layout.is_paper:
        return ""
    figure.suptitle("").set_in_layout(False)
    hints = [] if layout.size else [WIDE_FIGURE]
    return latex.caption([*str(figure.get_label()).splitlines(), *hints])


def _label(axis: Axis, column: _Column, outermost: bool) -> None:
    axis.set_ticks(list(column.ticks), list(column.ticks.values()) if outermost else [])
    axis.set_label_text(column.label if outermost else "")


def _columns(scores: Sequence[Score]) -> list[_Column]:
    parameters = [variant_values(score.variant) for score in scores]
    columns = []
    for label in dict.fromkeys(label for named in parameters for label in named):
        texts = [named.get(label, "none") for named in parameters]
        values = sorted(set(texts), key=value_order)
        place = {value: at / (len(values) - 1) if len(values) > 1 else 0.5 for at, value in enumerate(values)}
        ticks = {place[value]: value for value in values[:: -(-len(values) // _MOST_TICKS)]}
        columns.append(_Column(label, np.array([place[text] for text in texts]), ticks))
    numbers = np.array([score.score for score in scores])
    low, span = numbers.min(), np.ptp(numbers)
    if not span:
        return [*columns, _Column("score", np.full(len(scores), 0.5), {0.5: f"{low:.3f}"})]
    ticks = {float(at): f"{low + at * span:.3f}" for at in np.linspace(0, 1, 5)}
    return [*columns, _Column("score", (numbers - low) / span, ticks)]
