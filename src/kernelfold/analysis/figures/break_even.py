"""Total time against launches: where each mode's line crosses AOT's, compiling has paid for itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kernelfold.analysis.figures.chart import Chart, PlottedValue, qualified
from kernelfold.analysis.figures.looks import BASELINE, looks
from kernelfold.analysis.figures.page import Page
from kernelfold.analysis.figures.speedups import headline
from kernelfold.analysis.figures.style import ColumnFigure
from kernelfold.analysis.figures.ticks import label_ticks
from kernelfold.analysis.folder import Results
from kernelfold.analysis.groups import Pair, partition
from kernelfold.analysis.payback import Payback, payback, per_launch
from kernelfold.analysis.typesetting.layout import TALLEST, TWO_COLUMNS, WIDE_FIGURE
from kernelfold.analysis.typesetting.typography import LEADING, wrap
from kernelfold.analysis.wording import (
    NOT_INTERLEAVED,
    NOT_INTERLEAVED_NOTE,
    Names,
    duration,
    interleaving_mark,
    mixed_sweeps,
)
from kernelfold.measure.estimates import Estimate
from kernelfold.results.model import Case
from kernelfold.text import shorten

#: In points. The first two are the least that a panel's axes get.
_PANEL_WIDTH, _PLOT = 110.0, 50.0
_LEFT, _BELOW = 44.0, 15.0


class CostLine(NamedTuple):
    series: str
    pair: Pair
    payback: Payback | None

    @property
    def outcome(self) -> str:
        if self.payback is None:
            return self.pair.problem or "unknown"
        if self.payback.soonest is None:
            words = "one run only"
        elif self.payback.latest == math.inf:
            words = "never" if self.payback.soonest == math.inf else "inconclusive"
        else:
            words = f"{self.payback.launches:,.0f}"
        return words + interleaving_mark(self.pair)


@dataclass(kw_only=True)
class BreakEven(Chart):
    cases: dict[Case, list[CostLine]]
    names: Names

    def numbers(self) -> list[PlottedValue]:
        numbers = []
        for case, lines in self.cases.items():
            rows: list[tuple[str, tuple]] = [
                ("AOT: seconds per launch", _three(estimate)) for estimate in _baselines(lines)
            ]
            for series, _, cost in lines:
                rows += [
                    (f"{series}: seconds compiling", _three(cost.compiling if cost else None)),
                    (f"{series}: seconds per launch", _three(cost.per_launch if cost else None)),
                    (
                        f"{series}: launches to break even",
                        (cost.launches, cost.soonest, cost.latest) if cost else (None,),
                    ),
                ]
            settings = self.names.settings(case)
            numbers += [
                PlottedValue(case.benchmark, case.input, qualified(name, settings), *row)
                for name, row in rows
            ]
        return numbers

    def why_empty(self) -> str:
        return (
            "" if any(line.payback for lines in self.cases.values() for line in lines) else "no run has times"
        )

    def pages(self) -> Iterator[ColumnFigure]:
        variants = (line.pair.variant for lines in self.cases.values() for line in lines)
        pens: dict[str, dict] = {
            name: {"color": look.colour, "linestyle": look.dashes, "linewidth": 1}
            for name, look in looks({"AOT": BASELINE} | self.names.series(variants)).items()
        }
        legend: dict[str, Artist] = {name: Line2D([], [], **pen) for name, pen in pens.items()}
        cases = list(self.cases)
        is_wide = self.layout.is_paper and not self.layout.size and len(cases) > 4
        full = TWO_COLUMNS if is_wide else self.layout.width
        hints = [WIDE_FIGURE] * is_wide
        columns = math.ceil(len(cases) / math.ceil(len(cases) / max(1, full // _PANEL_WIDTH)))
        width = (full - 2 * LEADING) / columns
        headings = {case: self._heading(case, width - 4) for case in cases}
        heading = LEADING * max(map(len, headings.values())) + 6
        pitch = heading + _PLOT * (2 if len(cases) == 1 else 1) + _BELOW
        rows_a_page = max(1, int((Page(self, legend, TALLEST * 0.7, width=full).body - LEADING) // pitch))
        pages = math.ceil(len(cases) / (rows_a_page * columns))
        each = math.ceil(len(cases) / pages / columns) * columns
        for start in range(0, len(cases), each):
            part = cases[start : start + each]
            rows = math.ceil(len(part) / columns)
            page = Page(self, legend, rows * pitch + LEADING, hints, full)
            stretched = (page.body - LEADING) / rows
            if stretched - heading - _BELOW < _PLOT / 2:
                raise self.layout.too_small()
            for index, case in enumerate(part):
                row, column = divmod(index, columns)
                top = row * stretched + heading
                axes = page.axes(column * width + _LEFT, top, width - _LEFT + 6, stretched - heading - _BELOW)
                _panel(axes, self.cases[case], pens)
                where: dict = {"xycoords": "axes fraction", "xytext": (-30, 5), "textcoords": "offset points"}
                axes.annotate("\n".join(headings[case]), (0, 1), va="bottom", linespacing=1.1, **where)
                if index + columns >= len(part):
                    axes.set_xlabel("Launches", labelpad=1)
                if not column:
                    axes.set_ylabel("Total time", labelpad=1)
            yield page.figure

    def _heading(self, case: Case, width: float) -> list[str]:
        texts = [
            shorten(self.names.case(case), 90),
            *(f"{line.series}: {line.outcome}" for line in self.cases[case]),
        ]
        return [line for text in texts for line in wrap(text, width)]


def break_even(results: Results) -> BreakEven:
    contrasts = {(contrast.case, contrast.variant): contrast for contrast in results.contrasts()}
    pairs = headline(contrast.kernels for contrast in contrasts.values() if not contrast.variant.mode.adapts)
    names = Names((pair.case, pair.variant) for pair in pairs)
    lines = [
        CostLine(names.variant(pair.variant), pair, payback(contrasts[pair.case, pair.variant]))
        for pair in pairs
    ]
    if not any(line.payback or line.pair.group.failed for line in lines):
        raise results.missing_compile_times("runs that report kernel time, compile time and launches")
    notes = [
        "Total time is run-time compiling plus kernel time; bands are 95% intervals. Above each panel: the "
        "launches after which a mode beats AOT. The upright line is the launches that were run."
    ]
    if any(NOT_INTERLEAVED in line.outcome for line in lines):
        notes.append(f"{NOT_INTERLEAVED_NOTE}.")
    notes += mixed_sweeps(pair.group for pair in pairs)
    cases = partition(lines, lambda line: line.pair.case)
    return BreakEven(
        name="break-even", title="Total time against launches", notes=notes, cases=cases, names=names
    )


def _three(estimate: Estimate | None) -> tuple:
    return (estimate.value, estimate.low, estimate.high) if estimate else (None,)


def _baselines(lines: list[CostLine]) -> list[Estimate]:
    """Return AOT's time per launch: one, unless the modes come from different sweeps."""
    groups = {line.pair.baseline.sweep: line.pair.baseline for line in lines if line.pair.baseline}
    return list(filter(None, map(per_launch, groups.values())))


