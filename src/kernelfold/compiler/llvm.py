"""What we ask of llvmlite. A run that compiles nothing does not import this."""

import weakref
from collections.abc import Collection, Iterable
from typing import TypeAlias

import llvmlite
from llvmlite import binding

from kernelfold.errors import KernelfoldError

Module: TypeAlias = binding.ModuleRef
Context: TypeAlias = binding.ContextRef
ValueRef: TypeAlias = binding.ValueRef
TargetMachine: TypeAlias = binding.TargetMachine

#: Our IR has this release's syntax, and our parser reads what it prints.
_OLDEST = 22
#: Loaded code lives only as long as its engine.
_engines: list[object] = []


def require(backend: str) -> str:
    """Return the version of llvmlite's LLVM, if it serves."""
    version = binding.llvm_version_info
    if version[0] < _OLDEST:
        raise KernelfoldError(
            f"the {backend} back end needs LLVM {_OLDEST}, and llvmlite {llvmlite.__version__} has LLVM "
            f"{version[0]}; run `pip install 'numba>=0.67,<0.69'`"
        )
    return ".".join(map(str, version))


def target_machine(
    triple: str, processor: str, features: str, *, level: int, code_model: str, is_host: bool
) -> TargetMachine:
    if is_host:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.initialize_native_asmparser()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(processor, features, opt=level, reloc="pic", codemodel=code_model)


def any_machine() -> TargetMachine:
    """Return a machine for which to optimise code that is only analysed."""
    return target_machine(binding.get_process_triple(), "", "", level=1, code_model="default", is_host=True)


def host_processor() -> tuple[str, str]:
    """Return LLVM's name for this processor, and its features."""
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def new_context() -> Context:
    """Modules can be linked only if they are of one context."""
    return binding.create_context()


def parse(source: str | bytes, machine: TargetMachine, context: Context | None = None) -> Module:
    """Read bitcode, or text that names no target, as a module for this machine."""
    context = context or new_context()
    if isinstance(source, bytes):
        module = binding.parse_bitcode(source, context)
        module.data_layout = str(machine.target_data)
    else:
        header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        module = binding.parse_assembly(header + source, context)
    # Collected in one cycle with its module, as from a traceback, the context might go first, which crashes.
    weakref.finalize(module, id, context).atexit = False
    return module


def internalise(module: Module, kept: Collection[str]) -> list[ValueRef]:
    """Make all definitions but these internal, and return the functions among them."""
    symbols = [
        symbol
        for symbol in (*module.functions, *module.global_variables)
        if not (symbol.is_declaration or symbol.name in kept or symbol.name.startswith("llvm."))
    ]
    for symbol in symbols:
        symbol.linkage = "internal"
    return [symbol for symbol in symbols if symbol.is_function]


def mark_for_inlining(functions: Iterable[ValueRef]) -> None:
    for function in functions:
        if not any(b"noinline" in attributes for attributes in function.attributes):
            function.add_function_attribute("alwaysinline")


def optimise(
    module: Module,
    machine: TargetMachine,
    level: int = 3,
    unroll: bool | None = None,
    vectorise: bool | None = None,
) -> None:
    """Run LLVM's standard pipeline. An option that is None keeps LLVM's default."""
    options = binding.create_pipeline_tuning_options(speed_level=level)
    if unroll is not None:
        options.loop_unrolling = unroll
    if vectorise is not None:
        options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = vectorise
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def run_passes(module: Module, machine: TargetMachine, *passes: str) -> None:
    manager = binding.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3)))


def load_object(code: bytes, imported: dict[str, int], exported: list[str]) -> dict[str, int]:
    """Put an object file into this process for good, and return the addresses of the exported functions."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    for name, address in imported.items():
        binding.add_symbol(name, address)
    machine = binding.Target.from_default_triple().create_target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return {name: engine.get_function_address(name) for name in exported}
