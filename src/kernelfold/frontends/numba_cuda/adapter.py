"""What the runtime sees of this front end."""

from kernelfold.compiler import versions
from kernelfold.frontends.common.adapter import Adapter
from kernelfold.frontends.common.package import Package
from kernelfold.frontends.numba_cuda import simulator


class NumbaFrontend(Adapter):
    @property
    def package(self) -> Package:
        simulator.turn_off(self._notify)
        # Importing it may take it over, which needs all of `internals`, and so must not happen within those.
        import numba.cuda  # noqa: F401

        from kernelfold.frontends.numba_cuda.internals.package import PACKAGE

        return PACKAGE

    def _compiler_version(self) -> object:
        return versions.installed("numba", "llvmlite"), versions.own_code("frontends/numba_cuda")
