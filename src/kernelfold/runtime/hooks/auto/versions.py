"""`auto` mode's code for one launch class: how a candidate gets its program, and what is stored."""

import functools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kernelfold.backends.base import Launch, Program
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.roles import LaunchClass
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.tiling import Tiling
from kernelfold.errors import LaunchRefused
from kernelfold.files import digest
from kernelfold.protocol.remap import Remap
from kernelfold.runtime.folding import LAUNCH_SIZES, Foldables, Values
from kernelfold.runtime.hooks.auto.candidate import Candidate, Status
from kernelfold.runtime.overload import Overload
from kernelfold.runtime.policy import MOST_SPECIALIZATIONS

if TYPE_CHECKING:
    from kernelfold.runtime.hooks.auto.background import Job
    from kernelfold.runtime.replay.accesses import Accesses

#: Raise this when what `_store` writes changes.
_FORMAT = 3
#: The statuses that are stored for the next run. A failure is not, since its cause may pass.
_DECIDED = {"kept": "kept", "rejected": "dropped"}


class Versions:
    def __init__(self, overload: Overload, launch_class: LaunchClass, generic: Program) -> None:
        self._overload, self._launch_class, self.generic = overload, launch_class, generic
        self._state, self._pipeline = state, pipeline = overload.state, overload.pipeline
        spec = overload.frontend.spec
        self.foldables = Foldables(spec, overload.binder.parameters, overload.policy.switches)
        if spec.remap:
            from kernelfold.compiler.remap.rewrite import remappable

            remappable(pipeline.unit)
        self.folding_seconds = pipeline.generic(launch_class).folding_seconds
        self._accesses: Accesses | None = None

        conditions = state.device.name, state.device.threads, self.foldables.switches, spec.remap
        self._stored_name = f"{digest(pipeline.key, launch_class, conditions, _FORMAT)}.auto"
        found = pipeline.cache.get(self._stored_name)
        stored = found.metadata if found else {"decided": [], "remaps": None}
        self.candidates = [
            Candidate(
                {name: tuple(bits) for name, bits in values.items()},
                tiling and Tiling(tuple(tiling[0]), tuple(tiling[1]), tiling[2]),
                self.foldables,
                status,
            )
            for values, tiling, status in stored["decided"]
        ]
        #: Those that are worth a trial, once that is known.
        self._remaps: list[Remap] | None = stored["remaps"] and list(map(Remap.parse, stored["remaps"]))
        self._remaps_asked_by: int | None = None
        #: Offered each launch in turn. One on trial is tried against the kept ones after it.
        self.offered = self._to_offer()
        for candidate in self.candidates:
            self.explain(f"an earlier run {_DECIDED[candidate.status]} {candidate}")

    @property
    def nanoseconds(self) -> int:
        return self._overload.nanoseconds(self._launch_class)

    def remaps(self, launch: Launch, packed: bytes) -> list[Remap]:
        """Return the user's, or else those that the first launch to ask suggests, once they are known."""
        spec = self._overload.frontend.spec
        if spec.remap:
            return [spec.remap]
        if self._remaps is None and self._remaps_asked_by != os.getpid() and self._may_gain(launch):
            self._remaps_asked_by = os.getpid()
            self._submit(functools.partial(self._propose, launch, packed))
        return self._remaps or []

    def _may_gain(self, launch: Launch) -> bool:
        """A single row of threads in blocks of the usual sizes is not worth the helper's start."""
        is_one_row = launch.grid[1:] == launch.block[1:] == (1, 1)
        is_usual = launch.block[0] in (128, 256) or self._state.device.host_memory
        return not (is_one_row and is_usual)

    def _propose(self, launch: Launch, packed: bytes, call: Callable[..., Any]) -> None:
        """This runs on the background's thread."""
        from kernelfold.runtime.remaps import Sample, worth_timing

        pipeline, most_threads = self._pipeline, self._overload.frontend.spec.most_threads
        generic = pipeline.generic(self._launch_class)
        try:
            self._remaps = call(
                worth_timing,
                Sample(pipeline.compiler, generic, launch.grid, launch.block, packed, most_threads),
            )
        except Exception as error:
            self.explain(f"trying no remap, as {error}")

    def _submit(self, job: "Job") -> None:
        # No short run waits for this import.
        from kernelfold.runtime.hooks.auto.background import background_of

        background_of(self._state).submit(job)

    def add(self, values: Values, why: str, tiling: Tiling | None = None) -> None:
        candidate = Candidate(values, tiling, self.foldables)
        self.explain(f"trying {candidate}: {why}")
        self.candidates = [*self.candidates[1 - MOST_SPECIALIZATIONS :], candidate]
        self.offered = self._to_offer()
        self.ready(candidate)

    def decide(self, candidate: Candidate, status: Status, why: str) -> None:
        candidate.status = status
        self.explain(f"{'keeping' if status == 'kept' else 'dropping'} {candidate}: {why}")
        self.offered = self._to_offer()
        self._store()

    def _to_offer(self) -> list[Candidate]:
        alive = [candidate for candidate in self.candidates if candidate.status in ("open", "kept")]
        # Of two with the same values, the later challenges the earlier, or has beaten it.
        return sorted(alive, key=lambda candidate: len(candidate.values))[::-1]

    def _store(self) -> None:
        decided = [
            (each.values, each.tiling, each.status) for each in self.candidates if each.status in _DECIDED
        ]
        remaps = None if self._remaps is None else list(map(str, self._remaps))
        self._pipeline.cache.put(self._stored_name, Artifact(b"", {"decided": decided, "remaps": remaps}))

    def explain(self, text: str) -> None:
        if self._state.settings.explains:
            print(f"kernelfold: auto: {self._overload.frontend.spec.name}: {text}", file=sys.stderr)

    def ready(self, candidate: Candidate) -> Program | None:
        """Return its program if that can be had without waiting, and otherwise see that it is being made."""
        if candidate.asked_by == os.getpid() and candidate.answer is None:
            return None
        with self._state.lock:
            try:
                if candidate.program is None and candidate.status != "failed":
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
            candidate.seconds = answer.seconds
            self.explain(f"the background took {answer.seconds:.2g} s to compile {candidate}")
            self._load(candidate, answer._replace(seconds=0.0))
        elif not self.needs_check(candidate) and (
            stored := self._pipeline.stored(self._launch_class, candidate.folding)
        ):
            self._load(candidate, stored)
        elif candidate.asked_by != os.getpid():
            candidate.asked_by = os.getpid()
            self._submit(functools.partial(self._compile, candidate))

    def _compile(self, candidate: Candidate, call: Callable[..., Any]) -> None:
        """This runs on the background's thread."""
        try:
            if self.needs_check(candidate):
                from kernelfold.runtime.replay.accesses import Accesses

                self._accesses = self._accesses or Accesses([self._pipeline])
            candidate.answer = self._pipeline.specialized(self._launch_class, candidate.folding, call)
        except Exception as error:
            candidate.answer = error

    def _load(self, candidate: Candidate, binary: Binary) -> None:
        folded = {name: text for name, text in candidate.spelt.items() if name not in LAUNCH_SIZES}
        candidate.program = self._overload.load(binary, self._launch_class, folded)

    def needs_check(self, candidate: Candidate) -> bool:
        """A GPU's compiler may round otherwise once it knows the values, and a remap may show up a race."""
        return not (candidate.is_checked or (self._pipeline.compiler.keeps_bits and not candidate.tiling))

    def check(self, candidate: Candidate, launch: Launch, packed: bytes) -> None:
        """Drop the candidate unless it gives the generic code's output on this launch's input."""
        from kernelfold.runtime.replay.replayer import Replayer, is_same

        assert self._accesses and candidate.program
        try:
            with self._state.device.beside_captures():
                replayer = Replayer.of(self._overload, self._accesses, launch, packed)
                agreement = replayer.compare(self.generic, candidate.program)
                # Its memory is freed while that cannot spoil a capture.
                del replayer
        except Exception as reason:
            self.decide(candidate, "failed", f"its output cannot be checked, as {reason}")
            return
        candidate.is_checked = True
        if not is_same(agreement, self._pipeline.compiler):
            self.decide(candidate, "rejected", "its output differs from the generic code's")
