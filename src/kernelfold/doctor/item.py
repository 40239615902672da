"""One line of the doctor's report."""

from typing import NamedTuple


class ReportLine(NamedTuple):
    name: str
    found: str
    #: A command that mends what is missing or wrong.
    remedy: str = ""
