"""One table and a headline: is folding faster, when does it pay, and is the output right?"""

from collections.abc import Iterator
from typing import NamedTuple

from kernelfold.analysis import tables
from kernelfold.analysis.folder import MissingRuns, Results
from kernelfold.analysis.verdicts.headline import headline
from kernelfold.analysis.verdicts.table import verdict_table
from kernelfold.tables import Table


class Verdicts(NamedTuple):
    table: Table
    #: Empty where there is no baseline, and the table has plain times.
    headline: str


def verdicts(results: Results) -> Iterator[Verdicts]:
    """Yield those of each device."""
    places = results.places("direct", "profiler")
    for place in places:
        here = results.narrow(*place)
        try:
            yield Verdicts(verdict_table(here), headline(here, names_the_device=len(places) > 1))
        except MissingRuns:
            yield Verdicts(tables.plain_times(here).compacted(), "")
