"""Making comparisons one after another, on one device."""

import itertools
from collections.abc import Iterable, Iterator

from kernelfold.measure.estimates import Estimate
from kernelfold.results.record import Record
from kernelfold.results.sweep import Sweep
from kernelfold.sweep.comparing.pairing import pair_with_baselines
from kernelfold.sweep.plan.experiment import Comparison, Experiment, PlannedRun, interleave
from kernelfold.sweep.plan.resume import path_of, saved_record
from kernelfold.sweep.runner import Runner
from kernelfold.sweep.schedulers import ahead

_MOST_INTERLEAVED = 64
#: With more, a long sweep would be slow to give its first results.
_BATCHES_AHEAD = 16


class Listener:
    """Hears how a sweep goes."""

    def ran(self, experiment: Experiment, record: Record, is_fresh: bool) -> None:
        """A timed run was made just now, or was found among the saved ones."""

    def paired(self, experiment: Experiment, processes: int, estimate: Estimate) -> None:
        """Another paired process was made."""


def make(runner: Runner, comparisons: Iterable[Comparison], listen: Listener, seed: int = 0) -> None:
    for batch in _batches(comparisons):
        for comparison in batch:
            _keep_in_one_place(runner, comparison)
            # These come first, so that a comparison that has all its timed runs is complete.
            if not is_made(runner.sweep, comparison):
                pair_with_baselines(runner, comparison, listen.paired, seed)
        experiments = [experiment for comparison in batch for experiment in comparison.experiments]
        for run in interleave(experiments, range(batch[0].reps), f"{seed}-{experiments[0].id}"):
            saved = saved_record(runner.sweep, run)
            listen.ran(run.experiment, saved or runner.make(run), saved is None)
        runner.forget()


def make_alone(runner: Runner, comparisons: Iterable[Comparison], listen: Listener, seed: int = 0) -> None:
    """`make`, for a runner that has the whole host, and so can prepare several comparisons at once."""
    batches = _batches(comparisons)
    while some := list(itertools.chain.from_iterable(itertools.islice(batches, _BATCHES_AHEAD))):
        ahead.check(runner.sweep, [each for each in some if not is_made(runner.sweep, each)], runner.notify)
        make(runner, some, listen, seed)


def prepare(runner: Runner, comparisons: Iterable[Comparison], build: bool = True) -> None:
    """Find out at the start whether the profilers work, and make the builds that recipes describe."""
    for comparison in comparisons:
        for experiment in comparison.experiments:
            runner.preflight(experiment)
        if build and comparison.benchmark.has_recipes and not is_made(runner.sweep, comparison):
            for experiment in comparison.experiments:
                runner.build(experiment)


def is_made(sweep: Sweep, comparison: Comparison) -> bool:
    return all(saved_record(sweep, run) for run in comparison.runs())


def begun_at(sweep: Sweep, comparison: Comparison) -> Record | None:
    """Return one of the comparison's runs, if it has some but not all. Rounds are made in order."""
    first = next(
        filter(
            None, (saved_record(sweep, PlannedRun(experiment, 0)) for experiment in comparison.experiments)
        ),
        None,
    )
    return None if first is None or is_made(sweep, comparison) else first


def _keep_in_one_place(runner: Runner, comparison: Comparison) -> None:
    """Times from two nodes don't compare. If this one was begun elsewhere, set those runs aside."""
    sweep = runner.sweep
    earlier = begun_at(sweep, comparison)
    if earlier is None or all(earlier.provenance.get(key) == value for key, value in runner.place.items()):
        return
    aside = sweep.folder / ".set-aside" / f"{earlier.provenance.get('host')}-{earlier.started:.0f}"
    aside.mkdir(parents=True, exist_ok=True)
    # The first round goes last, so that an interruption here is noticed next time.
    for run in reversed(list(comparison.runs())):
        if (path := path_of(sweep, run)).exists():
            path.rename(aside / path.name)
    runner.notify(
        f"{earlier.benchmark} was begun on another device, of {earlier.provenance.get('host')}; "
        f"that case starts again, and its earlier runs are kept in {aside}"
    )


def _batches(comparisons: Iterable[Comparison]) -> Iterator[list[Comparison]]:
    """People compare the settings of one benchmark and input too, so those are interleaved together."""

    def subject(comparison: Comparison) -> tuple[str, str]:
        return comparison.benchmark.name, comparison.experiments[0].input

    for _, alike in itertools.groupby(comparisons, subject):
        while batch := list(itertools.islice(alike, _MOST_INTERLEAVED)):
            yield batch
