"""What the runtime sees of a front end, and what Numba sees of the runtime's kernels."""

import sys
import warnings
from abc import abstractmethod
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
from kernelfold.frontends.common import dispatchers, plugins, signatures, units
from kernelfold.frontends.common.function import JitFunction
from kernelfold.text import Notify


class Adapter(JitFunction):
    """Fills the role `Frontend`. Only what compiles or types asks for the `package`."""

    def __init__(self, spec: KernelSpec, notify: Notify) -> None:
        super().__init__(spec)
        self._notify = notify

    @abstractmethod
    def _compiler_version(self) -> object:
        """Return what stands for the package, and for our code that drives it."""

    def key(self, signature: Signature, has_lines: bool = False) -> str:
        return digest(
            self.fingerprint(signature, has_lines=has_lines).digest,
            sys.version_info[:2],
            self._compiler_version(),
            versions.installed("numpy", "ml_dtypes"),
            versions.own_code(
                "frontends/common", "compiler/abi.py", "compiler/unit.py", "compiler/ir/reader.py"
            ),
        )

    def is_current(self, unit: Unit, is_built: bool) -> bool:
        return plugins.are_current(unit.packages, is_built)

    def parameters(self, signature: Signature) -> tuple[Parameter, ...]:
        return tuple(
            signatures.parameter(self.package, kind) for kind in signatures.numba_types(self, signature)
        )

    def compile(self, signature: Signature, target: Target, closed: ArgumentValues) -> Unit:
        return units.compile_unit(self, signature, target, closed)

    def compile_marked(self, signature: Signature, target: Target, purpose: Purpose) -> Unit:
        return units.compile_unit(self, signature, target, {}, purpose)

    def compile_stock(self, signature: Signature, closed: ArgumentValues, may_cache: bool) -> ForeignKernel:
        major, minor = self.package.api.get_current_device().compute_capability
        flavour = Target("nvidia", f"sm_{major}{minor}"), None
        dispatcher, kinds = units.stock_dispatcher(self, signature, closed, flavour)
        if may_cache and self.spec.options.get("cache"):
            dispatcher.enable_caching()
        return self.package.stock_kernel(dispatcher, kinds)

    def stock_cubin(self, signature: Signature, target: Target) -> tuple[str, bytes]:
        package = self.package
        with package.compiler_lock, package.targeting(target, None), warnings.catch_warnings(action="ignore"):
            dispatcher, kinds = units.stock_dispatcher(self, signature, {}, (target, None))
            return package.stock_cubin(dispatcher, kinds, target)

    def type_of(self, value: object) -> ArgumentType:
        if _is_hinted(value):
            raise HostValue
        return "numba", self.package.typeof(value)

    def unwrap(self, value: Any) -> tuple[object, Transfer]:
        return (value.value, cast(Transfer, type(value).__name__)) if _is_hinted(value) else (value, "InOut")

    def dispatcher(self) -> Any:
        """Return the stock dispatcher through which the package compiles a call of this function."""
        return dispatchers.dispatcher(self)


def _is_hinted(value: object) -> bool:
    """Whether it is in Numba's `In`, `Out` or `InOut`."""
    return type(value).__module__ in ("numba.cuda.args", "numba_cuda_mlir.numba_cuda.args")


class NumbaCallable:
    """The attributes by which Numba takes one of our kernels for a function of its own."""

    __numba__ = "py_func"

    def __init__(self, frontend: Adapter) -> None:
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
