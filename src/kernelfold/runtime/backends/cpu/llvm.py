"""The few things that are asked of LLVM."""

import functools
import weakref
from typing import TypeAlias

import llvmlite.binding as llvm

from kernelfold.runtime.backends import llvm_version
from kernelfold.runtime.backends.cpu import host

Module: TypeAlias = llvm.ModuleRef


@functools.cache
def machine(isa: host.Isa, tuned: bool = True) -> llvm.TargetMachine:
    """If `tuned`, and the set is the host's best, with all the host's features and its costs."""
    llvm_version.require("cpu")
    native = isa in host.supported()
    if native:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # LLVM unrolls no loop in part for these plain processors, only short ones wholly.
    processor, features = (
        isa.processor if tuned else {"x86_64": "k8", "aarch64": "generic"}[isa.architecture],
        "",
    )
    if tuned and native and isa == host.supported()[0]:
        processor, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        # A switch of fibers does not know of the registers that these add.
        features += {"x86_64": ",-egpr", "aarch64": ",-sve,-sve2"}[isa.architecture]
    if tuned and isa.gather_sizes:
        # Else a gather under a mask becomes a branch for each lane, which takes long to compile.
        features = f"{features},+fast-gather".lstrip(",")
    target = llvm.Target.from_triple(f"{isa.architecture}-unknown-linux-gnu")
    return target.create_target_machine(processor, features, opt=2, reloc="pic", codemodel="small")


def parse(text: str, isa: host.Isa, context: llvm.ContextRef | None = None) -> Module:
    target = machine(isa)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{target.target_data}"\n'
    context = context or llvm.create_context()
    return _outlived_by(context, llvm.parse_assembly(header + text, context))


def read_bitcode(bitcode: bytes) -> tuple[Module, llvm.ContextRef]:
    context = llvm.create_context()
    return _outlived_by(context, llvm.parse_bitcode(bitcode, context)), context


def _outlived_by(context: llvm.ContextRef, module: Module) -> Module:
    """Collected in one cycle, as from a traceback, the context might be freed first, which crashes."""
    weakref.finalize(module, id, context).atexit = False
    return module


def optimise(
    module: Module,
    isa: host.Isa,
    *,
    unroll: bool,
    vectorise: bool = False,
    level: int = 3,
    tuned: bool = True,
) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_unrolling = unroll
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = vectorise
    builder = llvm.create_pass_builder(machine(isa, tuned), options)
    builder.getModulePassManager().run(module, builder)


def run(module: Module, isa: host.Isa, *passes: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine(isa), llvm.create_pipeline_tuning_options(3)))
