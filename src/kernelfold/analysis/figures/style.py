"""The look of every figure: its colours, fonts and lines, and how it is turned into a file's bytes."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

from kernelfold.analysis.typesetting.latex import write_caption
from kernelfold.analysis.typesetting.typography import FONT

#: Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
GREY = "#777777"

_COMMON = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    # Publishers refuse the default, Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "kernelfold",
}
FOR_A_COLUMN = {
    "font.size": FONT,
    "axes.linewidth": 0.5,
    "grid.linewidth": 0.4,
    "hatch.linewidth": 0.4,
    "axes.titlesize": FONT,
    "figure.labelsize": FONT,
    "savefig.dpi": 300,
} | {
    f"{axis}tick.{key}": value
    for axis in "xy"
    for key, value in {"major.width": 0.5, "major.size": 2, "major.pad": 2}.items()
}
#: The tuning figures have many panels, and are larger on a screen.
FOR_A_SCREEN = {"font.size": 9, "axes.titlesize": 9, "figure.labelsize": 10, "savefig.dpi": 130}
_PIXELS_AN_INCH = 150
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@contextlib.contextmanager
def style(sizes: Mapping[str, float] = FOR_A_COLUMN) -> Iterator[None]:
    """Use our settings alone: a user's matplotlibrc may ask for TeX, or for sizes that break the layout."""
    with matplotlib.style.context(["default", _COMMON, dict(sizes)]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from|Matplotlib currently does not support|More than .* figures"
        )
        yield


class ColumnFigure(Figure):
    """It keeps its look wherever it is shown or saved, since Matplotlib settles some of that only then."""

    #: In LaTeX. Only a figure for a paper has one, which is saved beside it.
    caption = ""

    def draw(self, renderer: RendererBase) -> None:
        with style():
            super().draw(renderer)

    def savefig(self, fname: Any, **keywords: Any) -> None:
        with style():
            super().savefig(fname, **keywords)
        if self.caption and isinstance(fname, str | os.PathLike):
            write_caption(Path(fname), self.caption)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """A notebook shows this, even if pyplot has never been used."""
        return render(self, "png"), {"width": round(self.get_figwidth() * _PIXELS_AN_INCH)}


def render(figure: Figure, ending: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=ending, metadata=_UNDATED.get(ending))
    return buffer.getvalue()
