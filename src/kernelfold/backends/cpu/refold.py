"""Folding values into the scalar kernel, so that LLVM's optimiser and then the vectoriser see them.

Generic code goes the same way at build time, with nothing to fold.
"""

import re
from typing import Any

from kernelfold.backends.cpu import codegen, grid, host, lowering, readers
from kernelfold.backends.cpu.lowering import Lowered, ScalarKernel
from kernelfold.backends.cpu.passes import placement, simplify
from kernelfold.backends.cpu.vector.analysis.cost_model import Choice, Launches
from kernelfold.backends.cpu.vector.analysis.flow import Unvectorisable
from kernelfold.compiler import abi, llvm
from kernelfold.compiler.roles import Folding, LaunchClass
from kernelfold.compiler.unit import Unit


def refolded(
    unit: Unit, source: str, folding: Folding, isa: host.Isa, generic: dict[str, Any]
) -> Lowered | None:
    """`generic` is the generic code's metadata."""
    choice = Choice(*(generic[name] for name in Choice._fields))
    try:
        return vectorised(unit, source, folding, isa, LaunchClass(*generic["launch_class"]), choice)
    except Unvectorisable:
        return None


def vectorised(
    unit: Unit,
    source: str,
    folding: Folding,
    isa: host.Isa,
    launch_class: LaunchClass,
    generic: Choice | None = None,
) -> Lowered:
    bits = readers.folded_bits(folding) | ({} if launch_class.lanes else {"ntid.y": 1, "ntid.z": 1})
    module = llvm.parse(_with_constants(source, unit, bits), codegen.machine(isa, tuned=False))
    kernel = ScalarKernel.parse(unit, str(simplify.optimise(module, isa)))
    placement.drop_hints(kernel.function)
    launches = Launches(launch_class.lanes, folding.block)
    return lowering.to_vectors(unit, kernel, isa, launch_class.disjoint, launches, generic)


def _with_constants(source: str, unit: Unit, bits: dict[str, int]) -> str:
    """Make constants of the folded slots and sizes, and narrow the ranges of the positions."""
    head = re.search(rf"(?m)^define .*@{simplify.KERNEL}\(.*\n.*:\n", source)
    assert head
    start = re.sub(
        r"%(slot\.\d+)", lambda slot: f"%passed.{slot[1]}" if slot[1] in bits else slot[0], head[0]
    )
    for value in grid.launch_inputs(unit.slots):
        if value.text.startswith("%slot.") and value.text[1:] in bits:
            start += f"{value.text} = {abi.constant(value.type, bits[value.text[1:]])}\n"

    beyond: dict[str, int | None] = {}
    for axis in "xyz":
        threads, blocks = bits.get(f"ntid.{axis}"), bits.get(f"nctaid.{axis}")
        beyond |= {
            f"tid.{axis}": threads,
            f"ctaid.{axis}": blocks,
            f"gid.{axis}": threads and blocks and threads * blocks,
        }

    def register(call: re.Match[str]) -> str:
        kind, name = call.groups()
        if name in bits:
            return abi.constant(kind, bits[name])
        if beyond.get(name) == 1:
            return abi.constant(kind, 0)
        return f"call range({kind} 0, {beyond[name]}) {kind} @kf.{name}()" if beyond.get(name) else call[0]

    return re.sub(r"call (i32|i64) @kf\.([a-z.]+)\(\)", register, source.replace(head[0], start))
