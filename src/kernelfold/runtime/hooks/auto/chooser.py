"""The program of one launch class in `auto` mode: it runs the best code that fits, and looks for better."""

import atexit
from collections.abc import Callable, Iterator
from time import perf_counter

from kernelfold.backends.base import Launch, Program
from kernelfold.compiler.tiling import Tiling
from kernelfold.measure import sign_test
from kernelfold.measure.pairs import typical
from kernelfold.runtime.folding import LAUNCH_SIZES, Values
from kernelfold.runtime.hooks.auto.candidate import Candidate
from kernelfold.runtime.hooks.auto.history import STRETCHES, History
from kernelfold.runtime.hooks.auto.sampling import Sampler
from kernelfold.runtime.hooks.auto.versions import Versions
from kernelfold.runtime.overload import Hook
from kernelfold.runtime.policy import MOST_SPECIALIZATIONS, Version
from kernelfold.runtime.session import Session

#: Between two reviews, launches only run.
_REVIEW_SECONDS = 0.02
#: Estimated start-up time of the compiling process.
_START_SECONDS = 0.25
#: Steady values must have had this many times the cost of compiling: halving their time would have repaid it.
_PATIENCE = 2
#: Less is to be hoped for from folding more, where folded code runs already.
_PATIENCE_WHEN_FOLDED = 50
#: Where launches are not timed anyway, a trial takes only this many between two reviews.
_TURNS_PER_PAIR = 8


class Auto(Hook):
    def wrap(self, load: Callable[[], Program], version: Version) -> Program:
        overload = self.overload
        named = [overload.frontend.spec.argument_names[position] for position in overload.binder.specialized]
        return Chooser(Versions(overload, version.launch_class, load()), named, overload.state).launch


