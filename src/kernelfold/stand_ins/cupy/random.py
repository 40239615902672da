"""`cupy.random`, drawn by NumPy. A seed gives NumPy's numbers, and not cuRAND's."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold import environment
from kernelfold.stand_ins.cupy.array import ndarray
from kernelfold.stand_ins.cupy.calls import routine

_IN_BOTH = """beta binomial chisquare dirichlet exponential f gamma geometric hypergeometric logseries poisson
power standard_exponential standard_gamma standard_normal uniform"""
_OF_A_STATE = f"""{_IN_BOTH} choice gumbel laplace logistic lognormal multivariate_normal negative_binomial
normal pareto permutation rand randint randn random_sample rayleigh shuffle standard_cauchy standard_t
triangular vonmises wald weibull zipf""".split()
#: CuPy's `Generator` has far fewer methods than NumPy's, and no `normal` or `choice`.
_OF_A_GENERATOR = f"{_IN_BOTH} integers random".split()


class _Source:
    _names: list[str]
    _numpys: Any

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self._names:
            raise AttributeError(f"CuPy's {type(self).__name__} has no method {name!r}")
        return functools.partial(_draw, getattr(self._numpys, name))


def _draw(method: Callable[..., Any], *arguments: Any, dtype: Any = None, **keywords: Any) -> ndarray:
    """In CuPy every distribution takes a dtype."""
    if dtype is not None and method.__name__ in ("randint", "integers", "random"):
        keywords["dtype"] = dtype
    drawn = routine(method, int(method.__name__ == "shuffle"))(*arguments, **keywords)
    if dtype is None or drawn.dtype == dtype:
        return drawn
    drawn = drawn.astype(dtype)
    if method.__name__ in ("rand", "random_sample"):
        # Rounding must not reach 1.
        np.minimum(drawn._view, 1 - np.finfo(dtype).epsneg, out=drawn._view)
    return drawn


class RandomState(_Source):
    _names = _OF_A_STATE

    def __init__(self, seed: Any = None) -> None:
        self.seed(seed)

    def seed(self, seed: Any = None) -> None:
        # Tests that run with either library often hold only for the numbers that NumPy draws from their seed.
        is_wide = isinstance(seed, int | np.integer) and seed >= 2**32
        self._numpys = np.random.RandomState(divmod(int(seed), 2**32) if is_wide else seed)


class Generator(_Source):
    _names = _OF_A_GENERATOR

    def __init__(self, bit_generator: Any) -> None:
        self._numpys = np.random.default_rng(bit_generator)


_states: list[RandomState] = []


def get_random_state() -> RandomState:
    if not _states:
        seed = environment.users_variable("CUPY_SEED")
        set_random_state(RandomState(int(seed) if seed else None))
    return _states[0]


def set_random_state(rs: RandomState) -> None:
    _states[:] = [rs]


def _of_the_global_state(name: str) -> Callable[..., Any]:
    return lambda *arguments, **keywords: getattr(get_random_state(), name)(*arguments, **keywords)


def _random() -> dict[str, Any]:
    names: dict[str, Any] = {name: _of_the_global_state(name) for name in (*_OF_A_STATE, "seed")}
    names |= dict.fromkeys(("random", "ranf", "sample"), names["random_sample"])
    names |= dict.fromkeys(("XORWOW", "MRG32k3a", "Philox4x3210"), np.random.Philox)
    names |= {each.__name__: each for each in (RandomState, Generator, get_random_state, set_random_state)}
    return names | {"default_rng": lambda seed=None: seed if isinstance(seed, Generator) else Generator(seed)}


MODULES: dict[str, Callable[[], dict[str, Any]]] = {"cupy.random": _random}
