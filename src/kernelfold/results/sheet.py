"""Reading CSV as a program wrote it, or as a spreadsheet saved it again."""

import csv
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from kernelfold.errors import UsageError
from kernelfold.files import open_text
from kernelfold.results import numbers
from kernelfold.results.numbers import Witness

#: This many rows are looked at for the header, and for the decimal mark.
_HEAD = 200
_DELIMITERS = ",;\t|"
_WORKBOOK_MAGIC = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
#: A spreadsheet saves a truth value in its user's language.
_BOOLEANS = dict.fromkeys(("true", "1", "1.0", "yes", "wahr", "vrai", "verdadero", "vero", "waar"), True)
_BOOLEANS |= dict.fromkeys(("false", "0", "0.0", "no", "falsch", "faux", "falso", "onwaar", ""), False)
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
        #: This is "." or ",", or "" while it is not known.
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

    def error(self, problem: str, line: int = 0) -> UsageError:
        return UsageError(f"{self.source}, line {line or self.line}: {problem}")


class SheetFile(Sheet):
    """A file of one table, whose header holds the `anchor` columns. It is read a row at a time.

    The `known` names are matched whatever their case. The `numeric` columns tell the decimal mark.
    """

    def __init__(self, path: Path, anchor: Collection[str], known: Collection[str], numeric: Collection[str]):
        self.path = path
        self._header_line, delimiter, header = _find_header(path, anchor, known)
        super().__init__(path, header, delimiter)
        self.columns = {name: header.index(name) for name in header}
        for name in known:
            if header.count(name) > 1:
                raise UsageError(f"{path}: there are two columns named {name}; delete one")
        self.decimal = self._decimal_mark([self.columns[name] for name in numeric if name in self.columns])

    def rows(self) -> Iterator[list[str]]:
        """Yield the rows below the header, each as long as the header."""
        width = len(self.header)
        if not width:
            return
        with open_text(self.path) as file:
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
            if not self.decimal:
                raise self.error(f"{column} {cell!r} may be a fraction or thousands; use a decimal point")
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

    def _decimal_mark(self, indices: list[int]) -> str:
        """Return "" if the first rows could be read either way."""
        head = itertools.islice(self.rows(), _HEAD)
        proofs, doubts = numbers.weigh_decimal_marks(
            Witness(self.line, row[at]) for row in head for at in indices
        )
        if proofs:
            return next(iter(proofs)) if len(proofs) == 1 else ""
        if "," not in doubts:
            return "."
        return "," if self.delimiter == ";" else ""


def _find_header(path: Path, anchor: Collection[str], known: Collection[str]) -> tuple[int, str, list[str]]:
    """Return its line, delimiter and names, past any titles and `sep=;`. A file with no text has no names."""
    try:
        with open(path, "rb") as raw:
            if raw.read(4) in _WORKBOOK_MAGIC:
                raise UsageError(f"{path} is a workbook, not text; save it as CSV")
        with open_text(path) as file:
            lines = list(itertools.islice(file, _HEAD))
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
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
