"""The regression gate: which times grew past a threshold between two folders, and which runs newly fail."""

import enum
import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kernelfold.analysis.folder import Results
from kernelfold.analysis.groups import Group, partition
from kernelfold.analysis.statistics import CONFIDENCE, Estimate, holm, mean, ratio
from kernelfold.analysis.wording import place_name
from kernelfold.errors import UsageError
from kernelfold.results import iter_records, sweep_ids
from kernelfold.results.model import Metric

#: This is the greatest chance of any false alarm in one whole comparison.
ALPHA = round(1 - CONFIDENCE, 6)
#: What is compared in each kind of file. Under counters only the status is.
_MEASURES: dict[str, dict[Metric, str]] = {
    "direct": {"kernel_time": "kernels", "exe_time": "process"},
    "profiler": {"kernel_time": "kernels (profiler)"},
    "metrics": {},
}


class Ruling(enum.StrEnum):
    """In the order in which they are listed."""

    REGRESSION = "regression"
    #: The data neither show a slowdown past the threshold nor rule one out.
    INCONCLUSIVE = "inconclusive"
    TOO_FEW = "not enough data"
    FASTER = "faster"
    WITHIN = "within threshold"


class RegressionTest(NamedTuple):
    """`ratio` is new time over old. `p` is adjusted for all the findings made together."""

    ratio: Estimate
    p: float | None
    ruling: Ruling


@dataclass(frozen=True)
class Change:
    group: Group
    measure: str
    old: Estimate
    new: Estimate
    test: RegressionTest


@dataclass
class GateResult:
    threshold: float
    changes: list[Change] = field(default_factory=list)
    newly_failing: list[Group] = field(default_factory=list)
    not_compared: list[tuple[Group, str]] = field(default_factory=list)
    #: How the machines differ, where that was allowed.
    unlike: list[str] = field(default_factory=list)

    def count(self, ruling: Ruling) -> int:
        return sum(change.test.ruling is ruling for change in self.changes)

    @property
    def exit_code(self) -> int:
        return 1 if self.newly_failing else 3 if self.count(Ruling.REGRESSION) else 0


def examine(samples: list[tuple[list[float], list[float]]], threshold: float) -> list[RegressionTest]:
    """Test each pair of old and new times against "at most `threshold` slower", as one family."""
    ratios = [ratio(new, old, same_noise=True) for old, new in samples]
    adjusted = iter(
        holm([estimate.p_above(1 + threshold) for estimate in ratios if estimate.degrees_of_freedom])
    )
    tests = []
    for estimate in ratios:
        if estimate.high is None:
            tests.append(RegressionTest(estimate, None, Ruling.TOO_FEW))
            continue
        p = next(adjusted)
        if p <= ALPHA:
            ruling = Ruling.REGRESSION
        elif estimate.high > 1 + threshold + 1e-12:
            ruling = Ruling.INCONCLUSIVE
        else:
            ruling = Ruling.FASTER if estimate.high < 1 / (1 + threshold) else Ruling.WITHIN
        tests.append(RegressionTest(estimate, p, ruling))
    return tests


