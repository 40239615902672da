"""Which values a kernel's launches have kept lately, judged from a sample of bounded size."""

import math
from collections import Counter, deque

from kernelfold.backends.base import Launch
from kernelfold.runtime.foldables import Combination, Foldables, Values

#: A period is sampled at so many places, with the last so many launches before each.
STRETCHES, _LAUNCHES = 8, 16
_FEWEST_LAUNCHES = 4
#: Something is steady if so many values, each seen in both halves of the period, have this share of the work.
_FEW, _MOST_OF_THE_WORK = 4, 0.85

#: These are a launch's values, and its number of threads, which stands for its work.
_Weighed = tuple[Values, int]


class Watch:
    def __init__(self, foldables: Foldables) -> None:
        self._foldables = foldables
        #: Every launch is put here, with its packed slots. That is all that watching costs it.
        self.latest: deque[tuple[Launch, bytes]] = deque(maxlen=_LAUNCHES)
        self._sample: list[tuple[Launch, bytes]] = []
        #: Each combination of values that is steady now has had so many seconds of kernel time.
        self.steady: dict[Combination, float] = {}
        #: These did not stay the same in the last period.
        self.changing: list[str] = []

    def end_stretch(self) -> None:
        for _ in range(len(self.latest)):
            self._sample.append(self.latest.popleft())

    def end_period(self, seconds: float) -> bool:
        """Share the period's kernel time out. Return False, and let it go on, if it has too few launches."""
        if len(self._sample) < _FEWEST_LAUNCHES:
            return False
        launches: list[_Weighed] = [
            (self._foldables.values(launch, packed), math.prod(launch.grid + launch.block))
            for launch, packed in self._sample
        ]
        self._sample.clear()
        earlier, later = launches[: len(launches) // 2], launches[len(launches) // 2 :]
        names = [name for name in later[0][0] if _recurs([name], earlier, later)]
        while not _recurs(names, earlier, later):
            names.remove(max(names, key=lambda name: len(_work([name], later))))
        work = _work(names, later)
        self.changing = [name for name in later[0][0] if name not in names]
        self.steady = {
            combination: self.steady.get(combination, 0.0) + seconds * own / work.total()
            for combination, own in work.most_common(_FEW)
        }
        return True


def _work(names: list[str], launches: list[_Weighed]) -> Counter[Combination]:
    work: Counter[Combination] = Counter()
    for values, threads in launches:
        work[tuple([(name, values[name]) for name in names])] += threads
    return work


def _recurs(names: list[str], earlier: list[_Weighed], later: list[_Weighed]) -> bool:
    before, now = _work(names, earlier), _work(names, later)
    recurring = sum(work for combination, work in now.most_common(_FEW) if combination in before)
    return recurring >= _MOST_OF_THE_WORK * now.total()
