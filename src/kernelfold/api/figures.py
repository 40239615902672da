"""`kf.plot`: a figure of a folder of results."""

import inspect
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kernelfold.analysis.catalogue import FIGURES
from kernelfold.analysis.figures.style import style as our_style
from kernelfold.analysis.folder import MissingRuns, Results, Selection
from kernelfold.analysis.typesetting.layout import Layout
from kernelfold.api.tables import Folder
from kernelfold.errors import UsageError
from kernelfold.text import suggest

Names = str | Sequence[str]


def plot(
    name: str,
    folder: Folder = "results",
    *,
    machine: str | None = None,
    sweep: str | None = None,
    title: str | None = None,
    style: str = "screen",
    size: str | Sequence[float] | None = None,
    benchmarks: Names = (),
    inputs: Names = (),
    modes: Names = (),
    page: int = 1,
    **options: Any,
) -> Figure:
    """Return the figure that `kernelfold plot NAME` would save. Further keywords are that figure's options.

    There is a page for each device, and more where one would be too tall. `page` counts from 1.
    With `style="paper"`, the figure has a `caption` in LaTeX, which `savefig` writes beside it.
    """
    if name not in FIGURES:
        raise UsageError(f"kf.plot: there is no figure {name!r}; {suggest(str(name), FIGURES)}")
    folder = options.pop("results_dir", folder)
    _, *own = inspect.signature(FIGURES[name].build).parameters
    for option in options.keys() - set(own):
        valid = [*own, *list(inspect.signature(plot).parameters)[1:-1]]
        raise UsageError(f"kf.plot: {name} has no option {option!r}; {suggest(option, valid)}")

    selection = Selection(
        *([names] if isinstance(names, str) else names for names in (benchmarks, inputs, modes))
    )
    results = Results(Path(folder)).narrow(machine).of_sweep(sweep).select(selection)
    made = [item for _, item in FIGURES[name].make(results, Layout.of(style, size), title, **options)]
    charts = [item for item in made if not isinstance(item, MissingRuns)]
    if not charts:
        raise next(item for item in made if isinstance(item, MissingRuns))
    with our_style():
        pages = [figure for chart in charts for figure in chart.pages()]
    if page not in range(1, len(pages) + 1):
        raise UsageError(f"kf.plot: {name} has no page {page!r}; choose from 1 to {len(pages)}")
    if len(pages) > page == 1:
        warnings.warn(
            f"{name} has {len(pages)} pages; ask for the others with page=2 and so on", stacklevel=2
        )
    return pages[page - 1]
