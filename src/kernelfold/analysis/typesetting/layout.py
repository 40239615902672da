"""The style and the size that figures and tables are asked for. All lengths are in points."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from kernelfold.analysis.typesetting.notes import Hint
from kernelfold.errors import UsageError
from kernelfold.text import suggest

STYLES = ("screen", "paper")
#: One column and two in LaTeX's own `twocolumn` article. ACM's and IEEE's are a little wider.
COLUMN, TWO_COLUMNS = 3.15 * 72, 6.45 * 72
_ON_A_SCREEN = 3.5 * 72
#: A figure or table that would be taller goes on in another file.
TALLEST = 600.0
WIDE_FIGURE = Hint("This figure takes two columns: put it in figure*.")
_FEWEST_INCHES, _MOST_INCHES = 1, 30


class Layout(NamedTuple):
    #: Titles and notes then go into a caption file.
    is_paper: bool = False
    size: tuple[float, float] | None = None

    @classmethod
    def of(cls, style: str, size: str | Sequence[float] | None) -> "Layout":
        """`size` is in inches: "3.3x2", or a pair."""
        if style not in STYLES:
            raise UsageError(f"there is no style {style!r}; {suggest(str(style), STYLES)}")
        return cls(style == "paper", None if size is None else _in_points(size))

    @property
    def width(self) -> float:
        return self.size[0] if self.size else COLUMN if self.is_paper else _ON_A_SCREEN

    def too_small(self) -> UsageError:
        inches = "x".join(f"{side / 72:g}" for side in self.size) if self.size else f"{TWO_COLUMNS / 72:g}"
        return UsageError(f"{inches} inches leave too little room; give a larger --size, or show less")


def _in_points(size: str | Sequence[float]) -> tuple[float, float]:
    try:
        width, height = map(float, re.split("[xX×]", size) if isinstance(size, str) else size)
    except (TypeError, ValueError):
        width = height = math.nan
    if not all(_FEWEST_INCHES <= side <= _MOST_INCHES for side in (width, height)):
        raise UsageError(
            f"--size {size}: give a width and a height from {_FEWEST_INCHES} to {_MOST_INCHES} inches, "
            "as in 3.3x2"
        )
    return width * 72, height * 72