class Chooser:
    def __init__(self, versions: Versions, named: list[str], state: Session) -> None:
        """The arguments that `specialize` has `named` are tried first."""
        self._versions, self._named, self._lock = versions, named, state.lock
        self._device, self._sampler = state.device, Sampler()
        self._cost = versions.folding_seconds + _START_SECONDS
        self._history = History(versions.foldables)
        self._remember = self._history.latest.append
        #: The kernel time, in nanoseconds, at which the history's stretch and period began.
        self._stretch_began = self._period_began = 0
        self._next_review = 0.0
        self._tries_left = MOST_SPECIALIZATIONS
        if state.settings.explains:
            atexit.register(self._explain_the_end)

    def launch(self, launch: Launch, packed: bytes) -> None:
        self._remember((launch, packed))
        versions = self._versions
        best, challenger = self._best_fits(launch, packed) if versions.offered else (None, None)
        if challenger and self._is_turn(challenger, launch):
            self._take_turn(best, challenger, launch, packed)
        else:
            timed = launch if self._device.times_every_launch else self._sampler.sample(launch)
            if best:
                versions.run(best, timed or launch, packed)
            else:
                versions.generic(timed or launch, packed)
            if not timed:
                return
        if perf_counter() >= self._next_review and not self._device.is_capturing(launch.stream):
            with self._lock:
                self._review(launch, packed)

    def _best_fits(self, launch: Launch, packed: bytes) -> tuple[Candidate | None, Candidate | None]:
        """Return the kept candidate that serves this launch, and one on trial that would serve it first."""
        versions, bits, challenger = self._versions, int.from_bytes(packed, "little"), None
        for candidate in versions.offered:
            if candidate.fits(launch, bits) and (candidate.program or versions.ready(candidate)):
                if candidate.status == "kept":
                    return candidate, challenger
                challenger = challenger or candidate
        return None, challenger

    def _is_turn(self, challenger: Candidate, launch: Launch) -> bool:
        has_room = self._device.times_every_launch or challenger.trial.launches_in_pair < _TURNS_PER_PAIR
        return has_room and not self._device.is_capturing(launch.stream)

    def _take_turn(
        self, best: Candidate | None, challenger: Candidate, launch: Launch, packed: bytes
    ) -> None:
        versions = self._versions
        with self._lock:
            if challenger.status == "open" and versions.needs_check(challenger):
                versions.check(challenger, launch, packed)
            if challenger.status == "open":
                side, launch = challenger.trial.turn(launch)
                best = (best, challenger)[side]
            versions.run(best, launch, packed)

    def _review(self, launch: Launch, packed: bytes) -> None:
        versions, history = self._versions, self._history
        self._next_review = perf_counter() + _REVIEW_SECONDS
        self._device.collect()
        for candidate in versions.offered:
            if candidate.status == "open" and candidate.program:
                self._judge(candidate)

        now, period = versions.nanoseconds, _PATIENCE * self._cost
        if (now - self._stretch_began) / 1e9 < period / STRETCHES:
            return
        self._stretch_began = now
        history.end_stretch()
        self._consider_remap(launch, packed)
        seconds = (now - self._period_began) / 1e9
        if seconds >= period and history.end_period(seconds):
            self._period_began = now
            for combination, steady_seconds in history.steady.items():
                self._consider(dict(combination), steady_seconds)

    def _judge(self, candidate: Candidate) -> None:
        candidate.trial.next_pair()
        pairs = candidate.trial.pairs
        if (is_gain := sign_test.is_gain(pairs)) is not None:
            why = f"it ran {typical(pairs).speedup:.2f}× as fast in {len(pairs)} pairs"
            self._versions.decide(candidate, "kept" if is_gain else "rejected", why)

    def _consider(self, steady: Values, seconds: float) -> None:
        """Add a candidate for these values, if they are new and have had time enough."""
        candidates = [each for each in self._versions.candidates if not each.tiling]
        narrower = [each for each in candidates if each.values.items() <= steady.items()]
        wider = [each for each in candidates if each.values.items() >= steady.items()]
        is_known = any(each.values == steady or each.status == "rejected" for each in wider)
        if not steady or is_known or not self._tries_left or self._is_busy_with(steady):
            return
        patience = _PATIENCE_WHEN_FOLDED if any(each.status == "kept" for each in narrower) else _PATIENCE
        if seconds < patience * self._price():
            return
        values = next(
            each for each in self._choices(steady) if all(each != other.values for other in narrower)
        )
        why = f"they have been steady for {seconds:.2g} s of kernel time"
        if self._history.changing:
            why += f", unlike {', '.join(self._history.changing)}"
        self._tries_left -= 1
        self._versions.add(values, why)

    def _consider_remap(self, launch: Launch, packed: bytes) -> None:
        """Once folding is decided for this launch's steady values, add a remap of the code that won."""
        versions = self._versions
        values = versions.foldables.values(launch, packed).items()
        for combination, seconds in self._history.steady.items():
            steady = dict(combination)
            if not steady.items() <= values or self._is_busy_with(steady):
                continue
            tried = [each for each in versions.candidates if each.values.items() <= steady.items()]
            if (steady and not tried) or not self._tries_left or seconds < _PATIENCE * self._price():
                continue
            sizes = {name: bits for name, bits in steady.items() if name in LAUNCH_SIZES}
            best = next((each.values for each in versions.offered if each in tried), sizes)
            for remap in versions.remaps(launch, packed):
                tiling = Tiling.of(remap, launch.grid, launch.block)
                if not any(each.tiling == tiling and each.values == best for each in tried):
                    self._tries_left -= 1
                    versions.add(
                        best, f"its values have been steady for {seconds:.2g} s of kernel time", tiling
                    )
                    break

    def _is_busy_with(self, steady: Values) -> bool:
        on_trial = (each for each in self._versions.offered if each.status == "open")
        return any(each.values.items() <= steady.items() for each in on_trial)

    def _price(self) -> float:
        """Code that lost, or whose values have passed, makes the next try wait longer."""
        candidates = self._versions.candidates
        wasted = (each.seconds for each in candidates if each.status == "rejected" or self._is_past(each))
        return self._cost + sum(wasted)

    def _choices(self, steady: Values) -> Iterator[Values]:
        """Yield what to fold of the steady values, in the order in which to try it."""
        past = [each.values for each in self._versions.candidates if each.program and self._is_past(each)]
        # Skip arguments that have changed twice, such as a learning rate on a schedule.
        lasting = {
            name: bits
            for name, bits in steady.items()
            if len({each.get(name, bits) for each in past} - {bits}) < 2
        }
        if lasting.keys() & self._named:
            yield {name: bits for name, bits in lasting.items() if name in (*self._named, *LAUNCH_SIZES)}
        if lasting:
            yield lasting
        yield steady

    def _is_past(self, candidate: Candidate) -> bool:
        return not any(candidate.values.items() <= dict(values).items() for values in self._history.steady)

    def _explain_the_end(self) -> None:
        versions = self._versions
        for candidate in versions.offered:
            if candidate.status == "open":
                versions.explain(f"the run ended before it could judge {candidate}")
        if not versions.candidates:
            versions.explain(
                f"it ran generic code, for {versions.nanoseconds / 1e9:.2g} s. Compiling takes about "
                f"{self._cost:.2g} s, and waits until values have been steady for {_PATIENCE} times that"
            )
