"""A table as a LaTeX `tabular` that fits one column of a paper, or two where it must.

Cells are broken into lines here, by the font's widths, so that no package is needed and nothing overflows.
"""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence

from kernelfold.analysis.typesetting import latex
from kernelfold.analysis.typesetting.layout import COLUMN, TWO_COLUMNS, Layout
from kernelfold.analysis.typesetting.notes import Hint
from kernelfold.analysis.typesetting.typography import roman_width, wrapped
from kernelfold.tables import Cell, Table, cells

#: In points. The last leaves room for a long caption on a page of LaTeX's `article`.
_FONT, _LEADING, _GAP, _TALLEST = 8, 9.5, 6, 470
#: Computer Modern's letters are this much wider at that size than at 10 points, and in bold.
_SMALL_FACE, _BOLD_FACE = 1.07, 1.16
#: In points. A word that is wider may be broken.
_LONGEST_WORD = 80

Rows = list[list[Cell]]


def table_parts(table: Table, layout: Layout) -> Iterator[tuple[str, str]]:
    """Yield the source and the caption of each part. For a paper, the source is the `tabular` alone."""
    rooms = [layout.size[0]] if layout.size else [COLUMN, TWO_COLUMNS]
    columns = list(zip(cells(table.header), *table.rows, strict=True))
    least = list(map(_least_width, columns))
    room = next((room for room in rooms if _total(least) <= room), rooms[-1])
    notes = [table.title, *table.notes]
    if room > rooms[0] and layout.is_paper:
        notes.append(Hint("This table takes two columns: put it in table*."))
    for chosen in _columns_of_parts(table, least, room, layout):
        widths = _widened([columns[at] for at in chosen], [least[at] for at in chosen], room)
        alignment = f"@{{\\hspace{{{_GAP}pt}}}}".join("l" if table.is_text(at) else "r" for at in chosen)
        header = _lines([columns[at][0] for at in chosen], widths)
        rows = [[row[at] for at in chosen] for row in table.rows]
        most_lines = max(1, int((layout.size[1] if layout.size else _TALLEST) // _LEADING) - len(header))
        for body in _bodies(rows, widths, most_lines, len(rows) - table.totals, layout):
            lines = [
                rf"{{\fontsize{{{_FONT}}}{{{_LEADING}}}\selectfont",
                rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
                *(line for part in (header, body) for line in (r"\hline", *part)),
                r"\hline",
                r"\end{tabular}}",
            ]
            if not layout.is_paper:
                kind = "table*" if room > rooms[0] else "table"
                opening = [rf"\begin{{{kind}}}", r"\centering", rf"\caption{{{latex.caption(notes)}}}"]
                lines = [*opening, *lines, rf"\end{{{kind}}}"]
            yield "".join(f"{line}\n" for line in lines), latex.caption(notes) * layout.is_paper


def _columns_of_parts(table: Table, least: list[float], room: float, layout: Layout) -> list[list[int]]:
    """Return the fewest parts that fit. Each has the labels, and a share of the other columns."""
    labels, others = list(range(table.labels)), range(table.labels, len(least))
    for each in dict.fromkeys(math.ceil(len(others) / count) for count in range(1, len(others) + 1)):
        parts = [[*labels, *others[start : start + each]] for start in range(0, len(others), each)]
        if all(_total([least[at] for at in part]) <= room for part in parts):
            return parts
    raise layout.too_small()


def _widened(columns: list[Sequence[Cell]], least: list[float], room: float) -> list[float]:
    """Give the spare room first to the columns that need least of it to stay on one line."""
    lacking = [
        max(_width(latex.typeable(cell.text), cell.best) for cell in column) - width
        for column, width in zip(columns, least, strict=True)
    ]
    widths = list(least)
    for at in sorted(range(len(widths)), key=lacking.__getitem__):
        widths[at] += min(lacking[at], room - _total(widths))
    return widths


def _bodies(
    rows: Rows, widths: list[float], most_lines: int, totals: int, layout: Layout
) -> Iterator[list[str]]:
    """Yield the lines of parts of about equal height. The row at `totals` has a rule above it."""
    height = sum(len(_lines(row, widths)) for row in rows)
    share = height / math.ceil(height / most_lines)
    body: list[str] = []
    for at, row in enumerate(rows):
        if body and (len(body) >= share or len(body) + len(_lines(row, widths)) > most_lines):
            yield body
            body = []
        # A paper names a benchmark once for all its rows.
        is_repeated = layout.is_paper and body and row[0] == rows[at - 1][0]
        lines = _lines([Cell(""), *row[1:]] if is_repeated else row, widths)
        body += [rf"\hline {lines[0]}", *lines[1:]] if at == totals and body else lines
    yield body


def _lines(row: Sequence[Cell], widths: list[float]) -> list[str]:
    """Return a line of the `tabular` for each line of the tallest cell."""
    broken = []
    for cell, width in zip(row, widths, strict=True):
        measure = functools.partial(_width, is_bold=cell.best)
        lines = map(latex.text, wrapped(_pieces(cell), width + 0.01, measure))
        broken.append([rf"\textbf{{{line}}}" if cell.best else line for line in lines])
    return [" & ".join(line) + r" \\" for line in itertools.zip_longest(*broken, fillvalue="")]


def _least_width(column: Sequence[Cell]) -> float:
    return max(
        min(_width(piece, cell.best), _LONGEST_WORD if cell.value is None else math.inf)
        for cell in column
        for piece in _pieces(cell)
    )


def _pieces(cell: Cell) -> list[str]:
    """A number breaks only before its interval or error, and other text between any words."""
    plain = latex.typeable(cell.text)
    return (plain.split() if cell.value is None else re.split(r" (?=[(±])|(?<=,) ", plain)) or [""]


def _width(plain: str, is_bold: bool) -> float:
    return roman_width(plain, _FONT) * _SMALL_FACE * (_BOLD_FACE if is_bold else 1)


def _total(widths: list[float]) -> float:
    return sum(widths) + _GAP * (len(widths) - 1)
