"""The native code that all kernels share, written in LLVM IR so that users need no C compiler."""

from pathlib import Path

from kernelfold.backends.cpu import host
from kernelfold.compiler.store import Artifact


def source(architecture: str) -> str:
    return _read("types", "pool", "fibers", "warps", "print", architecture)


def inline_source(isa: host.Isa) -> str:
    """Inside a kernel, a switch of fibers has to give up AVX-512's further registers too."""
    more = [*(f"xmm{n}" for n in range(16, 32)), *(f"k{n}" for n in range(8))] if isa is host.AVX512 else []
    clobbers = "".join(f"~{{{register}}}," for register in more)
    return _read("types", "inline", isa.architecture).replace("~{memory}", clobbers + "~{memory}")


def _read(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(f"{name}.ll").read_text() for name in names)


def compile_support(isa: host.Isa) -> Artifact:
    from kernelfold.backends.cpu import codegen
    from kernelfold.compiler import llvm

    # The least instruction set, since a switch of fibers gives up only the registers that this one has.
    least = host.SSE2 if isa.architecture == "x86_64" else isa
    module = llvm.parse(source(isa.architecture), codegen.machine(least))
    llvm.optimise(module, codegen.machine(least), level=2, unroll=False, vectorise=False)
    return Artifact(codegen.machine(least, tuned=False).emit_object(module), {})
