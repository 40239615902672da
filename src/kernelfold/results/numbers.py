"""Numbers as programs and spreadsheets write them, with either decimal mark and any grouping of digits."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

_ABSENT = frozenset((
    "", "-", "–", "—", "nan", "-nan", "na", "n/a", "#n/a", "(!) n/a", "<na>", "none", "null", "no data",
    "<overflow>", "<invalid>",
))  # fmt: skip
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'’\ufffd](?=\d{3}(?!\d))")
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> re.Pattern[str]:
    point, group = re.escape(decimal), re.escape(_OTHER_MARK[decimal])
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_NUMBER = {decimal: _pattern(decimal) for decimal in _OTHER_MARK}


class Witness(NamedTuple):
    """A cell that says something about a table's decimal mark."""

    line: int
    text: str


class DecimalEvidence(NamedTuple):
    """For each mark, the first cell that proves it, and the first such as `1,234` that leaves it in doubt."""

    proofs: dict[str, Witness]
    doubts: dict[str, Witness]


def _bare(text: str) -> str:
    """A spreadsheet may have put an apostrophe before the number, and a typeset minus."""
    return _GROUPING_SPACE.sub("", text.strip().lstrip("'’")).replace("−", "-")


def is_absent(text: str) -> bool:
    return _bare(text).lower() in _ABSENT


def decimal_marks(text: str) -> list[str]:
    """Return the decimal marks with which this is a number: none, one, or for `12` and `1,234` both."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(_bare(text))]


def weigh_decimal_marks(cells: Iterable[Witness]) -> DecimalEvidence:
    evidence = DecimalEvidence({}, {})
    for cell in cells:
        if "." in cell.text or "," in cell.text:
            marks = decimal_marks(cell.text)
            if len(marks) == 1:
                evidence.proofs.setdefault(marks[0], cell)
            elif marks:
                evidence.doubts.setdefault("." if "." in cell.text else ",", cell)
    return evidence


def parse(text: str, decimal: str) -> Decimal | None:
    """Return the exact value, or None if with this decimal mark it is not a number."""
    if text.isascii() and text.isdigit():
        return Decimal(text)
    text = _bare(text)
    if not _NUMBER[decimal].fullmatch(text):
        return None
    return Decimal(text.replace(_OTHER_MARK[decimal], "").replace(decimal, "."))
