"""A kernel with its argument types known: from a launch's arguments to a loaded program and its input."""

import functools
import time
from collections.abc import Callable, Iterable
from typing import final

import numpy as np

from kernelfold.backends.base import Launch, Program
from kernelfold.compiler.pipeline import Binary, Pipeline
from kernelfold.compiler.roles import Frontend, LaunchClass, Signature
from kernelfold.compiler.store import Artifact
from kernelfold.errors import CannotRemap, KernelfoldError, LaunchRefused
from kernelfold.extents import extent_of
from kernelfold.runtime.argument_types import Arguments, type_of
from kernelfold.runtime.code_cache import CodeCache, Entry
from kernelfold.runtime.operands import Operand, views
from kernelfold.runtime.policy import FoldingPolicy, ForeignPolicy, GenericPolicy, Version, policy_for
from kernelfold.runtime.report import BinaryStats
from kernelfold.runtime.session import Session

#: What a program takes: packed slots, or for a stock kernel the arguments.
Passed = bytes | Arguments
#: Any block serves to ask whether a back end has separate code for arrays that do not overlap.
_BLOCK = (32, 1, 1)


class Hook:
    """Adds one behaviour to the launches of an overload. Any number of them combine."""

    def __init__(self, overload: "Overload") -> None:
        self.overload = overload

    def before_choice(self, launch: Launch, arguments: Arguments) -> None:
        """Hear of a launch that may need another version."""

    def wrap(self, load: Callable[[], Program], version: Version) -> Program:
        """Return what is to run this version's launches. `load` gives what would without this hook."""
        return load()


@final
class Overload:
    def __init__(
        self,
        frontend: Frontend,
        signature: Signature,
        state: Session,
        hooks: Iterable[Callable[["Overload"], Hook]],
        bound_attribute: str = "_bound",
    ) -> None:
        """Each of the `hooks` wraps those before it. Arrays have their `geometry.Bound` in that attribute."""
        self.frontend, self.signature, self.state = frontend, signature, state
        self.policy = policy_for(frontend, signature, state)
        self.binder, self.code = self.policy.binder, CodeCache()
        #: A stock kernel takes the arguments themselves, where our programs take their packed slots.
        self.passes_objects = isinstance(self.policy, ForeignPolicy)
        self.bind = self.binder.bind(
            frozenset(self.policy.watched_slots),
            state.device.compiler.classify(_BLOCK, disjoint=True).disjoint,
            bound_attribute,
            functools.partial(type_of, of_other=frontend.type_of),
        )
        self._accounts: list[tuple[LaunchClass, BinaryStats]] = []
        self._hooks = [hook(self) for hook in hooks]

    @property
    def pipeline(self) -> Pipeline:
        """Only the modes with a build step have one."""
        assert isinstance(self.policy, GenericPolicy)
        return self.policy.pipeline

    def packed(self, passed: Passed) -> bytes:
        return passed if isinstance(passed, bytes) else self.binder.packed(passed)

    def views(self, passed: Passed) -> list[np.ndarray]:
        return views(self.signature, self.binder.parameters, self.packed(passed))

    def operands(self, passed: Passed) -> list[Operand]:
        return [Operand(extent_of(view), view.dtype) for view in self.views(passed)]

    def nanoseconds(self, launch_class: LaunchClass) -> int:
        """Return the kernel time so far. Where only a sample of the launches is timed, it is an estimate."""
        own = (stats for each, stats in self._accounts if each == launch_class)
        return sum(stats.nanoseconds + stats.unreported_nanoseconds for stats in own)

    def program_for(self, launch: Launch, arguments: Arguments) -> tuple[Program, Passed]:
        """Return the program of a launch whose arguments are on the device, and what to pass to it."""
        shortcut, packed = self.bind(launch, arguments)
        assert shortcut, "the arguments have another overload's types"
        entry = self.code.shortcuts.get(shortcut)
        # Another thread may drop the entry as soon as it is filled.
        while not (program := entry and entry.program):
            with self.state.lock:
                entry = self._find_or_load(launch, arguments)
                self.code.add_shortcut(shortcut, entry)
        return program, arguments if self.passes_objects else packed

    def _find_or_load(self, launch: Launch, arguments: Arguments) -> Entry:
        for hook in self._hooks:
            hook.before_choice(launch, arguments)
        version = self.policy.choose(launch, arguments)
        entry = self.code.entry(version)
        if entry.program is None:
            load = functools.partial(self._load, version, arguments)
            for hook in self._hooks:
                load = functools.partial(hook.wrap, load, version)
            entry.program = load()
        return entry

    def _load(self, version: Version, arguments: Arguments) -> Program:
        folded = self.policy.describe(version, arguments)
        if version.is_specialized and isinstance(self.policy, FoldingPolicy):
            return self._load_folded(version, arguments, folded)
        if not isinstance(self.policy, ForeignPolicy):
            return self.load(self.policy.build(version, arguments), version.launch_class, folded)
        stats = BinaryStats(self.frontend.spec.name, folded, self.state.report)
        start = time.perf_counter()
        program = self.policy.load(version, arguments, stats.record)
        stats.symbol, stats.hash = program.symbol, self.policy.key(version)
        stats.jit_time = time.perf_counter() - start
        self._open_account(stats, version.launch_class, program.code)
        return program

    def _load_folded(self, version: Version, arguments: Arguments, folded: dict[str, str]) -> Program:
        """Folding must not stop a program that generic code would run."""
        state, name = self.state, self.frontend.spec.name

        @functools.cache
        def generic() -> Program:
            with state.lock:
                return self.load(self.pipeline.generic(version.launch_class), version.launch_class, {})

        try:
            program = self.load(self.policy.build(version, arguments), version.launch_class, folded)
        except KernelfoldError as error:
            if state.settings.measured or isinstance(error, CannotRemap):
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

    def load(self, binary: Binary, launch_class: LaunchClass, folded: dict[str, str]) -> Program:
        """Load one of this overload's binaries, and open its account."""
        stats = BinaryStats(self.frontend.spec.name, folded, self.state.report)
        stats.symbol, stats.hash, stats.origin = binary.symbol, binary.key, binary.origin
        stats.jit_time = binary.seconds
        program = self.state.device.load(binary, stats.record)
        self._open_account(stats, launch_class, binary.code)
        return program

    def _open_account(self, stats: BinaryStats, launch_class: LaunchClass, code: Artifact) -> None:
        if self.state.settings.trace:
            stats.metrics = self.state.device.compiler.metrics(code, stats.symbol)
        self.state.report.binaries.append(stats)
        self._accounts.append((launch_class, stats))
