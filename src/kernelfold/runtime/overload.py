"""A kernel with its argument types known: from a launch's arguments to a loaded program and its input."""

import functools
import time
from collections.abc import Callable
from typing import Any

from kernelfold.backends.base import Launch, Program, Recorder
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.roles import Signature
from kernelfold.compiler.store import Artifact
from kernelfold.errors import KernelfoldError, LaunchRefused
from kernelfold.frontends.numba_cuda.adapter import NumbaFrontend
from kernelfold.runtime import rounding
from kernelfold.runtime.binder import Arguments, disjoint
from kernelfold.runtime.code_cache import CodeCache, Entry
from kernelfold.runtime.launch_digest import LaunchDigest
from kernelfold.runtime.policy import FoldingPolicy, ForeignPolicy, Policy, Version, policy_for
from kernelfold.runtime.report import BinaryStats
from kernelfold.runtime.session import Session


class Overload:
    def __init__(
        self, frontend: NumbaFrontend, signature: Signature, state: Session, policy: Policy | None = None
    ) -> None:
        self.frontend, self.signature, self._state = frontend, signature, state
        self.policy = policy or policy_for(frontend, signature, state)
        self.code = CodeCache()
        rounding.note_kernel(self.policy, signature, state)
        self._binder = self.policy.binder
        self._watched = self.policy.watched_slots
        self._pack_watched = self._binder.packer_of(self._watched)
        #: Stock Numba takes the arguments themselves, where our programs take their packed slots.
        self._passes_objects = isinstance(self.policy, ForeignPolicy)
        self._digest = None
        if state.settings.digests_launches and state.settings.is_untimed_run:
            self._digest = LaunchDigest(frontend.spec.name, self.policy, state)
        #: Whether what `bind` gives keeps no array alive, and stays right for the very same arguments.
        self.can_repeat = not (self._passes_objects or self._digest) and all(
            kind in ("scalar", "array") for kind, *_ in signature
        )

    def bind(self, launch: Launch, arguments: Arguments) -> tuple[Entry, bytes | Arguments]:
        """Return the entry that holds this launch's program, and what to pass to that program."""
        if self._digest:
            self._digest.add(launch, arguments)
        values = self._binder.flatten(arguments)
        # Packed values compare by their bits, which tells 0.0 from -0.0 and matches a NaN with itself.
        watched = self._pack_watched(*[values[slot] for slot in self._watched])
        shortcut = (watched, launch.grid, launch.block, disjoint(arguments))
        entry = self.code.shortcuts.get(shortcut)
        if entry is None or entry.program is None:
            with self._state.lock:
                entry = self._find_or_load(launch, arguments)
                self.code.add_shortcut(shortcut, entry)
        return entry, arguments if self._passes_objects else self._binder.pack(*values)

    def _find_or_load(self, launch: Launch, arguments: Arguments) -> Entry:
        for observer in self._state.observers:
            observer(self.frontend, self.signature, launch, arguments)
        version = self.policy.choose(launch, arguments)
        entry = self.code.entry(version)
        if entry.program is None:
            entry.program = self._load(version, arguments)
        return entry

    def _load(self, version: Version, arguments: Arguments) -> Callable[[Launch, Any], None]:
        folded = self.policy.describe(version, arguments)
        if version.is_specialized and isinstance(self.policy, FoldingPolicy):
            return self._load_folded(version, arguments, folded)
        if not isinstance(self.policy, ForeignPolicy):
            return self.load(self.policy.build(version, arguments), folded)
        stats = BinaryStats(self.frontend.spec.name, folded, self._state.report)
        start = time.perf_counter()
        program = self.policy.load(version, arguments, self._recorder(stats))
        stats.symbol, stats.hash = program.symbol, self.policy.key(version)
        stats.jit_time = time.perf_counter() - start
        self._enrol(stats, program.code)
        return program

    def _load_folded(self, version: Version, arguments: Arguments, folded: dict[str, str]) -> Program:
        """Folding must not stop a program that generic code would run."""
        state, name = self._state, self.frontend.spec.name

        @functools.cache
        def generic() -> Program:
            with state.lock:
                return self.load(self.policy.build(Version(version.launch_class), ()), {})

        try:
            program = self.load(self.policy.build(version, arguments), folded)
        except KernelfoldError as error:
            if state.settings.measured:
                raise
            fallback = generic()
            state.report.note(f"{name} runs generic code, as folding it failed: {error}")
            return fallback
        if state.device.host_memory:
            return program

        def launch(launch: Launch, packed: bytes) -> None:
            try:
                program(launch, packed)
            except LaunchRefused as error:
                # Folded code may need more registers. If generic code is refused too, that error stands.
                generic()(launch, packed)
                state.report.note(f"{name} runs generic code where folded code is refused: {error}")

        return launch

    def load(
        self,
        binary: Binary,
        folded: dict[str, str],
        recorder: Callable[[BinaryStats], Recorder] | None = None,
    ) -> Program:
        """Load one of this overload's binaries, and open its account."""
        stats = BinaryStats(self.frontend.spec.name, folded, self._state.report)
        stats.symbol, stats.hash, stats.origin = binary.symbol, binary.key, binary.origin
        stats.jit_time = binary.seconds
        program = self._state.device.load(binary, (recorder or self._recorder)(stats))
        self._enrol(stats, binary.code)
        return program

    def _enrol(self, stats: BinaryStats, code: Artifact) -> None:
        if self._state.settings.trace:
            stats.metrics = self._state.device.compiler.metrics(code, stats.symbol)
        self._state.report.binaries.append(stats)

    def _recorder(self, stats: BinaryStats) -> Recorder:
        return stats.record
