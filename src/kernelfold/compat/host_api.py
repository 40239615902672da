"""The rest of Numba's host API for programs that say `from kernelfold import cuda`. It is Numba's own."""

from typing import Any

from kernelfold.compat import takeover
from kernelfold.frontends.numba_cuda import simulator
from kernelfold.runtime import session

#: What these modules define goes to the driver, or launches kernels.
_ON_THE_HOST = tuple(f"numba.cuda.{name}" for name in ("api", "cudadrv", "device_init", "kernels"))


def numbas(name: str) -> Any:
    """Return a member of `numba.cuda`, which will work on the chosen machine."""
    simulator.turn_off(session.note)
    from numba import cuda

    member = getattr(cuda, name)
    # On NVIDIA all works as it is, and a program may want stock kernels to compare with.
    if (
        str(getattr(member, "__module__", "")).startswith(_ON_THE_HOST)
        and session.current().machine != "nvidia"
    ):
        takeover.take_over_numba()
    return getattr(cuda, name)
