"""One line of the doctor's report."""

import shlex
import sys
from typing import NamedTuple


class ReportLine(NamedTuple):
    name: str
    found: str
    #: A command that mends what is missing or wrong.
    remedy: str = ""


def pip_install(*requirements: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
