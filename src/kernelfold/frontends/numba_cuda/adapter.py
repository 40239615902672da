"""What the runtime sees of this front end, and what Numba sees of the runtime's kernels."""

import sys
from types import FunctionType
from typing import Any, cast

from kernelfold.compiler import versions
from kernelfold.compiler.abi import Parameter
from kernelfold.compiler.markers import Purpose
from kernelfold.compiler.roles import (
    ArgumentType,
    ArgumentValues,
    ForeignKernel,
    HostValue,
    KernelSpec,
    Signature,
    Target,
    Transfer,
)
from kernelfold.compiler.unit import Unit
from kernelfold.files import digest
from kernelfold.frontends.numba_cuda import packages, simulator
from kernelfold.frontends.numba_cuda.function import JitFunction
from kernelfold.text import Notify


class NumbaFrontend(JitFunction):
    """Fills the role `Frontend`. Only what compiles or types imports Numba."""

    def __init__(self, spec: KernelSpec, notify: Notify) -> None:
        super().__init__(spec)
        self._notify = notify

    def key(self, signature: Signature, has_lines: bool = False) -> str:
        return digest(
            self.fingerprint(signature, has_lines=has_lines).digest,
            sys.version_info[:2],
            versions.installed("numba", "llvmlite", "numpy", "ml_dtypes"),
            versions.own_code(
                "frontends/numba_cuda", "compiler/abi.py", "compiler/unit.py", "compiler/ir/reader.py"
            ),
        )

    def is_current(self, unit: Unit, is_built: bool) -> bool:
        return packages.are_current(unit.packages, is_built)

    def parameters(self, signature: Signature) -> tuple[Parameter, ...]:
        simulator.turn_off(self._notify)
        from kernelfold.frontends.numba_cuda.internals import signatures

        return tuple(map(signatures.parameter, signatures.numba_types(self.spec, signature)))

    def compile(self, signature: Signature, target: Target, closed: ArgumentValues) -> Unit:
        simulator.turn_off(self._notify)
        from kernelfold.frontends.numba_cuda.internals import compile

        return compile.compile_unit(self, signature, target, closed)

    def compile_marked(self, signature: Signature, target: Target, purpose: Purpose) -> Unit:
        simulator.turn_off(self._notify)
        from kernelfold.frontends.numba_cuda.internals import compile, marking

        marking.install()
        return compile.compile_unit(self, signature, target, {}, purpose)

    def compile_stock(self, signature: Signature, closed: ArgumentValues, may_cache: bool) -> ForeignKernel:
        simulator.turn_off(self._notify)
        from kernelfold.frontends.numba_cuda.internals import compile, stock

        dispatcher, argument_types = compile.stock_dispatcher(self, signature, closed)
        if may_cache and self.spec.options.get("cache"):
            dispatcher.enable_caching()
        return stock.StockKernel(dispatcher, argument_types)

    def stock_cubin(self, signature: Signature, target: Target) -> tuple[str, bytes]:
        simulator.turn_off(self._notify)
        from kernelfold.frontends.numba_cuda.internals import compile

        return compile.stock_cubin(self, signature, target)

    def type_of(self, value: object) -> ArgumentType:
        if _is_hinted(value):
            raise HostValue
        simulator.turn_off(self._notify)
        from kernelfold.frontends.numba_cuda.internals import signatures

        return "numba", signatures.typeof(value)

    def unwrap(self, value: Any) -> tuple[object, Transfer]:
        return (value.value, cast(Transfer, type(value).__name__)) if _is_hinted(value) else (value, "InOut")

    def dispatcher(self) -> Any:
        """Return Numba's dispatcher, through which it compiles a call of this function."""
        simulator.turn_off(self._notify)
        from kernelfold.frontends.numba_cuda.internals import dispatchers

        return dispatchers.dispatcher(self)


def _is_hinted(value: object) -> bool:
    """Whether it is in Numba's `In`, `Out` or `InOut`."""
    return type(value).__module__ == "numba.cuda.args"


class NumbaCallable:
    """The attributes by which Numba takes one of our kernels for a function of its own."""

    __numba__ = "py_func"

    def __init__(self, frontend: NumbaFrontend) -> None:
        self._frontend = frontend
        self.py_func = cast(FunctionType, frontend.spec.function)
        self.__code__, self.__defaults__ = self.py_func.__code__, self.py_func.__defaults__

    def _source(self) -> tuple[object, ...]:
        return (self._frontend,)

    @property
    def _numba_type_(self) -> Any:
        return self._frontend.dispatcher()._numba_type_

    @property
    def targetoptions(self) -> dict[str, Any]:
        """Numba looks here for `inline`."""
        options = self._frontend.spec.options
        inline = options.get("inline", False)
        if isinstance(inline, bool):
            inline = "always" if inline else "never"
        return {**options, "inline": inline}
