"""Compiling, checking and timing versions of one kernel on its captured launches, in helper processes."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, NamedTuple, Self

from kernelfold import environment
from kernelfold.advice import replays
from kernelfold.advice.observe import ObservedKernel
from kernelfold.advice.search import Names
from kernelfold.compiler.pipeline import Binary
from kernelfold.measure.estimates import Estimate, replicated
from kernelfold.measure.stopping import Budget, ClearOf, until_settled, until_verdict
from kernelfold.measure.thresholds import FEWEST_IN_SEQUENCE, PRECISION
from kernelfold.outputs.arrays import Agreement
from kernelfold.processes.helper import Helper, HelperTimeout, call_all
from kernelfold.protocol.remap import Remap

#: A search looks at only the costliest cases. The result is measured on all.
_SEARCHED_CASES = 2
#: One comparison of a search takes blocks of pairs, each of this many seconds.
_BLOCK_SECONDS, _COMPARISON = 0.02, Budget(0.6, fewest=1, most=30)
#: For a result: a process's start-up time, and how long it times a kernel.
_START_SECONDS, _PROCESS_SECONDS = 0.35, 0.1
_MOST_PROCESSES = 15
_MOST_COMPILERS = 6


class Variant(NamedTuple):
    """What is folded, and how the threads are run. Generic code is None, not one of these."""

    names: Names
    remap: Remap | None = None


class Replicated(NamedTuple):
    """A variant's speedups in fresh processes."""

    #: Over generic code.
    whole: Estimate
    #: If it has a remap: over the same folding without that, and that folding's over generic code.
    of_remap: Estimate | None
    of_folding: Estimate | None
    #: Whether more time would have been used for more processes.
    was_cut_short: bool


class Compilers(contextlib.ExitStack):
    """A helper for each core, which all kernels share. None of them works while a kernel is timed."""

    def __init__(self) -> None:
        super().__init__()
        self._helpers: list[Helper] = []

    def call_all(self, calls: Sequence[tuple[Any, ...]], timeout: float) -> list[Any]:
        self._helpers = [helper for helper in self._helpers if helper.is_open]
        while len(self._helpers) < min(len(calls), environment.usable_cores(), _MOST_COMPILERS):
            self._helpers.append(self.enter_context(Helper()))
        return call_all(self._helpers, calls, timeout)


