"""LLVM's optimiser on the scalar kernel that `link` makes."""

from kernelfold.backends.cpu import codegen, host
from kernelfold.backends.cpu.passes import floor_division
from kernelfold.compiler import llvm

KERNEL = "kf.kernel"
#: The names of shared arrays start with this.
SHARED = "kf.shared."


def optimise(module: llvm.Module, isa: host.Isa) -> llvm.Module:
    """Run LLVM's whole pipeline but its vectorisers, and leave the module in the form that `parse` reads.

    Short loops unroll wholly, so that small local arrays become registers and `x ** 2` a product.
    """
    machine = codegen.machine(isa, tuned=False)
    is_optimised = False
    while True:
        llvm.run_passes(module, machine, "instruction_namer")
        text = str(module)
        expanded = floor_division.expand_by_constants(text)
        if expanded != text:
            module = llvm.parse(expanded, machine)
        elif is_optimised:
            break
        llvm.optimise(module, machine, level=3, unroll=True, vectorise=False)
        is_optimised = True
    llvm.run_passes(
        module, machine, "lower_switch", "loop_simplify", "lcssa", "instruction_namer", "strip_dead_prototype"
    )
    return module
