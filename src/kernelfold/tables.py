"""A table, and how it is written for a terminal, a script, Markdown and LaTeX. Users' text stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kernelfold.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
    "×": r"$\times$", "±": r"$\pm$", "µ": r"$\mu$", "†": r"\dag{}", "‡": r"\ddag{}",
    "“": "``", "”": "''", "–": "--", "…": r"\dots{}", "\ufffd": "?",
}  # fmt: skip
#: An underscore between two letters or digits starts no emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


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

    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        grid.add_column(
            Text(printable(name)), justify="left" if index < table.labels else "right", overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*(Text(printable(cell.text)) for cell in row))
    console.print()
    console.print(Text(printable(table.title), style="bold"), soft_wrap=True)
    if not console.is_terminal:
        # A log has no width to fit, and a row on one line can be searched for.
        grid.width = console.measure(grid, options=console.options.update_width(10_000)).maximum
    console.print(grid, crop=False, width=None if console.is_terminal else grid.width)
    for note in table.notes:
        console.print(Text(printable(note)), soft_wrap=True)
    console.print()


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(text))


def markdown(table: Table) -> str:
    rule = ["---" if table.is_text(column) else "---:" for column in range(len(table.header))]
    rows = [
        [f"**{markdown_text(cell.text)}**" if cell.best else markdown_text(cell.text) for cell in row]
        for row in table.rows
    ]
    grid = "\n".join(
        f"| {' | '.join(row)} |" for row in [list(map(markdown_text, table.header)), rule, *rows]
    )
    return "\n\n".join([f"**{markdown_text(table.title)}**", grid, *map(markdown_text, table.notes)]) + "\n"


def latex(table: Table) -> str:
    """The result needs no LaTeX package."""
    columns = "".join("l" if table.is_text(column) else "r" for column in range(len(table.header)))
    rows = [
        [f"\\textbf{{{latex_text(cell.text)}}}" if cell.best else latex_text(cell.text) for cell in row]
        for row in table.rows
    ]
    caption = " ".join(f"{latex_text(text).rstrip('.')}." for text in [table.title, *table.notes])
    lines = [
        r"\begin{table}",
        r"\centering\small",
        f"\\caption{{{caption}}}",
        f"\\begin{{tabular}}{{{columns}}}",
        r"\hline",
        " & ".join(map(latex_text, table.header)) + r" \\",
        r"\hline",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
