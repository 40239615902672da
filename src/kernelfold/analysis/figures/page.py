"""A figure's title, legend, body and notes, from the top down. All lengths are in points."""

import math
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from kernelfold.analysis.figures.chart import Chart
from kernelfold.analysis.figures.style import ColumnFigure
from kernelfold.analysis.typesetting import latex
from kernelfold.analysis.typesetting.typography import FONT, LEADING, text_width, wrap

MARGIN = 2.0
_LEAST_BODY = 45.0
#: A legend's handle and the gaps around it take this much.
_HANDLE = 22.0
_LEGEND_LINE = 1.4 * FONT


class Page:
    """`body` is the height that the axes and their labels would like. `self.body` is what they get."""

    def __init__(
        self,
        chart: Chart,
        legend: dict[str, Artist],
        body: float,
        notes: Sequence[str] = (),
        width: float | None = None,
    ) -> None:
        layout = chart.layout
        self.width = width or layout.width
        room = self.width - 2 * MARGIN
        notes = [*notes, *chart.notes]
        if layout.is_paper or not chart.title:
            notes.insert(0, f"{chart.title or 'Measured'} on {chart.place}." if chart.place else chart.title)
            title, place = [], []
        else:
            title, place = wrap(chart.title, room * 0.77), wrap(chart.place, room) * bool(chart.place)
        footer = [] if layout.is_paper else [line for note in notes if note for line in wrap(note, room)]
        labels = [" \n".join(wrap(label, room - _HANDLE)) for label in legend]
        columns = _legend_columns(labels, room)
        legend_lines = max(
            (sum(labels[at].count("\n") + 1 for at in column) for column in columns), default=0
        )

        title_height = len(title) * (LEADING + 1.5)
        heading = MARGIN + title_height + len(place) * LEADING + 3 * bool(title)
        self._top = heading + legend_lines * _LEGEND_LINE + 2
        frame = self._top + len(footer) * LEADING + MARGIN * (1 + bool(footer))
        self._height = layout.size[1] if layout.size else frame + body
        self.body = self._height - frame
        if layout.size and self.body < _LEAST_BODY:
            raise layout.too_small()

        self.figure = ColumnFigure(figsize=(self.width / 72, self._height / 72))
        self.figure.caption = latex.caption(notes) if layout.is_paper else ""
        self._write(title, MARGIN, FONT + 1, weight="bold")
        self._write(place, MARGIN + title_height, FONT)
        self._write(footer, self._top + self.body + MARGIN, FONT, colour="#444444")
        if legend:
            handles = list(legend.values())
            self.figure.legend(
                [handles[at] for column in columns for at in column],
                [labels[at] for column in columns for at in column],
                loc="upper center" if layout.is_paper else "upper left",
                bbox_to_anchor=(0.5 if layout.is_paper else MARGIN / self.width, 1 - heading / self._height),
                ncols=len(columns),
                frameon=False,
                borderpad=0,
                borderaxespad=0,
                labelspacing=0.3,
                handlelength=1.7,
                handleheight=0.9,
                handletextpad=0.4,
                columnspacing=1.0,
            )

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """`top` counts down from the top of the body."""
        bottom = self._height - self._top - top - height
        return self.figure.add_axes(
            (left / self.width, bottom / self._height, width / self.width, height / self._height)
        )

    def _write(
        self, lines: list[str], top: float, size: float, weight: str = "normal", colour: str = "black"
    ) -> None:
        for index, line in enumerate(lines):
            y = 1 - (top + size * (1.2 * index + 0.9)) / self._height
            self.figure.text(MARGIN / self.width, y, line, size=size, weight=weight, color=colour)


def _legend_columns(labels: list[str], room: float) -> list[list[int]]:
    """Return the places of the labels in each column, for the fewest rows that fit. They read across."""
    columns: list[list[int]] = []
    for rows in range(1, len(labels) + 1):
        count = math.ceil(len(labels) / rows)
        columns = [list(range(first, len(labels), count)) for first in range(count)]
        widths = (
            max(text_width(line) for at in column for line in labels[at].split("\n")) for column in columns
        )
        if sum(widths) + count * _HANDLE <= room + FONT:
            break
    return columns
