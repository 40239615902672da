"""Making the builds and untimed runs of several benchmarks side by side, while nothing is being timed."""

import contextlib
from collections.abc import Iterable

from kernelfold import environment
from kernelfold.results.sweep import Sweep
from kernelfold.sweep.plan.experiment import Comparison, Experiment, PlannedRun
from kernelfold.sweep.plan.resume import path_of
from kernelfold.sweep.runner import Runner, side_by_side
from kernelfold.text import Notify

#: Each holds a whole program's memory.
_MOST_AT_ONCE = 4


def check(sweep: Sweep, comparisons: Iterable[Comparison], notify: Notify) -> None:
    """Only on the CPU, since programs may each want all of a GPU's memory.

    One benchmark's runs stay in order, as they may write the same files. Other programs than Python's are
    built by recipes, which have their own parallel jobs.
    """
    by_benchmark: dict[str, list[Experiment]] = {}
    for comparison in comparisons:
        if comparison.benchmark.is_python:
            by_benchmark.setdefault(comparison.benchmark.name, []).extend(comparison.experiments)
    workers = min(environment.usable_cores(), len(by_benchmark), _MOST_AT_ONCE)
    if sweep.machine != "cpu" or workers < 2:
        return
    waiting = iter(by_benchmark.values())

    def work(runner: Runner) -> None:
        for experiments in waiting:
            for experiment in experiments:
                if runner.checked(experiment).status not in ("ok", "skipped"):
                    # Its neighbour may be to blame, so it will be made again, alone.
                    path_of(sweep, PlannedRun(experiment)).unlink()
                    break

    with contextlib.ExitStack() as stack:
        runners = [stack.enter_context(Runner(sweep, notify)) for _ in range(workers)]
        side_by_side(work, runners)
