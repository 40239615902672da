"""The hook of a paired run: launches go, at random, to the mode's own code or to the baseline's."""

import functools
import random
from collections.abc import Callable, Hashable
from pathlib import Path

from kernelfold.backends.base import Launch, Program, TimedLaunch
from kernelfold.compiler.pipeline import Stores, counterpart
from kernelfold.measure.tally import Tally
from kernelfold.runtime.overload import Hook, Overload, Passed
from kernelfold.runtime.policy import GenericPolicy, Policy, Version
from kernelfold.runtime.replay.accesses import Accesses
from kernelfold.runtime.replay.relocation import Unrepeatable
from kernelfold.runtime.replay.replayer import Replayer

#: Launches of further shapes share one series for each binary.
_MOST_SHAPES = 64
#: After `kf.sample`'s flush, a replay can find the caches just as the launch does, which gives more pairs.
_MOST_COLD_REPLAYS, _COLD_ROUNDS = 16, 2
_BASELINE, _VARIANT = 0, 1

#: One for each seed. The program may rely on the state of Python's own generator.
_generator = functools.cache(random.Random)


class Paired(Hook):
    """Each real launch runs once, on one side, so that the program computes what it otherwise would."""

    def __init__(self, overload: Overload) -> None:
        super().__init__(overload)
        self._state, self._name = overload.state, overload.frontend.spec.name
        assert self._state.settings.pairing
        self._request = self._state.settings.pairing
        self._random = _generator(self._request.seed)
        self._baseline = _baseline_of(overload, self._request.rival)
        self._baselines: dict[Version, Program] = {}
        self._shapes: set[Hashable] = set()
        #: Why it cannot be replayed, once that is known.
        self._obstacle = ""

    def wrap(self, load: Callable[[], Program], version: Version) -> Program:
        loaders = functools.partial(self._load_baseline, version), load
        # Even the order of loading, and so of placing in memory, favours neither.
        sides = {side: loaders[side]() for side in self._order()}
        return functools.partial(self._launch, version, sides)

    def _load_baseline(self, version: Version) -> Program:
        """A rival runs in the variant's mode. Any other baseline is generic."""
        if not self._request.rival:
            version = Version(version.launch_class)
        if version not in self._baselines:
            binary = self._baseline.build(version, ())
            self._baselines[version] = self.overload.load(binary, version.launch_class, {})
        return self._baselines[version]

    def _launch(self, version: Version, sides: dict[int, Program], launch: Launch, passed: Passed) -> None:
        # The tallies, and the order of the sides, are shared by all threads.
        with self._state.lock:
            is_cold = self._state.take_flush()
            if self._state.device.is_capturing(launch.stream):
                sides[_VARIANT](launch, passed)
                return
            given = self.overload.packed(passed), passed
            rounds = self._rounds(version, is_cold)
            replayer = self._replayer(launch, passed) if rounds else None
            if not (rounds and replayer):
                tally = self._series_of_like_launches(version, launch)
                pair, side = tally.launches // 2, tally.next_side(lambda: self._order()[0])
                sides[side](TimedLaunch.of(launch, tally.listener(side, pair)), given[side])
                return
            tally, pairs = rounds
            tally.launches += 1
            side = self._order()[0]
            sides[side](TimedLaunch.of(launch, tally.listener(side, None)), given[side])
            # A stock kernel takes arrays, not packed slots.
            moved = None, None if isinstance(passed, bytes) else replayer.memory.argument(passed)
            for pair in pairs:
                for side in self._order():
                    replayer.time(sides[side], functools.partial(tally.add, pair, side), is_cold, moved[side])
            self._state.device.synchronize()

    def _order(self) -> tuple[int, int]:
        return (_BASELINE, _VARIANT) if self._random.getrandbits(1) else (_VARIANT, _BASELINE)

    def _rounds(self, version: Version, is_cold: bool) -> tuple[Tally, range] | None:
        """Return the series and the pairs that this launch's replays would add to, if it is to have any."""
        if (
            is_cold
            and (cold := self._tally((version, "cold"), is_replayed=True)).launches < _MOST_COLD_REPLAYS
        ):
            return cold, range(cold.launches * _COLD_ROUNDS, (cold.launches + 1) * _COLD_ROUNDS)
        if self._name in self._request.replayed:
            # A round's pair is the mean over all the kernel's launches, so that each has its true weight.
            return self._tally(None, is_replayed=True), range(self._request.rounds)
        return None

    def _series_of_like_launches(self, version: Version, launch: Launch) -> Tally:
        shape: Hashable = launch.grid, launch.block, launch.shared_bytes
        if len(self._shapes) < _MOST_SHAPES:
            self._shapes.add(shape)
        tally = self._tally((version, shape if shape in self._shapes else None), is_replayed=False)
        tally.obstacle = self._obstacle
        return tally

    def _replayer(self, launch: Launch, passed: Passed) -> Replayer | None:
        if self._obstacle:
            return None
        # Other streams' work would run into the replays' times.
        self._state.device.synchronize()
        try:
            replayer = Replayer.of(self.overload, self._accesses, launch, passed)
            replayer.keep_input()
        except Unrepeatable as reason:
            self._obstacle = str(reason)
            self._state.report.note(f"{self._name} cannot be replayed, as {reason}")
            return None
        return replayer

    @functools.cached_property
    def _accesses(self) -> Accesses:
        policies = self._baseline, self.overload.policy
        return Accesses(list({policy.pipeline for policy in policies if isinstance(policy, GenericPolicy)}))

    def _tally(self, key: Hashable, is_replayed: bool) -> Tally:
        tallies = self._state.report.tallies
        if (self, key) not in tallies:
            tallies[self, key] = Tally(self._name, is_replayed)
        return tallies[self, key]


def _baseline_of(overload: Overload, rival: str | None) -> Policy:
    policy, state = overload.policy, overload.state
    given = overload.frontend, overload.signature, state.device.compiler, state
    if not isinstance(policy, GenericPolicy):
        return GenericPolicy(*given)
    if rival is None:
        return GenericPolicy(*given, policy.pipeline)
    return type(policy)(
        *given, counterpart(policy.pipeline, Stores(state.settings._replace(build_dir=Path(rival))))
    )
