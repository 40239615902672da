"""Unmodified Numba CUDA programs on the chosen machine. See docs/compatibility.md.

`numba.cuda` stays Numba's own, with its arrays, streams, ufuncs and checks. Two things are replaced:
`cuda.jit` (dispatcher.py), and, on any machine but NVIDIA's, the CUDA driver underneath (driver.py).
"""

import functools
import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from kernelfold.runtime import session
from kernelfold.runtime.compat.choices import Choices

_INHERITED = "KERNELFOLD_INHERITED_CHOICES"


def install(choices: Choices) -> None:
    """For the rest of this process, and in the Python processes that it starts."""
    # Bad settings are refused before the program starts.
    session.current()
    # First, since it turns Numba's simulator off.
    importlib.import_module("kernelfold.runtime.frontend")
    from numba import cuda
    from numba.cuda import api

    from kernelfold.runtime.compat import dispatcher, driver, passing

    driver.install_on_first_use()
    passing.silence_advice()
    cuda.jit = dispatcher.decorator(choices)
    for name in ("numba.core.config", "numba.cuda.core.config"):
        reloader = sys.modules[name]._env_reloader
        reloader.update = functools.partial(_reload_settings, reloader.update)
    # Numba's would destroy the context, and with it the kernels that the runtime has loaded.
    cuda.close = api.close = session.synchronize
    hook = os.path.join(os.path.dirname(__file__), "children")
    folders = dict.fromkeys([hook, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))])
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    os.environ[_INHERITED] = json.dumps([choices.specialize, choices.eager])


def install_as_inherited() -> None:
    if _INHERITED in os.environ:
        install(Choices(*json.loads(os.environ[_INHERITED])))


def _reload_settings(usual: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    """Numba reads its variables again when it compiles, and a script may have set one meanwhile."""
    from kernelfold.runtime.frontend import simulator

    simulator.ignore()
    usual(*arguments, **keywords)
