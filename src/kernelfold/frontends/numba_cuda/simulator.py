"""Numba's simulator takes the place of its compiler, and so must be off before Numba is imported."""

import sys

from kernelfold import environment
from kernelfold.errors import UsageError
from kernelfold.text import Notify
from kernelfold.variables import SIMULATOR


def turn_off(notify: Notify) -> None:
    if "numba.cuda.simulator_init" in sys.modules:
        raise UsageError(f"numba.cuda was imported as the simulator, which cannot compile; unset {SIMULATOR}")
    if environment.unset_simulator():
        notify(f"{SIMULATOR} is ignored: kernels are compiled")
        if "numba" in sys.modules:
            sys.modules["numba"].config.reload_config()
