"""What every figure has in common: its numbers, its pages, and how it is saved."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelfold.analysis.figures.style import ColumnFigure, render, style
from kernelfold.analysis.typesetting import parts
from kernelfold.analysis.typesetting.layout import Layout
from kernelfold.files import write_atomically
from kernelfold.measure.estimates import Estimate
from kernelfold.results.cells import safe_cell


class PlottedValue(NamedTuple):
    """A row of the CSV file beside a figure. What is missing is None."""

    benchmark: str
    input: str
    series: str
    value: float | None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, benchmark: str, input: str, series: str, estimate: Estimate | None) -> "PlottedValue":
        if estimate is None:
            return cls(benchmark, input, series, None)
        return cls(benchmark, input, series, estimate.value, estimate.low, estimate.high)


def qualified(series: str, *details: str) -> str:
    """Return a name such as "JIT [BLOCK=128]"."""
    detail = " ".join(filter(None, details))
    return f"{series} [{detail}]" if detail else series


@dataclass(kw_only=True)
class Chart(ABC):
    #: The file name, without the machine and the extension.
    name: str
    title: str
    #: The device, which is the title's second line.
    place: str = ""
    #: Printed under the figure or in its caption, and by the command.
    notes: list[str] = field(default_factory=list)
    layout: Layout = Layout()

    @abstractmethod
    def numbers(self) -> list[PlottedValue]: ...

    @abstractmethod
    def pages(self) -> Iterator[ColumnFigure]:
        """Yield one figure, or several where one would be larger than a page. Call it inside `style()`."""

    def why_empty(self) -> str:
        """Return nothing if there is something to see."""
        return "" if any(number.value is not None for number in self.numbers()) else "no run gives a value"

    def save(self, stem: Path, formats: Sequence[str]) -> list[Path]:
        """Write the pages in each format, and `<stem>.csv`."""
        with style():
            pages = [
                ({ending: render(page, ending) for ending in formats}, page.caption) for page in self.pages()
            ]
        paths = parts.save(stem, pages)
        table = stem.with_name(f"{stem.name}.csv")
        with write_atomically(table) as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["Benchmark", "Input", "Series", "Value", "Low", "High"])
            writer.writerows([*map(safe_cell, row[:3]), *row[3:]] for row in self.numbers())
        return [*paths, table]
