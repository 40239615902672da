"""The order of rows: that of the TOML file, as far as the results record it."""

from collections.abc import Callable, Hashable, Iterable

from kernelfold.results.model import Case
from kernelfold.results.record import Record
from kernelfold.text import NaturalKey, natural

#: For results that record no order.
_INPUT_SIZES = {"small": 0, "default": 1, "mid": 2, "medium": 2, "large": 3}


def case_order(runs: Iterable[Record]) -> Callable[[Case], tuple]:
    """Return a sort key. Where sweeps disagree on a benchmark, an input or a setting, the latest decides."""
    listed = sorted((run for run in runs if run.listing), key=lambda run: natural(run.listing))
    listings: dict[Hashable, NaturalKey] = {}
    for run in sorted(listed, key=lambda run: run.sweep_id, reverse=True):
        for level in _levels(run.case):
            listings.setdefault(level, natural(run.listing))

    def key(case: Case) -> tuple:
        benchmark, input_name, settings = (
            (level not in listings, listings.get(level, ())) for level in _levels(case)
        )
        return (
            case.place,
            (benchmark, natural(case.benchmark.lower()), case.benchmark),
            (input_name, _INPUT_SIZES.get(case.input, len(_INPUT_SIZES)), natural(case.input)),
            (settings, [(name, natural(value)) for name, value in case.settings]),
        )

    return key


def _levels(case: Case) -> tuple[Hashable, ...]:
    return case.benchmark, (case.benchmark, case.input), case.on_any_device
