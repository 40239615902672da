"""How a series is drawn. That depends on its variant alone, so that it looks the same in every figure."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib.colors import to_hex, to_rgb

from kernelfold.analysis.figures.style import GREY, PALETTE
from kernelfold.protocol.modes import AOT
from kernelfold.results.model import Variant

#: Each series' name, and the variant that it shows.
Series = Mapping[str, Variant]
BASELINE = Variant(AOT)

_DASHES = ("-", (0, (4, 1.5)), (0, (4, 1, 1, 1)), (0, (1, 1)), (0, (6, 1, 1, 1, 1, 1)))
_MARKERS = "os^Dv<>PXp*h"
#: For further series of one variant, as under another setting.
_SPARE_HATCHES = ("ooo", "***", "OO", "//..")


class Look(NamedTuple):
    colour: str
    #: It tells bars apart in grey.
    hatch: str
    #: Chooses the marker and the dashes.
    number: int
    #: How many of this figure's earlier series have the colour.
    repeat: int = 0

    def fill(self, is_paper: bool) -> dict[str, Any]:
        hatch = (
            _SPARE_HATCHES[(self.repeat - 1) % len(_SPARE_HATCHES)] if self.repeat else self.hatch * is_paper
        )
        red, green, blue = to_rgb(self.colour)
        is_dark = 0.3 * red + 0.59 * green + 0.11 * blue < 0.5
        ink = "white" if is_dark else "#333333"
        return {"facecolor": self.colour, "hatch": hatch, "edgecolor": ink, "linewidth": 0}

    @property
    def marker(self) -> str:
        return _MARKERS[(self.number + 3 * self.repeat) % len(_MARKERS)]

    @property
    def dashes(self) -> Any:
        return _DASHES[(self.number + self.repeat) % len(_DASHES)]


#: By mode, and whether it starts from a stored cache.
_OF_MODES = {
    ("aot", False): Look(GREY, "-----", 3),
    ("jit", False): Look(PALETTE[0], "", 0),
    ("jit", True): Look(PALETTE[1], "/////", 1),
    ("numba", False): Look(PALETTE[2], "\\\\\\\\\\", 2),
    ("auto", False): Look(PALETTE[3], "xxxxx", 4),
    ("auto", True): Look(PALETTE[4], ".....", 6),
    ("stock", False): Look(PALETTE[5], "+++++", 7),
}
#: For the ablations. The colours are from Paul Tol's schemes, which suit colour blindness too.
_OF_FOLDS: dict[tuple[str, ...], Look] = {
    (): Look("#DDDDDD", "", 8),
    ("RCF",): Look("#332288", "////////", 9),
    ("LB",): Look("#DDCC77", "......", 11),
    ("DIM",): Look("#882255", "xxxxxxx", 12),
    ("RCF", "LB"): Look("#999933", "|||||", 13),
    ("RCF", "DIM"): Look("#AA4499", "\\\\\\\\\\\\\\\\", 14),
    ("LB", "DIM"): Look("#663333", "++++++++", 16),
}


def looks(series: Series) -> dict[str, Look]:
    seen: Counter[str] = Counter()
    chosen = {}
    for name, variant in series.items():
        look = _look(variant)
        chosen[name] = look._replace(repeat=seen[look.colour])
        seen[look.colour] += 1
    return chosen


def _look(variant: Variant) -> Look:
    of_mode = _OF_MODES[variant.mode.name, variant.stored]
    if variant.all_on or not variant.mode.has_switches:
        return of_mode
    of_folds = _OF_FOLDS[variant.folds]
    if not of_mode.number:
        return of_folds
    mixture = [(a + b) / 2 for a, b in zip(to_rgb(of_folds.colour), to_rgb(of_mode.colour), strict=True)]
    return Look(to_hex(mixture), of_folds.hatch[:3] + of_mode.hatch[:3], of_folds.number + of_mode.number)  # type: ignore[arg-type]
