"""From the observed launches to a finding for each kernel, within a budget."""

import math
import time
from collections.abc import Generator
from dataclasses import dataclass, field

from kernelfold.advice import leads
from kernelfold.advice.observe import MINOR, Observation, ObservedKernel
from kernelfold.advice.search import Names, least_used_first, shrink
from kernelfold.advice.workbench import Compilers, Variant, Workbench
from kernelfold.errors import KernelfoldError
from kernelfold.measure.estimates import Estimate
from kernelfold.measure.stopping import Budget
from kernelfold.measure.thresholds import NEGLIGIBLE, PRECISION, SMALL
from kernelfold.measure.verdict import Verdict, judge
from kernelfold.outputs.arrays import Agreement
from kernelfold.processes.helper import HelperTimeout
from kernelfold.protocol.remap import Remap
from kernelfold.runtime.folding import LAUNCH_SIZES
from kernelfold.text import Notify

#: What a version must gain over a plainer one, before the search takes that for more than noise.
_CLEAR_GAIN = 1 + PRECISION
#: Kernels share the time that is left by their cost, but each in turn may take this much of it.
_LEAST_SECONDS = 12.0
#: Unless the user gives a budget: the time of all kernels' searches, and likewise of their results. After the
#: first look a result stands if it has a verdict, however wide its interval.
_USUAL_SECONDS, _FIRST_LOOK_SECONDS = 20.0, 2.0

OUT_OF_TIME = "the budget ran out"


@dataclass
class Advice:
    kernel: ObservedKernel
    #: Until it has a speedup, this says why not.
    untried: str = ""
    #: The speedup is that of folding these arguments, and with `folds_sizes` the launch's sizes.
    arguments: list[str] = field(default_factory=list)
    folds_sizes: bool = False
    speedup: Estimate | None = None
    compile_seconds: float = 0.0
    agreement: Agreement | None = None
    #: Whether the search was cut short, so that fewer arguments may do.
    may_be_reducible: bool = False
    #: Whether more time would have gone into narrowing its interval.
    was_cut_short: bool = False
    #: The speedup includes that of this remap over the same folding without it.
    remap: Remap | None = None
    remap_speedup: Estimate | None = None

    @property
    def is_minor(self) -> bool:
        return self.untried == MINOR

    @property
    def verdict(self) -> Verdict | None:
        """None if it was not timed, or if its output differs."""
        return judge(self.speedup) if self.speedup and self.agreement is not Agreement.DIFFERENT else None

    @property
    def pays(self) -> bool:
        return bool(self.verdict and self.verdict.is_gain)

    @property
    def is_unclear(self) -> bool:
        """Whether its interval shows no gain, and yet leaves room for more than a small one."""
        has_room = self.speedup and (self.speedup.high or math.inf) > 1 + SMALL
        return self.verdict is Verdict.INCONCLUSIVE and bool(has_room)

    @property
    def saved_seconds(self) -> float:
        return self.kernel.seconds * (1 - 1 / self.speedup.value) if self.speedup and self.pays else 0.0

    @property
    def payback_launches(self) -> int | None:
        return (
            math.ceil(self.compile_seconds * self.kernel.launches / self.saved_seconds) if self.pays else None
        )


def why_untried(error: KernelfoldError) -> str:
    return OUT_OF_TIME if isinstance(error, HelperTimeout) else f"replaying it failed, as {error}"


def advise(
    observation: Observation, findings: list[Advice], deadline: float, is_thorough: bool, tell: Notify
) -> Generator[Advice, None, None]:
    """Fill in the findings, and yield each as it is settled. If it `is_thorough`, it may use all its time."""
    for finding in findings:
        finding.untried = observation.reason_to_skip(finding.kernel) or finding.untried
    waiting = [each.kernel for each in findings if not observation.reason_to_skip(each.kernel)]
    schedule = _Schedule(deadline)
    if not is_thorough:
        schedule = _Schedule(deadline, _USUAL_SECONDS, _USUAL_SECONDS, _FIRST_LOOK_SECONDS)
    with Compilers() as compilers:
        for finding in findings:
            if waiting and finding.kernel is waiting[0]:
                try:
                    _examine(finding, waiting, compilers, schedule, tell)
                except KernelfoldError as error:
                    finding.untried = why_untried(error)
                del waiting[0]
            yield finding


@dataclass
class _Schedule:
    deadline: float
    #: What is left for all kernels.
    search_seconds: float = math.inf
    result_seconds: float = math.inf
    first_look: float = math.inf


