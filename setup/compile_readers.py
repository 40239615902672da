"""Compile the readers of the probes' log, which are written for Numba, into the IR that the package ships.

Run this after editing one. Numba takes several seconds over each, which no user should have to wait for.
"""

import importlib
import os
import re

os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_LOOP_VECTORIZE="0")

import numba

from kernelfold.compiler import llvm, versions
from kernelfold.sanitizer.checker import basics, native


def compile_reader(reader: native.Reader) -> str:
    module_name, _, name = reader.function.rpartition(".")
    function = getattr(importlib.import_module(module_name), name)
    compiled = numba.cfunc(numba.void(numba.int64), **basics.OPTIONS)(function)
    text = re.sub(r"(?m)^target .*", "", compiled.inspect_llvm()).replace(compiled.native_name, native.ENTRY)
    machine = llvm.any_machine()
    module = llvm.parse(text, machine)
    llvm.internalise(module, [native.ENTRY])
    llvm.optimise(module, machine, unroll=False, vectorise=False)
    llvm.run_passes(module, machine, "strip_symbols", "strip_dead_prototype")
    return re.sub(r"(?m)^(target |source_filename|;).*\n| *; preds.*", "", str(module))


for reader in (native.CHECKER, native.COUNTER):
    (versions.PACKAGE / reader.file).write_text(f"{reader.heading}\n{compile_reader(reader)}")
