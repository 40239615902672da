"""The bar chart: upright for a paper, and otherwise flat."""

from collections.abc import Iterator

from kernelfold.analysis.figures.bars import flat, upright
from kernelfold.analysis.figures.bars.model import Bar, BarLabel, Bars
from kernelfold.analysis.figures.style import ColumnFigure

__all__ = ["Bar", "BarChart", "BarLabel"]


class BarChart(Bars):
    def pages(self) -> Iterator[ColumnFigure]:
        return upright.pages(self) if self.layout.is_paper else flat.pages(self)