def compare(
    old: Results,
    new: Results,
    threshold: float = 0.05,
    *,
    metrics: Collection[Metric] = ("kernel_time", "exe_time"),
    allow_unlike: bool = False,
) -> GateResult:
    """Compare the latest sweep of each variant in `new` with the same variant's in `old`."""
    for results in (old, new):
        if not results.places(*_MEASURES):
            raise results.missing("results", "-x jit -p direct")
    gate = GateResult(threshold)
    host = functools.cache(_host)
    labels: list[tuple[Group, str]] = []
    samples: list[tuple[list[float], list[float]]] = []
    for kind, measures in _MEASURES.items():
        for before, after in _match(old.groups(kind), new.groups(kind)):
            if before and after:
                hosts = host(old.folder, before.sweep.name), host(new.folder, after.sweep.name)
                gate.unlike += _differences(before, after, *hosts)
            if after and _newly_fails(before, after):
                gate.newly_failing.append(after)
            wanted = {metric: words for metric, words in measures.items() if metric in metrics}
            if before is None or after is None or not (before.good and after.good):
                if wanted:
                    gate.not_compared += _why_not(before, after)
                continue
            for metric, words in wanted.items():
                times = before.values(metric), after.values(metric)
                if all(times):
                    labels.append((after, words))
                    samples.append(times)
                elif any(times):
                    gate.not_compared.append((after, f"only one side has a time for {words}"))

    gate.unlike = list(dict.fromkeys(gate.unlike))
    if gate.unlike and not allow_unlike:
        raise UsageError(
            f"{old.folder} and {new.folder} were measured on unlike machines: {'; '.join(gate.unlike)}. "
            "Run both on one machine, or give --allow-different-machines"
        )
    if not samples and not gate.newly_failing:
        raise UsageError(
            f"{old.folder} and {new.folder} have no measured time in common; "
            "run the same benchmarks, inputs, modes and settings for both"
        )
    for label, (first, second), test in zip(labels, samples, examine(samples, threshold), strict=True):
        gate.changes.append(Change(*label, mean(first), mean(second), test))
    gate.changes.sort(key=lambda change: list(Ruling).index(change.test.ruling))
    return gate


def _match(old: list[Group], new: list[Group]) -> list[tuple[Group | None, Group | None]]:
    """Return each new group with its likest old one, and then the old groups that nothing matched."""

    def work(group: Group) -> tuple:
        return group.case.on_any_device, replace(group.variant, suffix="")

    def likeness(other: Group, group: Group) -> tuple:
        same_place = other.case.place == group.case.place, other.case.machine == group.case.machine
        return *same_place, other.variant.suffix == group.variant.suffix, other.sweep

    candidates = partition(old, work)
    pairs: list[tuple[Group | None, Group | None]] = [
        (
            max(candidates.get(work(group), []), key=functools.partial(likeness, group=group), default=None),
            group,
        )
        for group in new
    ]
    used = {id(before) for before, _ in pairs}
    return pairs + [(group, None) for group in old if id(group) not in used]


def _newly_fails(before: Group | None, after: Group) -> bool:
    def badness(group: Group | None) -> int:
        if group is None or not group.failed:
            return 0
        return 3 if group.statuses["wrong"] else 1 if group.good else 2

    return badness(after) > badness(before)


def _why_not(before: Group | None, after: Group | None) -> list[tuple[Group, str]]:
    if after is None:
        return [(before, "only in the old results")] if before else []
    if _newly_fails(before, after):
        return []
    if before is None:
        return [(after, "only in the new results")]
    return [(after, f"old: {before.problem or 'ok'}; new: {after.problem or 'ok'}")]


def _differences(before: Group, after: Group, old_host: str, new_host: str) -> list[str]:
    places = [place_name(*group.case.place) for group in (before, after)]
    if before.case.machine != after.case.machine:
        return [" against ".join(places)]
    # A group with no good run may not have learnt its device, and upstream's files name none.
    if not (before.good and after.good):
        return []
    if before.case.device != after.case.device:
        return [" against ".join(places)]
    (old_threads, old_timer), (new_threads, new_timer) = before.conditions, after.conditions
    conditions = [
        ("host CPU", old_host, new_host),
        ("profiler", old_timer, new_timer),
        ("threads", old_threads and int(old_threads), new_threads and int(new_threads)),
    ]
    return [
        f"{what} {first} against {second}"
        for what, first, second in conditions
        if first and second and first != second
    ]


def _host(folder: Path, sweep: str) -> str:
    """Return the CPU that drove a sweep, if its records came along with its CSV files."""
    record = next(iter_records(folder, sweep), None) if sweep in sweep_ids(folder) else None
    return str(record.provenance.get("cpu") or "") if record else ""
