"""An overload whose launches go, at random, to the mode's own code or to the baseline's."""

import functools
import random
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from kernelfold.backends.base import Launch, Recorder
from kernelfold.compiler.pipeline import Stores, counterpart
from kernelfold.compiler.roles import Signature
from kernelfold.frontends.numba_cuda.adapter import NumbaFrontend
from kernelfold.protocol.pairing import PairingRequest
from kernelfold.runtime.arrays import arrays_in
from kernelfold.runtime.binder import Arguments
from kernelfold.runtime.code_cache import Entry
from kernelfold.runtime.overload import Overload
from kernelfold.runtime.pairing.replay import Accesses, Snapshot, Unrepeatable
from kernelfold.runtime.pairing.turns import Turn, recorder
from kernelfold.runtime.policy import GenericPolicy, Policy
from kernelfold.runtime.report import BinaryStats
from kernelfold.runtime.session import Session
from kernelfold.runtime.tally import Tally

#: Launches of further shapes share one series for each binary.
_MOST_SHAPES = 64
#: A replay can find the caches exactly as a launch after `kf.sample`'s flush does. That gives more pairs.
_MOST_COLD_REPLAYS, _COLD_ROUNDS = 16, 2

#: The program may rely on the state of Python's own generator. This gives one for each seed.
_generator = functools.cache(random.Random)


class _Bound(NamedTuple):
    entry: Entry
    passed: Any

    def run(self, launch: Launch) -> None:
        assert self.entry.program
        self.entry.program(launch, self.passed)


class _PrivateCopy(NamedTuple):
    """A launch's arguments in memory of their own, and what puts their input back."""

    arguments: Arguments
    snapshot: Snapshot


class _Side(Overload):
    def _recorder(self, stats: BinaryStats) -> Recorder:
        return recorder(stats.record)


class PairedOverload(Overload):
    """Each real launch runs once, on one side, so that the program computes what it otherwise would."""

    def __init__(
        self, frontend: NumbaFrontend, signature: Signature, state: Session, request: PairingRequest
    ) -> None:
        super().__init__(frontend, signature, state)
        self.can_repeat = False
        self._request, self._name = request, frontend.spec.name
        self._random = _generator(request.seed)
        self._policies = _baseline_of(self.policy, frontend, signature, state, request.rival), self.policy
        self._sides = [_Side(frontend, signature, state, policy) for policy in self._policies]
        self._can_replay = True
        self._shapes: set[Hashable] = set()
        self._entry = Entry()
        self._entry.program = self._launch

    def bind(self, launch: Launch, arguments: Arguments) -> tuple[Entry, Arguments]:
        return self._entry, arguments

    def _launch(self, launch: Launch, arguments: Arguments) -> None:
        # The tallies, and the order of the sides, are shared by all threads.
        with self._state.lock:
            # Even the order in which the two are loaded, and so placed in memory, favours neither.
            bound = {side: _Bound(*self._sides[side].bind(launch, arguments)) for side in self._order()}
            is_cold, self._state.has_flushed = self._state.has_flushed, False
            if self._state.device.is_capturing(launch.stream):
                bound[1].run(launch)
            elif (rounds := self._rounds(bound[1].entry, is_cold)) and (
                private := self._private_copy(launch, arguments)
            ):
                self._replay(launch, bound, private, *rounds, is_cold)
            else:
                self._alternate(launch, bound)

    def _rounds(self, entry: Entry, is_cold: bool) -> tuple[Tally, range] | None:
        """Return the series and the pairs that this launch's replays would add to, if it is to have any."""
        if is_cold and (cold := self._tally((entry, "cold"), is_replayed=True)).launches < _MOST_COLD_REPLAYS:
            return cold, range(cold.launches * _COLD_ROUNDS, (cold.launches + 1) * _COLD_ROUNDS)
        if self._name in self._request.replayed:
            # A round's pair is the mean over all the kernel's launches, so that each has its true weight.
            return self._tally(None, is_replayed=True), range(self._request.rounds)
        return None

    def _order(self) -> tuple[int, int]:
        return (0, 1) if self._random.getrandbits(1) else (1, 0)

    def _alternate(self, launch: Launch, bound: dict[int, _Bound]) -> None:
        """Of every two like launches, each side gets one. The caches are as the program left them."""
        shape: Hashable = launch.grid, launch.block, launch.shared_bytes
        if len(self._shapes) < _MOST_SHAPES:
            self._shapes.add(shape)
        tally = self._tally((bound[1].entry, shape if shape in self._shapes else None), is_replayed=False)
        pair = tally.launches // 2
        side = tally.next_side(lambda: self._order()[0])
        bound[side].run(Turn.of(launch, tally, side, pair))

    def _replay(
        self,
        launch: Launch,
        bound: dict[int, _Bound],
        private: _PrivateCopy,
        tally: Tally,
        pairs: range,
        is_cold: bool,
    ) -> None:
        """Make the launch, and then make it again on both sides for each pair, always from the same input."""
        device = self._state.device
        tally.launches += 1
        first = self._order()[0]
        bound[first].run(Turn.of(launch, tally, first, None))
        moved = [_Bound(*side.bind(launch, private.arguments)) for side in self._sides]
        for pair in pairs:
            for side in self._order():
                private.snapshot.restore()
                if is_cold:
                    device.synchronize()
                    device.flush_cache()
                    device.synchronize()
                moved[side].run(Turn.of(launch, tally, side, pair, is_replay=True))
        device.synchronize()

    def _private_copy(self, launch: Launch, arguments: Arguments) -> _PrivateCopy | None:
        """Return None if this kernel cannot be replayed."""
        device, extents = self._state.device, [array._extent for array in arrays_in(arguments)]
        try:
            if self._can_replay:
                # Other streams' work would run into the replays' times.
                device.synchronize()
                memory = self._accesses.private_copy(device, extents, launch.stream)
                changed = list(map(memory.extent, self._accesses.to_restore(extents)))
                return _PrivateCopy(memory.argument(arguments), Snapshot(device, changed, launch.stream))
        except Unrepeatable as reason:
            self._can_replay = False
            self._state.report.note(f"{self._name} cannot be replayed, as {reason}")
        return None

    @functools.cached_property
    def _accesses(self) -> Accesses:
        pipelines = {policy.pipeline for policy in self._policies if isinstance(policy, GenericPolicy)}
        return Accesses(list(pipelines))

    def _tally(self, key: Hashable, is_replayed: bool) -> Tally:
        tallies = self._state.report.tallies
        if (self, key) not in tallies:
            tallies[self, key] = Tally(self._name, is_replayed)
        return tallies[self, key]


def _baseline_of(
    policy: Policy, frontend: NumbaFrontend, signature: Signature, state: Session, rival: str | None
) -> Policy:
    compiler = state.device.compiler
    if not isinstance(policy, GenericPolicy):
        return GenericPolicy(frontend, signature, compiler, state)
    if rival is None:
        return GenericPolicy(frontend, signature, compiler, state, policy.pipeline)
    theirs = counterpart(policy.pipeline, Stores(state.settings._replace(build_dir=Path(rival))))
    return type(policy)(frontend, signature, compiler, state, theirs)
