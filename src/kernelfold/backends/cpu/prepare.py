"""The build-time half of the compiler: all that does not depend on what is folded."""

import json
import re
import zlib
from collections.abc import Callable

from kernelfold.backends.cpu import fold, host, lowering, refold
from kernelfold.backends.cpu.lowering import Lowered, ScalarKernel
from kernelfold.backends.cpu.passes import effects, flattening, link, placement, rounding, wraparound
from kernelfold.backends.cpu.vector.analysis.flow import Unprofitable, Unvectorisable
from kernelfold.compiler import abi
from kernelfold.compiler.nvvm_library.primitives import PURE
from kernelfold.compiler.roles import NOTHING_FOLDED, LaunchClass
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.unit import Unit
from kernelfold.errors import LaunchError


def prepare(
    unit: Unit,
    isa: host.Isa,
    launch_class: LaunchClass,
    vectorise: bool,
    linker: Callable[[Unit, host.Isa, bool], str] = link.link,
) -> Artifact:
    """The result holds the generic code as IR, and the scalar module into which values may be folded.

    Making the generic code settles the path, and with it how every version of the kernel rounds.
    """
    launch_class = launch_class._replace(disjoint=launch_class.disjoint and not unit.may_alias)
    kernel = ScalarKernel.parse(unit, linker(unit, isa, launch_class.disjoint))
    placement.drop_hints(kernel.function)
    rounding.drop_licences(kernel.function)
    declared, _ = placement.place_shared_arrays(kernel.function.copy(), kernel.rest)
    if declared > abi.MOST_STATIC_SHARED:
        raise LaunchError(
            f"{unit.name} has {declared} bytes of static shared memory, and a GPU allows "
            f"{abi.MOST_STATIC_SHARED}; use dynamic shared memory for more"
        )

    try:
        if not vectorise:
            raise Unvectorisable("it was asked for")
        source = _for_vectors(unit, kernel, isa)
        generic: Lowered = refold.vectorised(unit, source, NOTHING_FOLDED, isa, launch_class)
    except Unvectorisable as reason:
        if isa.fma:
            rounding.fuse_multiplications(kernel.function)
        if isinstance(reason, Unprofitable):
            wraparound.branch_out(kernel.function)
        source, generic = "", lowering.to_scalars(unit, kernel, launch_class, str(reason))
    module = fold.optimised_ahead(generic.module, unit, isa) if source else generic.module
    metadata = generic.metadata | {
        "launch_class": launch_class,
        "declared_shared": declared,
        "has_breakpoint": any("brkpt" in module for module in unit.modules),
        "prints": "@kf_print" in kernel.rest,
    }
    return Artifact(zlib.compress(json.dumps([source, module]).encode(), 1), metadata)


def _for_vectors(unit: Unit, kernel: ScalarKernel, isa: host.Isa) -> str:
    if any(map(effects.is_c_math, re.findall(r"(?m)^  .*call .*@(\w+)\(", kernel.rest))):
        raise Unvectorisable("a recursive function would get other bits from a math function than the rest")
    function = kernel.function.copy()
    if unit.options["fastmath"] and isa.has_estimates:
        rounding.use_estimates(function)
    if isa.fma:
        rounding.fuse_multiplications(function)
    flattening.use_global_positions(unit, function)
    declarations = [f"declare float @{name}(float) {PURE}" for name in rounding.ESTIMATES]
    declarations += [
        f"declare noundef range(i64 0, {flattening.MOST_THREADS}) i64 @kf.gid.{axis}() {PURE}"
        for axis in "xy"
    ]
    return "\n".join([kernel._replace(function=function).text(), *declarations])
