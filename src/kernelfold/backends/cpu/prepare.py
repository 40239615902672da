"""The build-time half of the compiler: all that does not depend on what is folded."""

import json
import zlib
from collections.abc import Callable

from kernelfold.backends.cpu import fold, host, lowering, refold
from kernelfold.backends.cpu.lowering import Lowered, ScalarKernel
from kernelfold.backends.cpu.passes import flattening, link, placement, rounding
from kernelfold.backends.cpu.vector.analysis.flow import TooLarge, Unvectorisable
from kernelfold.backends.cpu.vector.emit import one_lane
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

    source, generic = _lowered(unit, kernel, isa, launch_class, vectorise)
    is_scalar = generic.metadata["path"] == "scalar"
    module = generic.module if is_scalar else fold.optimised_ahead(generic.module, unit, isa)
    metadata = generic.metadata | {
        "launch_class": launch_class,
        "declared_shared": declared,
        "has_breakpoint": any("brkpt" in module for module in unit.modules),
        "prints": "@kf_print" in kernel.rest,
    }
    return Artifact(zlib.compress(json.dumps([source, module]).encode(), 1), metadata)


def _lowered(
    unit: Unit, kernel: ScalarKernel, isa: host.Isa, launch_class: LaunchClass, vectorise: bool
) -> tuple[str, Lowered]:
    """Return the module that folding may vectorise anew, if there is one, and the generic code."""
    reason = Unvectorisable("it was asked for")
    if vectorise:
        whole = _rounded_for_vectors(unit, kernel, isa)
        flattening.use_global_positions(unit, whole.function)
        source = whole.text()
        try:
            return source, refold.vectorised(unit, source, NOTHING_FOLDED, isa, launch_class)
        except Unvectorisable as refusal:
            reason = refusal
        if not isinstance(reason, TooLarge):
            parts = _rounded_for_vectors(unit, kernel, isa)
            if staged := lowering.to_stages(unit, parts, isa, launch_class, reason):
                return "", staged
    if isa.fma:
        rounding.fuse_multiplications(kernel.function)
    return "", lowering.to_scalars(unit, kernel, launch_class, reason)


def _rounded_for_vectors(unit: Unit, kernel: ScalarKernel, isa: host.Isa) -> ScalarKernel:
    function = kernel.function.copy()
    if unit.options["fastmath"] and isa.has_estimates:
        rounding.use_estimates(function)
    if isa.fma:
        rounding.fuse_multiplications(function)
    declarations = [f"declare float @{name}(float) {PURE}" for name in rounding.ESTIMATES]
    declarations += [
        f"declare noundef range(i64 0, {flattening.MOST_THREADS}) i64 @kf.gid.{axis}() {PURE}"
        for axis in "xy"
    ]
    return ScalarKernel(
        kernel.head, function, "\n".join([one_lane.redirect_text(kernel.rest), *declarations])
    )
