"""Each kernel's FLOP/s against its FLOP per byte, under the device's measured peaks."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kernelfold.analysis.figures.bars import BarLabel
from kernelfold.analysis.figures.chart import Chart, PlottedValue, qualified
from kernelfold.analysis.figures.kernels import kernel_mean
from kernelfold.analysis.figures.looks import Series, looks
from kernelfold.analysis.figures.page import Page
from kernelfold.analysis.figures.style import ColumnFigure
from kernelfold.analysis.figures.ticks import label_ticks
from kernelfold.analysis.folder import Results
from kernelfold.analysis.groups import Group, partition
from kernelfold.analysis.wording import Names, figures, mixed_sweeps
from kernelfold.measure.estimates import Estimate
from kernelfold.text import counted

_MEMORY = "PeakBytesPerSecond"
_COMPUTE = {"PeakFlopsPerSecond": ("float32", (1, 0)), "PeakFlopsPerSecond64": ("float64", (3, 1.5))}
_KERNELS_A_PAGE = 15
_PLOT = 140.0


class RooflinePoint(NamedTuple):
    row: BarLabel
    series: str
    intensity: float | None
    rate: Estimate | None
    problem: str


@dataclass(kw_only=True)
class Roofline(Chart):
    points: list[RooflinePoint]
    series: Series
    peaks: dict[str, float]

    def numbers(self) -> list[PlottedValue]:
        numbers = []
        for (benchmark, input_name, detail), series, intensity, rate, _ in self.points:
            numbers.append(
                PlottedValue.of(benchmark, input_name, qualified(f"{series}: FLOP/s", detail), rate)
            )
            numbers.append(
                PlottedValue(benchmark, input_name, qualified(f"{series}: FLOP/byte", detail), intensity)
            )
        return numbers + [PlottedValue("Roof", "", name, peak) for name, peak in self.peaks.items()]

    def pages(self) -> Iterator[ColumnFigure]:
        pens: dict[str, dict] = {
            name: {
                "color": look.colour,
                "marker": look.marker,
                "markersize": 3.5,
                "linestyle": "",
            }
            for name, look in looks(self.series).items()
        }
        legend: dict[str, Artist] = {name: Line2D([], [], **pen) for name, pen in pens.items()}
        for name, (words, dashes) in _COMPUTE.items():
            if name in self.peaks:
                label = f"{words} peak, {figures(self.peaks[name] / 1e9)} GFLOP/s"
                legend[label] = Line2D([], [], color="black", linewidth=0.8, dashes=dashes)
        # Kernels with no point come last, and share the last page that has any.
        kernels = sorted(
            partition(self.points, lambda point: point.row).items(), key=lambda row: not _is_drawn(row[1])
        )
        rows, drawn = list(enumerate(kernels, 1)), sum(_is_drawn(points) for _, points in kernels)
        for start in range(0, drawn, _KERNELS_A_PAGE):
            part = rows[start : start + _KERNELS_A_PAGE] if start + _KERNELS_A_PAGE < drawn else rows[start:]
            page = Page(self, legend, _PLOT + 26, [_key(number, *row) for number, row in part])
            axes = page.axes(35, 3, page.width - 44, page.body - 26)
            self._frame(axes)
            taken: list[np.ndarray] = []
            for number, (_, points) in part:
                spots = [(p.intensity, p.rate, p.series) for p in points if p.intensity and p.rate]
                for x, rate, series in spots:
                    axes.plot(x, rate.value / 1e9, **pens[series], alpha=0.85, markeredgewidth=0, zorder=3)
                    if rate.low and rate.high:
                        axes.plot(
                            [x, x],
                            [rate.low / 1e9, rate.high / 1e9],
                            "_-",
                            color=pens[series]["color"],
                            linewidth=0.4,
                            markersize=2,
                            mew=0.4,
                        )
                if spots:
                    heights = [rate.value / 1e9 for _, rate, _ in spots]
                    axes.plot([x for x, _, _ in spots], heights, color="#bbbbbb", linewidth=0.5, zorder=1)
                    _tag(axes, str(number), (spots[0][0], max(heights)), taken)
            yield page.figure

    def _frame(self, axes: Axes) -> None:
        memory = self.peaks.get(_MEMORY)
        roofs = {name: self.peaks[name] for name in _COMPUTE if name in self.peaks}
        xs = [point.intensity for point in self.points if point.intensity]
        xs += [peak / memory for peak in roofs.values() if memory]
        ys = [
            value / 1e9
            for value in (*(point.rate.value for point in self.points if point.rate), *roofs.values())
        ]
        left, right = min(xs) / 3, max(xs) * 6
        axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(min(ys) / 3, max(ys) * 3))
        for axis in (axes.xaxis, axes.yaxis):
            first, last = (math.log10(limit) for limit in axis.get_view_interval())
            steps = (1, 2, 5) if last - first < 2.5 else (1,)
            decades = range(math.floor(first), math.ceil(last), math.ceil((last - first) / 7))
            label_ticks(axis, [step * 10.0**n for n in decades for step in steps], lambda value: f"{value:g}")
        axes.set_xlabel("FLOP per byte", labelpad=2)
        axes.set_ylabel("GFLOP/s", labelpad=1)
        axes.grid()
        for name, peak in roofs.items():
            ridge, top = peak / memory if memory else left, peak / 1e9
            heights = [top * left / ridge, top, top]
            axes.plot([left, ridge, right], heights, color="black", linewidth=0.8, dashes=_COMPUTE[name][1])


def roofline(results: Results) -> Iterator[Roofline]:
    """Yield a figure for each number of CPU threads, since each has its own roofs."""
    groups = results.groups("metrics")
    working = [group for group in groups if group.good]
    by_threads = partition(working, lambda group: group.conditions.threads)
    charts = [_chart(same + [group for group in groups if not group.good]) for same in by_threads.values()]
    if not any(point.rate for chart in charts for point in chart.points):
        raise results.missing(
            "metrics runs of programs that declare their work with kernelfold.work", "-x jit -p metrics"
        )
    for threads, chart in zip(by_threads, charts, strict=True):
        if threads:
            chart.title += f", {counted(round(threads), 'thread')}"
            if len(charts) > 1:
                chart.name += f"-{threads:.0f}-threads"
        if any(point.rate for point in chart.points):
            yield chart


def _chart(groups: list[Group]) -> Roofline:
    names = Names((group.case, group.variant) for group in groups)
    points = []
    for case, members in partition(groups, lambda group: group.case).items():
        for name in sorted({name for group in members for run in group.good for name in run.kernels}) or [""]:
            row = BarLabel(case.benchmark, case.input, f"{names.settings(case)} {name}".strip())
            points += [_point(row, names.variant(group.variant), group, name) for group in members]

    # Peaks are measured again in each sweep. The latest are drawn.
    peaks = {}
    for _, same in sorted(partition(groups, lambda group: group.sweep).items()):
        kernels = [kernel for group in same for run in group.good for kernel in run.kernels.values()]
        for column in (*_COMPUTE, _MEMORY):
            if values := list(filter(None, (kernel["counters"].get(column) for kernel in kernels))):
                peaks[column] = statistics.median(values)
    note = "FLOPs and bytes are those that the programs declare. Error bars are 95% intervals. "
    if _MEMORY in peaks:
        note += (
            f"The slope is main memory, at {figures(peaks[_MEMORY] / 1e9)} GB/s; data in cache can pass it."
        )
    else:
        note += "The device's peaks were not measured."
    series = names.series(group.variant for group in groups)
    return Roofline(
        name="roofline",
        title="Roofline",
        notes=[note, *mixed_sweeps(groups)],
        points=points,
        series=series,
        peaks=peaks,
    )


def _point(row: BarLabel, series: str, group: Group, name: str) -> RooflinePoint:
    flops, moved, rate = (
        kernel_mean(group, name, lambda kernel: kernel["counters"].get(column) or None)  # noqa: B023 (used at once)
        for column in ("Flops", "Bytes", "FlopsPerSecond")
    )
    if flops and moved and rate:
        return RooflinePoint(row, series, flops.value / moved.value, rate, group.problem)
    return RooflinePoint(
        row,
        series,
        None,
        None,
        group.problem or ("not timed" if flops and moved else "no FLOPs or no bytes declared"),
    )


def _is_drawn(points: list[RooflinePoint]) -> bool:
    return any(point.rate for point in points)


def _key(number: int, row: BarLabel, points: list[RooflinePoint]) -> str:
    name = ", ".join(row.parts())
    problems = partition((point for point in points if point.problem), lambda point: point.problem)
    remarks = [
        problem if len(same) == len(points) else f"{', '.join(point.series for point in same)}: {problem}"
        for problem, same in problems.items()
    ]
    return f"{number}: {name} ({'; '.join(remarks)})" if remarks else f"{number}: {name}"


def _tag(axes: Axes, text: str, at: tuple[float, float], taken: list[np.ndarray]) -> None:
    """Write a kernel's number at the nearest spot that no other number has."""
    origin = axes.transData.transform(at) * 72 / axes.figure.dpi
    angles = np.radians([45, 135, 90, 0, 180, -45, -135])
    offsets = [radius * np.array([np.cos(a), np.sin(a)]) for radius in (7, 14, 22, 30) for a in angles]
    offset = next(
        (o for o in offsets if all(np.abs(origin + o - spot).max() > 9 for spot in taken)), offsets[0]
    )
    taken.append(origin + offset)
    leader = (
        {"arrowstyle": "-", "linewidth": 0.3, "shrinkA": 0, "shrinkB": 2} if np.hypot(*offset) > 8 else None
    )
    axes.annotate(
        text,
        at,
        xytext=tuple(offset),
        textcoords="offset points",
        ha="center",
        va="center",
        arrowprops=leader,
    )
