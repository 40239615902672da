"""A kernel with its argument types known: which binary a launch needs, and the memory cache of them."""

import functools
import itertools
import math
import re
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kernelfold import variables
from kernelfold.errors import UsageError
from kernelfold.runtime import checks
from kernelfold.runtime.arguments import disjoint, flattener, slots_of
from kernelfold.runtime.backends.base import Folding, Launch, Program
from kernelfold.runtime.report import Tally
from kernelfold.runtime.session import Session
from kernelfold.runtime.stages import Stages
from kernelfold.runtime.store import digest

if TYPE_CHECKING:
    from kernelfold.runtime.kernel import Kernel

#: An overload gets this many specialisations in one process. Launches that need more use the generic code.
MOST_SPECIALIZATIONS = 32
_MOST_SHORTCUTS = 4096


class Overload:
    def __init__(self, kernel: "Kernel", signature: tuple[Any, ...], state: Session) -> None:
        self.kernel, self.signature, self._state = kernel, signature, state
        settings = state.settings
        if settings.mode == "numba" and state.machine == "amd":
            checks.skip("numba mode needs stock Numba, which has no AMD target")
        self._stages = Stages(kernel, signature, state.device.compiler, state)
        parameters = self._stages.parameters()
        self._flatteners = [flattener(parameter) for parameter in parameters]
        self._slots = "".join(map(slots_of, parameters))
        self._pack = struct.Struct(self._slots).pack
        #: The slots that `specialize` names, whether or not this run folds them.
        self._named_slots = self._slots_to_fold(parameters)
        folds = settings.mode == "numba" or (settings.mode == "jit" and settings.fold_arguments)
        self._folded_slots = self._named_slots if folds else []
        self._pack_folded = struct.Struct("".join(self._slots[slot] for slot in self._folded_slots)).pack
        #: By all that the choice of a binary could depend on; several may lead to one binary.
        self._shortcuts: dict[tuple[Any, ...], Callable[..., None]] = {}
        self._programs: dict[tuple[str, Folding | None], Callable[..., None]] = {}
        self._stock = False
        #: Whether what `bind` gives holds no array, and stays right for the same arguments.
        self.binds_plain_values = all(kind[0] in ("scalar", "array") for kind in signature)

    def _slots_to_fold(self, parameters: list[Any]) -> list[int]:
        starts = [0, *itertools.accumulate(len(slots_of(parameter)) for parameter in parameters)]
        slots = []
        for position in self.kernel._folded:
            found = [slot for slot in range(*starts[position : position + 2]) if self._slots[slot] != "P"]
            if not found and parameters[position][0] in ("record", "pointer"):
                raise UsageError(
                    f"{self.kernel.__name__}: the argument {self.kernel._names[position]!r} is passed by "
                    "address and cannot be folded; take it out of `specialize`, or pass a tuple"
                )
            slots += found
        return slots

    def _flatten(self, arguments: tuple[Any, ...]) -> list[Any]:
        values: list[Any] = []
        for flatten, argument in zip(self._flatteners, arguments):  # noqa: B905 - strict costs time in each launch
            values += flatten(argument)
        return values

    def bind(self, launch: Launch, arguments: tuple[Any, ...]) -> Callable[[], None]:
        values = self._flatten(arguments)
        # Packed values compare by their bits, which tells 0.0 from -0.0 and matches a NaN with itself.
        folded = self._pack_folded(*[values[slot] for slot in self._folded_slots])
        key = (folded, launch.grid, launch.block, disjoint(arguments))
        program = self._shortcuts.get(key)
        if program is None:
            with self._state.lock:
                if len(self._shortcuts) >= _MOST_SHORTCUTS:
                    self._shortcuts.clear()
                program = self._shortcuts[key] = self._choose(launch, arguments, key[-1])
        return functools.partial(program, launch, arguments if self._stock else self._pack(*values))

    def folding(self, launch: Launch, arguments: tuple[Any, ...], has_launch_bounds: bool) -> Folding:
        """What `jit` mode folds for this launch."""
        settings = self._state.settings
        values = self._flatten(arguments)
        constants = tuple(
            (slot, int.from_bytes(struct.pack(self._slots[slot], values[slot]), "little"))
            for slot in (self._named_slots if settings.fold_arguments or settings.mode == "numba" else ())
        )
        grid, block = (launch.grid, launch.block) if settings.fold_dimensions else (None, None)
        bounds = math.prod(launch.block) if settings.launch_bounds and has_launch_bounds else None
        return Folding(constants, grid, block, bounds, settings.index_ranges)

    def _choose(self, launch: Launch, arguments: tuple[Any, ...], apart: bool) -> Callable[..., None]:
        """None stands for the generic code where a folding would be."""
        state = self._state
        mode, compiler = state.settings.mode, state.device.compiler
        for observer in state.observers:
            observer(self, launch, arguments)
        folding = None if mode == "aot" else self.folding(launch, arguments, compiler.has_launch_bounds)
        if folding is not None and mode == "numba":
            folding = Folding(folding.constants)
        if mode == "jit":
            self._note_idle_switches()
        flavour = compiler.flavour(launch.block, apart)
        if (flavour, folding) not in self._programs and folding is not None and self._is_full():
            folding = None
        if (flavour, folding) not in self._programs:
            self._programs[flavour, folding] = self._load(flavour, folding, arguments)
        return self._programs[flavour, folding]

    def _note_idle_switches(self) -> None:
        state = self._state
        named = state.settings.named_switches
        if variables.LAUNCH_BOUNDS in named and not state.device.compiler.has_launch_bounds:
            state.report.note(variables.NO_LAUNCH_BOUNDS)
        if variables.DIMS_RANGE in named and not state.settings.fold_dimensions:
            state.report.note(f"{variables.DIMS_RANGE} does nothing while {variables.DIMS} is off")

    def _is_full(self) -> bool:
        full = sum(folding is not None for _, folding in self._programs) >= MOST_SPECIALIZATIONS
        if full:
            self._state.report.note(
                f"{self.kernel.__name__} has reached the limit of {MOST_SPECIALIZATIONS} specialisations, "
                "and runs generic code for new values; fold only what stays the same from launch to launch"
            )
        return full

    def _load(self, flavour: str, folding: Folding | None, arguments: tuple[Any, ...]) -> Program:
        state, stages = self._state, self._stages
        name = self.kernel.__name__
        key = digest(stages.key, flavour, folding)[:16]
        symbol = "k" * (not name[0].isalpha()) + re.sub(r"\W", "_", name, flags=re.ASCII)
        if folding is not None:
            symbol += f"__jit__{key}"
        positions = self.kernel._folded if folding and folding.constants else []
        shown = {self.kernel._names[at]: str(arguments[at]) for at in positions}
        tally = Tally(name, symbol, key, "compiled", shown, state.report.trace)
        before = state.report.compile_time
        if state.settings.mode == "numba":
            closed = {at: arguments[at] for at in positions}
            with state.compiling():
                stock = state.device.load_stock(lambda: stages.stock_dispatcher(closed), tally.record)
            if stock:
                self._stock, self.binds_plain_values = True, False
                tally.symbol = getattr(stock, "symbol", symbol)
                if state.settings.trace and hasattr(stock, "binary"):
                    tally.static = state.device.compiler.metrics(stock.binary, stock.symbol)  # type: ignore[attr-defined]
                tally.jit_time = state.report.compile_time - before
                state.report.tallies.append(tally)
                return stock
            unit, binary = stages.from_source(closed, flavour, symbol)
        elif folding is None:
            unit, binary, tally.origin = stages.unit, stages.generic(flavour, symbol), "built"
        else:
            unit = stages.unit
            binary, tally.origin = stages.specialized(flavour, folding, symbol, key)
        tally.jit_time = state.report.compile_time - before
        if state.settings.trace:
            tally.static = state.device.compiler.metrics(binary, symbol)
        program = state.device.load(unit, binary, symbol, tally.record)
        state.report.tallies.append(tally)
        return program
