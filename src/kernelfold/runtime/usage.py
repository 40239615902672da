"""How a kernel was launched, in bounded memory."""

import statistics
from collections import Counter, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kernelfold.runtime.folding import Combination, Values
from kernelfold.runtime.policy import MOST_SPECIALIZATIONS
from kernelfold.runtime.steadiness import MOST_VALUES, is_steady


@dataclass
class Case:
    """The launches that agree in all that does not keep changing."""

    launches: int = 0
    #: How many of them came straight after `kf.sample`'s flush.
    flushed: int = 0
    nanoseconds: int = 0
    #: This file has a `Capture` of one of them.
    capture: Path | None = None
    #: The nanoseconds of the last few.
    latest: deque[int] = field(default_factory=lambda: deque(maxlen=63))

    @property
    def seconds(self) -> float:
        return self.nanoseconds / 1e9

    @property
    def usual_seconds(self) -> float:
        """Unlike the mean, this leaves out the first touch of memory, and launches that follow a capture."""
        return statistics.median(self.latest or [0]) / 1e9

    @property
    def is_cold(self) -> bool:
        return 2 * self.flushed > self.launches

    def add_time(self, nanoseconds: int) -> None:
        self.latest.append(nanoseconds)
        self.nanoseconds += nanoseconds


@dataclass
class Usage:
    """The launches of one overload in one launch class."""

    #: `--specialize` knows its kernel by each of these, the shortest first.
    names: tuple[str, ...]
    #: Those that can be folded.
    arguments: list[str]
    #: Those that are arrays.
    arrays: set[str]
    folding_seconds: float
    cases: dict[Combination, Case] = field(default_factory=dict)
    changing: set[str] = field(default_factory=set)
    #: Why a launch was not captured, if one was not.
    obstacle: str = ""

    def combination(self, values: Values) -> Combination:
        return tuple([item for item in values.items() if item[0] not in self.changing])

    def counts(self) -> dict[str, int]:
        """Return how many values each name has taken, but for those that keep changing."""
        return {column[0][0]: len(set(column)) for column in zip(*self.cases, strict=True)}

    def is_steady(self, name: str, by_time: bool = True) -> bool:
        work: Counter[tuple[int, ...]] = Counter()
        launches: Counter[tuple[int, ...]] = Counter()
        for combination, case in self.cases.items():
            value = dict(combination)[name]
            launches[value] += case.launches
            work[value] += case.nanoseconds
        return is_steady(work if by_time else launches, launches)

    def too_varied(self) -> str | None:
        """Return a name to give up while the program runs, so that `jit` mode could compile every case."""
        counts = self.counts()
        name = max(counts, key=counts.__getitem__, default=None)
        if name is None or len(self.cases) > MOST_SPECIALIZATIONS:
            return name
        return name if counts[name] > MOST_VALUES and not self.is_steady(name, by_time=False) else None

    def give_up(self, names: Iterable[str]) -> None:
        """Merge the cases that differ only in these. The costliest capture stands for each."""
        self.changing.update(names)
        earlier, self.cases = self.cases, {}
        for combination, case in sorted(earlier.items(), key=lambda item: -item[1].seconds):
            merged = self.cases.setdefault(self.combination(dict(combination)), case)
            if merged is not case:
                merged.launches += case.launches
                merged.flushed += case.flushed
                merged.nanoseconds += case.nanoseconds
                merged.latest += case.latest
                if merged.capture and case.capture:
                    case.capture.unlink(missing_ok=True)
                merged.capture = merged.capture or case.capture

    def versions(self, names: Collection[str]) -> int:
        """Return how many binaries it takes to fold these."""
        if self.changing.intersection(names):
            return MOST_SPECIALIZATIONS
        return len({tuple(item for item in each if item[0] in names) for each in self.cases})

    @property
    def launches(self) -> int:
        return sum(case.launches for case in self.cases.values())


@dataclass
class Account:
    """What one process leaves, as a pickle."""

    device: str
    machine: str
    #: By the system's monotonic clock, the program's own work began then.
    began: float
    #: It would not have spent these seconds on its own, once built: they went to compiling and to watching.
    overhead: float = 0.0
    #: It ended then, if it ended well. Python's shutdown follows, which is long after compiling.
    ended: float = 0.0
    usages: list[Usage] = field(default_factory=list)
