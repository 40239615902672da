"""From a scalar kernel to a module that runs whole blocks, and lacks only the readers of its inputs."""

import re
from typing import Any, NamedTuple

from kernelfold.backends.cpu import grid, vector
from kernelfold.backends.cpu.builder import Builder, Helpers
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.passes import effects, floor_division, placement, simplify
from kernelfold.backends.cpu.vector.analysis.cost_model import Choice, Launches
from kernelfold.backends.cpu.vector.analysis.flow import Unprofitable, Unvectorisable
from kernelfold.backends.cpu.vector.emit import one_lane
from kernelfold.compiler.abi import data_slots
from kernelfold.compiler.ir import ALLOCA_ALIGNMENT, Function, Value
from kernelfold.compiler.ir.parse import parse_function
from kernelfold.compiler.roles import LaunchClass
from kernelfold.compiler.unit import Unit
from kernelfold.errors import UnsupportedError


class ScalarKernel(NamedTuple):
    """A module of `link`'s, with its kernel parsed."""

    head: str
    function: Function
    rest: str

    @classmethod
    def parse(cls, unit: Unit, module: str) -> "ScalarKernel":
        found = re.search(rf"(?ms)^(define [^\n]*@{simplify.KERNEL}\(.*?\{{\n)(.*?)^}}", module)
        assert found
        rest = re.sub(
            r"(?m)^(target |source_filename).*", "", module[: found.start()] + module[found.end() :]
        )
        if re.search(r"(?m)^  .*@kf\.", rest):
            raise UnsupportedError(
                f"{unit.name}: the cpu back end cannot run a recursive function that uses the thread's "
                "position, shared memory or a barrier; pass it what it needs as arguments"
            )
        slots = {value.text: value for value in grid.launch_inputs(unit.slots) if "slot" in value.text}
        function = parse_function(found[2], slots)
        for inst in function:
            inst.alignment = ALLOCA_ALIGNMENT
        return cls(found[1], function, rest)

    def text(self) -> str:
        return f"{self.rest}\n{self.head}{self.function.text()}\n}}"


class Lowered(NamedTuple):
    module: str
    #: What a launch must know of the code, and what `inspect` says of it.
    metadata: dict[str, Any]


def to_vectors(
    unit: Unit, kernel: ScalarKernel, isa: Isa, disjoint: bool, launches: Launches, generic: Choice | None
) -> Lowered:
    """Raise Unvectorisable if the kernel has to take the scalar path."""
    shared = _place(kernel)
    inputs = grid.launch_inputs(unit.slots)
    unaliased = _unaliased(unit, kernel, disjoint)
    blocks, choice, frames, why, gains = vector.vectorise(
        kernel.function, inputs, unaliased, isa, launches, generic, {}
    )
    metadata = {"path": "vector", "why": why, "shared": shared, "frames": frames, "gains": gains}
    module = one_lane.define(_module(unit, kernel, blocks, unaliased, shared), isa)
    return Lowered(module, metadata | choice._asdict())


def to_stages(
    unit: Unit, kernel: ScalarKernel, isa: Isa, launch_class: LaunchClass, reason: Unvectorisable
) -> Lowered | None:
    """Give vectors to the parts of a kernel that can have them, if that is worth while."""
    from kernelfold.backends.cpu import stages

    shared, inputs = _place(kernel), grid.launch_inputs(unit.slots)

    def vectorised(function: Function, helpers: Helpers) -> vector.Vectorised:
        # No array counts as unaliased, since a pointer may come to a stage through memory.
        return vector.vectorise(function, inputs, [], isa, Launches(launch_class.lanes, None), None, helpers)

    def vectorises(function: Function) -> bool:
        try:
            vectorised(function, {})
        except Unvectorisable:
            return False
        return True

    helpers: Helpers = {}
    entries, frames, stack = [], 0, 0
    for number, (function, is_vector) in enumerate(stages.split(kernel.function, vectorises)):
        if is_vector:
            made = vectorised(function, helpers)
            blocks, frames = made.blocks, max(frames, made.frames)
        else:
            one_lane.redirect(function, helpers)
            blocks, needed = _scalar_blocks(function, inputs, helpers, reason)
            stack = max(stack, needed)
        entries.append(f"kf.stage.{number}")
        grid.define_entry(blocks, inputs, [], entries[-1])
    if not entries:
        return None
    module = one_lane.define(_module(unit, kernel, grid.in_stages(helpers, entries), [], shared), isa)
    why = f"it runs in {len(entries)} stages, and not all as vectors, since {reason}"
    metadata = {"path": "vector", "why": why, "shared": shared, "frames": frames, "stack": stack}
    return Lowered(module, metadata | {"gains": "none"})


def to_scalars(
    unit: Unit, kernel: ScalarKernel, launch_class: LaunchClass, reason: Unvectorisable
) -> Lowered:
    from kernelfold.backends.cpu import scalar

    shared = _place(kernel)
    unaliased = _unaliased(unit, kernel, launch_class.disjoint)
    blocks, stack = _scalar_blocks(kernel.function, grid.launch_inputs(unit.slots), {}, reason)
    metadata = {"path": "scalar", "why": str(reason), "shared": shared, "stack": stack}
    return Lowered(scalar.lower_powers(_module(unit, kernel, blocks, unaliased, shared)), metadata)


def _scalar_blocks(
    function: Function, inputs: list[Value], helpers: Helpers, reason: Unvectorisable
) -> tuple[Builder, int]:
    from kernelfold.backends.cpu import scalar
    from kernelfold.backends.cpu.passes import wraparound

    if isinstance(reason, Unprofitable):
        wraparound.branch_out(function)
    return scalar.write_blocks(function, inputs, helpers)


def _place(kernel: ScalarKernel) -> int:
    """Return the bytes of static shared memory."""
    placement.take_assumptions(kernel.function)
    placement.pass_registers(kernel.function)
    return placement.place_shared_arrays(kernel.function, kernel.rest)[1]


def _unaliased(unit: Unit, kernel: ScalarKernel, disjoint: bool) -> list[Value]:
    """All threads of a block run within one call, so that only other blocks can break `noalias`."""
    if not disjoint or effects.communicates(kernel.function):
        return []
    arrays = {f"%slot.{at}" for at in data_slots(unit.parameters)}
    return [value for value in kernel.function.inputs() if value.text in arrays]


def _module(unit: Unit, kernel: ScalarKernel, blocks: Builder, unaliased: list[Value], shared: int) -> str:
    has_shared = f"@{simplify.SHARED}" in kernel.rest
    grid.define_entry(
        blocks, grid.launch_inputs(unit.slots), unaliased, shared=shared if has_shared else None
    )
    return floor_division.define(
        re.sub(r"(?m)^declare .*@kf\..*", "", kernel.rest) + grid.module(blocks.helpers)
    )
