"""Which binary a launch gets, and how that binary is made. Each mode is one policy."""

import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from kernelfold import variables
from kernelfold.backends.base import ForeignProgram, Launch, Recorder
from kernelfold.compiler.abi import Parameter
from kernelfold.compiler.pipeline import NO_STORES, Binary, Pipeline, open_pipeline
from kernelfold.compiler.roles import (
    NOTHING_FOLDED,
    ArgumentValues,
    Compiler,
    Folding,
    Frontend,
    LaunchClass,
    Signature,
)
from kernelfold.compiler.tiling import Tiling
from kernelfold.compiler.unit import Unit
from kernelfold.files import digest
from kernelfold.protocol.modes import AOT, AUTO, JIT, NUMBA, STOCK, Mode, require_stock_numba
from kernelfold.runtime import checks
from kernelfold.runtime.argument_types import Arguments, disjoint
from kernelfold.runtime.binder import Binder
from kernelfold.runtime.folding import Switches, slot_bits, spell_tiling
from kernelfold.runtime.session import Session

#: An overload gets this many specialisations in one process. Launches that need more use the generic code.
MOST_SPECIALIZATIONS = 32


class Version(NamedTuple):
    """Names one of an overload's binaries."""

    launch_class: LaunchClass
    folding: Folding = NOTHING_FOLDED
    #: Whether it is compiled for this launch's values. With all switches off it is, though nothing is folded.
    is_specialized: bool = False


class Policy(ABC):
    """Serves one overload on one compiler. It loads nothing, and keeps no binary."""

    def __init__(self, frontend: Frontend, signature: Signature, compiler: Compiler, state: Session) -> None:
        self._frontend, self._signature, self._compiler, self._state = frontend, signature, compiler, state
        self.switches = Switches.of(state.settings, compiler)
        self._specializations: set[Version] = set()
        self.binder = Binder(frontend.spec, signature, self._start())

    @abstractmethod
    def _start(self) -> tuple[Parameter, ...]:
        """Do what is needed before any launch, and return how the kernel takes its arguments."""

    @property
    def watched_slots(self) -> list[int]:
        """The choice may depend on these slots, on the launch's shape and on whether arrays overlap."""
        return []

    @abstractmethod
    def choose(self, launch: Launch, arguments: Arguments) -> Version: ...

    @abstractmethod
    def build(self, version: Version, arguments: Arguments) -> Binary: ...

    @abstractmethod
    def unit(self) -> Unit:
        """Return the kernel's unit with nothing folded."""

    def folded_values(self, version: Version, arguments: Arguments) -> ArgumentValues:
        positions = self.binder.specialized if version.folding.constants else ()
        return {position: arguments[position] for position in positions}

    def describe(self, version: Version, arguments: Arguments) -> dict[str, str]:
        """Return the folded arguments by name, as results show them."""
        names = self._frontend.spec.argument_names
        folded = {names[at]: str(value) for at, value in self.folded_values(version, arguments).items()}
        return folded | spell_tiling(version.folding.tiling)

    def _constants(self, arguments: Arguments) -> list[tuple[int, int]]:
        bits = slot_bits(self.binder.slots, self.binder.packed(arguments))
        return [(slot, bits[slot]) for slot in self.watched_slots]

    def _generic(self, launch: Launch, arguments: Arguments) -> Version:
        return Version(self._compiler.classify(launch.block, disjoint(arguments)))

    def _specialized(self, launch: Launch, arguments: Arguments, folding: Folding) -> Version:
        """Return the version with this folding, or once there are too many, one that folds nothing."""
        generic = self._generic(launch, arguments)
        version = Version(generic.launch_class, folding, is_specialized=True)
        if version in self._specializations or len(self._specializations) < MOST_SPECIALIZATIONS:
            self._specializations.add(version)
            return version
        self._state.report.note(
            f"{self._frontend.spec.name} has reached the limit of {MOST_SPECIALIZATIONS} specialisations, "
            "and runs generic code for new values; fold only what stays the same from launch to launch"
        )
        return Version(generic.launch_class, Folding(tiling=folding.tiling), bool(folding.tiling))


class GenericPolicy(Policy):
    """`aot` mode: every launch gets the code that the build step made."""

    def __init__(
        self,
        frontend: Frontend,
        signature: Signature,
        compiler: Compiler,
        state: Session,
        pipeline: Pipeline | None = None,
    ) -> None:
        if pipeline is None:
            pipeline, seconds = open_pipeline(frontend, signature, compiler, state.stores)
            state.report.frontend_seconds += seconds
        self.pipeline = pipeline
        super().__init__(frontend, signature, compiler, state)

    def _start(self) -> tuple[Parameter, ...]:
        return self.pipeline.unit.parameters

    def choose(self, launch: Launch, arguments: Arguments) -> Version:
        return self._generic(launch, arguments)

    def build(self, version: Version, arguments: Arguments) -> Binary:
        return self.pipeline.generic(version.launch_class)

    def unit(self) -> Unit:
        return self.pipeline.unit


