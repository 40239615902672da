"""Which runs may be averaged (a `Group`), and which groups may be divided (a `Pair`)."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from kernelfold.analysis.order import case_order
from kernelfold.measure import estimates
from kernelfold.measure.estimates import Estimate
from kernelfold.measure.pairs import Times, kernel_times, program_times
from kernelfold.protocol.baselines import closest_baselines, settings_agree
from kernelfold.results.model import Case, Metric, SweepId, Variant
from kernelfold.results.record import FAILURES, Record

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_STATUS_WORDS = {"wrong": "wrong output", "failed": "failed", "timeout": "timed out", "skipped": "skipped"}
#: A machine is busy if other processes take this share of its cores.
BUSY_LOAD = 0.25
#: Totals are comparable only if the numbers of launches agree to within this share.
_LAUNCHES_TOLERANCE = 0.01
_MAY_BE_ZERO = ("jit_time", "background_time", "folded_time")


def partition(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    parts: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return dict(parts)


class Conditions(NamedTuple):
    """Besides the device, these must be equal for times to be comparable."""

    threads: float | None = None
    profiler: str = ""


@dataclass(frozen=True)
class Group:
    """The repeats of one variant of one case in one sweep."""

    case: Case
    variant: Variant
    sweep: SweepId
    runs: list[Record]

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)

    @cached_property
    def good(self) -> list[Record]:
        """Return the runs whose times count. Code that answered wrongly even once has none."""
        return [] if self.statuses["wrong"] else [run for run in self.runs if run.status == "ok"]

    @property
    def failed(self) -> bool:
        return any(self.statuses[status] for status in FAILURES)

    @property
    def problem(self) -> str:
        """For example "timed out" or "2 of 5 failed". Empty if every run is ok."""
        for status, words in _STATUS_WORDS.items():
            if count := self.statuses[status]:
                return f"{count} of {len(self.runs)} {words}" if self.good else words
        return ""

    @property
    def reason(self) -> str:
        return next((run.reason for run in self.runs if run.status != "ok" and run.reason), "")

    @property
    def conditions(self) -> Conditions:
        if not self.good:
            return Conditions()
        return Conditions(self.good[0].threads if self.case.machine == "cpu" else None, self.good[0].profiler)

    def values(self, metric: Metric) -> list[float]:
        """A zero means "not measured", except for compile time and folded code's time."""
        values = [getattr(run, metric) for run in self.good]
        values = [value for value in values if value or (value == 0 and metric in _MAY_BE_ZERO)]
        # A build is timed once, and that time is repeated in the row of every run that used it.
        return list(dict.fromkeys(values)) if metric == "ctime" else values

    def mean(self, metric: Metric) -> Estimate | None:
        values = self.values(metric)
        return estimates.mean(values) if values else None

    @property
    def kept_to_generic_code(self) -> bool:
        """Whether these are runs in `auto` mode that neither compiled nor ran anything folded."""
        return bool(self.good) and all(run.folded_time == 0 == run.background_time for run in self.good)

    @property
    def load(self) -> float:
        """Return the share of the cores that other processes took, on average."""
        loads = [run.other_load for run in self.runs if run.other_load is not None]
        return sum(loads) / len(loads) if loads else 0.0


@dataclass(frozen=True)
class PairedGroup(Group):
    """The processes of one sweep in which a variant's code took turns with its baseline's."""

    @cached_property
    def speedup(self) -> Estimate | None:
        """Return None if any process could not be paired: the others may not be a fair sample."""
        times = [program_times(run.pairs) for run in self.runs]
        return None if self.problem or not all(map(all, times)) else self._replicated(times)

    @cached_property
    def kernels(self) -> dict[str, tuple[float, Estimate | None]]:
        """Return each kernel's share of the baseline's time and its speedup, costliest first."""
        found = [item for run in self.good for item in kernel_times(run.pairs).items()]
        total = sum(times.baseline for _, times in found)
        measured = {series["kernel"] for run in self.good for series in run.pairs if series["pairs"]}
        kernels = {}
        for name, same in partition(found, lambda item: item[0]).items():
            times = [each for _, each in same]
            share = sum(each.baseline for each in times) / total
            kernels[name] = share, self._replicated(times) if name in measured else None
        return dict(sorted(kernels.items(), key=lambda item: -item[1][0]))

    @property
    def is_sequential(self) -> bool:
        return any(run.is_sequential for run in self.runs)

    def _replicated(self, times: list[Times]) -> Estimate:
        return estimates.replicated([each.speedup for each in times], is_sequential=self.is_sequential)


