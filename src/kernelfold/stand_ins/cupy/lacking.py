"""What the stand-in leaves out. Such a name can be imported, and using it raises an error that names it."""

import functools
import traceback
from typing import Any, NoReturn

from kernelfold.errors import UnsupportedError

_SCIPYS = "fftpack interpolate sparse spatial stats"
MODULES = {
    *(f"cupy.{name}" for name in ("_core", "core", "cublas", "cusolver", "cusparse", "polynomial", "sparse")),
    *(
        f"cupy.cuda.{name}"
        for name in ("compiler", "cub", "cublas", "cufft", "curand", "cusolver", "cusparse")
    ),
    *(f"cupy.cuda.{name}" for name in ("driver", "function", "graph", "nccl", "nvrtc", "texture", "thrust")),
    *(f"cupyx.{name}" for name in ("cusolver", "cusparse", "cutensor", "distributed", "jit")),
    *(f"cupyx.{name}" for name in ("linalg", "optimizing", "signal")),
    *(f"cupyx.scipy.{name}" for name in _SCIPYS.split()),
    "cupy.fft.config",
    "cupy_backends.cuda.libs",
    "cupy_backends.cuda.api.driver",
}
#: These compile CUDA C++, which CuPy does only when they are first used.
_OF_SOURCE = {f"cupy.{name}" for name in ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")}
_OTHERS = {
    "cupy.poly1d",
    "cupy.vectorize",
    "cupy.cuda.Module",
    "cupy.cuda.Function",
    "cupy.cuda.Graph",
    "cupyx.profiler.benchmark",
}


def is_in_a_module_left_out(name: str) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in MODULES)


def is_cupys(name: str) -> bool:
    """Whether CuPy has it, or may have. Any other name is a plain AttributeError, for `hasattr`'s sake."""
    return (
        name in _OF_SOURCE | _OTHERS
        or name.startswith(("cupyx.scipy.", "cupyx.lapack."))
        or is_in_a_module_left_out(name)
    )


def explanation(name: str) -> str:
    return f"kernelfold's stand-in for CuPy has no {name}"


def refuse(name: str) -> NoReturn:
    raise UnsupportedError(f"{explanation(name)}; that needs CuPy itself, and a GPU")


class _Placeholder(type):
    def __getattr__(cls, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return placeholder(f"{cls.__name__}.{attribute}")


@functools.cache
def placeholder(name: str) -> type:
    """It is a class, so that `isinstance`, annotations and subclasses can name it."""

    def refuse_use(*arguments: Any, **keywords: Any) -> NoReturn:
        refuse(name)

    def construct(*arguments: Any, **keywords: Any) -> None:
        # A library that defines such kernels as it is imported may have other parts that work.
        if name not in _OF_SOURCE or not _is_importing():
            refuse(name)

    uses = dict.fromkeys(("__call__", "compile", "get_function", "get_global"), refuse_use)
    return _Placeholder(name, (), {"__init__": construct, **uses})


def _is_importing() -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return "<frozen importlib._bootstrap>" in files
