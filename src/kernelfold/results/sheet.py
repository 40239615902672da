"""Reading CSV as a program wrote it, or as a spreadsheet saved it again."""

import csv
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from kernelfold.errors import UsageError
from kernelfold.files import encoding_of
from kernelfold.results import numbers
from kernelfold.results.numbers import Witness

#: This many rows are looked at for the header, and for the decimal mark.
_HEAD = 200
_DELIMITERS = ",;\t|"
_WORKBOOK_MAGIC = ("PK\3\4", b"\xd0\xcf\x11\xe0".decode("latin-1"))
_USE_POINTS = "write the file's numbers with a decimal point, and without grouping"
_BOOLEANS = dict.fromkeys(("true", "1", "1.0", "yes"), True)
_BOOLEANS |= dict.fromkeys(("false", "0", "0.0", "no", ""), False)
#: Nearly every cell needs no further look: it is a whole number, or its point cannot be one of thousands.
_PLAIN_NUMBER = re.compile(r"\d{1,30}(?:\.(?:\d{4,}|\d\d?)(?:e-\d\d)?)?")

# A run's notes, or a C++ kernel's name, can pass the default limit.
csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))


def possible_headers(line: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each delimiter, the most frequent first, with the names that it would make of the line."""
    for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        yield delimiter, [cell.strip('\ufeff" \t\xa0') for cell in cells]


class Sheet:
    """One table of CSV: its header, and how its rows and numbers are written."""

    def __init__(self, source: object, header: list[str], delimiter: str) -> None:
        self.source, self.header, self.delimiter = source, header, delimiter
        #: "." or ",", or "" while it is not known.
        self.decimal = ""
        #: Errors name this line, unless they are given another.
        self.line = 0

    def split(self, lines: Iterable[str], lines_before: int) -> Iterator[list[str]]:
        """Yield the rows in these lines. Meanwhile `line` is the last line of the row."""
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            for row in reader:
                self.line = lines_before + reader.line_num
                yield row
        except (csv.Error, UnicodeError) as error:
            problem = f"{error}; save the file as UTF-8 CSV"
            raise self.error(problem, lines_before + reader.line_num) from None

    def fits(self, row: list[str], least: int) -> bool:
        """Spreadsheets add and drop empty cells at the end of a row. Any other length is damage."""
        return len(row) >= least and not any(cell.strip() for cell in row[len(self.header) :])

    def settle_decimal(self, cells: Iterable[Witness], suspect: str, remedy: str) -> None:
        """Work out the decimal mark. A number such as 1,234 is ambiguous if its mark is `suspect`."""
        proofs, doubts = numbers.weigh_decimal_marks(cells)
        if len(proofs) == 2:
            point, comma = proofs["."], proofs[","]
            problem = f"{point.text!r} has a decimal point, but {comma.text!r} in line {comma.line} a comma"
            raise self.error(f"{problem}; {remedy}", point.line)
        for doubt in (doubts[mark] for mark in suspect if mark in doubts and not proofs):
            raise self.error(f"{doubt.text!r} could be a fraction or thousands; {remedy}", doubt.line)
        self.decimal = next(iter(proofs), "," if self.delimiter == ";" and "," in doubts else ".")

    def error(self, problem: str, line: int = 0) -> UsageError:
        return UsageError(f"{self.source}, line {line or self.line}: {problem}")


class SheetFile(Sheet):
    """A file of one table, whose header holds the `anchor` columns. It is read a row at a time.

    The `known` names are matched whatever their case. The `numeric` columns tell the decimal mark.
    """

    def __init__(self, path: Path, anchor: Collection[str], known: Collection[str], numeric: Collection[str]):
        self.path = path
        self._encoding = encoding_of(path)
        with self._open() as file:
            head = list(itertools.islice(file, _HEAD))
        self._header_line, delimiter, header = _find_header(path, head, anchor, known)
        super().__init__(path, header, delimiter)
        self.columns = {name: header.index(name) for name in header}
        for name in known:
            if header.count(name) > 1:
                raise UsageError(f"{path}: there are two columns named {name}; delete one")
        places = [self.columns[name] for name in numeric if name in self.columns]
        rows = itertools.islice(self.rows(), _HEAD)
        cells = (Witness(self.line, row[at]) for row in rows for at in places)
        # These files group no digits, and a spreadsheet that writes semicolons has a decimal comma.
        self.settle_decimal(cells, "" if delimiter == ";" else ",", _USE_POINTS)

    def _open(self) -> TextIO:
        return open(self.path, encoding=self._encoding, newline="")

    def rows(self) -> Iterator[list[str]]:
        """Yield the rows below the header, each as long as the header."""
        width = len(self.header)
        if not width:
            return
        with self._open() as file:
            for row in self.split(itertools.islice(file, self._header_line, None), self._header_line):
                if len(row) == width:
                    yield row
                elif any(cell.strip() for cell in row) and not row[0].startswith("#"):
                    yield self._padded(row)

    def number(self, cell: str, column: str) -> float | None:
        """Return None for an empty cell."""
        if _PLAIN_NUMBER.fullmatch(cell):
            return float(cell)
        if numbers.is_absent(cell):
            return None
        marks = numbers.decimal_marks(cell)
        if len(marks) == 2 and ("." in cell or "," in cell):
            marks = [self.decimal]
        value = numbers.parse(cell, marks[0]) if marks else None
        if value is None or not math.isfinite(value):
            raise self.error(f"{column} is {cell!r}, which is not a number; correct it, or leave it empty")
        return float(value)

    def boolean(self, cell: str, column: str) -> bool:
        try:
            return _BOOLEANS[cell.strip().lower()]
        except KeyError:
            raise self.error(f"{column} is {cell!r}; write True or False") from None

    def _padded(self, row: list[str]) -> list[str]:
        width = len(self.header)
        never_empty = ("repeat", "Status", "Settings", "ExeTime")
        if not self.fits(row, 1 + max(self.columns.get(name, 0) for name in never_empty)):
            raise self.error(
                f"the row has {len(row)} cells and the header {width}; "
                "the file was cut short, or a cell that holds the separator lacks quotes"
            )
        return (row + [""] * width)[:width]


def _find_header(
    path: Path, lines: list[str], anchor: Collection[str], known: Collection[str]
) -> tuple[int, str, list[str]]:
    """Return its line, delimiter and names, past any titles and `sep=;`. A file with no text has no names."""
    if "".join(lines[:1]).startswith(_WORKBOOK_MAGIC):
        raise UsageError(f"{path} is a workbook, not text; save it as CSV")
    if "\0" in "".join(lines[:1]):
        raise UsageError(f"{path} is not text, or is UTF-16 with no byte-order mark; save it as UTF-8 CSV")
    spellings = {name.lower(): name for name in known}
    for number, line in enumerate(lines, 1):
        for delimiter, names in possible_headers(line):
            # In a header that kept its case, BLOCK is a user's variable and not our Block.
            kept_case = all(name in names for name in anchor)
            for index, name in enumerate(names):
                spelling = spellings.get(name.lower(), name)
                if spelling not in names and not (kept_case and name.isupper()):
                    names[index] = spelling
            if all(name in names for name in anchor):
                return number, delimiter, names
    if any(line.strip('\ufeff",; \t\r\n') for line in lines):
        raise UsageError(
            f"{path}: no header row has the columns {' and '.join(anchor)}; "
            "restore the header, or move the file away if it holds no results"
        )
    return 0, ",", []