class FoldingPolicy(GenericPolicy):
    """`jit` mode: what the switches allow is folded into the IR that the build step kept."""

    @property
    def watched_slots(self) -> list[int]:
        return self.binder.specialized_slots if self.switches.arguments else []

    def choose(self, launch: Launch, arguments: Arguments) -> Version:
        self._note_idle_switches()
        if not self._frontend.spec.folds_anything:
            return self._generic(launch, arguments)
        return self._specialized(launch, arguments, self.folding(launch, arguments))

    def folding(self, launch: Launch, arguments: Arguments) -> Folding:
        spec = self._frontend.spec
        sizes = (launch.grid, launch.block) if spec.folds_sizes else (None, None)
        tiling = spec.remap and Tiling.of(spec.remap, launch.grid, launch.block)
        return self.switches.folding(self._constants(arguments), *sizes)._replace(tiling=tiling)

    def build(self, version: Version, arguments: Arguments) -> Binary:
        if version.is_specialized:
            return self.pipeline.specialized(version.launch_class, version.folding)
        return super().build(version, arguments)

    def _note_idle_switches(self) -> None:
        settings, report = self._state.settings, self._state.report
        if variables.LAUNCH_BOUNDS in settings.named_switches and not self._compiler.has_launch_bounds:
            report.note(variables.NO_LAUNCH_BOUNDS)
        if variables.DIMS_RANGE in settings.named_switches and not settings.fold_dimensions:
            report.note(f"{variables.DIMS_RANGE} does nothing while {variables.DIMS} is off")


class SourcePolicy(Policy):
    """`numba` mode: named numbers are closed over the source, every stage runs and nothing is kept."""

    def _start(self) -> tuple[Parameter, ...]:
        if self._compiler.target.machine not in NUMBA.machines:
            checks.skip("numba mode needs stock Numba, which has no AMD target")
        self._units: dict[Folding, Unit] = {}
        self._source_key = self._frontend.key(self._signature)
        start = time.perf_counter()
        parameters = self._frontend.parameters(self._signature)
        self._state.report.frontend_seconds += time.perf_counter() - start
        #: A closure cannot fix an array's shape alone, so such arguments stay as they are.
        self._closed = [at for at in self._frontend.spec.specialized if not parameters[at].holds_array]
        return parameters

    @property
    def watched_slots(self) -> list[int]:
        return self.binder.slots_to_fold(self._closed)

    def folded_values(self, version: Version, arguments: Arguments) -> ArgumentValues:
        return {at: arguments[at] for at in self._closed} if version.folding.constants else {}

    def choose(self, launch: Launch, arguments: Arguments) -> Version:
        return self._specialized(launch, arguments, Switches().folding(self._constants(arguments)))

    def unit(self) -> Unit:
        return self._frontend.compile(self._signature, self._compiler.target, {})

    def key(self, version: Version) -> str:
        return digest(self._source_key, self._compiler.target, version)

    def build(self, version: Version, arguments: Arguments) -> Binary:
        start = time.perf_counter()
        # Numba's front end would not run again for another class of launch.
        if version.folding not in self._units:
            closed = self.folded_values(version, arguments)
            self._units[version.folding] = self._frontend.compile(
                self._signature, self._compiler.target, closed
            )
        pipeline = Pipeline(self._units[version.folding], self.key(version), self._compiler, NO_STORES)
        binary = pipeline.specialized(version.launch_class, NOTHING_FOLDED)
        return binary._replace(seconds=time.perf_counter() - start)


class ForeignPolicy(SourcePolicy):
    """`numba` mode on a device that stock Numba can drive. There Numba compiles and loads in one step."""

    #: Whether `cache=True` has its effect.
    _may_cache = False

    def load(self, version: Version, arguments: Arguments, record: Recorder) -> ForeignProgram:
        closed = self.folded_values(version, arguments)
        return self._state.device.load_foreign(
            lambda: self._frontend.compile_stock(self._signature, closed, self._may_cache), record
        )


class StockPolicy(ForeignPolicy):
    """`stock` mode: Numba as it is, with nothing folded."""

    _may_cache = True

    def _start(self) -> tuple[Parameter, ...]:
        require_stock_numba(self._compiler.target.machine)
        parameters = super()._start()
        self._closed = []
        return parameters


#: `auto` mode starts from generic code. Its hook adds the folded versions.
_POLICIES: dict[Mode, type[Policy]] = {
    AOT: GenericPolicy,
    JIT: FoldingPolicy,
    NUMBA: SourcePolicy,
    AUTO: GenericPolicy,
    STOCK: StockPolicy,
}


def policy_for(frontend: Frontend, signature: Signature, state: Session) -> Policy:
    compiler = state.device.compiler
    if state.settings.sanitize:
        # Marked code is never stored, since no key covers the lines of the source.
        unit = frontend.compile_marked(signature, compiler.target, "checks")
        return GenericPolicy(frontend, signature, compiler, state, Pipeline(unit, "", compiler, NO_STORES))
    if earlier := state.pipelines.get((frontend, signature)):
        return GenericPolicy(frontend, signature, compiler, state, earlier)
    chosen = GenericPolicy if state.settings.only_observes else _POLICIES[state.settings.mode]
    if chosen is SourcePolicy and state.device.runs_foreign_kernels:
        chosen = ForeignPolicy
    return chosen(frontend, signature, compiler, state)
