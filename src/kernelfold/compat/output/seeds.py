"""A fixed seed for each generator that a script leaves unseeded. Runs compare only on the same input."""

import functools
import itertools
import multiprocessing
import os
import random
import sys
from typing import Any

import numpy as np

from kernelfold import environment, variables
from kernelfold.imports import after_import
from kernelfold.runtime import workers
from kernelfold.user_code import is_library

_CUPY_SEED = "CUPY_SEED"

_seeds = random.Random(0)
_forks = itertools.count()


def fix() -> None:
    # Workers must not all draw the same numbers, and a spawned one knows its name by now.
    _seeds.seed(multiprocessing.current_process().name)
    np.random.bit_generator.randbits = _seeds.getrandbits  # type: ignore[attr-defined]
    first = _seeds.getrandbits(32) if workers.is_started_by_multiprocessing() else 0
    np.random.seed(first)
    _seed_pythons_and_numbas(first)
    random.Random.seed = _seeding(random.Random.seed)  # type: ignore[method-assign]
    random.seed = random._inst.seed  # type: ignore[attr-defined]
    # That starts no GPU.
    after_import("torch", lambda torch: torch.manual_seed(first))
    _seed_cupy(first)
    os.register_at_fork(after_in_parent=_forks.__next__, after_in_child=_after_fork)


def _seed_pythons_and_numbas(seed: int) -> None:
    random.seed(seed)
    after_import("numba._helperlib", functools.partial(_seed_numbas, seed))


def _seed_numbas(seed: int, helpers: Any) -> None:
    for state in (helpers.rnd_get_np_state_ptr(), helpers.rnd_get_py_state_ptr()):
        helpers.rnd_seed(state, seed)


def _seed_cupy(seed: int) -> None:
    """CuPy reads its variable when it first draws. A worker inherits ours, and must not repeat that."""
    if environment.users_variable(_CUPY_SEED) in ("", environment.users_variable(variables.OUR_CUPY_SEED)):
        for name in (_CUPY_SEED, variables.OUR_CUPY_SEED):
            environment.export(name, str(seed))


def _after_fork() -> None:
    """Python and Numba seed theirs again in a forked child. NumPy's goes on as the parent's does."""
    _seeds.seed(f"{_seeds.random()} {next(_forks)}")
    seed = _seeds.getrandbits(32)
    _seed_pythons_and_numbas(seed)
    _seed_cupy(seed)


def _seeding(usual: Any) -> Any:
    @functools.wraps(usual)
    def seed(generator: random.Random, a: Any = None, *arguments: Any, **keywords: Any) -> None:
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals.get("__name__") == "random":
            caller = caller.f_back
        # The names of temporary files, for one, must not repeat.
        if a is None and not is_library(caller.f_globals.get("__name__")):
            a = _seeds.getrandbits(64)
        usual(generator, a, *arguments, **keywords)

    return seed
