"""`cupyx`: pinned arrays, and the everyday parts of `cupyx.scipy`, which SciPy computes."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelfold.stand_ins.cupy.array import ndarray
from kernelfold.stand_ins.cupy.calls import on_the_host, routine, routines, ufunc

#: For each module, the functions by how many of their first arguments must be on the device.
_SCIPYS = {
    "fft": {
        0: "fftfreq rfftfreq fftshift ifftshift",
        1: "fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn dct idct dctn idctn dst idst",
    },
    "linalg": {0: "block_diag", 1: "circulant expm lu lu_factor", 2: "hankel solve_triangular toeplitz"},
    "ndimage": {
        1: """binary_closing binary_dilation binary_erosion binary_fill_holes binary_opening gaussian_filter
        gaussian_filter1d label laplace maximum_filter median_filter minimum_filter rotate shift sobel
        uniform_filter uniform_filter1d zoom""",
        2: "affine_transform convolve convolve1d correlate correlate1d map_coordinates",
    },
    "signal": {
        0: "filtfilt",
        2: "convolve convolve2d correlate correlate2d fftconvolve oaconvolve",
        3: "lfilter",
    },
    "signal.windows": {0: "bartlett blackman boxcar cosine gaussian hamming hann kaiser triang tukey"},
    "special": {
        1: """beta betaln digamma erf erfc erfcinv erfcx erfinv expit gamma gammainc gammaincc gammaln i0
        i0e i1 i1e j0 j1 k0 k1 log_softmax logit logsumexp ndtr ndtri softmax xlogy y0 y1"""
    },
}


def _of_scipy(name: str) -> dict[str, Any]:
    __import__(f"scipy.{name}")
    module = sys.modules[f"scipy.{name}"]
    names: dict[str, Any] = {}
    for on_device, listed in _SCIPYS[name].items():
        names |= routines(module, on_device, listed)
    return names | (on_the_host(module, "next_fast_len") if name == "fft" else {})


def _array_module(*arguments: Any) -> Any:
    name = "cupyx.scipy" if any(isinstance(each, ndarray) for each in arguments) else "scipy"
    __import__(name)
    return sys.modules[name]


def _cupyx() -> dict[str, Any]:
    pinned = on_the_host(np, "zeros zeros_like")
    return {
        **{f"{kind}_pinned": pinned["zeros"] for kind in ("empty", "zeros")},
        **{f"{kind}_like_pinned": pinned["zeros_like"] for kind in ("empty", "zeros")},
        "scatter_add": ufunc(np.add).at,
        "scatter_max": ufunc(np.maximum).at,
        "scatter_min": ufunc(np.minimum).at,
        "rsqrt": routine(lambda x: 1 / np.sqrt(x), 1),
    }


def _posv(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`b` has a vector or a matrix for each of the positive definite matrices in `a`."""
    lower = np.linalg.cholesky(a)
    halfway = np.linalg.solve(lower, b.reshape(*a.shape[:-1], -1))
    return np.linalg.solve(lower.conj().mT, halfway).reshape(b.shape)


@contextlib.contextmanager
def _annotation(*arguments: Any, **keywords: Any) -> Iterator[None]:
    yield


MODULES: dict[str, Callable[[], dict[str, Any]]] = {
    "cupyx": _cupyx,
    "cupyx.lapack": lambda: {"posv": routine(_posv, 2)},
    "cupyx.profiler": lambda: dict.fromkeys(("time_range", "profile"), _annotation),
    "cupyx.scipy": lambda: {"get_array_module": _array_module},
    **{f"cupyx.scipy.{name}": functools.partial(_of_scipy, name) for name in _SCIPYS},
}
