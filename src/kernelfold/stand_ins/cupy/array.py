"""CuPy's array, and what may be an operand of one.

It wraps NumPy's array. A subclass would be taken for host memory by NumPy, and by every library that asks.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import Any

import numpy as np

from kernelfold.extents import address_of, view_at
from kernelfold.stand_ins import device
from kernelfold.stand_ins.cupy import lacking, memory

_SCALARS = (int, float, complex, np.generic)
_DTYPES = "?bhilqBHILQefdFD"
_DLPACKS_CUDA = 2


def _of_view(name: str) -> Any:
    return property(operator.attrgetter(f"_view.{name}"))


def _part(name: str) -> Any:
    return property(
        lambda array: wrapped(getattr(array._view, name), array),
        lambda array, value: setattr(array._view, name, operand(value)),
    )


class ndarray:
    """The methods that are also functions of the module, such as `sum`, are added below."""

    __module__ = "cupy"
    __slots__ = ("_view", "base", "__weakref__")
    __array_priority__ = 100
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    __hash__ = None  # type: ignore[assignment]
    device = memory.Device()
    _view: np.ndarray
    base: "ndarray | None"

    def __init__(
        self, shape: Any, dtype: Any = float, memptr: Any = None, strides: Any = None, order: Any = "C"
    ) -> None:
        if memptr is None:
            view = np.zeros(shape, dtype, order)
        elif strides is None and order == "F":
            view = view_at(memptr.ptr, np.broadcast_shapes(shape)[::-1], np.dtype(dtype), None, memptr).T
        else:
            view = view_at(memptr.ptr, shape, np.dtype(dtype), strides, memptr)
        self._view, self.base = view if memptr else wrapped(view)._view, None

    dtype, strides, flags, ndim = map(_of_view, ("dtype", "strides", "flags", "ndim"))
    size, itemsize, nbytes = map(_of_view, ("size", "itemsize", "nbytes"))
    T, mT, real, imag = map(_part, ("T", "mT", "real", "imag"))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._view = self._view.reshape(shape, copy=False)

    @property
    def data(self) -> memory.MemoryPointer:
        whole = (self if self.base is None else self.base)._view
        start = address_of(whole)
        return memory.MemoryPointer(
            memory.UnownedMemory(start, whole.nbytes, whole), address_of(self._view) - start
        )

    @property
    def flat(self) -> "_Flat":
        return _Flat(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        address = address_of(self._view) if self.size else 0
        return self._view.__array_interface__ | {"data": (address, False), "stream": None}

    def __dlpack__(self, *, stream: Any = None, dl_device: Any = None, **keywords: Any) -> Any:
        return self._view.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACKS_CUDA, 0

    def toDlpack(self) -> "ndarray":
        """A capsule would say that it is the host's. Both stand-ins take the array in its place."""
        return self

    def get(self, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True) -> np.ndarray:
        if out is None:
            return self._view.copy(order)
        self._require_like(out)
        np.copyto(out, self._view)
        return out

    def set(self, arr: np.ndarray, stream: Any = None) -> None:
        self._require_like(arr)
        if not self.flags.forc:
            raise RuntimeError("set() needs a contiguous CuPy array")
        np.copyto(self._view, arr)

    def _require_like(self, host: Any) -> None:
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"this copy needs a numpy.ndarray of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"this copy needs an array of the shape {self.shape}, not {host.shape}")

    def astype(self, dtype: Any, order: Any = "K", *, copy: bool = True) -> "ndarray":
        with np.errstate(all="ignore"):
            return wrapped(self._view.astype(dtype, order, copy=copy), self)

    def copy(self, order: Any = "C") -> "ndarray":
        return wrapped(self._view.copy(order))

    def flatten(self, order: Any = "C") -> "ndarray":
        return wrapped(self._view.flatten(order))

    def view(self, dtype: Any = None) -> "ndarray":
        return wrapped(self._view.view(self.dtype if dtype is None else dtype), self)

    def reshape(self, *shape: Any, **keywords: Any) -> "ndarray":
        return wrapped(self._view.reshape(*unwrapped(shape), **keywords), self)

    def transpose(self, *axes: Any) -> "ndarray":
        return wrapped(self._view.transpose(*axes), self)

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self._view.sort(axis, "stable")

    def partition(self, kth: Any, axis: int = -1) -> None:
        self._view.partition(kth, axis)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> "ndarray":
        return _cupys("clip")(self, min, max, out=out)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> "ndarray":
        return _cupys("compress")(condition, self, axis, out=out)

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError(f"a non-scalar {_name_of_type(value)} cannot be used to fill a CuPy array")
        self[...] = value

    def __getitem__(self, key: Any) -> "ndarray":
        key = _index(key)
        try:
            part = self._view[key]
        except IndexError:
            part = self._view[_wrapped_round(key, self.shape)]
        return wrapped(np.asarray(part, order="C") if _is_advanced(key) else part, self)

    def __setitem__(self, key: Any, value: Any) -> None:
        key = _index(key)
        if is_on_device(value):
            value = operand(value)
        elif not _is_advanced(key) and np.ndim(value):
            raise ValueError(
                f"a non-scalar {_name_of_type(value)} cannot be assigned to a slice of a CuPy array; "
                "pass it through cupy.asarray"
            )
        with np.errstate(all="ignore"):
            try:
                self._view[key] = value
            except IndexError:
                self._view[_wrapped_round(key, self.shape)] = value

    def __iter__(self) -> Iterator["ndarray"]:
        return map(self.__getitem__, range(len(self._view)))

    def __array__(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        raise TypeError("Implicit conversion of a CuPy array to NumPy's is not allowed; call its .get()")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        ours = _cupys(ufunc.__name__) or _cupys(ufunc.__name__, "cupyx.scipy.special")
        known = all(isinstance(each, (*_SCALARS, np.ndarray)) or is_on_device(each) for each in inputs)
        return getattr(ours, method)(*inputs, **keywords) if ours and known else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        module = "cupy" + function.__module__.removeprefix("numpy")
        if not all(issubclass(kind, ndarray | np.ndarray) for kind in types):
            return NotImplemented
        if not (ours := _cupys(function.__name__, module)):
            raise TypeError(lacking.explanation(f"{module}.{function.__name__}"))
        return ours(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return wrapped, (self.get(order="A"),)

    def __deepcopy__(self, memo: Any = None) -> "ndarray":
        return self.copy()

    __copy__ = __deepcopy__


class _Flat:
    def __init__(self, array: ndarray) -> None:
        self._flat = array._view.flat

    def __getitem__(self, key: Any) -> ndarray:
        return wrapped(self._flat[unwrapped(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._flat[unwrapped(key)] = operand(value)

    def __iter__(self) -> Iterator[ndarray]:
        return map(wrapped, self._flat)

    def __len__(self) -> int:
        return len(self._flat)


def wrapped(result: Any, *sources: Any) -> Any:
    """Return NumPy's result as CuPy's, in which a number is a 0-d array. It may be a view of a source."""
    if isinstance(result, tuple | list):
        items = [wrapped(each, *sources) for each in result]
        return getattr(result, "_make", type(result))(items)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    view, base = np.asarray(result), None
    for source in (each for each in sources if isinstance(each, ndarray)):
        if view is source._view:
            return source
        if view.base is not None and np.may_share_memory(view, source._view):
            base = source if source.base is None else source.base
    if view.dtype.char not in _DTYPES and view.dtype.name != "bfloat16" and not view.dtype.names:
        raise ValueError(f"Unsupported dtype {view.dtype}: a CuPy array holds numbers")
    owner = view if view.base is None else view.base
    if isinstance(owner, np.ndarray) and owner.flags.owndata:
        view = _in_the_pool(view)
    elif not view.flags.writeable:
        # CuPy has no read-only arrays, and a kernel would refuse to write a diagonal.
        view = view_at(address_of(view), view.shape, view.dtype, view.strides, view)
    array = ndarray.__new__(ndarray)
    array._view, array.base = view, base
    return array


def _in_the_pool(new: np.ndarray) -> np.ndarray:
    """Return a copy of an array that NumPy allocated, with its axes in the same order."""
    pointer = memory.pool.malloc(new.nbytes)
    view = view_at(pointer.ptr, new.shape, new.dtype, np.empty_like(new).strides, pointer)
    view[...] = new
    return view


def unwrapped(value: Any) -> Any:
    """Return it with NumPy's view in place of each CuPy array, and with all else as it is."""
    if type(value) in (tuple, list):
        return type(value)(map(unwrapped, value))
    return value._view if isinstance(value, ndarray) else value


def is_on_device(value: Any) -> bool:
    return isinstance(value, ndarray) or hasattr(value, "__cuda_array_interface__")


def operand(value: Any) -> Any:
    """Return it for NumPy, if a kernel of CuPy's could take it: a device array or a number."""
    if isinstance(value, ndarray):
        return value._view
    if isinstance(value, _SCALARS):
        return value
    if is_on_device(value):
        return device.shared_memory_of(value)
    raise TypeError(f"Unsupported type {type(value)}: CuPy computes with its own arrays, and with numbers")


def _name_of_type(value: Any) -> str:
    return "numpy.ndarray" if isinstance(value, np.ndarray) else type(value).__name__


def _index(key: Any) -> Any:
    """With an ellipsis, even a single element is a view, as it is in CuPy."""
    if isinstance(key, str):
        return key
    keys = unwrapped(key if isinstance(key, tuple) else (key,))
    keys = tuple(
        slice(*(end if end is None else int(end) for end in (each.start, each.stop, each.step)))
        if isinstance(each, slice)
        else each
        for each in keys
    )
    return keys if any(each is ... for each in keys) else (*keys, ...)


def _is_advanced(key: Any) -> bool:
    return any(isinstance(each, np.ndarray | list | tuple) for each in key)


def _wrapped_round(key: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Any, ...]:
    """In CuPy an array of indices is never out of bounds."""
    keys = [np.asarray(each) if isinstance(each, list | tuple) else each for each in key]
    kinds = [each.dtype.kind if isinstance(each, np.ndarray) else "" for each in keys]
    axes_taken = [
        each.ndim if kind == "b" else int(each is not None and each is not ...)
        for each, kind in zip(keys, kinds, strict=True)
    ]
    if sum(axes_taken) > len(shape):
        return key
    axis = 0
    for at, each in enumerate(keys):
        if kinds[at] in ("i", "u") and shape[axis]:
            keys[at] = each.astype(np.int64) % shape[axis]
        axis += len(shape) - sum(axes_taken) if each is ... else axes_taken[at]
    return tuple(keys)


def _cupys(name: str, module: str = "cupy") -> Any:
    """The functions are built on this class, and so are found by their public names."""
    try:
        __import__(module)
    except ImportError:
        return None
    return vars(sys.modules[module]).get(name)


def _method(name: str) -> Callable[..., Any]:
    return lambda array, *arguments, **keywords: _cupys(name)(array, *arguments, **keywords)


def _on_the_host(name: str) -> Callable[..., Any]:
    return lambda array, *arguments, **keywords: getattr(array._view, name)(*arguments, **keywords)


def _binary(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    """It goes through NumPy's dispatch, so that an operand such as xarray's or Dask's has its turn."""

    def apply(array: ndarray, other: Any) -> Any:
        if getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        return getattr(np, name)(*((other, array) if is_reflected else (array, other)))

    return apply


def _comparison(name: str) -> Callable[..., Any]:
    usual = _binary(name)

    def compare(array: ndarray, other: Any) -> Any:
        if name in ("equal", "not_equal") and (other is None or other is ...):
            return wrapped(np.full(array.shape, name == "not_equal"))
        return usual(array, other.item() if isinstance(other, np.ndarray) and not other.ndim else other)

    return compare


def _in_place(name: str) -> Callable[..., Any]:
    return lambda array, other: _cupys(name)(array, other, out=array)


_COMPARISONS = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal",
    "ne": "not_equal",
}  # fmt: skip
_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "power", "lshift": "left_shift", "rshift": "right_shift", "and": "bitwise_and",
    "or": "bitwise_or", "xor": "bitwise_xor", "matmul": "matmul", "divmod": "divmod",
}  # fmt: skip
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_FUNCTIONS = """all any argmax argmin argpartition argsort choose conj conjugate cumprod cumsum diagonal dot
max mean min nonzero prod ptp put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""
#: There is no `__index__`, as in CuPy: `range(a.max())` is an error.
_READ_ON_THE_HOST = """item tolist tobytes tofile __len__ __bool__ __int__ __float__ __complex__ __repr__
__str__ __format__"""

for _name, _function in {
    **{name: _method(name) for name in _FUNCTIONS.split()},
    **{name: _on_the_host(name) for name in _READ_ON_THE_HOST.split()},
    **{f"__{sign}__": _method(name) for sign, name in _UNARY.items()},
    **{f"__{sign}__": _comparison(name) for sign, name in _COMPARISONS.items()},
    **{f"__{sign}__": _binary(name) for sign, name in _ARITHMETIC.items()},
    **{f"__r{sign}__": _binary(name, is_reflected=True) for sign, name in _ARITHMETIC.items()},
    **{f"__i{sign}__": _in_place(name) for sign, name in _ARITHMETIC.items() if sign != "divmod"},
}.items():
    setattr(ndarray, _name, _function)
