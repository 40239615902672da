"""Figures of the samples of chosen variants, a panel for each workload of a sub-benchmark."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from kernelfold.analysis.density import BINS, estimate_density, quantiles
from kernelfold.analysis.figures.style import GREY, PALETTE
from kernelfold.tuning.ranking.cases import TuningCase, pooled
from kernelfold.tuning.ranking.space_plots import set_title
from kernelfold.tuning.workloads import BASE, IMPORTANCE, Workload, point_name

Pen = dict[str, Any]

#: The palette's yellow is too pale for a line.
_COLOURS = PALETTE[:-1]
_STYLES: list[Pen] = [{"color": colour, "linestyle": line} for line in ("-", "--") for colour in _COLOURS]
_BASE_STYLE: Pen = {"color": GREY, "linestyle": "-"}
_MOST_COLUMNS = 6

#: More curves than this, base apart, cannot be told from each other.
MOST_VARIANTS = len(_STYLES)
PROBABILITIES = np.arange(1, BINS) / BINS


def quantile_ratios(case: TuningCase, variant: str, workload: Workload) -> np.ndarray:
    """Return base's time over the variant's, at each of PROBABILITIES."""
    base, own = case.baseline(variant, workload), case.measured[variant][workload]
    return quantiles(pooled(base), PROBABILITIES) / quantiles(pooled(own), PROBABILITIES)


def density_plot(case: TuningCase, subbench: str, variants: Sequence[str]) -> Figure:
    styles = {BASE: _BASE_STYLE, **dict(zip(variants, _STYLES, strict=False))}
    figure = _figure(styles)
    for workload, axes in _panels(figure, case, subbench):
        times = {
            name: pooled(case.measured[name][workload]) for name in styles if workload in case.measured[name]
        }
        typical = np.median(times[BASE])
        units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
        scale, unit = next((unit for unit in units if typical >= unit[0]), units[-1])
        bulk = []
        for name, samples in times.items():
            density, colour = estimate_density(samples), styles[name]["color"]
            edges, heights = density.edges / scale, density.heights * scale
            axes.stairs(heights, edges, fill=True, color=colour, alpha=0.2)
            axes.stairs(heights, edges, linewidth=1, **styles[name])
            tops = [density.height_at(quartile) * scale for quartile in density.quartiles]
            axes.vlines(density.quartiles / scale, 0, tops, color=colour, linewidth=0.8)
            modes = density.modes()
            axes.plot(
                [m.location / scale for m in modes], [m.height * scale for m in modes], "o", color=colour
            )
            bulk += [edges[0], np.quantile(samples, 0.85, method="lower") / scale, modes[-1].location / scale]
        # One slow outlier would squeeze everything else into a line.
        low, high = min(bulk), max(bulk)
        limit = high + (high - low) / 2
        beyond = sum(int((samples / scale > limit).sum()) for samples in times.values())
        if beyond:
            axes.set_xlim(low - 0.05 * (limit - low), limit)
        axes.set(xlabel=f"time ({unit})" + (f"; {beyond} slower not shown" if beyond else ""), yticks=[])
        axes.ticklabel_format(axis="x", useOffset=False)
    set_title(figure, case.title, f"{subbench}: lines mark the quartiles, dots the modes")
    figure.supylabel("density")
    return figure


def ratio_plot(case: TuningCase, subbench: str, variants: Sequence[str]) -> Figure:
    styles = dict(zip(variants, _STYLES, strict=False))
    figure = _figure(styles)
    for workload, axes in _panels(figure, case, subbench):
        axes.axhline(1, linewidth=0.8, **_BASE_STYLE)
        for name, style in styles.items():
            if workload in case.measured[name]:
                axes.plot(PROBABILITIES, quantile_ratios(case, name, workload), **style)
        axes.set(xlabel="quantile", xlim=(0, 1))
        axes.ticklabel_format(axis="y", useOffset=False)
    set_title(figure, case.title, f"{subbench}: above 1, the variant is faster than base")
    figure.supylabel("base time / variant time")
    return figure


def _figure(styles: dict[str, Pen]) -> Figure:
    figure = plt.figure(layout="constrained")
    handles = [Line2D([], [], color=pen["color"], linestyle=pen["linestyle"]) for pen in styles.values()]
    figure.legend(handles, list(styles), loc="outside right center", frameon=False)
    return figure


def _panels(figure: Figure, case: TuningCase, subbench: str) -> Iterator[tuple[Workload, Axes]]:
    """Yield a row for each value of one axis, an `{io}` one if there is any, and a column for the others'."""
    workloads = [workload for workload in case.workloads if workload.subbench == subbench]
    names = sorted(
        {axis for workload in workloads for axis, _ in workload.axes}, key=lambda a: (IMPORTANCE not in a, a)
    )
    down = names[0] if names else ""
    keys = [
        (dict(workload.axes).get(down), tuple(p for p in workload.axes if p[0] != down))
        for workload in workloads
    ]
    rows, columns = (list(dict.fromkeys(part)) for part in zip(*keys, strict=True))
    places = [(rows.index(row), columns.index(column)) for row, column in keys]
    if len(columns) == 1 or len(columns) > _MOST_COLUMNS or len(rows) * len(columns) > 2 * len(workloads):
        width = min(_MOST_COLUMNS, int(np.ceil(np.sqrt(len(workloads)))))
        places = list(
            itertools.islice(itertools.product(range(len(workloads)), range(width)), len(workloads))
        )
    height, width = (1 + max(part) for part in zip(*places, strict=True))
    figure.set_size_inches(max(6, 3.4 * width) + 2.5, max(3.5, 2.4 * height) + 0.8)
    grid = figure.add_gridspec(height, width)
    for workload, place in zip(workloads, places, strict=True):
        axes = figure.add_subplot(grid[place])
        axes.set_title(textwrap.fill(point_name(workload.axes), 44))
        yield workload, axes
