"""Running a package's front end on a kernel."""

from typing import Any

from kernelfold.compiler.markers import Purpose
from kernelfold.compiler.roles import ArgumentValues, Signature, Target
from kernelfold.compiler.unit import Unit
from kernelfold.frontends.common import callees, plugins, signatures
from kernelfold.frontends.common.compilation import Flavour, compiling_for
from kernelfold.frontends.common.function import JitFunction
from kernelfold.frontends.common.package import Source, Types


def compile_unit(
    function: JitFunction,
    signature: Signature,
    target: Target,
    closed: ArgumentValues,
    marked_for: Purpose | None = None,
) -> Unit:
    package, spec = function.package, function.spec
    with compiling_for(package, target, marked_for) as compilation:
        source = function.fingerprint(signature)
        callees.forget_the_stale(package, source, compilation.flavour)
        compilation.kernel, compilation.knows_callees = function, source.is_complete
        kinds = signatures.numba_types(function, signature)
        is_declared = spec.declared and not (closed or marked_for)
        if is_declared and (unit := function.declared_units.get(kinds)):
            return unit
        parameters = [signatures.parameter(package, kind) for kind in kinds]
        lowered = package.lower(_closed_over(function, kinds, closed), spec, kinds, target)
        function.captured.update(lowered.captured)
        # An overload or another thread may have changed the source's state while it was being compiled.
        is_unchanged = source.is_complete and function.fingerprint(signature).digest == source.digest
        unit = Unit.create(
            lowered.modules,
            lowered.links,
            name=spec.name,
            entry=lowered.entry,
            parameters=parameters,
            options={name: plain(value) for name, value in lowered.options.items()},
            captures=bool(lowered.captured),
            cooperative=lowered.is_cooperative,
            exceptions=lowered.exceptions,
            packages=plugins.in_force(),
            # A key has only the name of a linked file, and nothing of the files that it includes.
            is_covered=is_unchanged and lowered.is_pure and all(link.is_shim for link in lowered.links),
        )
        if is_declared:
            function.declared_units[kinds] = unit
        return unit


def stock_dispatcher(
    function: JitFunction, signature: Signature, closed: ArgumentValues, flavour: Flavour
) -> tuple[Any, Types]:
    """Return the kernel that a user of the stock package would write, uncompiled, and its types."""
    callees.forget_the_stale(function.package, function.fingerprint(signature), flavour)
    kinds = signatures.numba_types(function, signature)
    return function.package.new_dispatcher(
        _closed_over(function, kinds, closed), function.spec.options
    ), kinds


def _closed_over(function: JitFunction, kinds: Types, closed: ArgumentValues) -> Source:
    """Return a function that inlines the kernel, and passes constants in place of some of its arguments."""
    package, spec = function.package, function.spec
    constants = {
        f"constant{at}": signatures.as_constant(package, value, kinds[at]) for at, value in closed.items()
    }
    if not constants:
        return spec.function
    options = {**spec.options, "device": True, "forceinline": True, "link": ()}
    scope = {
        "__name__": spec.function.__module__,
        "body": package.new_dispatcher(spec.function, options),
        **constants,
    }
    names = [f"argument{at}" for at in range(len(kinds))]
    passed = [f"constant{at}" if f"constant{at}" in constants else name for at, name in enumerate(names)]
    exec(f"def kernel({', '.join(names)}): body({', '.join(passed)})", scope)
    caller, original = scope["kernel"], spec.function.__code__
    caller.__code__ = caller.__code__.replace(
        co_filename=original.co_filename, co_firstlineno=original.co_firstlineno
    )
    caller.__name__ = caller.__qualname__ = spec.name
    return caller


def plain(value: Any) -> Any:
    """Return it as JSON can hold it."""
    if isinstance(value, tuple | list | set):
        return [plain(member) for member in value]
    return value if value is None or isinstance(value, int | float | str) else str(value)