def _panel(axes: Axes, lines: list[CostLine], pens: dict[str, dict]) -> None:
    costs = [(line, line.payback) for line in lines if line.payback]
    if not costs:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "no times", ha="center", va="center", style="italic", transform=axes.transAxes)
        return
    made = max(max(line.pair.group.values("launches")) for line, _ in costs)
    crossings = [(line, cost) for line, cost in costs if cost.latest not in (None, math.inf)]
    decades = math.ceil(math.log10(max([made, *(cost.launches for _, cost in crossings)]) * 5))
    launches = np.logspace(0, decades, 60)
    curves = [("AOT", Estimate(0.0), estimate) for estimate in _baselines(lines)]
    curves += [(line.series, cost.compiling, cost.per_launch) for line, cost in costs]
    for series, fixed, rate in curves:
        axes.plot(launches, fixed.value + launches * rate.value, **pens[series])
        if rate.low and rate.high:
            low = (fixed.low or fixed.value) + launches * rate.low
            high = (fixed.high or fixed.value) + launches * rate.high
            axes.fill_between(launches, low, high, color=pens[series]["color"], alpha=0.2, linewidth=0)
    for line, cost in crossings:
        total = cost.compiling.value + cost.launches * cost.per_launch.value
        axes.plot(cost.launches, total, "o", markersize=3, color=pens[line.series]["color"], clip_on=False)
    axes.axvline(made, color="black", linewidth=0.4)

    totals = [fixed.value + count * rate.value for _, fixed, rate in curves for count in (1, launches[-1])]
    first, last = math.floor(math.log10(min(totals))), math.ceil(math.log10(max(totals) * 1.01))
    axes.set(xscale="log", yscale="log", xlim=(1, launches[-1]), ylim=(10.0**first, 10.0**last))
    label_ticks(axes.xaxis, [10**n for n in range(0, decades + 1, math.ceil(decades / 3))], _short_count)
    times = [10.0**n for n in range(first, last + 1, math.ceil((last - first) / 3))]
    label_ticks(
        axes.yaxis,
        times,
        lambda seconds: duration(seconds, 1) if seconds < 1e3 else f"{_short_count(seconds)} s",
    )
    axes.grid()


def _short_count(count: float) -> str:
    thousands = min(4, round(math.log10(count)) // 3)
    return f"{count / 1000**thousands:g}{('', 'k', 'M', 'G', 'T')[thousands]}"
