"""`kf.plot`: a figure of a folder of results."""

import inspect
import warnings
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kernelfold.analysis.catalogue import FIGURES
from kernelfold.analysis.figures.style import style
from kernelfold.analysis.folder import MissingRuns, Results
from kernelfold.api.tables import Folder
from kernelfold.errors import UsageError
from kernelfold.text import suggest


def plot(
    name: str,
    folder: Folder = "results",
    *,
    machine: str | None = None,
    sweep: str | None = None,
    title: str | None = None,
    page: int = 1,
    **options: Any,
) -> Figure:
    """Return the figure that `kernelfold plot NAME` would save. Further keywords are that figure's options.

    There is a page for each device, and more where one would be too tall. `page` counts from 1.
    """
    if name not in FIGURES:
        raise UsageError(f"kf.plot: there is no figure {name!r}; {suggest(str(name), FIGURES)}")
    folder = options.pop("results_dir", folder)
    _, *own = inspect.signature(FIGURES[name].build).parameters
    for option in options.keys() - set(own):
        valid = [*own, "folder", "machine", "sweep", "title", "page"]
        raise UsageError(f"kf.plot: {name} has no option {option!r}; {suggest(option, valid)}")

    results = Results(Path(folder)).narrow(machine).of_sweep(sweep)
    made = [item for _, item in FIGURES[name].make(results, **options)]
    charts = [item for item in made if not isinstance(item, MissingRuns)]
    if not charts:
        raise next(item for item in made if isinstance(item, MissingRuns))
    for chart in charts:
        chart.title = title or chart.title
    with style():
        pages = [figure for chart in charts for figure in chart.pages()]
    if page not in range(1, len(pages) + 1):
        raise UsageError(f"kf.plot: {name} has no page {page!r}; choose from 1 to {len(pages)}")
    if len(pages) > page == 1:
        warnings.warn(
            f"{name} has {len(pages)} pages; ask for the others with page=2 and so on", stacklevel=2
        )
    return pages[page - 1]
