"""Unmodified Numba CUDA programs on the chosen machine. See docs/compatibility.md.

`numba.cuda` stays Numba's own, with its arrays, streams, ufuncs and checks. Two things are replaced:
`cuda.jit` (dispatcher.py), and, on any machine but NVIDIA's, the CUDA driver underneath (driver.py).
"""

import functools
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from kernelfold import environment
from kernelfold.compat.choices import Choices
from kernelfold.frontends.numba_cuda import simulator
from kernelfold.runtime import checks, session
from kernelfold.variables import INHERITED_CHOICES


def install(choices: Choices) -> None:
    """Take over `numba.cuda` for the rest of this process, and in the Python processes that it starts."""
    # Bad settings are refused before the program starts.
    session.current()
    simulator.turn_off(checks.note)
    # This mends Numba for newer releases of NumPy and Python, and so comes first.
    importlib.import_module("kernelfold.frontends.numba_cuda.internals.dispatchers")
    from numba import cuda
    from numba.cuda import api

    from kernelfold.compat import dispatcher, driver, passing
    from kernelfold.compat.output import watcher

    driver.install_on_first_use()
    passing.silence_advice()
    cuda.jit = dispatcher.decorator(choices)
    for name in ("numba.core.config", "numba.cuda.core.config"):
        reloader = sys.modules[name]._env_reloader
        reloader.update = functools.partial(_reload_settings, reloader.update)
    # Numba's would destroy the context, and with it the kernels that the runtime has loaded.
    cuda.close = api.close = session.synchronize
    if not choices.eager:
        watcher.start_if_measured()
    hook = os.path.join(os.path.dirname(__file__), "children")
    environment.export(
        "PYTHONPATH", os.pathsep.join(dict.fromkeys([hook, *environment.search_path("PYTHONPATH")]))
    )
    environment.export(INHERITED_CHOICES, json.dumps([choices.specialize, choices.eager]))
    session.current().began = time.monotonic()


def install_as_inherited() -> None:
    if inherited := environment.inherited_choices():
        install(Choices(*json.loads(inherited)))


def _reload_settings(usual: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    """Numba reads its variables again when it compiles, and a script may have set one meanwhile."""
    simulator.turn_off(checks.note)
    usual(*arguments, **keywords)
