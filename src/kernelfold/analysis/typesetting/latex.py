"""Tables and captions as LaTeX that needs no package. Users' text stays text, and tables fit."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kernelfold.analysis.typesetting.layout import COLUMN, TALLEST, TWO_COLUMNS, Layout
from kernelfold.analysis.typesetting.typography import roman_width, wrapped
from kernelfold.analysis.wording import Hint, sentence
from kernelfold.files import write_text
from kernelfold.tables import Cell, Table, cells
from kernelfold.text import printable

#: In points.
_FONT, _LEADING, _GAP = 8, 9.5, 6
#: Computer Modern's letters are this much wider at that size than at 10 points, and in bold.
_SMALL_FACE, _BOLD_FACE = 1.07, 1.16

_GREEK = "αβγδεζηθικμνξπρστφχψω"
#: The symbols come from the fonts for mathematics, since those for text may be bitmaps.
_SPECIAL = (
    {character: f"\\{character}" for character in "&%#_"}
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in _GREEK}
    | {
        "$": r"$\mathdollar$", "{": r"$\{$", "}": r"$\}$", "\\": r"$\backslash$",
        "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r'\texttt{"}', "`": r"\`{}",
        "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}",
        "×": r"$\times$", "±": r"$\pm$", "µ": r"$\mu$", "†": r"$\dagger$", "‡": r"$\ddagger$",
        "§": r"$\mathsection$", "“": "``", "”": "''", "’": "'{}", "–": "--", "—": "---", "…": r"\dots{}",
        "λ": r"$\lambda$",
        "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "\ufffd": "?",
    }
)  # fmt: skip
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))
#: TeX would join these pairs into one character.
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)")


def text(plain: str) -> str:
    return "{}".join("".join(map(_character, part)) for part in _LIGATURE.split(_typeable(plain)))


def _typeable(plain: str) -> str:
    """Write a character that LaTeX's own fonts lack as its code point."""
    return "".join(
        character if _character(character) else f"[U+{ord(character):04X}]"
        for character in unicodedata.normalize("NFC", printable(plain))
    )


def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return ""


def caption(notes: Iterable[str]) -> str:
    """A hint is for the author, and so becomes a comment."""
    lines = (
        f"% {printable(note)}" if isinstance(note, Hint) else text(sentence(note)) for note in notes if note
    )
    return "".join(f"{line}\n" for line in lines)


def write_caption(beside: Path, words: str) -> Path:
    path = beside.with_name(f"{beside.stem}-caption.tex")
    write_text(path, words)
    return path


def table_parts(table: Table, layout: Layout) -> Iterator[tuple[str, str]]:
    """Yield the LaTeX and the caption of each part. For a paper, the first is a bare `tabular`."""
    header, rows = cells(table.header), table.rows
    widths, room = _column_widths(list(zip(header, *rows, strict=True)), len(header), layout)
    is_wide = room > COLUMN and not layout.size
    notes = [table.title, *table.notes]
    if is_wide and layout.is_paper:
        notes.append(Hint("This table takes two columns: put it in table*."))

    columns = f"@{{\\hspace{{{_GAP}pt}}}}".join(
        "l" if table.is_text(at) else "r" for at in range(len(widths))
    )
    head = [f"\\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\hline", *_lines(header, widths), r"\hline"]
    body = [_lines(row, widths) for row in rows]
    if table.totals:
        body[-table.totals][0] = f"\\hline {body[-table.totals][0]}"
    most_lines = max(1, int((layout.size[1] if layout.size else 0.9 * TALLEST) // _LEADING) - len(head) + 2)
    for part in _parts(body, most_lines):
        lines = [
            f"{{\\fontsize{{{_FONT}}}{{{_LEADING}}}\\selectfont",
            *head,
            *part,
            r"\hline",
            r"\end{tabular}}",
        ]
        if not layout.is_paper:
            kind = "table*" if is_wide else "table"
            lines = [
                f"\\begin{{{kind}}}",
                r"\centering",
                f"\\caption{{{caption(notes)}}}",
                *lines,
                f"\\end{{{kind}}}",
            ]
        yield "".join(f"{line}\n" for line in lines), caption(notes) * layout.is_paper


def _parts(rows: list[list[str]], most_lines: int) -> Iterator[list[str]]:
    part: list[str] = []
    for lines in rows:
        if part and len(part) + len(lines) > most_lines:
            yield part
            part = []
        part += lines
    yield part


def _column_widths(columns: list[Sequence[Cell]], count: int, layout: Layout) -> tuple[list[float], float]:
    """Return the columns' widths, and the room that they fit. Cells break only as far as they must."""
    whole = [max(_width(_typeable(cell.text), cell.best) for cell in column) for column in columns]
    least = [
        max(_width(piece, cell.best) for cell in column for piece in _pieces(cell)) for column in columns
    ]
    gaps = _GAP * (count - 1)
    rooms = [layout.size[0]] if layout.size else [COLUMN, TWO_COLUMNS]
    room = next((room for room in rooms if sum(least) + gaps <= room), rooms[-1])
    spare = room - gaps - sum(least)
    if spare < 0:
        # Words must be broken. The widest columns give way.
        for fitting, width in enumerate(sorted(least)):
            cap = (room - gaps - sum(sorted(least)[:fitting])) / (count - fitting)
            if cap < width:
                break
        if cap < 2 * _FONT:
            raise layout.too_small()
        return [min(width, cap) for width in least], room
    widths = list(least)
    for at in sorted(range(count), key=lambda at: whole[at] - least[at]):
        widths[at] += min(whole[at] - least[at], spare)
        spare -= widths[at] - least[at]
    return widths, room


def _pieces(cell: Cell) -> list[str]:
    """A number breaks only before its interval, and words anywhere."""
    plain = _typeable(cell.text)
    return (re.split(r" (?=\()|(?<=,) ", plain) if cell.value is not None else plain.split()) or [""]


def _width(plain: str, is_bold: bool) -> float:
    return roman_width(plain, _FONT) * _SMALL_FACE * (_BOLD_FACE if is_bold else 1)


def _lines(row: Sequence[Cell], widths: list[float]) -> list[str]:
    """Return a line of the `tabular` for each line of the tallest cell."""
    broken = []
    for cell, width in zip(row, widths, strict=True):
        lines = map(text, wrapped(_pieces(cell), width + 0.01, functools.partial(_width, is_bold=cell.best)))
        broken.append([f"\\textbf{{{line}}}" if cell.best else line for line in lines])
    return [" & ".join(line) + r" \\" for line in itertools.zip_longest(*broken, fillvalue="")]
