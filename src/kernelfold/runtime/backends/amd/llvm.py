"""The steps that LLVM and lld take. A run that compiles nothing does not import this."""

import contextlib
import functools
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from kernelfold.errors import KernelfoldError
from kernelfold.runtime.backends import llvm_version

_TRIPLE = "amdgcn-amd-amdhsa"
_SHARED = "addrspace(3)"


@functools.cache
def machine(arch: str) -> Any:
    llvm_version.require("amd")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(
        arch, opt=3, reloc="pic", codemodel="default"
    )


@contextlib.contextmanager
def linked(arch: str, parts: list[str | bytes | Path]) -> Iterator[Any]:
    """One module, from texts, bitcode and libraries. Of a library it takes what earlier parts need."""
    header = f'target triple = "{_TRIPLE}"\ntarget datalayout = "{machine(arch).target_data}"\n'
    # Left to the garbage collector, the context could go before its module, which crashes.
    with llvm.create_context() as context, llvm.parse_assembly(header, context) as whole:
        for part in parts:
            if isinstance(part, str):
                module = llvm.parse_assembly(header + part, context)
            elif isinstance(part, bytes):
                module = llvm.parse_bitcode(part, context)
            else:
                module = _library(part, context)
                module.data_layout = whole.data_layout
            with module:
                whole.link_in(module)
        yield whole


def _library(path: Path, context: Any) -> Any:
    try:
        return llvm.parse_bitcode(path.read_bytes(), context)
    except (OSError, RuntimeError) as error:
        raise KernelfoldError(
            f"LLVM {llvm.llvm_version_info[0]} cannot read {path}: {' '.join(str(error).split())}. Run "
            "setup/install-rocm.sh, and set HIP_DEVICE_LIB_PATH to the folder that it prints"
        ) from None


def internalise(module: Any, kept: Collection[str]) -> None:
    """Make all but these names internal, and have every function inlined, so that folding reaches them."""
    for variable in module.global_variables:
        if (
            not variable.is_declaration
            and variable.name not in kept
            and not variable.name.startswith("llvm.")
        ):
            variable.linkage = "internal"
    for function in module.functions:
        if not function.is_declaration and function.name not in kept:
            function.linkage = "internal"
            if not any(b"noinline" in attributes for attributes in function.attributes):
                function.add_function_attribute("alwaysinline")
    module.verify()


def tidy(arch: str, module: Any) -> None:
    """Take out the bulk of what Numba writes, and decide nothing that folding could change."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, _builder(arch))


def optimise(arch: str, module: Any) -> None:
    builder = _builder(arch)
    builder.getModulePassManager().run(module, builder)


def _builder(arch: str) -> Any:
    return llvm.create_pass_builder(machine(arch), llvm.create_pipeline_tuning_options(speed_level=3))


def shared_bytes(arch: str, module: Any) -> int:
    sizes = machine(arch).target_data
    shared = [variable for variable in module.global_variables if _SHARED in str(variable.type)]
    return sum(sizes.get_abi_size(variable.global_value_type) for variable in shared)


def code_object(linker: Path, relocatable: bytes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="kernelfold-") as folder:
        source, output = Path(folder, "kernel.o"), Path(folder, "kernel.hsaco")
        source.write_bytes(relocatable)
        command = [str(linker), "-shared", "--no-undefined", "--threads=1", str(source), "-o", str(output)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise KernelfoldError(f"cannot run {linker}: {error.strerror}") from None
        if done.returncode:
            raise KernelfoldError(f"{linker} failed: {done.stderr.strip()}")
        return output.read_bytes()