class Workbench:
    """Past the deadline, its methods raise HelperTimeout."""

    def __init__(self, kernel: ObservedKernel, compilers: Compilers, deadline: float) -> None:
        self._kernel, self.cases = kernel, kernel.captured_cases
        self._compilers, self._deadline = compilers, deadline
        self._searched = range(min(_SEARCHED_CASES, len(self.cases)))
        self._binaries: dict[tuple[int, Variant], Binary] = {}
        self._timer: Helper | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss_timer()

    def _dismiss_timer(self) -> None:
        if self._timer:
            self._timer.close()

    @property
    def least_seconds_to_replicate(self) -> float:
        launch_seconds = sum(case.seconds / case.launches for case in self.cases)
        return FEWEST_IN_SEQUENCE * (_START_SECONDS + 2 * max(_PROCESS_SECONDS, 4 * launch_seconds))

    def ask(self, function: Callable[..., Any], *arguments: Any, compiling: Iterable[Variant] = ()) -> Any:
        """Call a function of `leads` on the costliest case, and meanwhile compile these."""
        return self._compile(compiling, self._searched, (function, self.cases[0].capture, *arguments))[0]

    def compile(self, variants: Iterable[Variant]) -> None:
        """Compile these side by side, ahead of a search's need."""
        self._compile(variants, self._searched)

    def has(self, variant: Variant) -> bool:
        return (0, variant) in self._binaries

    def binaries(self, variant: Variant | None, cases: range | None = None) -> Sequence[Binary | None]:
        cases = cases or range(len(self.cases))
        self._compile([variant] if variant else [], cases)
        return [variant and self._binaries[case, variant] for case in cases]

    def _compile(self, variants: Iterable[Variant], cases: range, *others: tuple[Any, ...]) -> list[Any]:
        """Return the answers to the `others`."""
        wanted = dict.fromkeys((case, variant) for variant in variants for case in cases)
        missing = [each for each in wanted if each not in self._binaries]
        calls = [(replays.compile_folded, self.cases[case].capture, *variant) for case, variant in missing]
        answers = self._compilers.call_all([*others, *calls], self._seconds_left)
        self._binaries.update(zip(missing, answers[len(others) :], strict=True))
        return answers[: len(others)]

    def agreement(self, variant: Variant) -> Agreement:
        pairs = zip(self.cases, self.binaries(variant), strict=True)
        return max(self._replay(replays.agreement, case.capture, binary) for case, binary in pairs)

    def beats(self, variant: Variant, other: Variant | None, factor: float) -> bool:
        """Whether it is faster by that factor than the other."""
        self.compile(filter(None, (variant, other)))
        sides = [self.binaries(each, self._searched) for each in (other, variant)]
        if other and other.remap == variant.remap and len({tuple(map(_code, side)) for side in sides}) == 1:
            return False

        def block() -> float:
            before, after = self._times(self._replay, sides, _BLOCK_SECONDS, is_final=False)
            return before / after

        estimate = until_settled(block, ClearOf(factor), _COMPARISON)
        assert estimate
        # Where noise leaves it open, a slight difference counts only if there is sure to be one.
        return estimate.value > factor and (estimate.value > 1 + PRECISION or (estimate.low or 0) > 1)

    def samples(self, variants: Sequence[Variant | None], seconds: float) -> list[list[list[float]]]:
        """Have all take turns from flushed caches. Return their seconds, by searched case and variant."""
        self.compile(filter(None, variants))
        by_case = zip(*(self.binaries(variant, self._searched) for variant in variants), strict=True)
        return [
            self._replay(replays.samples, case.capture, binaries, seconds, True)
            for case, binaries in zip(self.cases, by_case, strict=False)
        ]

    def replicate(self, variant: Variant, budget: Budget) -> Replicated:
        """The search's own timings chose it, and would flatter it."""
        unmapped = [variant._replace(remap=None)] if variant.remap and variant.names else []
        sides = [self.binaries(each) for each in (None, *unmapped, variant)]
        self._dismiss_timer()
        untimed = self._kernel.seconds / sum(case.seconds for case in self.cases) - 1
        processes: list[list[float]] = []
        helpers = self._fresh_helpers()

        def one_process() -> float | None:
            try:
                call = functools.partial(next(helpers).call, timeout=self._seconds_left)
                times = self._times(call, sides, _PROCESS_SECONDS, is_final=True)
            except HelperTimeout:
                return None
            processes.append([each + untimed * times[0] for each in times])
            return processes[-1][0] / processes[-1][-1]

        def ratio(above: int, below: int) -> Estimate | None:
            ratios = [times[above] / times[below] for times in processes]
            return replicated(ratios, is_sequential=True) if variant.remap else None

        start = time.monotonic()
        with contextlib.closing(helpers):
            whole = until_settled(
                one_process, until_verdict(PRECISION), budget._replace(most=_MOST_PROCESSES)
            )
        if whole is None or whole.low is None:
            raise HelperTimeout
        is_late = time.monotonic() - start >= budget.seconds or self._seconds_left <= 0
        return Replicated(whole, ratio(-2, -1), ratio(0, -2), is_late and len(processes) < _MOST_PROCESSES)

    def _fresh_helpers(self) -> Generator[Helper, None, None]:
        """They start side by side, a few at a time, and each ends before the next opens the device."""
        count = FEWEST_IN_SEQUENCE
        while True:
            with contextlib.ExitStack() as stack:
                helpers = [stack.enter_context(Helper()) for _ in range(count)]
                call_all(helpers, [(replays.get_ready,)] * count, self._seconds_left)
                for helper in helpers:
                    yield helper
                    helper.close()
            count = min(environment.usable_cores(), FEWEST_IN_SEQUENCE)

    def _times(
        self, call: Callable[..., Any], sides: list[Sequence[Binary | None]], seconds: float, is_final: bool
    ) -> list[float]:
        """Return what the sides' cases would take in the program, if the first side took what they did."""
        totals, count = [0.0] * len(sides), len(sides[0])
        for case, *binaries in zip(self.cases, *sides, strict=False):
            # Infinity selects the cold replays. A measured time could seem warm if the host has slowed since.
            real = math.inf if case.is_cold else case.usual_seconds
            # A search only ranks, and warm replays do that sooner.
            ratios = call(
                replays.relative_times, case.capture, binaries, seconds / count, real if is_final else 0.0
            )
            totals = [total + case.seconds * ratio for total, ratio in zip(totals, ratios, strict=True)]
        return totals

    def _replay(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if not (self._timer and self._timer.is_open):
            self._timer = Helper()
        return self._timer.call(function, *arguments, timeout=self._seconds_left)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()


def _code(binary: Binary | None) -> bytes | None:
    return binary and binary.code.data
