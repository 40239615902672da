"""A kernel or device function, as a front end knows it."""

from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any

from kernelfold.compiler.roles import KernelSpec
from kernelfold.compiler.unit import Unit
from kernelfold.frontends.common.fingerprint import Fingerprint
from kernelfold.frontends.common.package import Package


class JitFunction(ABC):
    """What the user said of a function, and what Numba has made of it so far."""

    def __init__(self, spec: KernelSpec) -> None:
        self.spec = spec
        #: Numba's dispatchers, one for each target and state of the source.
        self.dispatchers: dict[tuple[object, ...], Any] = {}
        #: The units of the declared signatures, each of which serves arguments of many types.
        self.declared_units: dict[tuple[object, ...], Unit] = {}
        #: The code has the addresses of these global device arrays, so they must live as long as it does.
        self.captured: dict[object, object] = {}

    @property
    @abstractmethod
    def package(self) -> Package:
        """Import the package for which it was written."""

    def fingerprint(self, *others: object, has_lines: bool = False) -> Fingerprint:
        return Fingerprint(self, others, has_locations=has_lines or self._has_locations())

    def _has_locations(self) -> bool:
        return bool(self.spec.options.get("debug") or self.spec.options.get("lineinfo"))

    def _source(self) -> tuple[object, ...]:
        """Return all that Numba reads of the function. `Fingerprint` looks for this method."""
        spec, code = self.spec, self.spec.function.__code__
        place = (code.co_filename, code.co_firstlineno, code.co_linetable) if self._has_locations() else None
        return spec.function, spec.declared, sorted(spec.options.items()), place


class CudaModule(ModuleType):
    """The class of `kernelfold.cuda`, which Numba is taught to take for `numba.cuda`."""
