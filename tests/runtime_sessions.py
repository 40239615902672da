"""Running kernels in this process under settings of a test's choosing."""

import contextlib
import os
from unittest import mock

from kernelfold.environment import read_settings
from kernelfold.runtime import session


@contextlib.contextmanager
def running(folder, **variables):
    """A session on the CPU, with its caches in `folder`. Kernels keep their first: make them inside."""
    env = {"KERNELFOLD_MACHINE": "cpu", "KERNELFOLD_THREADS": "2", "XDG_CACHE_HOME": str(folder)}
    env |= {name: str(value) for name, value in variables.items()}
    with mock.patch.dict(os.environ, env), mock.patch.object(session, "_session"):
        yield session.start(read_settings(env))
