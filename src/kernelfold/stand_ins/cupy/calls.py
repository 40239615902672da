"""NumPy's functions as CuPy's: device arrays in and out, and no warnings of arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold.stand_ins.cupy.array import ndarray, operand, unwrapped, wrapped

#: Under these keywords too CuPy takes only what is on the device.
_OPERANDS = ("out", "weights", "a", "x", "y")


def routine(function: Callable[..., Any], on_device: int, keeps_order: bool = False) -> Callable[..., Any]:
    """The first `on_device` arguments must be device arrays or numbers. CuPy copies the others if need be."""
    name = getattr(function, "__name__", "function")

    def call(*arguments: Any, **keywords: Any) -> Any:
        given = [_operands(each) if at < on_device else _uploaded(each) for at, each in enumerate(arguments)]
        named = {
            key: _operands(each) if on_device and key in _OPERANDS else _uploaded(each)
            for key, each in keywords.items()
        }
        if on_device and arguments and isinstance(arguments[0], list | tuple) and name not in _OF_SEQUENCES:
            operand(arguments[0])
        with np.errstate(all="ignore"):
            result = function(*given, **named)
        sources = *arguments, *keywords.values()
        if isinstance(result, int | float | complex):
            result = np.asarray(result)
        elif isinstance(result, np.ndarray) and not (keeps_order or "order" in named):
            result = _in_c_order(result, sources)
        return wrapped(result, *sources)

    call.__name__ = call.__qualname__ = name
    # Dask and others read the signature.
    call.__wrapped__ = function  # type: ignore[attr-defined]
    return call


_OF_SEQUENCES = ("concatenate", "stack", "column_stack", "ravel_multi_index", "select")


def _operands(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(each, ndarray | np.ndarray) for each in value):
        return type(value)(map(operand, value))
    return value if value is None or isinstance(value, str) else operand(value)


def _uploaded(value: Any) -> Any:
    """A host array is copied, since the result may be a view of it."""
    return value.copy("K") if isinstance(value, np.ndarray) else unwrapped(value)


def _in_c_order(result: np.ndarray, sources: tuple[Any, ...]) -> np.ndarray:
    """NumPy lays a new array out like its operands, and CuPy does not. A kernel's signature can tell."""
    views = (each._view for each in sources if isinstance(each, ndarray))
    is_kept = result.flags.c_contiguous or any(np.may_share_memory(result, view) for view in views)
    return result if is_kept else result.copy("C")


class ufunc:
    __module__ = "cupy"

    def __init__(self, numpys: np.ufunc) -> None:
        self._numpys, self.__name__, self.name = numpys, numpys.__name__, f"cupy_{numpys.__name__}"
        self.nin, self.nout, self.nargs, self.types = numpys.nin, numpys.nout, numpys.nargs, numpys.types

    def __call__(self, *arguments: Any, out: Any = None, **keywords: Any) -> Any:
        outputs = arguments[self.nin :] or (out if isinstance(out, tuple) else (out,) * self.nout)
        if "where" in keywords:
            raise TypeError(f"CuPy's {self.__name__} takes no `where`")
        inputs = map(operand, arguments[: self.nin])
        with np.errstate(all="ignore"):
            result = self._numpys(*inputs, out=tuple(map(_operands, outputs)), order="C", **keywords)
        return wrapped(result, *outputs)

    def outer(self, a: Any, b: Any, **keywords: Any) -> Any:
        return routine(self._numpys.outer, 0)(a, b, **keywords)

    def at(self, a: ndarray, indices: Any, b: Any = None) -> None:
        scattering = "add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"
        self._method("at", scattering)(a, indices, b)

    def reduce(self, *arguments: Any, **keywords: Any) -> Any:
        return self._method("reduce", ("add", "multiply"))(*arguments, **keywords)

    def accumulate(self, *arguments: Any, **keywords: Any) -> Any:
        return self._method("accumulate", ("add", "multiply"))(*arguments, **keywords)

    def reduceat(self, *arguments: Any, **keywords: Any) -> Any:
        return self._method("reduceat", ("add",))(*arguments, **keywords)

    def _method(self, name: str, of_ufuncs: tuple[str, ...]) -> Callable[..., Any]:
        if self.__name__ not in of_ufuncs:
            raise NotImplementedError(f"CuPy has no {self.__name__}.{name}")
        return routine(getattr(self._numpys, name), 1)

    def __repr__(self) -> str:
        return f"<ufunc '{self.name}'>"


def routines(module: Any, on_device: int, names: str, keeps_order: bool = False) -> dict[str, Any]:
    """A name that this release of NumPy or SciPy lacks is left out."""
    found = {name: getattr(module, name) for name in names.split() if hasattr(module, name)}
    return {
        name: ufunc(each) if isinstance(each, np.ufunc) else routine(each, on_device, keeps_order)
        for name, each in found.items()
    }


def on_the_host(module: Any, names: str) -> dict[str, Any]:
    """Return functions that read CuPy's arrays, and whose answers are the host's."""

    def reading(function: Callable[..., Any]) -> Callable[..., Any]:
        def read(*arguments: Any, **keywords: Any) -> Any:
            return function(*unwrapped(arguments), **{key: unwrapped(each) for key, each in keywords.items()})

        return read

    return {name: reading(getattr(module, name)) for name in names.split()}