@dataclass(frozen=True)
class Pair:
    """A variant and its AOT baseline. `case` has the settings of both."""

    case: Case
    group: Group
    baseline: Group | None
    #: The sweep tried these processes, whether or not they give a speedup.
    attempted: PairedGroup | None = None

    @property
    def paired(self) -> PairedGroup | None:
        """Return the paired processes, if the kernel speedup comes from them."""
        paired = self.attempted
        if not (paired and paired.speedup and self.interleaved and self.baseline):
            return None
        # Paired processes that were cut short have no interval, where the timed runs may have one.
        is_cut_short = not paired.speedup.degrees_of_freedom and len(self.group.good) > 1
        return paired if self.group.good and self.baseline.good and not is_cut_short else None

    @cached_property
    def unequal_launches(self) -> str:
        """For example "50 launches against AOT's 100". Empty if they agree."""
        own, theirs = (group and group.mean("launches") for group in (self.group, self.baseline))
        if not (own and theirs) or math.isclose(own.value, theirs.value, rel_tol=_LAUNCHES_TOLERANCE):
            return ""
        return f"{own.value:,.0f} launches against AOT's {theirs.value:,.0f}"

    @property
    def variant(self) -> Variant:
        return self.group.variant

    @property
    def interleaved(self) -> bool:
        return (
            self.baseline is not None and self.group.sweep.named and self.baseline.sweep == self.group.sweep
        )

    @property
    def problem(self) -> str:
        if self.baseline is None:
            return self.group.problem if not self.group.good else "no AOT run"
        if self.baseline.problem and (not self.group.problem or (self.group.good and not self.baseline.good)):
            return f"AOT: {self.baseline.problem}"
        return self.group.problem or self.unequal_launches

    def speedup(self, metric: Metric) -> Estimate | None:
        if metric == "kernel_time" and self.paired:
            return self.paired.speedup
        if self.unequal_launches and metric != "ctime":
            return None
        return speedup(self.baseline, self.group, metric) if self.baseline else None


def once_for_each_code(pairs: list[Pair]) -> list[Pair]:
    """Keep one of two variants that differ only in the stored cache, and so share a kernel speedup.

    If any case must show both, all do: a gap would read as a run that was never made.
    """
    pairs = list(pairs)
    shown = {same[0].variant for same in partition(pairs, lambda pair: id(pair.paired or pair)).values()}
    return [pair for pair in pairs if pair.variant in shown]


def speedup(baseline: Group, group: Group, metric: Metric) -> Estimate | None:
    """Return the baseline's mean over the group's.

    Runs that took turns in one sweep are paired by their repeat.
    """
    above, below = baseline.values(metric), group.values(metric)
    if not above or not below:
        return None
    if group.sweep.named and group.sweep == baseline.sweep and metric != "ctime":
        first, second = by_repeat(baseline, metric), by_repeat(group, metric)
        if first.keys() == second.keys() and len(first) == len(above) == len(below):
            return estimates.paired_ratio(list(first.values()), [second[repeat] for repeat in first])
    return estimates.ratio(above, below)


def by_repeat(group: Group, metric: Metric) -> dict[float, float]:
    values = ((run.repeat, getattr(run, metric)) for run in group.good)
    return {repeat: value for repeat, value in values if repeat is not None and value}


def make_groups(runs: Iterable[Record]) -> list[Group]:
    """Return the groups in the order of their cases and variants, and then oldest first."""
    parts = partition(runs, lambda run: (run.case, run.variant, run.sweep_id))
    groups = [(PairedGroup if same[0].paired_against else Group)(*key, same) for key, same in parts.items()]
    order = case_order(group.runs[0] for group in groups)
    return sorted(groups, key=lambda group: (order(group.case), group.variant.order(), group.sweep))


def latest(groups: Iterable[Group]) -> list[Group]:
    """Return the latest sweep of each variant, even if it failed."""
    parts = partition(groups, lambda group: (group.case, group.variant))
    return [max(members, key=lambda group: group.sweep) for members in parts.values()]


def make_pairs(variants: Iterable[Group], everything: Iterable[Group]) -> list[Pair]:
    """Return each of `variants` that is not AOT, against its baselines among `everything`."""
    aot = _Baselines(everything)
    pairs = []
    for group in variants:
        if group.variant.mode.is_baseline:
            continue
        baselines = aot.of(group)
        for baseline in baselines:
            settings = tuple(sorted({*group.case.settings, *baseline.case.settings}))
            pairs.append(Pair(group.case._replace(settings=settings), group, baseline))
        if not baselines:
            pairs.append(Pair(group.case, group, None))
    return pairs


class _Baselines:
    """The AOT groups, indexed so that a baseline that a row names is found at once among many settings."""

    def __init__(self, groups: Iterable[Group]) -> None:
        aot = [group for group in groups if group.variant.mode.is_baseline]
        self._by_case = partition(aot, lambda group: group.case)
        self._by_sweep = partition(aot, lambda group: (group.case.without_settings, group.sweep))

    def of(self, group: Group) -> list[Group]:
        """Return the sweep's own baselines, else the latest that ran under the same conditions."""
        # An edit of a row's settings may have left it naming a baseline that no longer fits.
        named = [
            one for one in group.runs[0].baselines or () if settings_agree(one, dict(group.case.settings))
        ]
        if own := self._own(group, named) or self._own(group, self._guess(group)):
            return own
        # Another sweep's baseline may lack a variable because it ran with the default, so all must agree.
        others = [
            other
            for other in self._by_case.get(group.case, [])
            if other.conditions == group.conditions or not (other.good and group.good)
        ]
        others.sort(key=lambda other: (other.variant.suffix == group.variant.suffix, other.sweep))
        return others[-1:]

    def _own(self, group: Group, settings: list[dict[str, str]]) -> list[Group]:
        cases = dict.fromkeys(group.case._replace(settings=tuple(sorted(one.items()))) for one in settings)
        found = [
            other for case in cases for other in self._by_case.get(case, []) if other.sweep == group.sweep
        ]
        return [other for other in found if other.variant.suffix == group.variant.suffix] or found

    def _guess(self, group: Group) -> list[dict[str, str]]:
        """Choose as the planner does, for upstream's rows, the first release's, and rows that were edited."""
        settings = dict(group.case.settings)
        if self._own(group, [settings]):
            return [settings]
        offered = self._by_sweep.get((group.case.without_settings, group.sweep), [])
        return closest_baselines(settings, (dict(other.case.settings) for other in offered))
