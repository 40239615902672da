"""A table, and how it is written for a terminal, a script and Markdown. Users' text stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kernelfold.text import printable

if TYPE_CHECKING:
    from rich.console import Console

#: An underscore between two letters or digits starts no emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_INTERVAL = re.compile(r" \(([\d.,]+) to ([\d.,]+)\)")
_LINE_BREAK = "\u2028"


@dataclass(frozen=True)
class Cell:
    text: str
    #: What the cell sorts by, if it is a number.
    value: float | None = None
    best: bool = False


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    #: How many of the first columns are names. The rest are aligned as numbers.
    labels: int
    notes: list[str] = field(default_factory=list)
    #: Whether the last column is text too.
    remarks: bool = False
    #: This many of the last rows sum up the others.
    totals: int = 0

    def is_text(self, column: int) -> bool:
        return column < self.labels or (self.remarks and column == len(self.header) - 1)

    def compacted(self) -> "Table":
        """Return it without its empty columns. A label that all rows share goes into the notes."""
        body = self.rows[: len(self.rows) - self.totals]
        kept, shared = [], []
        for column, name in enumerate(self.header):
            texts = {row[column].text for row in body}
            if column and len(texts) == 1 and (column < self.labels or texts == {""}):
                shared += [f"{name}: {text}" for text in texts if text]
            else:
                kept.append(column)
        return replace(
            self,
            header=[self.header[column] for column in kept],
            rows=[[row[column] for column in kept] for row in self.rows],
            labels=sum(column < self.labels for column in kept),
            notes=shared + self.notes,
            remarks=self.remarks and len(self.header) - 1 in kept,
        )


def cells(texts: Iterable[str]) -> list[Cell]:
    return [Cell(text) for text in texts]


def plain_lines(table: Table) -> list[str]:
    """Return the header and the rows, indented and aligned. They never wrap, so scripts can read them."""
    rows = [table.header, *([printable(cell.text) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.ljust if table.is_text(column) else str.rjust for column in range(len(widths))]
    return [
        "".join(
            f"  {align(text, width)}" for align, text, width in zip(aligners, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def print_table(table: Table, console: "Console") -> None:
    from rich import box
    from rich.table import Table as RichTable
    from rich.text import Text

    if console.is_terminal and max(map(len, plain_lines(table))) > console.width + 2:
        table = _narrowed(table)
    padding = (0, 0) if console.is_terminal and console.width < 100 else (0, 1)
    grid = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding, collapse_padding=True
    )
    for index, name in enumerate(table.header):
        grid.add_column(
            Text(printable(name)), justify="left" if table.is_text(index) else "right", overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*(Text("\n".join(map(printable, cell.text.split(_LINE_BREAK)))) for cell in row))
    console.print()
    console.print(Text(printable(table.title), style="bold"), soft_wrap=True)
    if not console.is_terminal:
        # A log has no width to fit, and a row on one line can be searched for.
        grid.width = console.measure(grid, options=console.options.update_width(10_000)).maximum
    console.print(grid, crop=False, width=None if console.is_terminal else grid.width)
    for note in table.notes:
        console.print(Text(printable(note)), soft_wrap=True)
    console.print()


def _narrowed(table: Table) -> Table:
    """Give each row two lines: the later labels go under the first, and an interval under its value."""

    def stacked(row: list[Cell]) -> list[Cell]:
        first, *later = (cell.text for cell in row[: table.labels])
        label = _LINE_BREAK.join(filter(None, [first, "  " * any(later) + ", ".join(filter(None, later))]))
        values = (_INTERVAL.sub(rf"{_LINE_BREAK}(\1–\2)", cell.text) for cell in row[table.labels :])
        return cells([label, *values])

    header = [table.header[0], *table.header[table.labels :]]
    return replace(table, header=header, rows=list(map(stacked, table.rows)), labels=1)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def markdown(table: Table) -> str:
    rule = ["---" if table.is_text(column) else "---:" for column in range(len(table.header))]
    rows = [
        [f"**{markdown_text(cell.text)}**" if cell.best else markdown_text(cell.text) for cell in row]
        for row in table.rows
    ]
    grid = "\n".join(
        f"| {' | '.join(row)} |" for row in [list(map(markdown_text, table.header)), rule, *rows]
    )
    title = [f"**{markdown_text(table.title)}**"] if table.title else []
    return "\n\n".join([*title, grid, *map(markdown_text, table.notes)]) + "\n"
