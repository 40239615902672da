"""From the observed launches to a finding for each kernel, within a budget."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kernelfold.advice import replays
from kernelfold.advice.observe import LEAST_SHARE, Kernel, Observation
from kernelfold.advice.search import Names, shrink
from kernelfold.analysis.statistics import FEWEST_IN_SEQUENCE, MARGIN, Estimate, replicated
from kernelfold.analysis.stopping import until_verdict
from kernelfold.compiler.pipeline import Binary
from kernelfold.errors import KernelfoldError
from kernelfold.helper import Helper, HelperTimeout
from kernelfold.runtime.foldables import LAUNCH_SIZES
from kernelfold.runtime.pairing.outputs import Agreement
from kernelfold.runtime.watching.usage import Case
from kernelfold.text import Notify

#: The search looks at only so many of a kernel's cases. The result is measured on all.
_SEARCHED_CASES = 2
#: A gain counts if it is this large, and the low end of its interval is above the other.
_LEAST_GAIN, _LEAST_LOW = 1.03, 1.01
#: In the search, a comparison takes between so many blocks of pairs, each of so many seconds.
_FEWEST_BLOCKS, _MOST_BLOCKS, _BLOCK_SECONDS = 4, 30, 0.03
#: For the result, each process takes so long to start, and times a kernel for so long.
_START_SECONDS, _PROCESS_SECONDS = 0.35, 0.15
#: Kernels share the time that is left by their cost, but each in turn may take this much of it.
_LEAST_SECONDS = 12.0
_PRECISION, _MOST_PROCESSES = 0.03, 15

OUT_OF_TIME = "the budget ran out"
_MINOR = f"under {LEAST_SHARE:.0%} of the kernel time goes to each"


@dataclass
class Finding:
    kernel: Kernel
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

    @property
    def is_minor(self) -> bool:
        return self.untried == _MINOR

    @property
    def pays(self) -> bool:
        speedup = self.speedup
        is_faster = speedup and speedup.value >= _LEAST_GAIN and (speedup.low or 0) > _LEAST_LOW
        return bool(is_faster) and self.agreement is not Agreement.DIFFERENT

    @property
    def is_unclear(self) -> bool:
        """Whether its interval shows no gain, and yet leaves room for a large one."""
        is_open = self.speedup and (self.speedup.high or math.inf) > _LEAST_GAIN + MARGIN
        return bool(is_open) and not self.pays and self.agreement is not Agreement.DIFFERENT

    @property
    def saved_seconds(self) -> float:
        return self.kernel.seconds * (1 - 1 / self.speedup.value) if self.speedup and self.pays else 0.0

    @property
    def payback_launches(self) -> int | None:
        return (
            math.ceil(self.compile_seconds * self.kernel.launches / self.saved_seconds) if self.pays else None
        )


def advise(observation: Observation, findings: list[Finding], deadline: float, tell: Notify) -> None:
    """Fill in the findings one by one, so that an interruption leaves those so far."""
    wanted = []
    for finding in findings:
        kernel = finding.kernel
        if observation.is_minor(kernel):
            finding.untried = _MINOR
        elif not _cases_of(kernel):
            obstacles = (usage.obstacle for usage in kernel.usages)
            finding.untried = next(filter(None, obstacles), "none of its costly launches was copied")
        else:
            wanted.append(finding)
    for at, finding in enumerate(wanted):
        share = finding.kernel.seconds / sum(each.kernel.seconds for each in wanted[at:])
        left = deadline - time.monotonic()
        try:
            if left <= 0:
                raise HelperTimeout
            with Helper() as helper:
                examination = _Examination(finding, helper, deadline, tell)
                examination.run(time.monotonic() + max(left * share, min(left, _LEAST_SECONDS)))
        except HelperTimeout:
            finding.untried = OUT_OF_TIME
        except KernelfoldError as error:
            finding.untried = f"replaying it failed, as {error}"


def _cases_of(kernel: Kernel) -> list[Case]:
    """Return those to be timed. Any other counts as unchanged."""
    return [case for case in kernel.cases if case.capture and case.seconds >= LEAST_SHARE * kernel.seconds]


class _Examination:
    def __init__(self, finding: Finding, helper: Helper, deadline: float, tell: Notify) -> None:
        self._finding, self._kernel, self._cases = finding, finding.kernel, _cases_of(finding.kernel)
        self._helper, self._deadline, self._tell = helper, deadline, tell
        known = set.intersection(*(set(usage.counts()) for usage in self._kernel.usages))
        self._sizes = frozenset(LAUNCH_SIZES if known.issuperset(LAUNCH_SIZES) else ())
        self._binaries: dict[tuple[int, Names], Binary] = {}

    def run(self, soft_deadline: float) -> None:
        finding, kernel = self._finding, self._kernel
        if not (kernel.steady or self._sizes):
            finding.untried = "all that could be folded keeps changing"
            return
        self._tell(f"{kernel.name}: folding all that is steady")
        launch_seconds = sum(case.seconds / case.tally.launches for case in self._cases)
        a_process = _START_SECONDS + 2 * max(_PROCESS_SECONDS, 4 * launch_seconds)
        steady = frozenset(kernel.steady)
        if (
            steady
            and self._sizes
            and self._beats(steady, steady | self._sizes, _LEAST_GAIN, as_they_are=True)
        ):
            self._sizes = frozenset()
        names = self._search(soft_deadline - FEWEST_IN_SEQUENCE * a_process)

        arguments = [name for name in kernel.steady if name in names]
        self._tell(f"{kernel.name}: measuring in fresh processes")
        binaries = [self._binary(at, names | self._sizes) for at in range(len(self._cases))]
        finding.agreement = max(
            self._call(replays.agreement, case.capture, binary)
            for case, binary in zip(self._cases, binaries, strict=True)
        )
        self._helper.close()
        finding.speedup, finding.untried = self._replicate(binaries, soft_deadline), ""
        finding.arguments, finding.folds_sizes = arguments, bool(self._sizes)
        versions = sum(usage.versions(names | self._sizes) for usage in kernel.usages)
        finding.compile_seconds = versions * sum(binary.seconds for binary in binaries) / len(binaries)

    def _search(self, deadline: float) -> Names:
        """Return the smallest set that gets the gain, or all that is steady if there is no gain."""
        steady, arrays = self._kernel.steady, self._kernel.arrays
        shapes, numbers = ([name for name in steady if (name in arrays) == kind] for kind in (True, False))
        if not self._beats(frozenset(steady), None, _LEAST_LOW):
            # Folded shapes can lead the compiler astray, and hide what the numbers gain.
            if not (shapes and numbers and self._beats(frozenset(numbers), None, _LEAST_GAIN)):
                return frozenset(steady)
            shapes = []

        def beats(names: Names, others: Names, factor: float) -> bool:
            if time.monotonic() > deadline:
                self._finding.may_be_reducible = True
                return True
            self._tell(f"{self._kernel.name}: trying {', '.join(sorted(others)) or 'no argument'}")
            return self._beats(names, others, factor)

        return [frozenset(shapes + numbers), *shrink([shapes, numbers], beats)][-1]

    def _beats(self, names: Names, others: Names | None, factor: float, as_they_are: bool = False) -> bool:
        """Whether folding `names` is faster by that factor than folding `others`, or than generic code.

        Both get the launch's sizes if the kernel is to, unless they are taken `as_they_are`.
        """
        sizes = frozenset() if as_they_are else self._sizes
        cases = range(min(_SEARCHED_CASES, len(self._cases)))
        variants = [self._binary(at, names | sizes) for at in cases]
        baselines = [None if others is None else self._binary(at, others | sizes) for at in cases]
        if all(
            one and one.code.data == other.code.data for one, other in zip(baselines, variants, strict=True)
        ):
            return False
        ratios: list[float] = []
        start = time.monotonic()
        while len(ratios) < _MOST_BLOCKS:
            ratios.append(self._speedup(self._helper, baselines, variants, is_final=False))
            estimate = replicated(ratios, is_sequential=False)
            low, high = estimate.low or 0.0, estimate.high or math.inf
            is_clear = len(ratios) >= _FEWEST_BLOCKS and not low <= factor <= high
            if is_clear or time.monotonic() - start > 2 * _MOST_BLOCKS * _BLOCK_SECONDS:
                break
        return estimate.value > factor

    def _replicate(self, binaries: list[Binary], soft_deadline: float) -> Estimate:
        """The search's own timings chose this set, and would flatter it."""
        rule = until_verdict(_PRECISION)
        ratios: list[float] = []
        generic: list[Binary | None] = [None] * len(binaries)
        timed = sum(case.seconds for case in self._cases) / self._kernel.seconds
        while True:
            try:
                with Helper() as helper:
                    speedup = self._speedup(helper, generic, binaries, is_final=True)
            except HelperTimeout:
                if len(ratios) < 2:
                    raise
                # The rule has not looked at so few, and their interval needs no widening.
                return replicated(ratios, is_sequential=len(ratios) >= FEWEST_IN_SEQUENCE)
            ratios.append(1 / (timed / speedup + 1 - timed))
            estimate = replicated(ratios, is_sequential=True)
            is_late = time.monotonic() > soft_deadline - 1 or len(ratios) >= _MOST_PROCESSES
            if len(ratios) >= FEWEST_IN_SEQUENCE and (is_late or rule.stops_at(estimate)):
                return estimate

    def _speedup(
        self, helper: Helper, baselines: list[Binary | None], variants: list[Binary], is_final: bool
    ) -> float:
        """Return the speedup of the first cases together. Each counts by its time in the program."""
        before = after = 0.0
        seconds = (_PROCESS_SECONDS if is_final else _BLOCK_SECONDS) / len(variants)
        for case, *sides in zip(self._cases, baselines, variants, strict=False):
            # The search only ranks sets, and warm replays do that sooner.
            given = case.capture, *sides, seconds, case.seconds / case.tally.launches if is_final else 0.0
            before += case.seconds
            after += case.seconds / helper.call(replays.speedup, *given, timeout=self._seconds_left)
        return before / after

    def _binary(self, case: int, names: Names) -> Binary:
        if (case, names) not in self._binaries:
            path = self._cases[case].capture
            self._binaries[case, names] = self._call(replays.compile_folded, path, names)
        return self._binaries[case, names]

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._helper.call(function, *arguments, timeout=self._seconds_left)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()
