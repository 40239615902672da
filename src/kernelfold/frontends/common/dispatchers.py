"""The stock dispatchers through which a package compiles calls of our functions."""

from typing import Any

from kernelfold.frontends.common.compilation import under_way
from kernelfold.frontends.common.function import JitFunction


def dispatcher(function: JitFunction) -> Any:
    """A dispatcher keeps the globals that it first saw, so there is one for each state of the source.

    Else a changed global would store old code under a new key.
    """
    compilation = under_way()
    met = compilation.dispatchers if compilation else {}
    if function in met:
        return met[function]
    key = (compilation and compilation.flavour, function.fingerprint().digest)
    is_new = key not in function.dispatchers
    if is_new:
        function.dispatchers[key] = function.package.new_dispatcher(
            function.spec.function, function.spec.options
        )
    found = met[function] = function.dispatchers[key]
    if is_new and function.spec.declared:
        try:
            _compile_declared(found, function)
        except BaseException:
            del function.dispatchers[key]
            raise
    return found


def _compile_declared(fresh: Any, function: JitFunction) -> None:
    package = function.package
    for signature in function.spec.declared:
        arguments, result = package.sigutils.normalize_signature(signature)
        # A recursive function may not be bound to its name yet.
        with package.typeinfer.register_dispatcher(fresh):
            package.compile_callee(fresh, tuple(arguments), result)
    fresh.disable_compile()
