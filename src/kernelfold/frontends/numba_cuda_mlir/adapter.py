"""What the runtime sees of this front end."""

from kernelfold import extras
from kernelfold.compiler import versions
from kernelfold.errors import UsageError
from kernelfold.frontends.common.adapter import Adapter
from kernelfold.frontends.common.package import Package

NAME = "numba_cuda_mlir"
#: Its compiler has no public interface that works without a GPU, and the private one changes in each release.
VERSION = "0.6.1"


def require_version(version: str) -> None:
    if version != VERSION:
        raise UsageError(
            f"kernelfold works with numba-cuda-mlir {VERSION}, and this is {version}; {extras.remedy('mlir')}"
        )


class MlirFrontend(Adapter):
    @property
    def package(self) -> Package:
        from kernelfold.frontends.numba_cuda_mlir.internals.package import PACKAGE

        return PACKAGE

    def _compiler_version(self) -> object:
        return VERSION, versions.own_code("frontends/numba_cuda_mlir")

    def _source(self) -> tuple[object, ...]:
        """This compiler also takes types from annotations."""
        return *super()._source(), list(map(repr, self.spec.function.__annotations__.items()))
