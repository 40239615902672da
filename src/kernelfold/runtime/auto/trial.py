"""Whether folded code beats the code that it would replace, as the two share the program's own launches."""

import math
import os

from kernelfold.backends.base import Launch
from kernelfold.protocol.pairing import typical
from kernelfold.runtime.pairing.turns import Turn
from kernelfold.runtime.tally import Tally

#: A sign test is made at these numbers of pairs. At the last, the folded code loses unless it has won.
_LOOKS = (6, 12, 24, 48, 96, 192)
#: It takes a lead of so many standard deviations. Code that gains nothing then wins under one trial in 20.
_DEVIATIONS = 2.4
#: The folded code wins a pair if it is this much faster.
_MARGIN = 1.01


class Trial:
    """Of every two launches, each side gets one. A pair is all of those between two calls of `next_pair`."""

    def __init__(self, earlier: list[list[float]]) -> None:
        """Earlier runs of the program have left the `earlier` pairs."""
        self._earlier, self._tally, self._pair = earlier, Tally("", is_replayed=False), 0
        self._launches_before = 0

    def turn(self, launch: Launch) -> Turn:
        # The program may rely on the state of Python's own generator.
        side = self._tally.next_side(lambda: os.urandom(1)[0] & 1)
        return Turn.of(launch, self._tally, side, self._pair)

    @property
    def launches_in_pair(self) -> int:
        return self._tally.launches - self._launches_before

    def next_pair(self) -> None:
        if self.launches_in_pair and self.launches_in_pair % 2 == 0:
            self._pair, self._launches_before = self._pair + 1, self._tally.launches

    @property
    def pairs(self) -> list[list[float]]:
        return self._earlier + self._tally.series()["pairs"][: self._pair]

    @property
    def speedup(self) -> float:
        return typical(self.pairs).speedup

    def is_won(self) -> bool | None:
        """Return None while the trial must go on."""
        pairs = self.pairs
        for count in (count for count in _LOOKS if count <= len(pairs)):
            lead = sum(1 if before > _MARGIN * after else -1 for before, after in pairs[:count])
            if abs(lead) >= _DEVIATIONS * math.sqrt(count):
                return lead > 0 and self.speedup > _MARGIN
        return False if len(pairs) >= _LOOKS[-1] else None
