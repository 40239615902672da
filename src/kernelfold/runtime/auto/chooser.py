"""The program of one launch class in `auto` mode: it runs the best code that fits, and looks for better."""

import atexit
from collections.abc import Iterator
from time import perf_counter

from kernelfold.backends.base import Launch
from kernelfold.runtime.auto.candidate import Candidate
from kernelfold.runtime.auto.sampling import Sampler
from kernelfold.runtime.auto.versions import Versions
from kernelfold.runtime.auto.watch import STRETCHES, Watch
from kernelfold.runtime.foldables import LAUNCH_SIZES, Values
from kernelfold.runtime.policy import MOST_SPECIALIZATIONS
from kernelfold.runtime.session import Session

#: So many seconds pass between two reviews. Launches in between only run.
_REVIEW_SECONDS = 0.02
#: The background's process takes about so long to start.
_START_SECONDS = 0.25
#: Steady values must have had this many times the cost of compiling: halving their time would have repaid it.
_PATIENCE = 2
#: Less is to be hoped for from folding more, where folded code runs already.
_PATIENCE_WHEN_FOLDED = 50
#: Where launches are not timed anyway, a trial takes only this many between two reviews.
_TURNS_PER_PAIR = 8


class Chooser:
    def __init__(self, versions: Versions, named: list[str], state: Session) -> None:
        """The arguments that `specialize` has `named` are tried first."""
        self._versions, self._named, self._lock = versions, named, state.lock
        self._device, self._sampler = state.device, Sampler()
        self._cost = versions.folding_seconds + _START_SECONDS
        self._watch = Watch(versions.foldables)
        self._remember = self._watch.latest.append
        #: These are the kernel time, in nanoseconds, at which the watch's stretch and period began.
        self._stretch_began = self._period_began = 0
        self._next_review = 0.0
        self._tries_left = MOST_SPECIALIZATIONS
        if state.settings.explains:
            atexit.register(self._explain_the_end)

    def launch(self, launch: Launch, packed: bytes) -> None:
        self._remember((launch, packed))
        best, challenger = self._best_fits(launch, packed) if self._versions.offered else (None, None)
        if challenger and self._is_turn(challenger, launch):
            self._take_turn(best, challenger, launch, packed)
        elif self._device.times_every_launch:
            self._versions.run(best, launch, packed)
        else:
            sample = self._sampler.sample(launch)
            self._versions.run(best, sample or launch, packed)
            if sample is None:
                return
        if perf_counter() >= self._next_review and not self._device.is_capturing(launch.stream):
            with self._lock:
                self._review()

    def _best_fits(self, launch: Launch, packed: bytes) -> tuple[Candidate | None, Candidate | None]:
        """Return the kept candidate that serves this launch, and one on trial that would serve it first."""
        versions, bits, challenger = self._versions, int.from_bytes(packed, "little"), None
        for candidate in versions.offered:
            if candidate.fits(launch, bits) and (candidate.program or versions.ready(candidate)):
                if candidate.verdict == "kept":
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
            if challenger.verdict == "open" and versions.needs_check(challenger):
                versions.check(challenger, launch, packed)
            if challenger.verdict == "open":
                launch = turn = challenger.trial.turn(launch)
                best = (best, challenger)[turn.side]
            versions.run(best, launch, packed)

    def _review(self) -> None:
        versions, watch = self._versions, self._watch
        self._next_review = perf_counter() + _REVIEW_SECONDS
        self._device.collect()
        on_trial = [each for each in versions.offered if each.verdict == "open" and each.program]
        for candidate in on_trial:
            self._judge(candidate)

        now, period = versions.nanoseconds, _PATIENCE * self._cost
        if (now - self._stretch_began) / 1e9 < period / STRETCHES:
            return
        self._stretch_began = now
        watch.end_stretch()
        if on_trial:
            versions.store_lessons()
        seconds = (now - self._period_began) / 1e9
        if seconds >= period and watch.end_period(seconds):
            self._period_began = now
            for combination, steady_seconds in watch.steady.items():
                self._consider(dict(combination), steady_seconds)

    def _judge(self, candidate: Candidate) -> None:
        trial = candidate.trial
        trial.next_pair()
        if (is_won := trial.is_won()) is not None:
            candidate.speedup = trial.speedup
            why = f"it ran {trial.speedup:.2f}× as fast in {len(trial.pairs)} pairs"
            self._versions.decide(candidate, "kept" if is_won else "rejected", why)

    def _consider(self, steady: Values, seconds: float) -> None:
        """Add a candidate for these values, if they are new and have had time enough."""
        candidates = self._versions.candidates
        narrower = [each for each in candidates if each.values.items() <= steady.items()]
        wider = [each for each in candidates if each.values.items() >= steady.items()]
        is_known = any(each.values == steady or each.verdict == "rejected" for each in wider)
        if not steady or is_known or not self._tries_left or any(each.verdict == "open" for each in narrower):
            return
        patience = _PATIENCE_WHEN_FOLDED if any(each.verdict == "kept" for each in narrower) else _PATIENCE
        # Compiling that will not be repaid makes the next try wait longer.
        wasted = sum(each.unpaid for each in candidates if each.verdict == "rejected" or self._is_past(each))
        if seconds < patience * (self._cost + wasted):
            return
        values = next(
            each for each in self._choices(steady) if all(each != other.values for other in narrower)
        )
        why = f"they have been steady for {seconds:.2g} s of kernel time"
        if self._watch.changing:
            why += f", unlike {', '.join(self._watch.changing)}"
        self._tries_left -= 1
        self._versions.add(values, why)

    def _choices(self, steady: Values) -> Iterator[Values]:
        """Yield what to fold of the steady values, in the order in which to try it."""
        past = [each.values for each in self._versions.candidates if each.nanoseconds and self._is_past(each)]
        # What has left two compiled values behind, as a schedule does, is likely to leave this one.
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
        return not any(candidate.values.items() <= dict(values).items() for values in self._watch.steady)

    def _explain_the_end(self) -> None:
        versions = self._versions
        for candidate in versions.offered:
            if candidate.verdict == "open":
                versions.explain(f"the run ended before it could judge {candidate}")
        if not versions.candidates:
            versions.explain(
                f"it ran generic code, for {versions.nanoseconds / 1e9:.2g} s. Compiling takes about "
                f"{self._cost:.2g} s, and waits until values have been steady for {_PATIENCE} times that"
            )
