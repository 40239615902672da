"""Taking turns: by calls that are waited for, or by launches that know where their time is to go."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Self

from kernelfold.backends.base import Launch, Recorder
from kernelfold.runtime.tally import Tally

#: With two rounds and their mirror images, one may be interrupted. Rounds of over a second even that out.
_FEWEST_ROUNDS, _LONG_SECONDS = 4, 1.0


def take_turns(timers: Sequence[Callable[[], float]], seconds: float) -> list[list[float]]:
    """Return each timer's results, from rounds in random order that last about so long in all.

    Each round is followed by its mirror image, so that no timer gains by its place.
    """
    times: list[list[float]] = [[] for _ in timers]
    start = time.perf_counter()
    while time.perf_counter() - start < max(seconds, _LONG_SECONDS * (len(times[0]) < _FEWEST_ROUNDS)):
        # The program may rely on the state of Python's own generator.
        order = sorted(range(len(timers)), key=lambda _: os.urandom(4))
        for at in [*order, *reversed(order)]:
            times[at].append(timers[at]())
    return times


class Turn(Launch):
    """A GPU reports a launch's time long after the call."""

    stands_for = 1
    tally: Tally
    side: int
    #: This is the number of its pair, or None if it is in none.
    pair: int | None
    #: A replay is none of the program's own launches.
    is_replay: bool

    @classmethod
    def of(cls, launch: Launch, tally: Tally, side: int, pair: int | None, is_replay: bool = False) -> Self:
        turn = cls(*launch)
        turn.tally, turn.side, turn.pair, turn.is_replay = tally, side, pair, is_replay
        return turn


def recorder(usual: Recorder) -> Recorder:
    """Return a recorder that tallies each turn, and passes on all but replays."""

    def record(
        launch: Launch, start: int, duration: int, counters: dict[str, int | None] | None = None
    ) -> None:
        if type(launch) is Turn:
            if launch.pair is not None:
                launch.tally.add(launch.pair, launch.side, duration)
            if launch.is_replay:
                return
            launch.tally.nanoseconds += duration
        usual(launch, start, duration, counters)

    return record
