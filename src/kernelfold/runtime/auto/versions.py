"""`auto` mode's code for one launch class: how a candidate gets its program, and what is stored."""

import functools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kernelfold.backends.base import Launch, Program, Recorder
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.roles import LaunchClass
from kernelfold.compiler.store import Artifact
from kernelfold.errors import LaunchRefused
from kernelfold.files import digest
from kernelfold.runtime.auto.candidate import Candidate, Verdict
from kernelfold.runtime.foldables import LAUNCH_SIZES, Foldables, Values
from kernelfold.runtime.overload import Overload
from kernelfold.runtime.pairing.turns import Turn, recorder
from kernelfold.runtime.policy import MOST_SPECIALIZATIONS, GenericPolicy
from kernelfold.runtime.report import BinaryStats
from kernelfold.runtime.session import Session
from kernelfold.runtime.tally import Tally

if TYPE_CHECKING:
    from kernelfold.runtime.pairing.outputs import Agreement
    from kernelfold.runtime.pairing.replay import Accesses

#: Raise this when `Candidate.lesson` changes.
_LESSON_FORMAT = 1
_LEARNT = {"open": "began to try", "kept": "kept", "rejected": "dropped"}


class Versions:
    def __init__(self, overload: Overload, launch_class: LaunchClass, state: Session) -> None:
        assert isinstance(overload.policy, GenericPolicy)
        self._overload, self._launch_class, self._state = overload, launch_class, state
        self._pipeline = pipeline = overload.policy.pipeline
        self.foldables = Foldables(overload.frontend.spec, pipeline, state.settings)
        generic = pipeline.generic(launch_class)
        self.folding_seconds = generic.folding_seconds
        self.generic = overload.load(generic, {}, functools.partial(self._recorder, None))
        #: The kernel time so far, of all the versions. On a GPU it is an estimate from a sample.
        self.nanoseconds = 0
        self._accesses: Accesses | None = None

        conditions = state.device.name, state.device.threads, self.foldables.switches
        self._lessons_name = f"{digest(pipeline.key, launch_class, conditions, _LESSON_FORMAT)}.auto"
        stored = pipeline.cache.get(self._lessons_name)
        lessons = stored.metadata["lessons"] if stored else []
        self.candidates = [Candidate.from_lesson(lesson, self.foldables) for lesson in lessons]
        #: These are offered each launch in turn. One on trial is tried against the kept ones after it.
        self.offered = self._to_offer()
        for candidate in self.candidates:
            self.explain(f"an earlier run {_LEARNT[candidate.verdict]} {candidate}")

    def add(self, values: Values, why: str) -> None:
        candidate = Candidate(values, self.foldables)
        self.explain(f"trying {candidate}: {why}")
        self.candidates = [*self.candidates[1 - MOST_SPECIALIZATIONS :], candidate]
        self.offered = self._to_offer()
        self.ready(candidate)

    def decide(self, candidate: Candidate, verdict: Verdict, why: str) -> None:
        candidate.verdict = verdict
        self.explain(f"{'keeping' if verdict == 'kept' else 'dropping'} {candidate}: {why}")
        self.offered = self._to_offer()
        self.store_lessons()

    def _to_offer(self) -> list[Candidate]:
        alive = [candidate for candidate in self.candidates if candidate.verdict in ("open", "kept")]
        return sorted(alive, key=lambda candidate: -len(candidate.values))

    def store_lessons(self) -> None:
        lessons = [candidate.lesson() for candidate in self.candidates if candidate.is_worth_storing]
        self._pipeline.cache.put(self._lessons_name, Artifact(b"", {"lessons": lessons}))

    def explain(self, text: str) -> None:
        if self._state.settings.explains:
            print(f"kernelfold: auto: {self._overload.frontend.spec.name}: {text}", file=sys.stderr)

    def ready(self, candidate: Candidate) -> Program | None:
        """Return its program if that can be had without waiting, and otherwise see that it is being made."""
        if candidate.asked_by == os.getpid() and candidate.answer is None:
            return None
        with self._state.lock:
            try:
                if candidate.program is None and candidate.verdict != "failed":
                    self._fetch(candidate)
            except Exception as error:
                self.decide(candidate, "failed", str(error))
        return candidate.program

    def run(self, candidate: Candidate | None, launch: Launch, packed: bytes) -> None:
        """Launch its code, or generic code for None. Folded code may need more registers than a block has."""
        if candidate is None or candidate.program is None:
            self.generic(launch, packed)
            return
        try:
            candidate.program(launch, packed)
        except LaunchRefused as error:
            # If generic code is refused too, that error stands, and the candidate is not to blame.
            self.generic(Launch(*launch), packed)
            with self._state.lock:
                self.decide(candidate, "failed", str(error))

    def _fetch(self, candidate: Candidate) -> None:
        answer = candidate.answer
        if isinstance(answer, Exception):
            self.decide(candidate, "failed", f"it could not be made ready, as {answer}")
        elif answer:
            candidate.cost = answer.seconds
            self.explain(f"the background took {answer.seconds:.2g} s to compile {candidate}")
            self._load(candidate, answer._replace(seconds=0.0))
        elif not self.needs_check(candidate) and (
            stored := self._pipeline.stored(self._launch_class, candidate.folding)
        ):
            self._load(candidate, stored)
        elif candidate.asked_by != os.getpid():
            # No short run waits for this import.
            from kernelfold.runtime.auto.background import background_of

            candidate.asked_by = os.getpid()
            self.store_lessons()
            background_of(self._state).submit(functools.partial(self._compile, candidate))

    def _compile(self, candidate: Candidate, call: Callable[..., Any]) -> None:
        """This runs on the background's thread."""
        try:
            if self.needs_check(candidate):
                from kernelfold.runtime.pairing.replay import Accesses

                self._accesses = self._accesses or Accesses([self._pipeline])
            candidate.answer = self._pipeline.specialized(self._launch_class, candidate.folding, call)
        except Exception as error:
            candidate.answer = error

    def _load(self, candidate: Candidate, binary: Binary) -> None:
        folded = {name: text for name, text in candidate.spelt.items() if name not in LAUNCH_SIZES}
        candidate.program = self._overload.load(binary, folded, functools.partial(self._recorder, candidate))

    def _recorder(self, candidate: Candidate | None, stats: BinaryStats) -> Recorder:
        def record(launch: Launch, start: int, duration: int, counters: Any = None) -> None:
            estimate = duration * (launch.stands_for or 1)
            self.nanoseconds += estimate
            if candidate:
                candidate.nanoseconds += estimate
            stats.record(launch, start, duration, counters)

        return recorder(record)

    def needs_check(self, candidate: Candidate) -> bool:
        """A GPU's compiler may round otherwise once it knows the values."""
        return not (candidate.is_checked or self._pipeline.compiler.keeps_bits)

    def check(self, candidate: Candidate, launch: Launch, packed: bytes) -> None:
        """Drop the candidate unless it gives the generic code's output on this launch's input."""
        from kernelfold.runtime.pairing.outputs import Agreement

        try:
            with self._state.device.beside_captures():
                agreement = self._agreement(candidate, launch, packed)
        except Exception as reason:
            self.decide(candidate, "failed", f"its output cannot be checked, as {reason}")
            return
        candidate.is_checked = True
        if agreement >= Agreement.CLOSE:
            self.decide(candidate, "rejected", "its output differs from the generic code's")

    def _agreement(self, candidate: Candidate, launch: Launch, packed: bytes) -> "Agreement":
        from kernelfold.runtime.operands import operands
        from kernelfold.runtime.pairing.outputs import compare_outputs

        assert self._accesses and candidate.program
        device, unit = self._state.device, self._pipeline.unit
        given = operands(self._overload.signature, unit, packed)
        private = self._accesses.private_copy(device, [operand.extent for operand in given], launch.stream)
        packed, moved = private.packed(unit, packed, given)
        replay = Turn.of(launch, Tally("", is_replayed=True), 0, None, is_replay=True)
        runs = [functools.partial(program, replay, packed) for program in (self.generic, candidate.program)]
        return compare_outputs(device, self._accesses, moved, launch.stream, *runs)
