"""Making Numba compile a callee again once what it reads has changed.

Numba keeps each compiled callee with the globals that it first saw. A kernel compiled later would get that
old code, and have it stored under the key of the new globals.
"""

import sys
import weakref
from typing import Any

from kernelfold.compiler.markers import Purpose
from kernelfold.frontends.common.compilation import Flavour
from kernelfold.frontends.common.fingerprint import Fingerprint
from kernelfold.frontends.common.function import JitFunction
from kernelfold.frontends.common.package import Package

#: The module of Numba's random number generators.
GENERATORS = "numba.cuda.random"
_generators_marked_for: Purpose | None = None

#: For each holder of compiled code, the flavour and the digest with which we last compiled it.
_compiled_with: "weakref.WeakKeyDictionary[Any, tuple[Flavour, str]]" = weakref.WeakKeyDictionary()


def forget_the_stale(package: Package, source: Fingerprint, flavour: Flavour) -> None:
    _forget_generators(package, flavour[1])
    for holder in source.holders:
        is_template = hasattr(holder, "_overload_func")
        parts = (holder._overload_func, holder.key) if is_template else (holder,)
        own = Fingerprint(*parts)
        # A caller may pass it a module, whose attributes it then reads.
        if passed := [(name, value) for name, value in source.attributes if name in own.names]:
            own = Fingerprint(*parts, passed)
        if not own.is_complete or _compiled_with.get(holder) != (flavour, own.digest):
            _forget(package, holder)
        _compiled_with[holder] = (flavour, own.digest)


def _forget_generators(package: Package, marked_for: Purpose | None) -> None:
    """These take their index from the user, and so are marked like the user's own code."""
    global _generators_marked_for
    if marked_for != _generators_marked_for:
        _generators_marked_for = marked_for
        for member in vars(sys.modules.get(GENERATORS) or object).values():
            if hasattr(member, "py_func"):
                _forget(package, member)


def _forget(package: Package, holder: Any) -> None:
    if isinstance(holder, JitFunction):
        holder.dispatchers.clear()
        holder.declared_units.clear()
    else:
        package.forget(holder)
