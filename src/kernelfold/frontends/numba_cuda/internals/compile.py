"""Running numba-cuda's compiler as far as its IR."""

import os
import re
from collections.abc import Mapping
from typing import Any, cast

from numba.cuda import types
from numba.cuda.compiler import compile_cuda
from numba.cuda.cudadrv import nvvm

from kernelfold.compiler.roles import Target
from kernelfold.compiler.unit import KernelOptions
from kernelfold.frontends.common import linking
from kernelfold.frontends.common.compilation import capability
from kernelfold.frontends.common.package import Lowered, Package, Source, Types
from kernelfold.frontends.common.units import plain
from kernelfold.frontends.numba_cuda.internals import targeting


def lower(
    package: Package, function: Source, options: Mapping[str, Any], kinds: Types, target: Target
) -> Lowered:
    nvvm_options = {"fastmath": options["fastmath"], "opt": 3 if options["opt"] else 0}
    result = compile_cuda(
        function,
        types.void,
        kinds,
        cc=capability(target),
        nvvm_options=nvvm_options | ({"g": None} if options["debug"] else {}),
        **{name: options.get(name) for name in ("debug", "lineinfo", "fastmath", "max_registers", "lto")},
    )
    library = result.library
    modules = [str(callee._module) for callee in reversed(_callees_first(library, {}))]
    files = [*library._linking_files, *(options["link"] or ())]
    if any("nocopy_" in module for module in modules):
        files.append(str(linking.folder_of(package) / "reshape_funcs.cu"))
    return Lowered(
        # As Numba hands them to libNVVM, with bodies for the atomic operations that PTX lacks.
        modules=modules if target.machine == "cpu" else list(map(nvvm.llvm_replace, modules)),
        entry=result.fndesc.llvm_func_name,
        links=linking.links(package, files, target, bool(options.get("lto"))),
        options=cast(KernelOptions, {name: options.get(name) for name in KernelOptions.__annotations__}),
        exceptions=_exceptions(modules) if options["debug"] else {},
        is_cooperative=bool(library.use_cooperative),
        captured=library.referenced_objects,
        is_pure=not options["link"],
    )


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """A linker drops a function that comes before all its callers, so the reverse is the order to link in."""
    # Declared functions have a library too, with files to link and no module.
    compiled = [other for other in library._linking_libraries if hasattr(other, "_module")]
    for callee in sorted(compiled, key=lambda other: other.name):
        if callee not in found:
            _callees_first(callee, found)
    found[library] = None
    return found


def _exceptions(modules: list[str]) -> dict[str, list[Any]]:
    statuses = {int(status) for module in modules for status in re.findall(r"ret i32 (\d+)", module)}
    found = {}
    for status in statuses & targeting.raised.keys():
        kind, arguments, place = targeting.raised[status]
        kind = kind or RuntimeError
        place = place and [place[0], os.path.abspath(place[1]), place[2]]
        found[str(status)] = [kind.__module__, kind.__qualname__, plain(arguments or ()), place]
    return found
