"""Looking at the code that the cpu back end makes of a kernel."""

import numpy as np
import pytest
from runtime_sessions import running

import kernelfold as kf
from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.compiler.pipeline import open_pipeline
from kernelfold.compiler.roles import NOTHING_FOLDED
from kernelfold.runtime.argument_types import type_of

every_isa = pytest.mark.parametrize("isa", [isa.name for isa in host.supported()])


def compiled(folder, function, block, *arguments, isa=None, folding=NOTHING_FOLDED):
    """The metadata and the assembly."""
    with running(folder) as state:
        compiler = CpuCompiler(isa or host.supported()[0])
        signature = tuple(type_of(kf.to_device(value) if np.ndim(value) else value) for value in arguments)
        pipeline, _ = open_pipeline(kf.jit(function)._frontend, signature, compiler, state.stores)
        given = pipeline.unit, pipeline.prepared(compiler.classify(block, True)), folding, "k"
        return compiler.compile(*given).metadata, compiler.listing(*given)


def both_versions(folder, function, launch, make_arguments, specialize=(), isa=None, **options):
    """The arguments after generic code has run, and after folded code has, each on one thread."""
    results = []
    for is_generic in (1, 0):
        variables = {"KERNELFOLD_CPU_ISA": isa} if isa else {}
        with running(folder, KERNELFOLD_BUILD=is_generic, KERNELFOLD_THREADS=1, **variables):
            results.append(make_arguments())
            kf.jit(function, specialize=specialize, **options)[launch](*results[-1])
    return results
