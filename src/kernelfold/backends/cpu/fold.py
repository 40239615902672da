"""From a prepared kernel to machine code. This is all that `jit` mode does at run time.

Where constants could change the vector code, `refold` makes that anew. Elsewhere the build step has run
LLVM's optimiser already, and the constants only have to spread.
"""

import contextlib
import gc
import json
import zlib
from collections.abc import Iterator

from kernelfold.backends.cpu import codegen, host, readers
from kernelfold.compiler import llvm
from kernelfold.compiler.roles import Folding
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.unit import Unit

#: A loop with more iterations gains little from being unrolled wholly, and a longer stride from being known.
_SMALL = 32
_SPREADING = (
    "always_inliner", "global_dead_code_eliminate", "sccp", "instruction_combine", "simplify_cfg",
    "aggressive_dce",
)  # fmt: skip


def compile_folded(unit: Unit, prepared: Artifact, folding: Folding, isa: host.Isa) -> Artifact:
    module, metadata = _optimised(unit, prepared, folding, isa)
    return Artifact(codegen.machine(isa).emit_object(module), metadata)


def assembly(unit: Unit, prepared: Artifact, folding: Folding, isa: host.Isa) -> str:
    return codegen.machine(isa).emit_assembly(_optimised(unit, prepared, folding, isa)[0])


def optimised_ahead(text: str, unit: Unit, isa: host.Isa) -> str:
    """Return vector code after LLVM's optimiser, which then knows none of the launch's values."""
    machine = codegen.machine(isa)
    module = llvm.parse(readers.declared(text, unit.slots), machine)
    module.verify()
    llvm.optimise(module, machine, level=3, unroll=False, vectorise=False)
    return str(module)


def _optimised(
    unit: Unit, prepared: Artifact, folding: Folding, isa: host.Isa
) -> tuple[llvm.Module, dict[str, object]]:
    source, text = json.loads(zlib.decompress(prepared.data))
    metadata, machine = prepared.metadata, codegen.machine(isa)
    is_scalar, is_anew = metadata["path"] == "scalar", False
    if not is_scalar and _is_worth_refolding(metadata["gains"], text, unit, folding):
        with _without_collector():
            from kernelfold.backends.cpu.refold import refolded

            # The scalar path rounds otherwise. So if constants bring LLVM to a form that cannot be
            # vectorised, they go into the generic vector code instead.
            if folded := refolded(unit, source, folding, isa, metadata):
                text, metadata, is_anew = folded.module, metadata | folded.metadata, True
    module = llvm.parse(readers.defined(text, unit.slots, folding), machine)
    if is_scalar or is_anew:
        module.verify()
        llvm.optimise(module, machine, level=3, unroll=is_scalar, vectorise=is_scalar)
    else:
        llvm.run_passes(module, machine, *_SPREADING)
    return module, metadata


def _is_worth_refolding(gains: str, generic: str, unit: Unit, folding: Folding) -> bool:
    """`gains` is a `cost_model.Gains`."""
    if gains != "small":
        return gains == "any" and bool(readers.folded_bits(folding))
    return any(
        bits <= _SMALL and unit.slots[slot] not in "fd" and f"@{readers.PREFIX}slot.{slot}(" in generic
        for slot, bits in folding.constants
    )


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """The IR's many small objects would start several garbage collections of the program's whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
