"""The names in `cupy` itself, and in its modules that follow NumPy's."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold.stand_ins import device
from kernelfold.stand_ins.cupy import calls, memory
from kernelfold.stand_ins.cupy.array import is_on_device, ndarray, operand, unwrapped, wrapped
from kernelfold.stand_ins.cupy.calls import on_the_host, routine, routines

#: The release whose behaviour this follows.
VERSION = "14.0.0"
_ALL = sys.maxsize

_NUMPYS_OWN = """e euler_gamma inf nan newaxis pi generic number integer signedinteger unsignedinteger inexact
floating complexfloating bool bool_ byte short intc int_ long longlong intp int8 int16 int32 int64 ubyte
ushort uintc uint ulong ulonglong uintp uint8 uint16 uint32 uint64 half single double float16 float32 float64
csingle cdouble complex64 complex128 dtype finfo iinfo issubdtype isdtype promote_types broadcast_shapes
index_exp s_ ndindex isscalar iterable get_printoptions set_printoptions printoptions exceptions"""
#: CuPy has kept these names, which NumPy has dropped.
_OLD_NAMES = {
    "float_": "float64", "complex_": "complex128", "cfloat": "complex128", "singlecomplex": "complex64",
    "round_": "round", "product": "prod", "cumproduct": "cumprod", "row_stack": "vstack",
}  # fmt: skip
_UFUNCS = """abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count
bitwise_not bitwise_or bitwise_xor cbrt ceil conj conjugate copysign cos cosh deg2rad degrees divide divmod
equal exp exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod frexp gcd greater greater_equal
heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less less_equal log log10 log1p log2
logaddexp logaddexp2 logical_and logical_not logical_or logical_xor matmul maximum minimum mod modf multiply
negative nextafter not_equal positive power rad2deg radians reciprocal remainder right_shift rint sign signbit
sin sinh sqrt square subtract tan tanh true_divide trunc"""
#: These make an array from nothing, or copy the host's to the device.
_OF_ANYTHING = """allclose append arange around array_equal array_equiv asarray_chkfinite atleast_1d
atleast_2d atleast_3d average bartlett blackman corrcoef cov cross diag diag_indices diag_indices_from
diagflat diff dstack einsum eye fromfile fromfunction fromiter genfromtxt gradient hamming hanning hstack
identity imag indices isclose ix_ kaiser linspace loadtxt logspace ones real resize round tile tri tril
tril_indices tril_indices_from triu triu_indices triu_indices_from vstack zeros"""
_OF_ONE_ARRAY = """all amax amin angle any argmax argmin argpartition argwhere array_split bincount
broadcast_to column_stack concatenate count_nonzero cumprod cumsum cumulative_prod cumulative_sum delete
diagonal dsplit ediff1d expand_dims fill_diagonal fix flatnonzero flip fliplr flipud histogram histogramdd
hsplit i0 iscomplex isneginf isposinf isreal lexsort matrix_transpose max mean median min moveaxis nan_to_num
nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar nonzero
packbits pad partition percentile place prod ptp quantile ravel ravel_multi_index real_if_close repeat reshape
roll rollaxis roots rot90 sinc sort_complex split squeeze stack std sum swapaxes trace transpose trapezoid
trim_zeros unique unique_all unique_counts unique_inverse unique_values unpackbits unravel_index unwrap vander
var vsplit"""
_OF_TWO_ARRAYS = """choose convolve copyto correlate digitize dot extract histogram2d inner intersect1d isin
kron outer polyfit polyval put_along_axis putmask searchsorted select setdiff1d setxor1d take_along_axis
tensordot union1d vdot"""
_ABOUT_ARRAYS = """array2string array_repr array_str can_cast common_type iscomplexobj isfortran isrealobj
may_share_memory min_scalar_type ndim result_type save savetxt savez savez_compressed shape shares_memory
size"""


def array(
    obj: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: Any = "K",
    *,
    ndmin: int = 0,
    blocking: bool = False,
) -> ndarray:
    if is_on_device(obj):
        source = operand(obj)
    else:
        # A list that mixes device arrays with numbers is left for NumPy to refuse.
        source, copy = _stacked(obj) if _has_only_device_arrays(obj) else obj, True
    with np.errstate(all="ignore"):
        view = np.array(source, dtype, copy=copy or None, order=order or "K", ndmin=ndmin)
    if source is obj:
        is_fortran = order == "F" or (order != "C" and isinstance(obj, np.ndarray) and obj.flags.fnc)
        view = np.asarray(view, view.dtype.newbyteorder("="), "F" if is_fortran else "C")
    return wrapped(view, obj)


def _has_only_device_arrays(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_has_only_device_arrays, value))
    return is_on_device(value)


def _stacked(value: Any) -> Any:
    return list(map(_stacked, value)) if isinstance(value, list | tuple) else operand(value)


def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, blocking: bool = False
) -> ndarray:
    return array(a, dtype, copy, order)


def asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, *, blocking: bool = True) -> Any:
    if is_on_device(a) or out is not None:
        return asarray(a).get(stream, order, out)
    return np.asarray(a, order=order)


def from_dlpack(x: Any, **keywords: Any) -> ndarray:
    if not is_on_device(x):
        raise TypeError(f"from_dlpack takes an array that is on the device, and not this {type(x).__name__}")
    return asarray(x, copy=keywords.get("copy"))


def get_array_module(*arguments: Any) -> Any:
    return sys.modules["cupy"] if any(isinstance(each, ndarray) for each in arguments) else np


def _full(function: Callable[..., Any], on_device: int) -> Callable[..., ndarray]:
    def full(first: Any, fill_value: Any, *rest: Any, **keywords: Any) -> ndarray:
        value = fill_value.item() if isinstance(fill_value, np.ndarray) else operand(fill_value)
        return routine(function, on_device, keeps_order=True)(first, value, *rest, **keywords)

    return full


def _stable(function: Callable[..., Any]) -> Callable[..., Any]:
    return routine(lambda a, axis=-1, kind=None: function(a, axis, "stable"), 1)


def _apply_along_axis(func1d: Any, axis: int, arr: ndarray, *arguments: Any, **keywords: Any) -> ndarray:
    def on_the_device(line: np.ndarray) -> Any:
        return unwrapped(func1d(wrapped(line, arr), *arguments, **keywords))

    return routine(lambda a: np.apply_along_axis(on_the_device, axis, a), 1)(arr)


def _memoize(for_each_device: bool = False) -> Any:
    return functools.cache


def _fuse(function: Any = None, **keywords: Any) -> Any:
    """Fusing changes only the speed."""
    return function or (lambda later: later)


class _Archive(contextlib.closing[Any]):
    def __init__(self, numpys: Any) -> None:
        super().__init__(numpys)
        self.close, self._numpys = numpys.close, numpys

    def __enter__(self) -> "_Archive":
        return self

    def __getitem__(self, name: str) -> ndarray:
        return array(self._numpys[name])


def _load(*arguments: Any, **keywords: Any) -> Any:
    loaded = np.load(*arguments, **keywords)
    return _Archive(loaded) if isinstance(loaded, np.lib.npyio.NpzFile) else array(loaded)


class _Indexed:
    """For `r_`, `mgrid` and their kin."""

    def __init__(self, numpys: Any) -> None:
        self._numpys = numpys

    def __getitem__(self, key: Any) -> Any:
        return wrapped(self._numpys[unwrapped(key)])


def _cupy() -> dict[str, Any]:
    names = {name: getattr(np, name) for name in _NUMPYS_OWN.split()}
    names |= routines(np, _ALL, _UFUNCS + " broadcast_arrays meshgrid where") | routines(np, 0, _OF_ANYTHING)
    names |= routines(np, 1, _OF_ONE_ARRAY) | routines(np, 2, _OF_TWO_ARRAYS) | routines(np, 3, "clip interp")
    names |= routines(np, 0, "ones zeros ones_like zeros_like", keeps_order=True)
    names |= routines(np, 1, "copy astype", keeps_order=True) | on_the_host(np, _ABOUT_ARRAYS)
    names |= {each.__name__: each for each in (array, asarray, asnumpy, from_dlpack, get_array_module)}
    names |= {name: _Indexed(getattr(np, name)) for name in ("c_", "r_", "mgrid", "ogrid")}
    names |= {old: names[new] for old, new in _OLD_NAMES.items()}
    names |= {name: getattr(np.exceptions, name) for name in ("AxisError", "ComplexWarning")}
    return names | {
        "__version__": VERSION,
        "ndarray": ndarray,
        "ufunc": calls.ufunc,
        "fromDlpack": from_dlpack,
        "asanyarray": asarray,
        "ascontiguousarray": lambda a, dtype=None: asarray(wrapped(operand(a), a), dtype, "C"),
        "asfortranarray": lambda a, dtype=None: asarray(wrapped(operand(a), a), dtype, "F"),
        # What is never written must not differ from run to run, or no two runs could be compared.
        "empty": names["zeros"],
        "empty_like": names["zeros_like"],
        "full": _full(np.full, 0),
        "full_like": _full(np.full_like, 0),
        "sort": _stable(np.sort),
        "argsort": _stable(np.argsort),
        "take": routine(functools.partial(np.take, mode="wrap"), 1),
        "put": routine(functools.partial(np.put, mode="wrap"), 1),
        "in1d": lambda a, *rest, **keywords: names["isin"](a, *rest, **keywords).ravel(),
        "require": routine(np.require, 0, keeps_order=True),
        "apply_along_axis": _apply_along_axis,
        "compress": routine(np.compress, 0),
        "load": _load,
        "frombuffer": lambda *arguments, **keywords: array(np.frombuffer(*arguments, **keywords)),
        "fuse": _fuse,
        "memoize": _memoize,
        "clear_memo": device.nothing,
        "is_available": lambda: True,
        "get_default_memory_pool": lambda: memory.pool,
        "get_default_pinned_memory_pool": lambda: memory.pinned_pool,
        "show_config": lambda: print("CuPy is kernelfold's stand-in, which runs NumPy on the CPU."),
    }


def _linalg() -> dict[str, Any]:
    of_one = """cholesky cond det eig eigh eigvals eigvalsh inv matrix_power matrix_rank norm pinv qr slogdet
    svd tensorinv"""
    names = routines(np.linalg, 1, of_one) | routines(np.linalg, 2, "lstsq solve tensorsolve")
    return names | {"LinAlgError": np.linalg.LinAlgError}


def _fft() -> dict[str, Any]:
    transforms = "fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft"
    return routines(np.fft, 1, transforms) | routines(np.fft, 0, "fftfreq rfftfreq fftshift ifftshift")


def _testing() -> dict[str, Any]:
    names = """assert_allclose assert_array_equal assert_array_almost_equal assert_array_almost_equal_nulp
    assert_array_less assert_array_max_ulp"""
    return on_the_host(np.testing, names)


MODULES: dict[str, Callable[[], dict[str, Any]]] = {
    "cupy": _cupy,
    "cupy.fft": _fft,
    "cupy.linalg": _linalg,
    "cupy.testing": _testing,
    "cupy.lib": dict,
    "cupy.lib.stride_tricks": lambda: routines(
        np.lib.stride_tricks, 1, "as_strided sliding_window_view", True
    ),
    "cupy.typing": lambda: {"NDArray": ndarray, "ArrayLike": Any, "DTypeLike": Any},
}