def _examine(
    finding: Advice, waiting: list[ObservedKernel], compilers: Compilers, schedule: _Schedule, tell: Notify
) -> None:
    """The kernel is the first of those that are `waiting`, with which it shares the time."""
    kernel, start = finding.kernel, time.monotonic()
    if (left := schedule.deadline - start) <= 0:
        raise HelperTimeout
    share = kernel.seconds / sum(each.seconds for each in waiting)
    allowed = max(left * share, min(left, _LEAST_SECONDS))
    with Workbench(kernel, compilers, schedule.deadline) as bench:
        searching = min(allowed - bench.least_seconds_to_replicate, schedule.search_seconds / len(waiting))
        variant = _Search(finding, bench, start + searching, tell).run()
        spent = time.monotonic() - start
        schedule.search_seconds -= spent
        if not variant:
            finding.untried = "all that could be folded keeps changing"
            return
        tell(f"{kernel.name}: measuring in fresh processes")
        seconds = min(allowed - spent - 1, schedule.result_seconds * share)
        _measure(finding, bench, variant, Budget(seconds, schedule.first_look))
        schedule.result_seconds -= time.monotonic() - start - spent


def _measure(finding: Advice, bench: Workbench, variant: Variant, budget: Budget) -> None:
    kernel, folding = finding.kernel, variant._replace(remap=None)
    agreement = bench.agreement(variant)
    speedup, of_remap, of_folding, finding.was_cut_short = bench.replicate(variant, budget)
    if of_remap and of_folding and not judge(of_remap).is_gain:
        variant, speedup, of_remap, agreement = folding, of_folding, None, bench.agreement(folding)
    binaries = list(filter(None, bench.binaries(variant)))
    versions = sum(usage.versions(variant.names) for usage in kernel.usages)
    finding.compile_seconds = versions * sum(binary.seconds for binary in binaries) / len(binaries)
    finding.arguments = [name for name in kernel.steady if name in variant.names]
    finding.folds_sizes = variant.names.issuperset(LAUNCH_SIZES)
    finding.remap, finding.remap_speedup = variant.remap, of_remap
    finding.speedup, finding.agreement, finding.untried = speedup, agreement, ""


class _Search:
    """Decides on the launch's sizes, then on a remap, and then on the arguments."""

    def __init__(self, finding: Advice, bench: Workbench, deadline: float, tell: Notify) -> None:
        self._finding, self._kernel, self._bench = finding, finding.kernel, bench
        self._deadline, self._tell = deadline, tell
        known = set.intersection(*(set(usage.counts()) for usage in self._kernel.usages))
        self._sizes = frozenset(LAUNCH_SIZES if known.issuperset(LAUNCH_SIZES) else ())
        self._remap: Remap | None = None

    def run(self) -> Variant | None:
        """Return None if there is nothing to try."""
        steady = frozenset(self._kernel.steady)
        self._tell(f"{self._kernel.name}: folding every value that does not keep changing")
        first = self._variant(steady), Variant(steady)
        uses, remaps = self._bench.ask(
            leads.uses_and_remaps, compiling=[each for each in first if each.names]
        )
        if steady and self._sizes and self._bench.beats(Variant(steady), self._variant(steady), _CLEAR_GAIN):
            self._sizes = frozenset()
        self._choose_remap(steady, remaps)
        return self._variant(self._least_arguments(uses)) if any(self._variant(steady)) else None

    def _variant(self, names: Names) -> Variant:
        return Variant(names | self._sizes, self._remap)

    def _choose_remap(self, steady: Names, remaps: list[Remap]) -> None:
        for remap in remaps:
            self._tell(f"{self._kernel.name}: trying its threads as {remap}")
            best = self._variant(steady)
            variant = best._replace(remap=remap)
            try:
                is_faster = self._bench.beats(variant, best if any(best) else None, _CLEAR_GAIN)
                if is_faster and self._bench.agreement(variant) < Agreement.CLOSE:
                    self._remap = remap
            except HelperTimeout:
                raise
            except KernelfoldError as error:
                self._tell(f"{self._kernel.name}: {remap} failed, as {error}")

    def _least_arguments(self, uses: dict[str, float]) -> Names:
        """Return the smallest set that gets the gain, or all that is steady if there is no gain."""
        steady, arrays, bench = self._kernel.steady, self._kernel.arrays, self._bench
        shapes, numbers = ([name for name in steady if (name in arrays) == kind] for kind in (True, False))
        if not bench.beats(self._variant(frozenset(steady)), None, 1 + NEGLIGIBLE):
            # Folded shapes can lead the compiler astray, and hide what the numbers gain.
            if not (shapes and numbers and bench.beats(self._variant(frozenset(numbers)), None, _CLEAR_GAIN)):
                return frozenset(steady)
            shapes = []
        groups = [shapes, *least_used_first(numbers, uses)]
        # The search is likely to give up all groups but the last, one after another.
        bench.compile(self._variant(frozenset().union(*groups[at:])) for at in range(1, len(groups)))

        def beats(names: Names, others: Names, factor: float) -> bool:
            # What is compiled already costs little to time.
            if time.monotonic() > self._deadline and not bench.has(self._variant(others)):
                self._finding.may_be_reducible = True
                return True
            fewer = f"only {', '.join(sorted(others))}" if others else "none of the arguments"
            self._tell(f"{self._kernel.name}: trying to fold {fewer}")
            return bench.beats(self._variant(names), self._variant(others), factor)

        return [frozenset(shapes + numbers), *shrink(groups, beats)][-1]
