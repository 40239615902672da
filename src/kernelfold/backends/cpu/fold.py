"""From prepared IR to machine code. This is all that `jit` mode does at run time.

Prepared IR reads each argument and each launch dimension through a function that it only declares. Folding
defines that function as a constant; otherwise it is a load from the launch's packed values.
"""

from kernelfold.backends.cpu import codegen, host
from kernelfold.backends.cpu.worker import HEADER, HEADER_FIELDS
from kernelfold.compiler import ir_text, llvm
from kernelfold.compiler.abi import SLOT_TYPES, slot_offsets
from kernelfold.compiler.roles import Folding
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.unit import Unit

#: Vector code has been through LLVM's whole pipeline at build time. These follow up what its inputs add.
_VECTOR_PASSES = (
    "always_inliner", "sccp", "instruction_combine", "simplify_cfg",
    "loop_unroll", "sroa", "instruction_combine", "simplify_cfg",
)  # fmt: skip


def compile_folded(unit: Unit, prepared: Artifact, folding: Folding, isa: host.Isa) -> Artifact:
    """Return the kernel's object file, followed by that of its cold paths, which `prepare` compiled."""
    code = codegen.machine(isa).emit_object(_optimised(unit, prepared, folding, isa))
    return Artifact(
        code + prepared.data[prepared.metadata["split"] :], prepared.metadata | {"split": len(code)}
    )


def assembly(unit: Unit, prepared: Artifact, folding: Folding, isa: host.Isa) -> str:
    return codegen.machine(isa).emit_assembly(_optimised(unit, prepared, folding, isa))


def _optimised(unit: Unit, prepared: Artifact, folding: Folding, isa: host.Isa) -> llvm.Module:
    machine, context = codegen.machine(isa), llvm.new_context()
    module = llvm.parse(prepared.data[: prepared.metadata["split"]], machine, context)
    module.link_in(llvm.parse(_readers(unit.slots, folding), machine, context))
    if prepared.metadata["path"] == "scalar":
        llvm.optimise(module, machine, unroll=True, vectorise=True)
    else:
        llvm.run_passes(module, machine, *_VECTOR_PASSES)
    return module


def _readers(slots: str, folding: Folding) -> str:
    unknown = (None, None, None)
    sizes = [*(folding.grid or unknown), *(folding.block or unknown), None]
    readers = [_reader(name, "i32", 4 * at, sizes[at]) for at, name in enumerate(HEADER_FIELDS)]
    constants = dict(folding.constants)
    for at, offset in enumerate(slot_offsets(slots)):
        readers.append(_reader(f"slot.{at}", SLOT_TYPES[slots[at]], HEADER.size + offset, constants.get(at)))
    return "\n".join(readers)


def _reader(name: str, kind: str, offset: int, bits: int | None) -> str:
    if bits is None:
        body = f"%at = getelementptr i8, ptr %launch, i64 {offset}\n%value = load {kind}, ptr %at"
    else:
        body = f"%value = {ir_text.constant(kind, bits)}"
    head = f"define linkonce_odr {kind} @kf.read.{name}(ptr %launch) alwaysinline"
    return f"{head} {{\n{body}\nret {kind} %value\n}}"
